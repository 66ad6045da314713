"""The numbers read from a table, and the rule that turns them into a decision."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from scaffolder.experiment.columns import RowFunction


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

    With `at_most` or `at_least` it is a gate. `higher_is_better` defaults to true, and to false
    with `at_most`.
    """

    name: str
    value: str | RowFunction | Mean | Pooled | Statistic
    _: KW_ONLY
    where: str | RowFunction | None = None
    at_most: float | None = None
    at_least: float | None = None
    higher_is_better: bool | None = None
    blocks: str | None = None

    @property
    def rises(self) -> bool:
        """Whether a higher value is the better one."""
        return self.at_most is None if self.higher_is_better is None else self.higher_is_better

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
