"""Follows each request that is sent or replayed to its end, then bills it and stores it."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from scaffolder.apps.permits import Ending, OnEnd
from scaffolder.models.exchange import BATCHED, FUNCTION, SAFE_METHODS, TIMED_OUT, Response, header
from scaffolder.models.outcome import classify
from scaffolder.models.providers.reading import read_poll, read_response, stated_reason
from scaffolder.models.requests import Request
from scaffolder.run.calls.budget import Charge
from scaffolder.run.calls.pacing import Throttle, retry_delay
from scaffolder.run.exchanges.identity import address_of, host_of
from scaffolder.run.exchanges.scripts import (
    as_received,
    script_of,
    with_text_changed,
    without_cookies,
)
from scaffolder.run.exchanges.tape import Entry, Tape
from scaffolder.run.session import Session
from scaffolder.store.effects import Effect
from scaffolder.store.responses import Responses
from scaffolder.worker.traffic.transfer import is_passing

_REFUSALS = (429, 503)
"""A service that answers with one of these has done nothing."""
_FUTILE_STATUSES, _FUTILE_ATTEMPTS, _FUTILE_SECONDS = (401, 404), 4, 5.0
"""An app that renews a token, or tries its keys in turn, is done sooner than this."""
_OWN_FAULTS = ("context_length_exceeded", "content_filter")
"""Rejections that have nothing to do with what the provider still keeps."""


class Recorder:
    """Any thread may use it. `wake` has waiting requests asked about again."""

    def __init__(self, session: Session, wake: Callable[[], None]) -> None:
        self.throttle = Throttle(None)
        self.replays = True
        """Whether responses are stored, for replay."""
        self.outside = Counter[str]()
        """How many requests and acts have reached each host, program or file."""
        self.in_flight: set[bytes] = set()
        """The keys of the requests that have been sent and have not ended."""
        self.has_waiting = False
        """Whether any request waits for one of those to end."""
        self.forgetful: set[str] = set()
        """The addresses at which a provider has lost a response that was replayed."""
        self.lock = threading.RLock()
        """Held while a tape changes, or any of the above."""
        self._secrets, self._traces, self._wake = session.secrets, session.traces, wake
        self._working_hosts: set[str] = set()

    def sending(self, tape: Tape, entry: Entry, charge: Charge | None) -> OnEnd:
        """Put a live request on its tape, and return what to call when it ends."""
        tape.add(entry)
        self._count(entry, 1)
        self.in_flight.add(entry.exchange.key)
        return partial(self._ended, tape, entry, charge, self.throttle.cuts)

    def replaying(self, tape: Tape, entry: Entry, response: Response) -> OnEnd:
        """Put a replayed request on its tape, and return what to call when it ends."""
        entry.exchange = entry.exchange._replace(replayed=True)
        entry.was_batched = bool(header(response.headers, BATCHED))
        tape.add(entry)
        return partial(self._replayed, tape, entry, response)

    def note_act(self, tape: Tape, what: str) -> None:
        """Note that a call uses something which cannot be recorded, and so cannot be repeated."""
        with self.lock:
            if not tape.has_acted:
                self.begin_effect(tape, Effect(what, b""))

    def forget_acts(self, tape: Tape) -> None:
        """Take back what was noted for a call that never began."""
        with self.lock:
            if tape.has_acted:
                self._forget_effect(tape, b"")

    def begin_effect(self, tape: Tape, effect: Effect) -> None:
        tape.effects.append(effect)
        self._traces.effects.begin(tape.own, effect)

    def abandon_jobs(self, tape: Tape) -> None:
        """Bill the background jobs whose end a finished call never saw."""
        jobs, tape.jobs = tape.jobs or {}, None
        for entry, charge in jobs.items():
            charge(entry.request)
        if jobs:
            self._wake()

    def _replayed(
        self, tape: Tape, entry: Entry, response: Response, ending: Ending | None
    ) -> None:
        """Give a replayed request the facts that it would have had live."""
        with self.lock:
            if ending is None:
                return self._withdraw(tape, entry)
            seen: Response | None = response
            if ending.how != "whole" and response.status < 400:
                part = response._replace(body=response.body[: ending.size], is_whole=False)
                seen = part if ending.status else None
            if ending.how == "overrun":
                tape.barred.add(entry.exchange.key)
            self._complete(entry, seen, ending if response.status < 400 else Ending("whole"))
            self._follow_job(tape, entry)
            return self._close(entry, seen and response)

    def _ended(
        self,
        tape: Tape,
        entry: Entry,
        charge: Charge | None,
        cuts: int,
        ending: Ending | None,
    ) -> None:
        """Bill and store a request that was let go."""
        with self.lock:
            try:
                if ending is None:
                    self._withdraw(tape, entry)
                else:
                    self._complete(entry, response := as_received(ending, entry.timeout), ending)
                    self._follow_job(tape, entry)
                    self._learn_from(tape, entry, response, ending, cuts)
                    self._close(entry, self._store(tape, entry, response, ending))
            finally:
                if charge and tape.jobs is not None and entry.request and entry.request.is_pending:
                    tape.jobs[entry] = charge
                elif charge:
                    charge(entry.request if ending else None)
                self.in_flight.discard(entry.exchange.key)
                has_waiting, self.has_waiting = self.has_waiting, False
        if has_waiting:
            self._wake()

    def _complete(self, entry: Entry, response: Response | None, ending: Ending) -> None:
        error = {"timeout": TIMED_OUT, "left": None, "overrun": None}.get(ending.how, ending.error)
        entry.seconds = ending.seconds
        entry.exchange = entry.exchange._replace(response=response, error=error)
        if entry.request:
            entry.request = read_response(entry.request, entry.exchange)
            entry.exchange = entry.exchange._replace(error=entry.request.error)
            entry.was_refused = entry.request.failed
        elif entry.exchange.method in SAFE_METHODS or not ending.was_redirected:
            entry.was_refused = ending.how == "unreached" or ending.status in _REFUSALS

    def _follow_job(self, tape: Tape, poll: Entry) -> None:
        """Let a background job end, and be billed, as a request for its state says."""
        job = None if poll.request else tape.origin_of(poll.exchange._replace(request=b""))
        if job is None or job.request is None or not job.request.is_pending:
            return
        job.request = read_poll(job.request, poll.exchange)
        if job.request.failed:
            job.was_refused = True
            tape.barred.add(job.exchange.key)
        if not job.request.is_pending and tape.jobs and job in tape.jobs:
            tape.jobs.pop(job)(job.request)

    def _learn_from(
        self, tape: Tape, entry: Entry, response: Response | None, ending: Ending, cuts: int
    ) -> None:
        """Slow down if the server asks for it, and plan what becomes of a failed request."""
        identity, status = entry.exchange.identity, ending.status
        if response:
            self.throttle.read_limits(response.headers, cuts)
        if 0 < status < 400:
            self._working_hosts.add(host_of(entry.exchange))
            return
        if response:
            entry.failure = script_of(response._replace(is_whole=True), None, keeps_time=False)
            entry.reason = stated_reason(response) if entry.request else ""
        if not entry.was_refused or ending.how in ("timeout", "left"):
            return
        tape.failures[identity] += 1
        is_repeated = tape.failures[identity] >= _FUTILE_ATTEMPTS and status in _FUTILE_STATUSES
        tape.is_futile |= is_repeated and time.monotonic() - tape.began > _FUTILE_SECONDS
        if entry.request:
            failed = entry.request
        elif status and tape.crowd > 1 and host_of(entry.exchange) in self._working_hosts:
            # Only our own crowd sets this apart from a plain run.
            failed = read_response(Request(task="unknown"), entry.exchange)
        else:
            return
        outcome = classify(None, [failed], ["error"])
        if outcome.rate_limited or entry.request is None:
            self.throttle.pushed_back(cuts)
        delay = retry_delay(outcome, tape.failures[identity])
        if delay is not None and tape.is_patient and entry.is_readable:
            entry.resend_at = time.monotonic() + delay

    def _store(
        self, tape: Tape, entry: Entry, response: Response | None, ending: Ending
    ) -> Response | None:
        """Keep a response, and return it as stored. A failed one serves only the row's checks."""
        key, request = entry.exchange.key, entry.request
        if entry.was_refused and not entry.is_shared:
            self._forget_effect(tape, key)
        self._count(entry, -(entry.was_refused and not ending.status))
        if entry.exchange.url.startswith(FUNCTION) and entry.is_live_service:
            self._note_if_unseen(tape, entry)
        self._redraw_if_state_is_lost(tape, entry, ending.status)
        if response is None or ending.response is None or not self.replays:
            return None
        is_good = not (entry.was_refused or entry.exchange.error or ending.how == "broken")
        if entry.is_shared and entry.rule.action == "replay":  # "Not found" is an answer too.
            entry.was_refused |= is_passing(response.status)
            is_good = is_good and not entry.was_refused
        elif entry.is_shared:
            is_good = is_good and entry.is_readable and response.status < 400
        if entry.is_shared:  # It may leave this machine. A row that goes on needs its own cookies.
            response = without_cookies(response)
        response = with_text_changed(response, self._secrets.redact_output)
        response = response._replace(answered=request.answered if request else None)
        store: Responses = self._traces.responses if entry.is_shared else self._traces.effects
        row = tape.row_for(entry) if entry.is_shared else tape.own
        store.add(key, row, response, is_reusable=is_good)
        tape.barred.discard(key)
        return response

    def _note_if_unseen(self, tape: Tape, entry: Entry) -> None:
        """Take a live function that sent nothing to have acted in a way that cannot be recorded."""
        later = takewhile(lambda each: each is not entry, reversed(tape.entries))
        if not any(each.is_live_service for each in later):
            self.note_act(tape, f"the function {entry.rule.name}")

    def _count(self, entry: Entry, calls: int) -> None:
        # A request for a response's state at its provider is part of that response.
        if (name := entry.counts_as) and (not entry.is_shared or entry.rule.action == "replay"):
            self.outside[name] += calls

    def _redraw_if_state_is_lost(self, tape: Tape, entry: Entry, status: int) -> None:
        """Stop a call that builds on a replayed response which its provider no longer has."""
        if status in (400, 404) and entry.exchange.error not in _OWN_FAULTS:
            origin = tape.origin_of(entry.exchange)
            if origin and origin.exchange.replayed:
                self._traces.responses.retire(origin.exchange.key)
                self.forgetful.add(address_of(origin.exchange))
                entry.is_doomed = True

    def _close(self, entry: Entry, stored: Response | None) -> None:
        """Move an ended request's bodies out of memory."""
        entry.pieces, entry.is_open = self._traces.store_body(entry.exchange.request), False
        stub = stored and Response(stored.status, created=stored.created, is_whole=stored.is_whole)
        entry.exchange = entry.exchange._replace(request=b"", response=stub)

    def _withdraw(self, tape: Tape, entry: Entry) -> None:
        """Take out a request that never left."""
        entry.was_refused = True
        for entries in (tape.entries, tape.asides, tape.paid):
            if entry in entries:
                entries.remove(entry)
        self._count(entry, -(not entry.exchange.replayed))
        if not (entry.is_shared or entry.exchange.replayed):
            self._forget_effect(tape, entry.exchange.key)

    def _forget_effect(self, tape: Tape, key: bytes) -> None:
        tape.effects = [each for each in tape.effects if each.key != key]
        self._traces.effects.withdraw(tape.own, key)
