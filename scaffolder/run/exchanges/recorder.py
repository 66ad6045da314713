"""Decides what becomes of each request of a call, and records those that it lets go.

A model's response is shared: any arm that sends the same request for the same row gets it, in any
run. Any other request may act on the world, so it is sent once for each arm and row of a round. If
the row is called again within that round, the recording answers.
"""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from scaffolder.apps.permits import Ask, Decision, Ending, Permit
from scaffolder.apps.tool_rules import UNRULED
from scaffolder.models.exchange import (
    BATCHED,
    FUNCTION,
    SAFE_METHODS,
    TIMED_OUT,
    TOOL,
    Response,
    header,
)
from scaffolder.models.ids import is_moving_alias
from scaffolder.models.outcome import classify
from scaffolder.models.providers.reading import (
    PROVIDER_HOSTS,
    read_poll,
    read_request,
    read_response,
    stated_reason,
)
from scaffolder.models.requests import Request
from scaffolder.models.usage import asks_for
from scaffolder.run.calls.budget import Charge
from scaffolder.run.calls.caller import ALIAS_LIFETIME, Caller
from scaffolder.run.calls.pacing import Throttle, retry_delay
from scaffolder.run.exchanges.identity import address_of, host_of, public_url, stable_body
from scaffolder.run.exchanges.scripts import (
    as_received,
    script_of,
    with_text_changed,
    without_cookies,
)
from scaffolder.run.exchanges.tape import Entry, Tape
from scaffolder.run.session import Session
from scaffolder.run.tools.guard import fixed_response
from scaffolder.store.cache import REMOVED
from scaffolder.store.effects import Effect
from scaffolder.store.responses import Responses, request_key
from scaffolder.worker.traffic.transfer import is_passing

