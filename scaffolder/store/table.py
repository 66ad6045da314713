"""The table of a run: every arm's rows, and the facts that a verdict states beside its figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, overload

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.row_functions import GIVEN, OF_THE_CASE, USAGE
from scaffolder.store.row import Cell, Row, RowError
from scaffolder.store.row_values import TraceColumn, arms_seen


class Outputs(Sequence[Any]):
    """The outputs of some rows. Each is read when it is asked for, so do not keep them."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "Outputs": ...
    def __getitem__(self, index: int | slice) -> Any:
        return Outputs(self._rows[index]) if isinstance(index, slice) else self._rows[index].output

    def __iter__(self) -> Iterator[Any]:
        return (row.output for row in self._rows)


@dataclass(kw_only=True)
class ArmRows:
    """One arm's rows, and views of them column by column for the statistics.

    Row `n` is repeat `n % repeats` of case `n // repeats`.
    """

    name: str
    rows: Sequence[Row]
    """Not to be changed, as the views are worked out once."""
    finishes: dict[str, int] = field(default_factory=dict)
    """How many rows' answers ended with `stop`, `length` or `refusal`, or in an `unknown` way."""
    commit: str = ""
    dirty: bool = False
    fingerprint: str = ""
    model: str = ""
    answered_by: list[str] = field(default_factory=list)
    prompts: dict[str, str] = field(default_factory=dict)
    """The text of each prompt file that this arm has."""

    @cached_property
    def cells(self) -> dict[str, list[Cell]]:
        """Return `seconds`, `tokens` and `cost`, and then the plan's columns."""
        rows = self.rows
        used = {name: [getattr(row.usage, name) for row in rows] for name in USAGE}
        return used | {name: [row.cells[name] for row in rows] for name in rows[0].cells}

    @cached_property
    def reasons(self) -> dict[str, list[str | None]]:
        """Return the judge's reasons, by judged column."""
        names = dict.fromkeys(name for row in self.rows for name in row.reasons)
        return {name: [row.reasons.get(name) for row in self.rows] for name in names}

    @cached_property
    def errors(self) -> dict[int, list[RowError]]:
        """Return the errors of the rows that have any, by row."""
        return {n: list(row.errors) for n, row in enumerate(self.rows) if row.errors}

    @cached_property
    def redacted(self) -> list[int]:
        """Return the rows whose output held a credential."""
        return [n for n, row in enumerate(self.rows) if row.redacted]

    @property
    def outputs(self) -> Sequence[Any]:
        return Outputs(self.rows)

    @cached_property
    def traces(self) -> Sequence[Any]:
        return TraceColumn(self.rows, arms_seen(self.rows))

    @property
    def error_kinds(self) -> set[str]:
        return {error.kind for errors in self.errors.values() for error in errors}


@dataclass(frozen=True, kw_only=True)
class Label:
    """A person's pass or fail for one output, beside the judge's for the same output.

    For a `compare` column both are 1, 0 or 0.5: `output` beat `against`, lost to it, or tied.
    """

    column: str
    case_id: str
    output: str
    passed: float
    against: str | None = None
    reason: str = ""
    judge_passed: float | None = None
    judge_reason: str = ""
    random: bool = False
    """Its case was drawn at random, so it may be used to correct the judge."""
    rows: dict[str, list[int]] = field(default_factory=dict)
    """By arm, the rows of this run that gave exactly this output for this case."""


@dataclass(kw_only=True)
class Calls:
    ran: int = 0
    """How often the app ran, paid for or not. The sealed calls of a check are not among these."""
    outside: dict[str, int] = field(default_factory=dict)
    """How many of its requests and acts reached each host, program or file, other than models."""
    stubbed: dict[str, int] = field(default_factory=dict)
    """How many of its calls to each tool got the plan's `returns` or `function` instead."""
    made: int = 0
    """The calls that paid for a request, or whose requests could not be seen."""
    cached: int = 0
    judge_made: int = 0
    judge_cached: int = 0
    errors_replaced: int = 0
    cost: float | None = None
    """What this run spent, in US dollars."""
    cost_at_most: float | None = None
    """The same, with requests that timed out or broke off at the most that they could cost."""
    requests_paid: int = 0
    """The model requests that the app and the judge were seen to send, retries included."""
    requests_replayed: int = 0
    """The model requests that were answered from the store, and so not paid for."""
    requests_batched: int = 0
    """Those of the paid requests that were answered in a batch."""
    oldest_reused: float | None = None
    """The age in seconds of the oldest answer taken from the cache."""


