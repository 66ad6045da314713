"""One row's exchanges with the outside, over all the attempts at it."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from scaffolder.apps.permits import Ask, Script, Sender
from scaffolder.apps.tool_rules import COVERED, UNRULED, Rule
from scaffolder.models.exchange import Exchange
from scaffolder.models.requests import Request
from scaffolder.models.talk import Talk
from scaffolder.run.exchanges.identity import host_of
from scaffolder.store.effects import Effect
from scaffolder.store.traces import Pieces


@dataclass(slots=True, eq=False)
class Entry:
    """One request on a tape."""

    exchange: Exchange
    """Once it has ended, it has no body left in memory."""
    request: Request | None
    """What it asks of a model, and what that answered. None for any other service."""
    timeout: float | None
    is_readable: bool
    is_shared: bool = False
    """Whether any arm and any run may replay it. If not, it belongs to one arm in one round."""
    rule: Rule = UNRULED
    pieces: Pieces | None = None
    """Its body in the traces, once it has ended."""
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0
    is_open: bool = True
    was_refused: bool = False
    """Whether it failed so that its sender's next try takes its place."""
    is_hidden: bool = False
    """Whether it was sent again without the app's knowledge."""
    is_resend: bool = False
    """Whether it takes the place of a hidden one."""
    is_doomed: bool = False
    """Whether it failed through our replay, so that its call must start over."""
    was_batched: bool = False
    """Whether its response came in a batch, in this run or an earlier one."""
    resend_at: float | None = None
    failure: Script | None = None
    """The failed response, for the app to get if the request is not sent again."""
    reason: str = ""
    """Why a model's provider failed it, in its own words. Not yet redacted."""
    sender: Sender = "app"

    @property
    def is_live_service(self) -> bool:
        """Tell whether its answer depends on a world that can change."""
        if self.request:
            return self.request.provider_lookup
        return not self.is_shared and self.rule.action in ("live", "replay")

    @property
    def counts_as(self) -> str | None:
        """Name the tool or the host whose real call it is, if it is one."""
        if self.request or self.rule is COVERED or self.rule.action not in ("live", "replay"):
            return None
        return self.rule.name if self.rule.is_listed else host_of(self.exchange)


