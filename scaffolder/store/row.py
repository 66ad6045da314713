"""The row: one call of one arm on one case, as every later step sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from scaffolder.cases.case import Case
from scaffolder.models.exchange import Exchange
from scaffolder.store.traces import Trace
from scaffolder.worker import decimals

Cell = bool | int | float | str | dict[str, Any] | None
"""A column's value on one row. None is unknown: an error was in the way, or nothing was seen."""

ErrorKind = Literal[
    "app", "provider", "connection", "timeout", "unfinished", "user", "scorer", "judge"
]

_EMPTY: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class RowError:
    """Why cells of a row are unknown.

    `app` (it raised or crashed), `provider`, `connection` (to some other host), `timeout`,
    `unfinished` (it had acted, and could not be called again) and `user` (the simulated user's
    model failed) leave the row with no output.
    `scorer` and `judge` spoil only `column` and the columns that read it.
    """

    kind: ErrorKind
    message: str
    column: str | None = None
    detail: str = ""

    @property
    def text(self) -> str:
        """Return the message, after its column if it has one."""
        return f"{self.column}: {self.message}" if self.column else self.message


class Usage(NamedTuple):
    """What a call took, and which models served it. None means that it was not observed."""

    seconds: float | None = None
    tokens: int | None = None
    cost: float | None = None
    version: str | None = None
    """The name under which the arm's own model answered, such as `gpt-4o-2024-08-06`."""
    others: str | None = None
    """The other models that answered, one on each line."""
    sent: str | None = None
    """A short digest of each request to a model, sorted, with spaces between them."""
    finish: str | None = None
    """How the answer ended: `stop`, `length` or `refusal`."""
    answered: int | None = None
    """How many of those requests a model answered."""
    tools: str | None = None
    """A digest of its requests to other services."""
    crowd: int = 1
    """The most calls of its arm that were in flight while it ran, itself included."""
    contact: Literal["live", "unrecorded", "unknown"] | None = None
    """Set if it reached more than its model and its files: a live service, or one in a way that
    cannot be recorded. It is `unknown` for a row of an earlier release."""
    wrote: str | None = None
    """A short digest of each file outside the app that it changed, with spaces between them."""

    @property
    def is_live(self) -> bool:
        """Tell whether it was seen to reach a world that can change."""
        return self.contact in ("live", "unrecorded")


class OnDisk(NamedTuple):
    """A long output that stays in the cache until it is read, so that memory stays flat."""

    read: Callable[[int], str]
    id: int
    size: int


class TraceOnDisk(NamedTuple):
    """A trace, which is read only when it is asked for."""

    read: Callable[[int], Trace | None]
    id: int


class Row(NamedTuple):
    """One arm's answer to one case, on one repeat.

    A row starts out pending. Calling the app gives it an output or an error, and scoring gives it
    cells. Each step returns a new row.

        >>> row.case.id, row.arm, row.repeat
        ('t17', 'candidate', 0)
        >>> row.output, row.usage.tokens
        ({'team': 'billing'}, 212)
        >>> row.cells
        {'correct': True}

    A built-in column is an entry in `measures.BUILT_IN` and an attribute of that name here.
    """

    case: Case
    arm: str
    repeat: int = 0
    output_json: str | OnDisk | None = None
    usage: Usage = Usage()
    errors: tuple[RowError, ...] = ()
    """An error of the call comes first. Those of columns follow."""
    id: int | None = None
    """Its place in the cache, if it is there."""
    created: float = 0
    """When it was answered, in seconds since 1970."""
    redacted: bool = False
    """Whether the output held a credential, which is stored as a mark."""
    round: int | None = None
    """The round of calls that answered it. Rows of one round ran against the same world."""
    stored_trace: TraceOnDisk | None = None
    stray: str | None = None
    """An exception that nobody caught in one of the call's other threads or tasks."""
    cells: Mapping[str, Cell] = _EMPTY
    """The values of the plan's columns."""
    reasons: Mapping[str, str | None] = _EMPTY
    """The judge's reasons, by judged column."""

    @property
    def key(self) -> str:
        """Return what the row is cached under. Every arm has the same key for it."""
        return f"{self.case.key}/{self.repeat}"

    @property
    def is_pending(self) -> bool:
        return self.output_json is None and not self.errors

    @property
    def error(self) -> RowError | None:
        """Return the error that left the row with no output, if there is one."""
        return self.errors[0] if self.errors and self.errors[0].column is None else None

    @property
    def output_text(self) -> str | None:
        """Return what the app returned, as JSON."""
        text = self.output_json
        return text.read(text.id) if isinstance(text, OnDisk) else text

    @property
    def output(self) -> Any:
        """Return what the app returned, as data. It is None where the call failed."""
        text = self.output_text
        return None if text is None else decimals.loads(text)

    @property
    def trace(self) -> Trace | None:
        """Return its exchanges and its log. None if there were none, or they are not here."""
        return self.stored_trace and self.stored_trace.read(self.stored_trace.id)

    @property
    def exchanges(self) -> Sequence[Exchange]:
        """Return the exchanges of its trace, if that is here."""
        return trace.exchanges if (trace := self.trace) else ()

    @property
    def output_size(self) -> int:
        text = self.output_json
        return text.size if isinstance(text, OnDisk) else len(text or "")

    def value(self, column: str) -> Cell:
        """Return the cell of one of the plan's columns, or of a built-in one."""
        return self.cells[column] if column in self.cells else getattr(self, column)

    @property
    def control(self) -> bool:
        return self.case.control

    @property
    def synthetic(self) -> bool:
        return self.case.synthetic

    @property
    def seconds(self) -> float | None:
        return self.usage.seconds

    @property
    def tokens(self) -> int | None:
        return self.usage.tokens

    @property
    def cost(self) -> float | None:
        return self.usage.cost
