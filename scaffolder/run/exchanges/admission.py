"""Decides what becomes of each request of a call.

A model's response is shared: any arm that sends the same request for the same row gets it, in any
run. Any other request may act on the world, so it is sent once for each arm and row of a round. If
the row is called again within that round, the recording answers.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from scaffolder.apps.permits import Ask, Decision, Permit
from scaffolder.models.exchange import FUNCTION, SAFE_METHODS, TOOL, Response
from scaffolder.models.ids import is_moving_alias
from scaffolder.models.providers.reading import read_response
from scaffolder.models.usage import asks_for
from scaffolder.run.calls.caller import ALIAS_LIFETIME, Caller
from scaffolder.run.exchanges.identity import address_of, host_of
from scaffolder.run.exchanges.reader import RequestReader
from scaffolder.run.exchanges.recorder import Recorder
from scaffolder.run.exchanges.scripts import script_of, with_text_changed
from scaffolder.run.exchanges.tape import Entry, Tape
from scaffolder.run.session import Session
from scaffolder.run.tools.guard import fixed_response
from scaffolder.store.cache import REMOVED
from scaffolder.store.effects import Effect
from scaffolder.store.responses import request_key

if TYPE_CHECKING:
    from scaffolder.run.batches.holding import Holding


class Admission:
    """Any thread may use it. `wake` has waiting requests asked about again."""

    def __init__(self, session: Session, wake: Callable[[], None]) -> None:
        self.reader, self.recorder = RequestReader(session.identities), Recorder(session, wake)
        self.keeps_time = True
        """Whether a replay takes its time."""
        self.holding: Holding | None = None
        """Set if new requests to models wait for a batch."""
        self.round_began = time.time()
        self._guard, self._budget = session.guard, session.budget
        self._secrets, self._traces = session.secrets, session.traces

    def admit(self, caller: Caller, tape: Tape, ask: Ask) -> Decision:
        """Decide what becomes of one of a call's requests."""
        with self.recorder.lock:
            tape.begin(ask.attempt)
            entry = tape.waiting.pop(ask, None) or self.reader.read(ask, caller, tape)
            decision = self._after_failure(tape, entry) if ask.is_resend else None
            decision = decision or self._by_rule(caller, tape, entry, ask)
            if decision is None and entry.is_shared:
                decision = self._shared(caller, tape, entry, ask)
            elif decision is None:
                decision = self._own(caller, tape, entry, ask)
            if decision == "wait":
                tape.waiting[ask], self.recorder.has_waiting = entry, True
            elif not ask.is_resend:
                self._guard.count(entry.rule)
            return decision

    def _by_rule(self, caller: Caller, tape: Tape, entry: Entry, ask: Ask) -> Decision | None:
        """Decide on what `prompts.tools` refuses, answers itself, or has a function run for."""
        refusal = self._guard.refusal(caller.tools, entry.rule, ask)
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
        if self.recorder.replays and entry.is_readable:
            if key in self.recorder.in_flight:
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
        if self.recorder.replays:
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
            self.recorder.begin_effect(tape, Effect(address, key))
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
        can_start_over = caller.may_stop(tape)
        if not can_start_over and address_of(entry.exchange) in self.recorder.forgetful:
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
        keeps_time = self.keeps_time and entry.sender != "user"
        script = script_of(response, entry.timeout, keeps_time=keeps_time)
        return Permit(self.recorder.replaying(tape, entry, response), script)

    def _send(self, caller: Caller, tape: Tape, entry: Entry, ask: Ask) -> Decision:
        """Let a request go, if it is free or the caps allow it."""
        if self.holding and self.holding.is_holding(tape):  # Nobody would hear the answer.
            return "stop"
        charge = None
        if entry.request:
            if not tape.is_covered and not self._budget.claim(tape.width):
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
        return Permit(self.recorder.sending(tape, entry, charge))
