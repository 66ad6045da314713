"""What a verdict holds. It is plain data, never NaN, and every report is drawn from it.

The result of a sealed table holds no case id, output or error message.
"""

from dataclasses import dataclass, field
from typing import Literal

from scaffolder.store.table import RunFacts
from scaffolder.verdict.stats.estimate import Estimate

Verdict = Literal[
    "better",
    "worse",
    "inside_noise",
    "no_worse",
    "coverage_fell",
    "guardrail_broken",
    "must_pass_failed",
    "no_verdict",
    "unchanged",
]
Status = Literal["passed", "failed", "no_verdict"]
Role = Literal["coverage", "metric", "unfiltered", "guardrail", "also"]
Gate = Literal["held", "broken", "in_doubt", "too_few_cases", "not_measured"]
Unit = Literal["seconds", "dollars", "tokens"]
SetAside = Literal["breaks_a_limit", "not_measured"]
Standing = Literal["validated", "unvalidated", "too_few_labels", "chance"]

HARMS: tuple[Verdict, ...] = ("must_pass_failed", "guardrail_broken", "coverage_fell", "worse")


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One arm's value of one number: 28 of 40 is `Figure(value=0.7, low=0.55, high=0.82, ...)`.

    With `unknown` rows, `value` and the counts cover the known ones, `least` and `most` say how
    far the others could move it, and the interval spans both ends. Never show `value` alone then.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    numerator: float | None = None
    denominator: float | None = None
    """A rate counts cases, not rows: one that passes two repeats of three adds 2/3 of 1."""
    unknown: int = 0
    unknown_cases: int | None = None
    """With `unknown` rows, the cases that have no known row. The counts leave them out."""
    least: float | None = None
    most: float | None = None
    reason: str | None = None
    """Why there is no value, or what the number's own function did wrong on some rows."""
    gate: Gate | None = None
    raw: "Figure | None" = None
    """The judge's own figure, where this one is corrected by people's labels."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """An arm minus the baseline. With unknown rows, `delta` covers those known in both.

    Rows on which both arms crash alike are ties. Any other unknown row could move the change as
    far as `least` and `most`, and the interval spans both ends.
    """

    delta: float | None = None
    low: float | None = None
    high: float | None = None
    least: float | None = None
    most: float | None = None
    before: float | None = None
    after: float | None = None
    """Where there is a `least` and a `most`, each arm's value on the rows that `delta` covers."""
    differing: int = 0
    """The cases or families on which the two arms are not equal."""
    raw: "Change | None" = None


@dataclass(frozen=True, kw_only=True)
class NumberResult:
    """One number: a figure for every arm, and a change for every arm but the baseline."""

    name: str
    role: Role
    percent: bool
    """It is a share: shown in percent, and its changes in points."""
    unit: Unit | None = None
    """Known for an amount of `seconds`, `cost` or `tokens` that is not rescaled."""
    preference: bool = False
    """It is the share of wins over the baseline, with ties as halves. The baseline's is 0.5."""
    rises: bool
    direction_known: bool = True
    """If not, `rises` is a guess, and a change is neither good nor bad."""
    at_most: float | None = None
    at_least: float | None = None
    blocks: str | None = None
    judged_by: list[str] = field(default_factory=list)
    """The judged columns that it rests on."""
    figures: dict[str, Figure]
    changes: dict[str, Change]

    @property
    def style(self) -> Unit | bool:
        """Say how to write its amounts: in a unit, as a share (True) or plainly (False)."""
        return self.unit or self.percent


@dataclass(frozen=True, kw_only=True)
class CaseValues:
    """What each case adds to one number, so that a report can go from a figure to its cases."""

    number: NumberResult
    synthetic: bool
    """It is the number on the synthetic cases that the headline leaves out."""
    column: str | None
    """The column that it sums up, if it is just one."""
    arms: dict[str, list[float | Literal["unknown", "counted"] | None]]
    """By arm, for every case of the table. None is not counted; `counted` has no value alone."""


