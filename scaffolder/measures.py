"""What an eval measures: its columns, its numbers and what it takes to ship."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from math import ceil
from typing import Any, Literal, Self

from scaffolder.errors import ScaffoldError
from scaffolder.row_functions import Direction, RowFunction, direction_of, names_read, reads

ColumnType = type[bool] | type[int] | type[float] | type[str] | type[dict[str, Any]]
"""A `dict` column holds several results by name, which other columns and numbers read."""

BUILT_IN: dict[str, ColumnType] = {
    "control": bool,
    "synthetic": bool,
    "seconds": float,
    "tokens": int,
    "cost": float,
}

MOST_CASES_NEEDED = 50


@dataclass(frozen=True)
class Computed:
    """A column that a row function computes. Without a type it is any boolean, number or text.

    For example: `Computed("correct", lambda case, output: output == case["team"])`.
    """

    name: str
    function: RowFunction
    type: ColumnType | None = None


@dataclass(frozen=True)
class Scored:
    """A column that `module:function(case, output)` computes, in the app's interpreter."""

    name: str
    function: str
    type: ColumnType


@dataclass(frozen=True, kw_only=True)
class HumanLabels:
    """Outputs that people passed or failed: a file (default: the cases) and its fields."""

    file: str | None = None
    output: str = "output"
    label: str = "label"
    reason: str | None = None
    random_sample: bool = False


@dataclass(frozen=True)
class Judged:
    """A model's pass or fail. `question` is text, or `@path` for a rubric in the eval's folder."""

    name: str
    question: str
    _: KW_ONLY
    sees: Sequence[str] = ()
    human: HumanLabels | None = None

    @property
    def type(self) -> ColumnType:
        return bool


TIE = 0.5


@dataclass(frozen=True)
class Compared(Judged):
    """A model's choice between an arm's output and the baseline's, asked in both orders.

    It is 1 where the arm wins both times, 0 where it loses both times, and otherwise 0.5.
    """

    @property
    def type(self) -> ColumnType:
        return float


Column = Computed | Scored | Judged


