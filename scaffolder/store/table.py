"""The table of a run, keyed by arm, case and repeat, and held column by column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError, suggest

Cell = bool | int | float | str | None
"""None is unknown: an error stood in the way, or tokens and cost were not observed."""


@dataclass(frozen=True)
class RowError:
    """Why cells of a row are unknown.

    `app` (it raised or crashed), `provider`, `connection` (to some other host) and `timeout` leave
    the row with no output. `scorer` and `judge` spoil only `column` and the columns that read it.
    """

    kind: Literal["app", "provider", "connection", "timeout", "scorer", "judge"]
    message: str
    column: str | None = None
    detail: str = ""

    @property
    def text(self) -> str:
        """The message, after its column if it has one."""
        return f"{self.column}: {self.message}" if self.column else self.message


@dataclass(kw_only=True)
class ArmRows:
    """One arm's rows. Row `n` is repeat `n % repeats` of case `n // repeats`."""

    name: str
    cells: dict[str, list[Cell]]
    """The plan's columns, and `seconds`, `tokens` and `cost`."""
    outputs: Sequence[Any]
    """Read from disk on demand, so iterate and do not keep them. None where the call failed."""
    errors: dict[int, list[RowError]] = field(default_factory=dict)
    reasons: dict[str, list[str | None]] = field(default_factory=dict)
    """The judge's reasons, by judged column."""
    redacted: list[int] = field(default_factory=list)
    """The rows whose output held a credential's value, which was removed after scoring."""
    finishes: dict[str, int] = field(default_factory=dict)
    """How many rows' answers ended with `stop`, `length` or `refusal`, or in an `unknown` way."""
    commit: str = ""
    dirty: bool = False
    fingerprint: str = ""
    model: str = ""
    answered_by: list[str] = field(default_factory=list)
    prompts: dict[str, str] = field(default_factory=dict)
    """The text of each prompt file that this arm has."""

    @property
    def error_kinds(self) -> set[str]:
        return {error.kind for errors in self.errors.values() for error in errors}


@dataclass(frozen=True, kw_only=True)
class Label:
    """A person's pass or fail for one output, beside the judge's for the same output."""

    column: str
    case_id: str
    output: str
    passed: bool
    reason: str = ""
    judge_passed: bool | None = None
    judge_reason: str = ""
    random: bool = False
    """Its case was drawn at random, so it may be used to correct the judge."""
    rows: dict[str, list[int]] = field(default_factory=dict)
    """By arm, the rows of this run that gave exactly this output for this case."""


@dataclass(kw_only=True)
class Calls:
    made: int = 0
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
    known_gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Table:
    """The first arm is the baseline. Cases are sorted by id, so row order never matters."""

    cases: Sequence[Case]
    arms: dict[str, ArmRows]
    repeats: int = 1
    slices: Sequence[str] = ()
    category: str | None = None
    resampled_by: str = "case"
    judged: dict[str, list[str]] = field(default_factory=dict)
    """Each judged column, with the fields that the judge saw."""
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
        """The category and then the slices, each once."""
        return list(dict.fromkeys(filter(None, (self.category, *self.slices))))

    @property
    def sealed(self) -> bool:
        """Whether case text and outputs must not be shown."""
        return self.run.split == "holdout"

    def column(self, arm: str, name: str) -> Sequence[Any]:
        """What a row function's parameter of this name receives, row by row."""
        rows = self.arms[arm]
        if name == "output":
            return rows.outputs
        if name in rows.cells:
            return rows.cells[name]
        if name not in ("case", "control", "synthetic"):
            known = ["case", "output", "control", "synthetic", *rows.cells]
            raise ScaffoldError(
                f"no column is called `{name}`", help=suggest(name, known, "columns")
            )
        values = [getattr(case, "fields" if name == "case" else name) for case in self.cases]
        return values if self.repeats == 1 else [v for v in values for _ in range(self.repeats)]


def failed_rows(rows: ArmRows) -> set[int]:
    """The rows whose call gave no output. A judge's or a scorer's error spoils only its column."""
    return {row for row, errors in rows.errors.items() if errors[0].column is None}


def answered(rows: ArmRows) -> Iterator[tuple[int, Any]]:
    """Each row that has an output, with it. None is an output too, if the app returned that."""
    failed = failed_rows(rows)
    return ((row, output) for row, output in enumerate(rows.outputs) if row not in failed)