@dataclass(frozen=True, kw_only=True)
class Flips:
    """The cases on which an arm did better or worse than the baseline."""

    gained: int = 0
    lost: int = 0
    tied: int = 0
    crashed_alike: int = 0
    """The cases on which the app raised the same error in both arms."""
    gained_ids: list[str] = field(default_factory=list)
    lost_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Settle:
    """The total cases, or else repeats, that would detect a true difference of `effect`."""

    effect: float
    cases: int
    repeats: int | None


@dataclass(frozen=True, kw_only=True)
class Gain:
    """The metric before and after a change, on one split."""

    source: str
    before: Figure
    after: Figure
    change: Change
    caveat: str | None = None
    """How it was measured differently from the holdout, such as `with another judge`."""


@dataclass(frozen=True, kw_only=True)
class Gains:
    """Dev chose the candidate, so its gain is optimistic. The holdout's is the one to report."""

    dev: Gain
    holdout: Gain
    overfitted: bool


@dataclass(frozen=True, kw_only=True)
class MustPassResult:
    """How one arm did on the pinned cases. A sealed result has the counts and no ids."""

    cases: int
    passed: list[str]
    failures: int
    failed: list[str]
    """The ids of those that it fails or crashes on, in any repeat."""
    unknowns: int
    unknown: list[str]
    """Those that a fault elsewhere, such as the provider's, left without a result."""
    fixes: int
    """Those that it passes and the baseline fails."""

    @property
    def holds(self) -> bool:
        return not (self.failures or self.unknowns)


@dataclass(frozen=True, kw_only=True)
class HarmedSlice:
    """A kind of case on which an arm is worse, allowing for all the slices that were tested."""

    field: str
    value: str
    number: str
    """The metric's name, or that of the metric without its filter."""
    before: Figure
    after: Figure


@dataclass(frozen=True, kw_only=True)
class Score:
    """What is said of one version that was measured alone. Its lists hold whole sentences."""

    arm: str
    status: Status
    blockers: list[str]
    """Why it has not passed."""
    cautions: list[str]
    advice: list[str]
    must_pass: MustPassResult | None
    failing: int
    """The cases that crash, or fail the metric or a gate. For an amount, the worse than usual."""
    failing_ids: list[str]
    """The worst first."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The decision about one arm. Its lists hold whole sentences."""

    arm: str
    verdict: Verdict
    ship: bool
    ready_for_holdout: bool
    change: Change
    """The metric's."""
    blockers: list[str]
    """Why it does not ship. Empty only if it does."""
    cautions: list[str]
    advice: list[str]
    flips: Flips
    settle: Settle | None = None
    gains: Gains | None = None
    must_pass: MustPassResult | None = None
    harmed: list[HarmedSlice] = field(default_factory=list)
    """The surest first."""
    pressing: int = 0
    """So many of the first `cautions` belong beside the decision itself."""
    needs_more_cases: bool = False
    """It would pass on what was seen, but the cases are too few to rule out a rare failure."""
    cost_change: float | None = None
    """As a share of the baseline's cost, on the rows where both arms gave an output."""

    @property
    def overfitted(self) -> bool:
        return self.gains is not None and self.gains.overfitted


