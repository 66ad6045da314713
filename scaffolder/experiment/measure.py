"""The numbers read from a table, and the rule that turns them into a decision."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from math import ceil
from typing import Any, Literal, Self

from scaffolder.errors import ScaffoldError
from scaffolder.experiment.columns import Column, Computed, RowFunction
from scaffolder.experiment.direction import Direction, direction_of

MOST_CASES_NEEDED = 50


def cases_needed(at_most: float | None, at_least: float | None) -> int:
    """Count the cases that a gate on a rate needs for one failure to fit its budget."""
    budget = min(1 if at_most is None else at_most, 1 - (at_least or 0))
    return ceil(round(1 / max(budget, 1 / MOST_CASES_NEEDED), 9))


@dataclass(frozen=True)
class Mean:
    """The mean of a column or a row function, each case weighing the same."""

    of: str | RowFunction


@dataclass(frozen=True)
class Pooled:
    """Arithmetic over sums. Each parameter of `formula` is the sum of the column of that name."""

    formula: Callable[..., Any]


@dataclass(frozen=True)
class Statistic:
    """Any function of whole columns, such as a median. Each parameter is a column, as a list."""

    function: Callable[..., float]


@dataclass(frozen=True)
class Number:
    """One figure per arm. A boolean column's name, or a boolean row function, gives a rate.

    With `at_most` or `at_least` it is a gate. `higher_is_better` defaults to true. It defaults to
    false with `at_most`, and for a value that grows with `cost`, `tokens` or `seconds`.
    """

    name: str
    value: str | RowFunction | Mean | Pooled | Statistic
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
            case Mean(of=source) | Pooled(formula=source):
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
        """Which way is better."""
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
        """Whether a higher value is the better one. An unknown direction never decides."""
        return self.direction != "lower"

    @property
    def is_gate(self) -> bool:
        return self.at_most is not None or self.at_least is not None


@dataclass(frozen=True)
class NoGuardrail:
    """Why the task has no degenerate strategy. Every verdict repeats it."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Measure:
    """What is measured and what it takes to ship. Rates are fractions: 0.8, not 80."""

    metric: Number
    guardrail: Number | NoGuardrail
    act_at: float
    min_effect: float
    coverage: Number | None = None
    also: Sequence[Number] = ()
    baseline_score: float | None = None
    aim: Literal["better", "no_worse"] = "better"
    on_error: Literal["unknown", "fail"] = "unknown"
    headline: Literal["real", "all"] = "real"
    diagnostic: bool = False

    @property
    def numbers(self) -> list[Number]:
        """Every number, in the order that a verdict prints them."""
        listed = [self.coverage, self.metric, self.guardrail, *self.also]
        return [number for number in listed if isinstance(number, Number)]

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

    def require_directions(self) -> None:
        """Refuse to spend on a comparison in which nobody knows which way is better."""
        coverage = self.coverage if self.coverage and not self.coverage.is_gate else None
        for number in filter(None, (self.metric, coverage)):
            if number.direction == "unknown":
                raise ScaffoldError(
                    f"it is not clear whether a higher `{number.name}` is better or worse",
                    help="give that number `higher_is_better=True` or `higher_is_better=False`",
                )
