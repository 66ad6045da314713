"""Which cases a number can count, and how small a change they can show."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from math import sqrt
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composing
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import (
    dependencies,
    expressions,
    formula,
    row_filter,
    scale,
    wired,
)
from scaffolder.experiment import BUILT_IN, Split
from scaffolder.phrases import counted
from scaffolder.plan.expressions import Expression
from scaffolder.plan.measure_section import NumberSpec
from scaffolder.plan.values import UnreadableError
from scaffolder.verdict.stats import power
from scaffolder.verdict.stats.estimate import (
    FEWEST_UNITS,
    SIGN_TEST_FLOOR,
    collapse_distances,
    score_extremes,
)

Truths = list[bool | None]
"""One for each case. None where the answer depends on the run."""

ASSUMPTION = f"if the arms differ on {power.ASSUMED_DISAGREEMENT:.0%} of cases"


def may_count(context: CheckContext, number: NumberSpec) -> list[Case]:
    """The cases, of any split, that its filter does not rule out."""
    selected = truths(context, row_filter(number))
    return list(compress(context.sound_cases.cases, (each is not False for each in selected)))


def scored(context: CheckContext, cases: Sequence[Case], split: Split) -> list[Case]:
    """Those that a run of this split puts in its headline."""
    everything = context.plan.data.headline == "all"
    return [
        case
        for case in cases
        if case.split == split and not case.withheld and (everything or not case.synthetic)
    ]


def scored_splits(context: CheckContext) -> list[Split]:
    """Dev, and the holdout if it has cases. The last one decides."""
    has_holdout = any(case.split == "holdout" for case in context.sound_cases.cases)
    return ["dev", "holdout"] if has_holdout else ["dev"]


def truths(context: CheckContext, test: Expression) -> Truths:
    """The test's result for each case, in three-valued logic."""
    table = _table(context)
    parsed = expressions(context)
    for name in dependencies(context, test):
        if name in parsed and name not in table.truths:
            table.add(name, parsed[name])
    return table.evaluate(test.tree)


class _Table:
    """The columns that are known without a run, computed as they are needed."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.size = len(cases)
        self.values: dict[str, list[Any]] = {
            "case": [case.fields for case in cases],
            "control": [case.control for case in cases],
            "synthetic": [case.synthetic for case in cases],
        }
        self.truths: dict[str, Truths] = {
            name: self.values[name] for name in ("control", "synthetic")
        }
        self._tested: dict[str, Truths] = {}

    def add(self, name: str, expression: Expression) -> None:
        if (values := self._compute(expression)) is not None:
            self.values[name] = values
        self.truths[name] = self.evaluate(expression.tree)

    def evaluate(self, node: ast.expr) -> Truths:
        key = ast.dump(node)
        if key not in self._tested:
            self._tested[key] = self._evaluate(node)
        return self._tested[key]

    def _evaluate(self, node: ast.expr) -> Truths:
        match node:
            case ast.Constant(value=value):
                return [bool(value)] * self.size
            case ast.Name(id=name) if name in self.truths:
                return self.truths[name]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return [None if each is None else not each for each in self.evaluate(operand)]
            case ast.BoolOp(op=operator, values=operands):
                join = _any if isinstance(operator, ast.Or) else _all
                return list(map(join, zip(*map(self.evaluate, operands), strict=True)))
        test = Expression("", ast.Call(ast.Name("bool"), [node], []))
        return self._compute(test) or [None] * self.size

    def _compute(self, expression: Expression) -> list[Any] | None:
        if not self.values.keys() >= set(expression.names):
            return None
        if not expression.names:
            rows: Any = repeat((), self.size)
        else:
            rows = zip(*(self.values[name] for name in expression.names), strict=True)
        function = composing(expression.function)
        try:
            return [function(*row) for row in rows]
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return None


def _any(row: tuple[bool | None, ...]) -> bool | None:
    if True in row:
        return True
    return None if None in row else False


def _all(row: tuple[bool | None, ...]) -> bool | None:
    if False in row:
        return False
    return None if None in row else True


@once_per_check
def _table(context: CheckContext) -> _Table:
    if not context.sound_cases.cases:
        raise UnreadableError("cases")
    return _Table(context.sound_cases.cases)


@dataclass(frozen=True)
class MetricSample:
    """The cases that the metric can count in the split that decides."""

    split: Split
    cases: int
    units: int
    comparisons: int
    is_rate: bool

    @property
    def described(self) -> str:
        cases = counted(self.cases, "holdout case" if self.split == "holdout" else "case")
        return cases if self.units == self.cases else f"{cases} in {counted(self.units, 'group')}"

    def detectable(self, units: int) -> float | None:
        return power.detectable_difference(units, comparisons=self.comparisons)

    def needed(self, effect: float) -> int:
        return power.units_needed(effect, comparisons=self.comparisons)

    def groups_needed(self, effect: float) -> int:
        """A lower bound: it takes groups of today's size, whose cases are independent."""
        effect = max(effect, 1e-9)  # Far below this, the count is too large for a float.
        size, differing = self.cases / self.units, max(power.ASSUMED_DISAGREEMENT, effect)

        def chance(groups: int) -> float:
            return power.power(
                groups,
                effect,
                variance=(differing - effect**2) / size,
                offset=1 if groups < FEWEST_UNITS else 1 / sqrt(size),
                differing=1 - (1 - differing) ** size,
                comparisons=self.comparisons,
            )

        groups = max(1, int(self.needed(effect) / size))
        while chance(groups) < power.POWER:
            groups += 1 + groups // 100
        return groups


@once_per_check
def metric_sample(context: CheckContext) -> MetricSample:
    metric, split = context.plan.measure.metric, scored_splits(context)[-1]
    cases = scored(context, may_count(context, metric), split)
    # A holdout run scores one candidate, however many variants there are.
    variants = 0 if split == "holdout" else len(context.plan.prompts.readable("variants", {}))
    is_rate = scale(context, metric) == "rate"
    return MetricSample(split, len(cases), _units(cases), 1 + variants, is_rate)


def fewest_units_for_mean(context: CheckContext, effect: float) -> int:
    """Count the units that a metric which is no rate needs to show `effect`, even with no noise.

    The metric is taken to be at `act_at`, since no run has measured it.
    """
    measure = context.plan.measure
    value, level = formula(measure.metric), measure.act_at
    reads = dependencies(context, value.expression)
    is_measured = any(BUILT_IN.get(name) in (int, float) for name in reads)
    extremes = None
    if not is_measured and (value.kind == "mean" or 0 <= level <= 1):
        extremes = score_extremes(level, level, high_is_bad=not wired(measure.metric).rises)
    collapse = max(collapse_distances([level], extremes))
    needed = power.units_to_outweigh(
        effect, collapse, comparisons=metric_sample(context).comparisons
    )
    return max(needed, SIGN_TEST_FLOOR)


def points(fraction: float) -> str:
    return f"{fraction * 100:.{1 if fraction >= 0.001 else 3}f} points"


def _units(cases: Sequence[Case]) -> int:
    return len({case.unit for case in cases})