def column_reads(columns: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    """Map each computed column to the names that it reads directly."""
    return {each.name: reads(each.function) for each in columns if isinstance(each, Computed)}


@dataclass(frozen=True)
class Mean:
    """The mean of a column or a row function, each case weighing the same."""

    of: str | RowFunction


@dataclass(frozen=True)
class Quantile:
    """The value that `share` of the rows do not exceed, each case weighing the same.

    `Quantile("seconds", 0.5)` is the median, and `Quantile("seconds", 0.95)` the p95.
    """

    of: str | RowFunction
    share: float

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise ScaffoldError(
                f"a quantile's share must lie between 0 and 1, and is {self.share}",
                help="write 0.5 for the median, or 0.95 for the p95",
            )


@dataclass(frozen=True)
class Always:
    """The share of cases for which a boolean column or row function is true on every repeat."""

    of: str | RowFunction


@dataclass(frozen=True)
class Pooled:
    """Arithmetic over sums. Each parameter of `formula` is the sum of the column of that name."""

    formula: Callable[..., Any]


@dataclass(frozen=True)
class Statistic:
    """Any other function of whole columns. Each parameter is a column, as a list."""

    function: Callable[..., float]


NumberValue = str | RowFunction | Mean | Quantile | Always | Pooled | Statistic


@dataclass(frozen=True)
class Number:
    """One figure per arm. A boolean column's name, or a boolean row function, gives a rate.

    For example: `Number("routed off-topic", "acted", where="control", at_most=0.05)`.

    With `at_most` or `at_least` it is a gate. `higher_is_better` defaults to true. It defaults to
    false with `at_most`, and for a value that grows with `cost`, `tokens` or `seconds`.
    """

    name: str
    value: NumberValue
    _: KW_ONLY
    where: str | RowFunction | None = None
    at_most: float | None = None
    at_least: float | None = None
    higher_is_better: bool | None = None
    blocks: str | None = None
    by_usage: Direction | None = field(default=None, init=False, compare=False, repr=False)
    """Which way is better, if its value rests on cost, tokens or seconds. `over` finds it."""

    def over(self, columns: Sequence[Column]) -> Self:
        """Return a copy that has followed its value through these columns to find its direction."""
        computed = {each.name: each.function for each in columns if isinstance(each, Computed)}
        match self.value:
            case Statistic(function=function):
                direction = direction_of(function, computed, over_lists=True)
            case Mean(of=source) | Quantile(of=source) | Always(of=source) | Pooled(formula=source):
                direction = direction_of(source, computed)
            case source:
                direction = direction_of(source, computed)
        return self.going(direction or self.by_usage)

    def going(self, by_usage: Direction | None) -> Self:
        """Return a copy with this direction. It is no argument, so that `replace` forgets it."""
        number = replace(self)
        object.__setattr__(number, "by_usage", by_usage)
        return number

    @property
    def direction(self) -> Direction:
        """Return which way is better: as stated, or else as the budget or the usage implies."""
        if self.higher_is_better is not None:
            return "higher" if self.higher_is_better else "lower"
        if self.at_most is not None:
            return "lower"
        if self.at_least is not None:
            # A floor under tokens may guard a saving, or may ask for longer answers.
            return "unknown" if self.by_usage == "lower" else "higher"
        return self.by_usage or "higher"

    @property
    def rises(self) -> bool:
        """Tell whether a higher value is the better one. An unknown direction never decides."""
        return self.direction != "lower"

    @property
    def sources(self) -> Sequence[str | RowFunction]:
        """List what it takes from each row that it selects: columns, or a row function."""
        match self.value:
            case Mean(of=source) | Quantile(of=source) | Always(of=source):
                return [source]
            case Pooled(formula=function) | Statistic(function=function):
                return reads(function)
            case source:
                return [source]

    @property
    def sources_and_filter(self) -> list[str | RowFunction]:
        return [*self.sources, *([self.where] if self.where else [])]

    @property
    def is_gate(self) -> bool:
        return self.at_most is not None or self.at_least is not None

    @property
    def cases_needed(self) -> int:
        """Count the cases that a gate on a rate or a quantile needs.

        A limit on the p95 is a budget of 5% for the rows above it.
        """
        if isinstance(self.value, Quantile):
            return cases_needed(min(self.value.share, 1 - self.value.share), None)
        return cases_needed(self.at_most, self.at_least)


@dataclass(frozen=True)
class NoGuardrail:
    """Why the task has no degenerate strategy. Every verdict repeats it."""

    reason: str


@dataclass(frozen=True)
class MustPass:
    """Pinned cases. An arm that fails one does not ship, whatever the baseline does.

    For example: `MustPass("correct", where=lambda case: case["bug"])`. `value` is a boolean column
    or row function. `where` reads only the case, and without it every case is pinned.
    """

    value: str | RowFunction
    _: KW_ONLY
    where: str | RowFunction | None = None
    marks: Sequence[str] = ()
    """The cases' fields that only `where` reads. A sample of recent inputs need not have them."""


@dataclass(frozen=True, kw_only=True)
class Measure:
    """What is measured and what it takes to ship. Rates are fractions: 0.8, not 80."""

    metric: Number
    guardrail: Number | NoGuardrail
    act_at: float
    min_effect: float
    coverage: Number | None = None
    also: Sequence[Number] = ()
    must_pass: MustPass | None = None
    baseline_score: float | None = None
    aim: Literal["better", "no_worse"] = "better"
    on_error: Literal["unknown", "fail"] = "unknown"
    headline: Literal["real", "all"] = "real"
    diagnostic: bool = False
    stop_early: bool = False

    @property
    def numbers(self) -> list[Number]:
        """List every number, in the order that a verdict prints them."""
        listed = [self.coverage, self.metric, self.guardrail, *self.also]
        return [number for number in listed if isinstance(number, Number)]

    @property
    def sources(self) -> list[str | RowFunction]:
        """List all that the numbers and `must_pass` take from a row."""
        of_numbers = [source for number in self.numbers for source in number.sources_and_filter]
        return [*of_numbers, *([self.must_pass.value] if self.must_pass else [])]

    @property
    def contrasted(self) -> list[Number]:
        """List the numbers that decide by how they differ from the baseline's."""
        return [
            self.metric,
            *([self.coverage] if self.coverage and not self.coverage.is_gate else []),
        ]

    def map(self, change: Callable[[Number], Number]) -> Self:
        """Return a copy with every number changed."""
        guardrail = self.guardrail
        return replace(
            self,
            metric=change(self.metric),
            coverage=self.coverage and change(self.coverage),
            guardrail=change(guardrail) if isinstance(guardrail, Number) else guardrail,
            also=[change(number) for number in self.also] or self.also,
        )

    def require_fair_comparisons(self, columns: Sequence[Column]) -> None:
        """Refuse a number on which an arm that is no better would beat the baseline."""
        for number in self.contrasted:
            if name := misread_comparison(number, columns):
                raise ScaffoldError(
                    f"`{number.name}` reads `{name}`, on which the baseline always ties",
                    help=f'make its value `Mean("{name}")`, with no filter on that column',
                )

    def require_directions(self) -> None:
        """Refuse to spend on a comparison in which nobody knows which way is better."""
        for number in self.contrasted:
            if number.direction == "unknown":
                raise ScaffoldError(
                    f"it is not clear whether a higher `{number.name}` is better or worse",
                    help="give that number `higher_is_better=True` or `higher_is_better=False`",
                )


def misread_comparison(number: Number, columns: Sequence[Column]) -> str | None:
    """Name a `Compared` column that the number reads, unless it is that column's plain mean.

    The baseline always ties with itself. So `helpful == 1` is never true for it, and an arm that
    is no better would beat it on such a number.
    """
    given = column_reads(columns)
    is_plain = isinstance(number.value, Mean) and number.value.of not in given
    sources = [each for each in number.sources if not (is_plain and isinstance(each, str))]
    sources += [number.where] if number.where else []
    names = names_read(sources, given)
    return next((x.name for x in columns if isinstance(x, Compared) and x.name in names), None)


def for_one_arm(measure: Measure, columns: Sequence[Column]) -> tuple[Measure, list[Column]]:
    """Drop the `Compared` columns and all that reads them, since they need a baseline."""
    compared, given = {x.name for x in columns if isinstance(x, Compared)}, column_reads(columns)

    def stands(*sources: str | RowFunction) -> bool:
        return compared.isdisjoint(names_read(sources, given))

    kept = [number for number in measure.numbers if stands(*number.sources_and_filter)]
    if measure.metric not in kept or (measure.must_pass and not stands(measure.must_pass.value)):
        what = "`must_pass`" if measure.metric in kept else f"the metric `{measure.metric.name}`"
        raise ScaffoldError(
            f"{what} compares each output with the baseline's, so one version has no score",
            help="use `scaffold run`, or base it on a `judge` column",
        )
    measure = replace(
        measure,
        coverage=measure.coverage if measure.coverage in kept else None,
        guardrail=measure.guardrail if measure.guardrail in kept else NoGuardrail(""),
        also=[number for number in measure.also if number in kept],
    )
    return measure, [column for column in columns if stands(column.name)]


def cases_needed(at_most: float | None, at_least: float | None) -> int:
    """Count the cases that a gate on a rate needs for one failure to fit its budget."""
    budget = min(1 if at_most is None else at_most, 1 - (at_least or 0))
    return ceil(round(1 / max(budget, 1 / MOST_CASES_NEEDED), 9))
