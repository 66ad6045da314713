"""Decides which requests wait for a batch, and when the jobs that were parked for one go on."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from scaffolder.apps.permits import Ask
from scaffolder.models.exchange import FUNCTION, SAFE_METHODS, Response
from scaffolder.phrases import counted
from scaffolder.run.batches.items import Item, item_for
from scaffolder.run.batches.results import as_asked_for
from scaffolder.run.batches.waves import MOST_TRIES, Waves
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.overlap import FIRST_ROWS
from scaffolder.run.exchanges.identity import host_of
from scaffolder.run.exchanges.tape import Entry, Tape
from scaffolder.run.session import Session


@dataclass(eq=False)
class _Waiting:
    """What one row has asked to have batched."""

    caller: Caller
    key: str
    place: int
    held: dict[bytes, Item] = field(default_factory=dict)
    """The requests at which its present attempt was stopped."""
    awaited: set[bytes] = field(default_factory=set)
    """Those that it was last parked for, until it asks for one of them again."""


class Holding:
    """One stage's part in `--batch`. `decide` is called under the recorder's lock."""

    def __init__(self, session: Session, stage: str, wants_rows: Callable[[Caller], bool]) -> None:
        self._wants_rows = wants_rows
        """Whether the stage needs more finished rows of a caller, whose calls so stay live."""
        self._session, self._budget, self._stage = session, session.budget, stage
        self._waves = Waves(session, stage)
        self.began = self._waves.began
        """When this run began, or the stopped one that it goes on with."""
        self._rows: dict[Tape, _Waiting] = {}
        self._parked: list[Tape] = []
        self._in_wave: list[Tape] = []
        self._taken: set[bytes] = set()
        self._proven: set[Caller] = set()
        """The callers that are known to work, so that a batch will not be a day lost."""
        self._first: dict[Caller, Tape | None] = {}
        """For the others, the call that goes live. None once that has ended, when all do."""
        self._tried = Counter[Caller]()
        self._shown: set[Caller] = set()
        """Those of them with a live call that worked."""
        self._steady: dict[Caller, dict[str, bool]] = {}
        """For each host that a caller acts on, whether a call made again sends it the same."""
        self._sent_live = Counter[str]()
        self._live_keys: set[bytes] = set()
        """The requests that have gone live since parked rows last went on."""

    def allow(self, tape: Tape, caller: Caller, key: str, place: int) -> None:
        """Learn that a row is about to be called, whose requests may be held."""
        self._rows.setdefault(tape, _Waiting(caller, key, place)).held = {}
        if caller not in self._steady:
            self._steady[caller] = self._session.cache.finding(_subject(caller)) or {}
            if has_waited_before(self._session, caller):
                self._proven.add(caller)
        if caller in self._shown and caller not in self._proven and not self._wants_rows(caller):
            self._proven.add(caller)
            self._session.cache.keep_finding(_subject(caller, "waited"), True)

    def is_holding(self, tape: Tape) -> bool:
        return tape in self._rows and bool(self._rows[tape].held)

    def decide(self, tape: Tape, entry: Entry, ask: Ask) -> Response | Literal["stop"] | None:
        """Give a new request its result, or hold it. None means that it is sent live."""
        if (decision := self._result_or_stop(tape, entry, ask)) is None:
            self._live_keys.add(entry.exchange.key)
        return decision

    def _result_or_stop(
        self, tape: Tape, entry: Entry, ask: Ask
    ) -> Response | Literal["stop"] | None:
        row, key = self._rows.get(tape), entry.exchange.key
        if row is None or entry.request is None or entry.sender != "app" or entry.is_resend:
            return None
        item = item_for(ask.exchange, key, entry.request, row.caller.model)
        if item is None:
            self._sent_live["no batch API takes that model or that kind of request"] += 1
            return None
        self._waves.routes[item.route.url] = item.route
        if key in self._taken:  # Its result did not serve.
            return None
        if result := self._waves.store.find(key):
            self._taken.add(key)
            self._proven.add(row.caller)
            return as_asked_for(result, item.route.api.path_of(item.route.url) or "", item.body)
        if was_submitted := self._waves.was_submitted(key):
            self._proven.add(row.caller)
        is_proven = row.caller in self._proven
        if not is_proven and self._first.setdefault(row.caller, tape) in (tape, None):
            return None
        why = None if row.held else self._why_unstoppable(row, tape, ask)
        if why := why or (None if row.held or was_submitted else self._why_futile(row, tape, key)):
            self._sent_live[why] += 1
            return None
        row.held[key] = item
        return "stop"

    def note_stored(self, key: bytes) -> None:
        """Learn that a result is among the recorded responses, which answer from now on."""
        self._waves.store.retire(key)
        self._taken.discard(key)

    def park(self, tape: Tape) -> None:
        """Keep a row whose call was stopped at a held request, until `released` names it."""
        row = self._rows[tape]
        row.awaited = set(row.held)
        self._parked.append(tape)

    def concluded(self, tape: Tape, *, worked: bool) -> bool:
        """Forget a finished row. Return whether it is the first to show that its caller works."""
        row = self._rows.pop(tape, None)
        if row is None or row.caller in self._proven | self._shown or not tape.paid:
            return False
        self._tried[row.caller] += 1
        # A call whose request was rejected may have left out the steps that others take.
        is_typical = not any(request.failed for request in tape.requests)
        self._first[row.caller] = None
        if worked and (is_typical or self._tried[row.caller] >= FIRST_ROWS):
            self._shown.add(row.caller)
        return row.caller in self._shown

    def untried_hosts(self, caller: Caller, tape: Tape) -> set[str]:
        """List the hosts that a call has acted on, and that no call has been made again with."""
        return _hosts_acted_on(tape) - self._steady[caller].keys()

    def note_hosts(self, caller: Caller, hosts: set[str], *, are_steady: bool) -> None:
        self._steady[caller] |= dict.fromkeys(hosts, are_steady)
        steady = {host: True for host, is_steady in self._steady[caller].items() if is_steady}
        self._session.cache.keep_finding(_subject(caller), steady)

    def released(self) -> list[Tape]:
        """Take the next step, which does not wait, and list the parked rows that may go on."""
        if answered := self._take_those_answered_live():
            return answered
        if not self._in_wave:
            self._begin_wave()
        self._waves.look()
        if self._waves.is_under_way:
            return []
        done, self._in_wave = self._in_wave, []
        return done

    def finish(self) -> None:
        """Tidy up, once the rows that took results are stored."""
        if self._taken or self._waves.routes:
            while self._taken:
                self._waves.store.retire(self._taken.pop())
            self._waves.store.drop_taken()
            self._waves.tidy()
        for why, count in self._sent_live.items():
            sent = counted(count, "request")
            self._session.listener.note(f"{self._stage}: sent {sent} live, at full price: {why}.")
        self._sent_live.clear()

    def _why_unstoppable(self, row: _Waiting, tape: Tape, ask: Ask) -> str | None:
        """Say why stopping a call at this request would lose something, if it would."""
        if not row.caller.may_stop(tape):
            return "the call had done something that cannot be recorded"
        is_busy = any(each.is_open and not each.exchange.replayed for each in tape.entries)
        if is_busy or ask.inside or tape.jobs:
            return "the call had another request or a tool under way"
        return None

    def _why_futile(self, row: _Waiting, tape: Tape, key: bytes) -> str | None:
        """Say why a call might never take this request's result from a batch, if it might not."""
        if not all(map(self._steady[row.caller].get, _hosts_acted_on(tape))):
            return "the call had used a tool whose requests are not known to stay the same"
        if self._waves.failures[key] >= MOST_TRIES:
            return "the batch API rejected them, or kept failing"
        if row.awaited and row.awaited.isdisjoint([key, *(x.exchange.key for x in tape.entries)]):
            return "the app asked for something else when it was called again"
        return None

    def _take_those_answered_live(self) -> list[Tape]:
        """Unpark the rows whose request another arm has since sent live, so it is paid for once."""
        live, self._live_keys = self._live_keys, set()
        parked, self._parked, answered = self._parked, [], list[Tape]()
        for tape in parked:
            (self._parked if live.isdisjoint(self._rows[tape].held) else answered).append(tape)
        return answered

    def _begin_wave(self) -> None:
        """Submit what the caps allow, for the earliest rows first so that rows get finished."""
        items: dict[bytes, Item] = {}
        for tape in sorted(self._parked, key=lambda tape: self._rows[tape].place):
            self._admit(tape, self._rows[tape], items)
        if not items:
            self._budget.exhausted = True
            return
        parked, self._parked = self._parked, []
        for tape in parked:
            is_left_out = items.keys().isdisjoint(self._rows[tape].held)
            (self._parked if is_left_out else self._in_wave).append(tape)
        self._waves.begin(list(items.values()))

    def _admit(self, tape: Tape, row: _Waiting, items: dict[bytes, Item]) -> None:
        """Add a row's requests to a wave, and count it as a paid call."""
        budget = self._budget
        for key, item in row.held.items():
            if key in items:
                continue
            is_new = not self._waves.was_submitted(key)
            if is_new and len(items) >= self._waves.most_requests:
                break
            if not (tape.is_prepaid or budget.claim(tape.width)):
                break
            allowed = budget.admit(item.as_billed, item.model, can_wait=is_new)
            if isinstance(allowed, str):
                budget.correct(0 if tape.is_prepaid else tape.width, ())
                break
            item.charge, items[key] = allowed, item
            row.caller.calls += not tape.is_prepaid
            row.caller.paid_rows.add(row.key)
            tape.is_prepaid = True


def _hosts_acted_on(tape: Tape) -> set[str]:
    """List the hosts that a call may not send anything else, were it made again."""
    tools = (x.exchange for x in tape.entries if x.request is None and x.is_live_service)
    acts = (x for x in tools if x.method not in SAFE_METHODS and not x.url.startswith(FUNCTION))
    return set(map(host_of, acts))


def has_waited_before(session: Session, caller: Caller) -> bool:
    """Tell whether an earlier run has made the live calls that go before a caller's batches."""
    return bool(caller.generation and session.cache.finding(_subject(caller, "waited")))


def _subject(caller: Caller, finding: str = "steady hosts") -> str:
    return f"{finding} {caller.generation.token if caller.generation else caller.name}"
