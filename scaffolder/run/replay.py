"""Deciding what becomes of each model request: it is replayed, paid for, kept waiting or stopped.

A request is paid for only if it is new. Two requests are the same if they have the same address and
body, and belong to the same case, repeat and occurrence within that row. So arms share the response
to a request that both send, and running an app again costs nothing.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from scaffolder.apps.messages import Ask, Decision, Response, Settle
from scaffolder.models.ids import is_moving_alias
from scaffolder.models.requests import Request
from scaffolder.models.usage import asks_for
from scaffolder.run.caller import ALIAS_LIFETIME, Caller
from scaffolder.run.session import Session
from scaffolder.store.cache import REMOVED
from scaffolder.store.responses import StoredResponse, request_key
from scaffolder.store.traces import TracedExchange
from scaffolder.worker.asking import SETUP_CALL


@dataclass(slots=True)
class CallRecord:
    """The model requests of one call, in the order in which they were let go or replayed."""

    row: str
    """What its requests are filed under."""
    width: int = 1
    """What an attempt takes from the cap on calls."""
    claims: int = 0
    """How many of its attempts have been counted against the cap on calls."""
    is_covered: bool = False
    """Whether this attempt is one of them."""
    since: float = 0
    """Recordings from before this time are not for this call."""
    exchanges: list[TracedExchange] = field(default_factory=list)
    paid: list[Request] = field(default_factory=list)
    attempt: int | None = None

    def begin(self, ask: Ask) -> None:
        """Forget the exchanges of an earlier attempt, whose process has been replaced."""
        if ask.attempt != self.attempt:
            self.attempt, self.exchanges = ask.attempt, []
            self.is_covered &= not self.paid

    @property
    def oldest_response(self) -> float | None:
        return min(
            (each.response.created for each in self.exchanges if each.response), default=None
        )

    @property
    def replayed_seconds(self) -> float:
        """Return how long the replayed requests had taken, counting those that overlapped once."""
        recordings = (each.response for each in self.exchanges if each.replayed and each.response)
        return _covered((each.created - each.seconds, each.created) for each in recordings)


class Recorder:
    """Answers requests from the store where it can, and records those that it lets go.

    `admit` runs on the threads that supervise apps. `wake` has waiting requests asked about again.
    """

    def __init__(self, session: Session, wake: Callable[[], None], *, records: bool) -> None:
        self.own_only = False
        """Whether a caller is replayed only what it sent in this run, as when it is timed."""
        self._budget, self._secrets = session.budget, session.secrets
        self._responses, self._records, self._wake = session.traces.responses, records, wake
        self._in_flight: set[bytes] = set()
        self._has_waiting = False
        self._lock = threading.Lock()

    def admit(self, caller: Caller, call: CallRecord, ask: Ask) -> Decision:
        """Decide what becomes of one of a call's requests."""
        if is_setup := ask.call == SETUP_CALL:
            call = CallRecord("set-up")  # A new one each time, so that each counts as a call.
        call.begin(ask)
        is_own = self.own_only and not is_setup
        row = f"{call.row} {caller.name} {caller.started}" if is_own else call.row
        key = request_key(row, ask.occurrence, ask.url, ask.body)
        exchange = TracedExchange(ask.url, ask.body, ask.request.requested, ask.request.task, key)
        with self._lock:
            if self._records and ask.body:
                if key in self._in_flight:
                    self._has_waiting = True
                    return "wait"
                if recording := self._find(caller, call, ask, key):
                    self._budget.replayed += 1
                    call.exchanges.append(exchange._replace(response=recording, replayed=True))
                    return _response(recording)
            if not call.is_covered:
                if not self._budget.claim(1, call.width):
                    self._budget.exhausted = True
                    return "stop"
                call.claims, call.is_covered = call.claims + 1, True
            settle = self._budget.admit(ask.request, caller.model)
            if not callable(settle):
                self._has_waiting = True
                return settle
            self._in_flight.add(key)
        call.exchanges.append(exchange)
        place = call.exchanges, len(call.exchanges) - 1
        return partial(self._settle, settle, call, place, time.monotonic())

    def _find(
        self, caller: Caller, call: CallRecord, ask: Ask, key: bytes
    ) -> StoredResponse | None:
        request, since = ask.request, call.since
        if request.provider_lookup:  # What the provider would find may have changed.
            since = caller.started
        elif request.requested and is_moving_alias(request.requested):
            since = max(since, caller.started - ALIAS_LIFETIME)
        recording = self._responses.find(key, since)
        if recording is None:
            return None
        is_old = recording.created < caller.started and asks_for(caller.model, request)
        if (
            is_old
            and caller.versions
            and (recording.answered or caller.model) not in caller.versions
        ):
            return None
        if REMOVED.encode() not in recording.body:
            return recording
        body = _as_bytes(self._secrets.restore, recording.body)
        # A key that no variable holds cannot be put back.
        return None if REMOVED.encode() in body else recording._replace(body=body)

    def _settle(
        self,
        settle: Settle,
        call: CallRecord,
        place: tuple[list[TracedExchange], int],
        left_at: float,
        request: Request | None,
        response: Response | None,
    ) -> None:
        settle(request, response)
        exchanges, n = place
        key, recording = exchanges[n].key, None
        if request:
            call.paid.append(request)
        if request and response and self._records:
            status, content_type, body = response
            body = _as_bytes(self._secrets.redact_output, body)
            seconds = time.monotonic() - left_at
            recording = StoredResponse(
                time.time(), seconds, request.answered, status, content_type, body
            )
            self._responses.add(key, call.row, recording)
        exchanges[n] = exchanges[n]._replace(
            response=recording, error=request.error if request else None
        )
        with self._lock:
            self._in_flight.discard(key)
            has_waiting, self._has_waiting = self._has_waiting, False
        if has_waiting:
            self._wake()


class Rehearsal:
    """Answers one call from a row's earlier exchanges. It never pays, and records nothing.

    A request that differs gets the next unused response from the same address, so that the call
    goes on to its end and the rest can be compared. With none left, it is stopped.
    """

    def __init__(self, session: Session, earlier: Sequence[TracedExchange]) -> None:
        self.requests: list[bytes] = []
        self._secrets = session.secrets
        self._unused = [(each, each.response) for each in earlier if each.response]

    def admit(self, ask: Ask) -> Decision:
        body = _as_bytes(self._secrets.redact_output, ask.body)
        self.requests.append(body)
        url = self._secrets.redact_output(ask.url)
        fitting = [pair for pair in self._unused if pair[0].url == url]
        if not fitting:
            return "stop"
        _, recording = chosen = next(
            (pair for pair in fitting if pair[0].request == body), fitting[0]
        )
        self._unused.remove(chosen)
        return _response(recording._replace(body=_as_bytes(self._secrets.restore, recording.body)))


def _response(recording: StoredResponse) -> Response:
    return Response(recording.status, recording.content_type, recording.body)


def _as_bytes(change: Callable[[str], str], data: bytes) -> bytes:
    """Apply a change of text to bytes, and leave what is not text as it is."""
    return change(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """Return the length of time that at least one of the spans covers."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
