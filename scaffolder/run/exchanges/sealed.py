"""Calls an arm again in a process of its own, from which nothing leaves.

Every request is answered from the recording of the arm's rows, or else its call is stopped.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from queue import Empty
from typing import Self

from scaffolder.apps.interface import Host
from scaffolder.apps.messages import Answer, Batch, Call
from scaffolder.apps.permits import Ask, Decision, Ending, Permit
from scaffolder.models.exchange import FUNCTION, SOCKET, TIMED_OUT, TOOL, Exchange
from scaffolder.run.calls.caller import Caller
from scaffolder.run.exchanges.identity import address_of, telling_headers
from scaffolder.run.exchanges.reader import RequestReader
from scaffolder.run.exchanges.scripts import script_of, silence, with_text_changed
from scaffolder.run.exchanges.tape import Entry
from scaffolder.run.session import Session
from scaffolder.run.tools.guard import fixed_response
from scaffolder.store.row import Row
from scaffolder.store.traces import Trace
from scaffolder.tools import Fake
from scaffolder.worker.running_call import BACKGROUND, SETUP_CALL

_MOST_TRIES, _TIME_TO_TRY = 24, 2.0
_CLOCK_TICK = 1.05
"""Seconds after which a clock in an output has moved."""
_FIRST_HOLD, _LATER_HOLD = 1.0, 0.1
"""Seconds for which a request waits for the other calls' requests. A lock may keep those back, and
once one has, there is less reason to wait."""


@dataclass
class Rehearsal:
    """One sealed call: what is left of its row's recording, and what it has asked for."""

    unused: list[Exchange]
    seconds: float = 0
    """How long the row took, and so the longest that a request without a response was awaited."""
    keeps_time: bool = False
    has_headers: bool = True
    """Whether its models' responses have their headers, as those from a batch do not."""
    sent: list[Exchange] = field(default_factory=list)
    differing: list[tuple[Exchange, Exchange]] = field(default_factory=list)
    """Each recorded request that stood in for one which was not the same, with that one."""
    unrecorded: Exchange | None = None
    """The request at which it was stopped, since no row had sent anything like it."""
    is_blind: bool = False
    """Whether it needed something that cannot be replayed, so that its answer says nothing."""
    headers: list[tuple[str, str]] = field(default_factory=list)
    """Those of all its requests. No recording has any."""
    answer: Answer = field(default_factory=lambda: Answer(0, None, None, 0))

    @property
    def is_as_recorded(self) -> bool:
        """Tell whether it sent just the requests that its row had sent."""
        return not (self.differing or self.unused or self.unrecorded)

    @property
    def is_out_of_step(self) -> bool:
        """Tell whether a stand-in may have answered the wrong step, as their numbers differ."""
        return bool(self.differing and (self.unused or self.unrecorded))