if TYPE_CHECKING:
    from scaffolder.run.batches.holding import Holding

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
        self.replays = self.keeps_time = True
        """Whether models' responses are shared at all, and whether a replay takes its time."""
        self.holding: Holding | None = None
        """Set if new requests to models wait for a batch."""
        self.round_began = time.time()
        self.outside = Counter[str]()
        """How many requests and acts have reached each host, program or file."""
        self.lock = threading.RLock()
        """Held while a tape changes."""
        self._session, self._wake = session, wake
        self._budget, self._secrets, self._traces = session.budget, session.secrets, session.traces
        self._model_hosts: set[str] = set()
        self._working_hosts: set[str] = set()
        self._forgetful: set[str] = set()
        """The addresses at which a provider has lost a response that was replayed."""
        self._in_flight: set[bytes] = set()
        self._has_waiting = False

    def admit(self, caller: Caller, tape: Tape, ask: Ask) -> Decision:
        """Decide what becomes of one of a call's requests."""
        with self.lock:
            tape.begin(ask.attempt)
            entry = tape.waiting.pop(ask, None) or self.read(ask, caller, tape)
            decision = self._after_failure(tape, entry) if ask.is_resend else None
            decision = decision or self._by_rule(caller, tape, entry, ask)
            if decision is None and entry.is_shared:
                decision = self._shared(caller, tape, entry, ask)
            elif decision is None:
                decision = self._own(caller, tape, entry, ask)
            if decision == "wait":
                tape.waiting[ask], self._has_waiting = entry, True
            elif not ask.is_resend:
                self._session.guard.count(entry.rule)
            return decision

    def note_act(self, tape: Tape, what: str) -> None:
        """Note that a call uses something which cannot be recorded, and so cannot be repeated."""
        with self.lock:
            if not tape.has_acted:
                self._begin_effect(tape, Effect(what, b""))

    def forget_acts(self, tape: Tape) -> None:
        """Take back what was noted for a call that never began."""
        with self.lock:
            if tape.has_acted:
                self._forget_effect(tape, b"")

    def abandon_jobs(self, tape: Tape) -> None:
        """Bill the background jobs whose end a finished call never saw."""
        jobs, tape.jobs = tape.jobs or {}, None
        for entry, charge in jobs.items():
            charge(entry.request)
        if jobs:
            self._wake()

    def serves_models(self, target: str) -> bool:
        """Tell whether a socket to `host:port` leads to a model's provider."""
        host = re.sub(r":(?:80|443)$", "", target)
        return host in self._model_hosts or bool(re.fullmatch(PROVIDER_HOSTS, host))

    def read(self, ask: Ask, caller: Caller, tape: Tape | None = None) -> Entry:
        """Work out what a request asks for, and what makes it the same as another."""
        given = ask.exchange._replace(request=stable_body(ask.exchange.request))
        is_function = given.url.startswith(FUNCTION)
        exchange = given if is_function else given._replace(url=public_url(given.url))
        request = read_request(exchange, self._model_hosts)
        if request is None and ask.sender == "user":
            request = Request(task="unknown")
        rule = caller.tools.of(exchange, asks_a_model=request is not None, inside=ask.inside)
        rule = UNRULED if ask.sender == "user" else rule  # The rules are for the app.
        identity = self._session.identities.of(given, asks_a_model=request is not None)
        exchange = exchange._replace(identity=identity, headers=())
        if request is None:
            # Fetching or deleting a stored response is part of that response.
            origin = tape and tape.origin_of(exchange._replace(request=b""))
            if origin and origin.is_shared and not rule.is_listed:
                return Entry(exchange, None, ask.timeout, ask.is_readable, is_shared=True)
            is_shared = rule.action == "replay" and ask.is_readable
            return Entry(exchange, None, ask.timeout, ask.is_readable, is_shared, rule)
        self._model_hosts.add(request.host or "")
        exchange = exchange._replace(model=request.requested, task=request.task)
        # An API that is not understood may keep state, as assistants and batches do.
        keeps_state = request.task == "unknown" and request.provider_lookup and ask.sender != "user"
        request = replace(request, digest=identity)
        return Entry(
            exchange,
            request,
            ask.timeout,
            ask.is_readable,
            not keeps_state,
            rule,
            sender=ask.sender,
        )

    def _by_rule(self, caller: Caller, tape: Tape, entry: Entry, ask: Ask) -> Decision | None:
        """Decide on what `prompts.tools` refuses, answers itself, or has a function run for."""
        refusal = self._session.guard.refusal(caller.tools, entry.rule, ask)
        tape.met_a_block |= bool(refusal) or entry.rule.action == "block"
        if refusal:
            return refusal
        if response := fixed_response(entry.rule, entry.exchange):
            entry.exchange, entry.request = entry.exchange._replace(task=TOOL), None
            key, entry.is_shared = self._file(entry, tape.own, tape), False
            self._traces.effects.add(key, tape.own, response, is_reusable=False)
            return self._replay(tape, entry, response)
        if entry.exchange.url.startswith(FUNCTION) and not entry.is_shared:
            # It may change the app's own state, so it runs, and what it sends is recorded.
            self._file(entry, tape.own, tape)
            return self._send(caller, tape, entry, ask)
        return None

    def _after_failure(self, tape: Tape, entry: Entry) -> Decision | None:
        """Answer a client whose request has just failed. None means that it is sent again."""
        if entry.is_resend:
            return None
        if (failed := tape.last_failed(entry.exchange.identity)) is None:
            return "fail"
        if tape.is_futile or failed.is_doomed:
            return "stop"
        if failed.resend_at is None:
            script, failed.failure = failed.failure, None
            return Permit(script=script)
        if time.monotonic() < failed.resend_at:
            tape.was_held = True
            return "wait"
        failed.failure = failed.resend_at = None
        failed.is_hidden = entry.is_resend = True
        return None

    def _shared(self, caller: Caller, tape: Tape, entry: Entry, ask: Ask) -> Decision:
        under = tape.case if entry.rule.action == "replay" else tape.row_for(entry)
        key = self._file(entry, under, tape)
        if self.replays and entry.is_readable:
            if key in self._in_flight:
                return "wait"
            if response := self._find(caller, tape, entry):
                self._budget.replayed += entry.request is not None and key not in tape.counted
                return self._replay(tape, entry, response)
        return self._batched(tape, entry, ask) or self._send(caller, tape, entry, ask)

    def _batched(self, tape: Tape, entry: Entry, ask: Ask) -> Decision | None:
        """Hold a new request for a batch, or answer it with its result. None sends it live."""
        if self.holding is None or not entry.is_readable:
            return None
        result = self.holding.decide(tape, entry, ask)
        if not isinstance(result, Response):
            return result
        if entry.request is None or (response := self._restored(result)) is None:
            return None
        facts = read_response(entry.request, entry.exchange._replace(response=response))
        stored = result._replace(created=time.time(), answered=facts.answered)
        if self.replays:
            key = entry.exchange.key
            self._traces.responses.add(key, tape.row, stored, is_reusable=not facts.failed)
            self.holding.note_stored(key)
            tape.barred.discard(key)
        return self._replay(tape, entry, response._replace(created=stored.created))

    def _own(self, caller: Caller, tape: Tape, entry: Entry, ask: Ask) -> Decision:
        key = self._file(entry, tape.own, tape)
        # The address is stored, and a webhook has its key in the path.
        address = self._secrets.redact(address_of(entry.exchange))
        done = {each.exchange.key for each in tape.entries if not each.was_refused}
        earlier = [
            each for each in tape.effects if each.address == address and each.key not in done
        ]
        if any(each.key == key for each in earlier):
            response = self._restored(self._traces.effects.find(key))
            if response and key not in tape.barred:
                return self._replay(tape, entry, response)
        elif permit := self._borrow(tape, entry):
            return permit
        if earlier and entry.exchange.method not in SAFE_METHODS and not tape.must_finish:
            tape.unfinishable = f"it had already sent a request to {host_of(entry.exchange)}"
            return "stop"
        decision = self._send(caller, tape, entry, ask)
        if isinstance(decision, Permit):
            self._begin_effect(tape, Effect(address, key))
        return decision

    def _borrow(self, tape: Tape, entry: Entry) -> Permit | None:
        """Answer a redone row from another row's recording, so that it does not log in again."""
        identity = entry.exchange.identity
        if (key := tape.borrowed.get(identity)) is None or tape.occurrence(identity):
            return None
        if (response := self._restored(self._traces.effects.find(key))) is None:
            return None
        entry.exchange = entry.exchange._replace(key=key)
        return self._replay(tape, entry, response)

    def _file(self, entry: Entry, under: str, tape: Tape) -> bytes:
        identity = entry.exchange.identity
        key = request_key(under, tape.occurrence(identity), identity)
        entry.exchange = entry.exchange._replace(key=key)
        return key

    def _begin_effect(self, tape: Tape, effect: Effect) -> None:
        tape.effects.append(effect)
        self._traces.effects.begin(tape.own, effect)

    def _find(self, caller: Caller, tape: Tape, entry: Entry) -> Response | None:
        """Find a shared response that is still good for this request."""
        key, request, since = entry.exchange.key, entry.request, tape.since
        if key in tape.barred:
            return None
        if entry.sender == "user":  # Like a case's text, its turns must be the same for every arm.
            return self._restored(self._traces.responses.find(key, 0))
        if request and request.provider_lookup:  # What the provider would find may have changed.
            since = max(since, self.round_began)
        elif request and request.requested and is_moving_alias(request.requested):
            began = self.holding.began if self.holding else caller.started
            since = max(since, began - ALIAS_LIFETIME)
        can_start_over = caller.is_repeatable and not tape.has_acted
        if not can_start_over and address_of(entry.exchange) in self._forgetful:
            since = max(since, caller.started)  # Another lost response would cost the row.
        response = self._restored(self._traces.responses.find(key, since))
        if response is None or request is None:
            return response
        is_old = response.created < caller.started and asks_for(caller.model, request)
        if (
            is_old
            and caller.versions
            and (response.answered or caller.model) not in caller.versions
        ):
            return None
        if response.is_whole or can_start_over:
            return response
        # An app that reads past the end would have to be called again.
        as_left = read_response(request, entry.exchange._replace(response=response))
        return response if as_left.is_complete else None

    def _restored(self, response: Response | None) -> Response | None:
        if response is None or REMOVED.encode() not in response.body:
            return response
        response = with_text_changed(response, self._secrets.restore)
        # A key that no variable holds cannot be put back.
        return None if REMOVED.encode() in response.body else response

    def _replay(self, tape: Tape, entry: Entry, response: Response) -> Permit:
        entry.exchange = entry.exchange._replace(replayed=True)
        entry.was_batched = bool(header(response.headers, BATCHED))
        tape.add(entry)
        keeps_time = self.keeps_time and entry.sender != "user"
        script = script_of(response, entry.timeout, keeps_time=keeps_time)
        return Permit(partial(self._replayed, tape, entry, response), script)

    def _send(self, caller: Caller, tape: Tape, entry: Entry, ask: Ask) -> Decision:
        """Let a request go, if it is free or the caps allow it."""
        if self.holding and self.holding.is_holding(tape):  # Nobody would hear the answer.
            return "stop"
        charge = None
        if entry.request:
            if not tape.is_covered and not self._budget.claim(1, tape.width):
                self._budget.exhausted = True
                return "stop"
            tape.claims, tape.is_covered = tape.claims + (not tape.is_covered), True
            can_wait = not (ask.is_nested or tape.jobs)  # Or it might wait for itself.
            allowed = self._budget.admit(
                entry.request, ask.model or caller.model, can_wait=can_wait
            )
            if isinstance(allowed, str):
                tape.was_held = True
                return allowed
            charge = allowed
            tape.paid.append(entry)
            tape.is_covered = not tape.claims_each_request
        tape.add(entry)
        self._count(entry, 1)
        self._in_flight.add(entry.exchange.key)
        return Permit(partial(self._ended, tape, entry, charge, self.throttle.cuts))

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
                self._in_flight.discard(entry.exchange.key)
                has_waiting, self._has_waiting = self._has_waiting, False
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
                self._forgetful.add(address_of(origin.exchange))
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