@dataclass(kw_only=True)
class RunFacts:
    """What a verdict says about its run, beside the figures."""

    id: str = ""
    name: str = ""
    decision: str = ""
    started: str = ""
    split: Literal["dev", "holdout", "recent"] = "dev"
    has_holdout: bool = False
    looks: int = 0
    """For a holdout run, how many looks the holdout has had, this one included."""
    withheld: int = 0
    candidates_tried: dict[str, int] = field(default_factory=dict)
    """For a dev run, by arm, how many candidates have been tried on these cases, itself too."""
    stopped_early: dict[str, int] | None = None
    """For a run that left cases out, how many `ran` and `of` how many. Its table holds those."""
    dataset_fingerprint: str = ""
    split_fingerprint: str = ""
    judge: str | None = None
    calls: Calls = field(default_factory=Calls)
    dev_gain: dict[str, Any] | None = None
    """For a holdout run, what its candidate had gained on dev, if that is on record."""
    dev_blockers: list[str] = field(default_factory=list)
    """For a holdout run, the harm that its candidate showed on dev. It does not ship with any."""
    drift: dict[str, Any] | None = None
    """For recent inputs, how they compare with the holdout. Its `lines` say it in words."""
    doubts: dict[str, list[str]] = field(default_factory=dict)
    """By arm, sentences on why its comparison was not fair. The baseline's apply to every arm."""
    unchanged: list[str] = field(default_factory=list)
    """The arms whose requests and outputs all equal the baseline's."""
    unproven: dict[str, str] = field(default_factory=dict)
    """By arm, a sentence saying that nothing shows that its changed prompt was read."""
    proofs: dict[str, bool] = field(default_factory=dict)
    """Each fairness check, named in plain words, and whether this run has it."""
    failed_checks: list[str] = field(default_factory=list)
    """Those that it lacks because of a doubt, and not because they could not be made."""
    timed_together: bool = True
    """Whether every arm's rows are from the same rounds, so that their times can be compared."""
    known_gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Table:
    """All that a run measured. The first arm is the baseline, and cases are sorted by id.

    >>> table.column("candidate", "correct")
    [True, True, False]
    >>> [(row.arm, row.output) for row in table.rows_of(0)]
    [('baseline', 'sales'), ('candidate', 'billing')]
    """

    cases: Sequence[Case]
    arms: dict[str, ArmRows]
    repeats: int = 1
    slices: Sequence[str] = ()
    category: str | None = None
    answer_fields: list[str] = field(default_factory=list)
    """The cases' fields that hold the right answer: the plan's `data.labels`."""
    checked_fields: list[str] = field(default_factory=list)
    """The cases' fields, other than inputs, that columns and numbers read."""
    resampled_by: str = "case"
    judged: dict[str, list[str]] = field(default_factory=dict)
    """Each judged column, with the fields that the judge saw."""
    compared: list[str] = field(default_factory=list)
    """Those of the judged columns that set each output against the baseline's."""
    reads: dict[str, list[str]] = field(default_factory=dict)
    """Each computed column, with its function's parameters."""
    graders: dict[str, str] = field(default_factory=dict)
    """Each scored or judged column, with a fingerprint of what graded it."""
    labels: list[Label] = field(default_factory=list)
    run: RunFacts = field(default_factory=RunFacts)

    @property
    def baseline(self) -> ArmRows:
        return next(iter(self.arms.values()))

    @property
    def slice_fields(self) -> list[str]:
        """List the category and then the slices, each once."""
        return list(dict.fromkeys(filter(None, (self.category, *self.slices))))

    @property
    def sealed(self) -> bool:
        """Tell whether case text and outputs must not be shown."""
        return self.run.split == "holdout"

    def rows_of(self, case: int) -> list[Row]:
        """Return the rows of the case at this position, by arm and then by repeat."""
        span = slice(case * self.repeats, (case + 1) * self.repeats)
        return [row for arm in self.arms.values() for row in arm.rows[span]]

    def column(self, arm: str, name: str) -> Sequence[Any]:
        """Return what a row function's parameter of this name receives, row by row."""
        rows = self.arms[arm]
        if name == "output":
            return rows.outputs
        if name in rows.cells:
            return rows.cells[name]
        if name == "trace":
            return rows.traces
        if name not in OF_THE_CASE:
            known = dict.fromkeys([*GIVEN, *rows.cells])
            raise ScaffoldError(
                f"no column is called `{name}`", help=suggest(name, known, "columns")
            )
        values = [getattr(case, "fields" if name == "case" else name) for case in self.cases]
        return values if self.repeats == 1 else [v for v in values for _ in range(self.repeats)]