class SealedArm(Host):
    """Starts an arm at once, and ends it with the `with` block. Nothing that it does is stored."""

    is_sealed = True

    def __init__(
        self, session: Session, caller: Caller, rows: Sequence[Row] = (), *, is_second: bool = False
    ) -> None:
        super().__init__()
        self.is_second = is_second
        self._session, self._caller, self._rows = session, caller, rows
        self._reader = RequestReader(session.identities)
        self._setup = Rehearsal(list(caller.setup))
        self._present: dict[int, Rehearsal] = {}
        """The calls in flight, by id."""
        self._ids = count(1)
        self._held: set[Ask] = set()
        self._released: set[Ask] = set()
        self._held_since = 0.0
        self._holding = threading.RLock()
        self._running = ExitStack()
        self._app = self._running.enter_context(caller.start(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def wait_ready(self) -> None:
        self._app.wait_ready()

    def call(self, row: Row, *, keeps_time: bool = False, has_headers: bool = True) -> Rehearsal:
        """Call the arm on a row's case. Unless it `keeps_time`, responses come at once."""
        [rehearsal] = self.call_together([row], keeps_time=keeps_time, has_headers=has_headers)
        return rehearsal

    def call_together(
        self, rows: Sequence[Row], *, keeps_time: bool = False, has_headers: bool = True
    ) -> list[Rehearsal]:
        """Call the arm on several cases at once. They go in step, so that they surely overlap."""
        rehearsals = [
            Rehearsal(self._recording_of(row), row.usage.seconds or 0, keeps_time, has_headers)
            for row in rows
        ]
        calls = [Call(next(self._ids), x.case.inputs, x.key, self._trace_of(x).talk) for x in rows]
        self._present = dict(zip((call.id for call in calls), rehearsals, strict=True))
        self._app.submit(calls)
        longest = _FIRST_HOLD
        while self._present:
            with suppress(Empty):
                self._receive(self.inbox.get(timeout=_LATER_HOLD))
            if self._are_all_held():
                self._release()
            elif self._held and time.monotonic() > self._held_since + longest:
                longest = _LATER_HOLD
                self._release()
        return rehearsals

    def tries(self, row: Row) -> Iterator[Rehearsal]:
        """Call a row again and again, so that whatever varies by itself has the chance to."""
        began = time.monotonic()
        yield self.call(row)
        yield self.call(row, keeps_time=True)  # The app may race two requests, or time one.
        deadline = time.monotonic() + _TIME_TO_TRY
        for _ in range(_MOST_TRIES):
            if time.monotonic() < deadline:
                yield self.call(row)
        time.sleep(max(began + _CLOCK_TICK - time.monotonic(), 0))
        yield self.call(row)

    def _receive(self, batch: Batch) -> None:
        present = dict(self._present)  # The supervising thread may be reading it.
        for answer in batch.answers:
            present.pop(answer.id).answer = answer
        self._present = present
        if batch.fault and present:
            raise batch.fault

    def _is_held(self, ask: Ask) -> bool:
        """Keep a request back until every other call has one waiting too."""
        with self._holding:
            if ask not in self._released and len(self._present) > 1:
                if not self._held:
                    self._held_since = time.monotonic()
                self._held.add(ask)
                if not self._are_all_held():
                    return True
                self._release()
            self._released.discard(ask)
            return False

    def _are_all_held(self) -> bool:
        with self._holding:
            return {each.call for each in self._held}.issuperset(self._present)

    def _release(self) -> None:
        with self._holding:
            held, self._held = self._held, set()
            self._released |= held
        if held:
            self._app.wake()

    def admit(self, ask: Ask) -> Decision:
        rehearsal = self._setup if ask.call == SETUP_CALL else self._present.get(ask.call)
        if rehearsal and self._is_held(ask):
            return "wait"
        entry = self._reader.read(ask, self._caller)
        is_function = entry.exchange.url.startswith(FUNCTION)
        if entry.rule.action == "block" and not is_function:
            return "down"
        if ask.exchange.url.startswith(SOCKET):  # The act is reported next, and prevented.
            return Permit()
        if ask.call == BACKGROUND:
            self._go_blind()
            return "stop" if is_function else "down"
        if rehearsal is None:
            return "stop"
        rehearsal.headers += telling_headers(ask.exchange.headers)
        return self._answer(rehearsal, entry)

    def _answer(self, rehearsal: Rehearsal, entry: Entry) -> Decision:
        sent = entry.exchange
        is_function = sent.url.startswith(FUNCTION)
        rehearsal.sent.append(sent)
        recorded = self._match(rehearsal, sent)
        if fixed := fixed_response(entry.rule, sent):
            return Permit(script=script_of(fixed, None))
        if isinstance(entry.rule.action, Fake) or (
            recorded and is_function and not entry.is_shared
        ):
            return Permit()  # It may change the app's own state. What it sends is answered here.
        if recorded is None:
            rehearsal.unrecorded = sent
            # Work that a call leaves behind is in no row's recording.
            rehearsal.is_blind |= sent.task == TOOL and "between calls" in self._caller.routes
            return "stop"

        def settle(ending: Ending | None) -> None:
            rehearsal.is_blind |= bool(ending and ending.how == "overrun")

        if response := self._session.traces.response_to(recorded):
            response = with_text_changed(response, self._session.secrets.restore)
            if not rehearsal.has_headers and recorded.task == "generation":
                kept = [x for x in response.headers if x[0].lower().startswith("content-")]
                response = response._replace(headers=kept)
            return Permit(
                settle, script_of(response, entry.timeout, keeps_time=rehearsal.keeps_time)
            )
        if recorded.error in (None, TIMED_OUT):
            return Permit(settle, silence(rehearsal.seconds))
        return "down"

    def note_act(self, call: int, route: str, target: str) -> None:
        self._go_blind()

    def _go_blind(self) -> None:
        for rehearsal in self._present.values():
            rehearsal.is_blind = True

    def may_repeat(self, call: int) -> bool:
        return False

    def _match(self, rehearsal: Rehearsal, sent: Exchange) -> Exchange | None:
        """Find what answers a request. A clock or an id may make it differ from the recording."""
        unused, address = rehearsal.unused, address_of(sent)
        if own := next((each for each in unused if each.identity == sent.identity), None):
            unused.remove(own)
            return own
        # An app that remembers an answer asked for it in one row, and now asks in another.
        if other := self._of_any_row.get(sent.identity):
            return other
        alike = [x for x in unused if address_of(x) == address and x.model == sent.model]
        if alike := alike or [x for x in unused if x.task == TOOL and _is_alike(x, sent)]:
            unused.remove(alike[0])
            rehearsal.differing.append((alike[0], sent))
            return alike[0]
        return self._of_any_row.get(address) if sent.task == TOOL else None

    def _trace_of(self, row: Row) -> Trace:
        stored = row.stored_trace
        return (stored and self._session.traces.read(stored.id, bodies=False)) or Trace()

    def _recording_of(self, row: Row) -> list[Exchange]:
        """List a row's exchanges, less the failed ones that the app sent again with success."""
        trace = self._trace_of(row)
        exchanges = [*trace.exchanges, *trace.asides]
        last = {each.key: each for each in exchanges}
        return [x for x in exchanges if not (x.error and x.task != TOOL and not last[x.key].error)]

    @cached_property
    def _of_any_row(self) -> dict[str, Exchange]:
        """Index what the arm's rows were answered by identity, and for tools by address too."""
        found = {}
        for row in self._rows:
            for each in self._recording_of(row):
                if each.response and not each.error:
                    found[each.identity] = each
                    if each.task == TOOL:
                        found[address_of(each)] = each
        return found


def _is_alike(one: Exchange, other: Exchange) -> bool:
    """Tell whether two requests differ in no more than their path, which may hold an id."""
    return (one.method, one.url.split("/")[2]) == (other.method, other.url.split("/")[2])