@dataclass(slots=True, eq=False)
class Tape:
    """The recorder fills it while a call runs. Its stage reads it when the call has ended."""

    row: str
    """What its shared responses are filed under."""
    own: str
    """What its effects are filed under: the round, the arm and the row."""
    case: str = "no case"
    """What the responses of replayed tools are filed under, for every arm, repeat and run."""
    inside: "Tape | None" = None
    """For what its replayed functions send. No row counts that, as only one arm runs them."""
    met_a_block: bool = False
    """Whether a rule of the plan has made a tool seem down."""
    since: float = 0
    """Shared responses from before this time are not for this row."""
    barred: set[bytes] = field(default_factory=set)
    """Recordings that have turned out not to serve."""
    effects: list[Effect] = field(default_factory=list)
    """What earlier attempts, in this run or an interrupted one, have done to the world."""
    borrowed: Mapping[str, bytes] = field(default_factory=dict)
    """For a redone row, maps each request that its arm sent to a service to the recording's key."""
    written: set[str] = field(default_factory=set)
    """The files outside the app that it has changed."""
    shared_file: str | None = None
    """A file that its last attempt relied on while another call was changing it."""
    failures: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    """By identity, how many of its requests have been sent in vain."""
    must_finish: bool = False
    """Whether it is no row, and so cannot be left unknown: a set-up, or work after a call."""
    is_patient: bool = True
    """Whether a request that meets a passing fault is sent again."""
    crowd: int = 1
    """How many calls were in flight when it was sent, itself included."""

    width: int = 1
    """What an attempt takes from the cap on calls."""
    claims: int = 0
    """How many attempts have been counted against that cap."""
    is_covered: bool = False
    """Whether the present attempt is one of them."""
    claims_each_request: bool = False
    """Whether every paid request counts as a call, as those of a set-up do."""
    is_prepaid: bool = False
    """Whether it was counted against that cap before it was parked, for all its later attempts."""
    counted: set[bytes] = field(default_factory=set)
    """The keys of its requests that were counted, as paid or replayed, before it was parked."""
    paid: list[Entry] = field(default_factory=list)
    jobs: dict[Entry, Callable[[Request | None], None]] | None = None
    """While its call runs, how to bill each request that goes on in the provider's background."""

    answered_by: int | None = None
    """The call that gave the row its answer, once one has."""
    attempt: int | None = None
    entries: list[Entry] = field(default_factory=list)
    asides: list[Entry] = field(default_factory=list)
    """Its requests to models that are not the app's. They are paid for, and in no row's usage."""
    talk: Talk | None = None
    waiting: dict[Ask, Entry] = field(default_factory=dict)
    was_held: bool = False
    """Whether a cap or a pause before a resend has kept a request waiting."""
    unfinishable: str | None = None
    """Why the row cannot be finished without acting on the world twice, if it cannot."""
    is_futile: bool = False
    """Whether it was stopped for repeating a request that cannot succeed."""
    began: float = field(default_factory=time.monotonic)
    _same: defaultdict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    case_row: str = field(init=False)
    """`row` as it was given. The arms share a user's turns even in a round that is timed."""

    def __post_init__(self) -> None:
        self.case_row = self.row

    def row_for(self, entry: Entry) -> str:
        """Return what a shared response is filed under."""
        return self.row if entry.sender == "app" else self.case_row

    def requests_of(self, sender: Sender) -> list[Request]:
        return [x.request for x in self.asides if x.request and x.sender == sender]

    @property
    def unspoken(self) -> list[bytes]:
        """List the keys of the simulated user's requests that led to no message."""
        asked = [each.exchange for each in self.asides if each.sender == "user"]
        turns = list(dict.fromkeys(each.identity for each in asked))
        failed = turns[len(self.talk.script) :] if self.talk else []
        return [each.key for each in asked if each.identity in failed]

    @property
    def deleted(self) -> list[bytes]:
        """List the keys of the responses that it has deleted at their provider."""
        deletions = (x.exchange for x in self.entries if x.exchange.method == "DELETE")
        return [origin.exchange.key for origin in map(self.origin_of, deletions) if origin]

    @property
    def requests(self) -> list[Request]:
        """List the present attempt's requests to models."""
        return [entry.request for entry in self.entries if entry.request]

    @property
    def has_acted(self) -> bool:
        """Tell whether it has done something that a recording cannot stand in for."""
        return any(not effect.key for effect in self.effects)

    @property
    def paid_requests(self) -> list[Request]:
        return [entry.request for entry in self.paid if entry.request]

    @property
    def paid_by_the_app(self) -> list[Request]:
        return [entry.request for entry in self.paid if entry.request and entry.sender == "app"]

    @property
    def last_tries(self) -> list[Entry]:
        """List the present attempt's requests, less the failed ones that were sent again."""
        sent = set(self.entries)
        tries = [entry for same in self._same.values() for entry in same if entry in sent]
        return [*tries, *self.waiting.values()]

    @property
    def as_the_app_saw_it(self) -> list[Entry]:
        """List its requests, less those repeated unseen, and with those that it gave up on."""
        return [*(entry for entry in self.entries if not entry.is_hidden), *self.waiting.values()]

    @property
    def strain(self) -> float:
        """Return the largest share of its client's timeout that any request took."""
        return max([0, *[each.seconds / each.timeout for each in self.entries if each.timeout]])

    @property
    def latency(self) -> float | None:
        """Return how long its live requests to models took, on average."""
        times = [each.seconds for each in self.paid if not (each.is_open or each.was_refused)]
        return sum(times) / len(times) if times else None

    def send_again(self, width: int, claims: int, crowd: int) -> None:
        """Prepare for the scheduler's first or next attempt, which has `claims` on the cap."""
        if self.attempt is not None:
            self.paid = []
            self.begin(None)
        self.width, self.claims, self.crowd = width, claims, crowd
        self.is_covered = bool(claims) or self.is_prepaid

    def begin(self, attempt: int | None) -> None:
        """Forget the exchanges of an earlier attempt. What it did to the world stays."""
        if attempt is None or attempt != self.attempt:
            self.attempt, self.began = attempt, time.monotonic()
            self.entries, self.asides, self.waiting, self.was_held = [], [], {}, False
            self._same.clear()
            self.is_covered &= not self.paid

    def occurrence(self, identity: str) -> int:
        """Count the identical requests before this one. A retry takes the failed one's number."""
        same = self._same[identity]
        return next((n for n, each in enumerate(same) if each.was_refused), len(same))

    def add(self, entry: Entry) -> None:
        number = self.occurrence(identity := entry.exchange.identity)
        self._same[identity][number : number + 1] = [entry]
        (self.entries if entry.sender == "app" else self.asides).append(entry)

    def last_failed(self, identity: str) -> Entry | None:
        """Find the request that a resend is about."""
        sent = [*self.entries, *self.asides]
        failed = (x for x in reversed(sent) if x.failure or x.resend_at is not None)
        return next((each for each in failed if each.exchange.identity == identity), None)

    def origin_of(self, exchange: Exchange) -> Entry | None:
        """Find the earlier response whose state at the provider this request refers to."""
        for entry in reversed(self.entries):
            id = entry.request and entry.request.response_id
            if id and (f"/{id}" in exchange.url or f'"{id}"'.encode() in exchange.request):
                return entry
        return None