@dataclass(frozen=True, kw_only=True)
class ErrorGroup:
    """An arm's rows with one kind of error, and the commonest messages with their counts."""

    kind: str
    rows: int
    cases: int
    messages: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class ArmResult:
    name: str
    commit: str
    dirty: bool
    fingerprint: str
    model: str
    answered_by: list[str]
    rows: int
    errors: int
    """Rows with any error."""
    error_groups: list[ErrorGroup]
    truncated: int
    """Rows in which a token limit cut off an answer of a model."""
    refused: int
    """Rows in which a model or its filter declined to answer."""
    varying: int
    """Cases whose metric differs from repeat to repeat."""
    varying_ids: list[str]
    mean_cost: float | None
    median_seconds: float | None
    """Of the calls that gave an output. None unless it was observed, live, on all of them."""


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The metric on the cases with one value of a field. It is never corrected for the judge."""

    field: str
    value: str
    cases: int
    figures: dict[str, Figure]
    changes: dict[str, Change]


@dataclass(frozen=True, kw_only=True)
class JudgeAccuracy:
    """A judge against people, whose pass is the positive."""

    labels: int
    true_positive_rate: Estimate
    true_negative_rate: Estimate
    agreement: Estimate
    kappa: Estimate
    ties: int | None = None
    """For a `compare` column, the further labels on which a person or the judge saw a tie."""


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    """An output that a person passed and the judge failed, or the reverse."""

    case_id: str
    output: str
    against: str | None = None
    """For a `compare` column, the other output. To pass is to beat it."""
    person_passed: bool
    person_reason: str
    judge_reason: str


@dataclass(frozen=True, kw_only=True)
class JudgeResult:
    column: str
    standing: Standing
    accuracy: JudgeAccuracy | None
    by_arm: dict[str, JudgeAccuracy]
    disagreed: int
    disagreements: list[Disagreement]


@dataclass(frozen=True, kw_only=True)
class Result:
    """A whole verdict. The first of `arms` is the baseline. One arm alone has a `score`."""

    run: RunFacts
    cases: int
    """Those in the headline."""
    units: int
    resampled_by: str
    repeats: int
    aim: Literal["better", "no_worse"]
    act_at: float | None
    min_effect: float | None
    """Both are None for one arm alone."""
    arms: dict[str, ArmResult]
    numbers: list[NumberResult]
    comparisons: dict[str, Comparison]
    ranking: list[str]
    """The arms' names, best first. Empty if the metric cannot be trusted to order them."""
    tied_with_best: list[str]
    """The arms whose metric cannot be told from that of the first in `ranking`."""
    set_aside: dict[str, SetAside]
    """The arms that rank last whatever their metric, and why."""
    slices: list[Slice]
    """The worst first."""
    slices_omitted: int
    synthetic_cases: int
    synthetic: list[NumberResult]
    """The numbers on the synthetic cases, where the headline leaves those out."""
    judges: list[JudgeResult]
    notes: list[str]
    """What a reader must know to believe the figures, the run's own notes included."""
    score: Score | None = None
    case_names: dict[str, str] = field(default_factory=dict)
    """What to show in place of an id that is only a hash. A sealed result lists no id."""
    case_values: list[CaseValues] = field(default_factory=list, repr=False)
    """Empty in a sealed result."""

    @property
    def metric(self) -> NumberResult:
        return next(number for number in self.numbers if number.role == "metric")

    @property
    def subject(self) -> Comparison | None:
        """Return the comparison that the run is about: the candidate's, or else the first."""
        return self.comparisons.get("candidate") or next(iter(self.comparisons.values()), None)

    @property
    def must_pass(self) -> MustPassResult | None:
        """Return how the arm that the run is about did on the pinned cases, if there are any."""
        about = self.score or self.subject
        return about.must_pass if about else None

    def must_pass_of(self, arm: str) -> MustPassResult | None:
        about = self.score or self.comparisons.get(arm)
        return about.must_pass if about else None

    def exit_code(self, require_ship: bool = False) -> int:
        """Return 0 for no harm shown, 1 for harm and 3 for no verdict, about the `subject`.

        Under `require_ship`, every verdict short of shipping is 1, except `unchanged`: a change
        that does not touch the app's answers, such as an edit to a README, is never blocked.
        """
        if self.score:
            return {"passed": 0, "failed": 1, "no_verdict": 3}[self.score.status]
        subject = self.subject
        if subject is None or subject.verdict == "no_verdict":
            return 3
        if subject.verdict == "unchanged":
            return 0
        return 1 if subject.verdict in HARMS or (require_ship and not subject.ship) else 0
