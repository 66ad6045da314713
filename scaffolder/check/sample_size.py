"""Which cases a number can count, and how small a change they can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import sqrt

from scaffolder.cases.case import Case
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.logic import truths
from scaffolder.check.plan_expressions import (
    dependencies,
    formula,
    row_filter,
    scale,
    wired,
)
from scaffolder.experiment import Split
from scaffolder.measures import BUILT_IN
from scaffolder.phrases import counted
from scaffolder.plan.measure_section import NumberSpec
from scaffolder.verdict.stats import power
from scaffolder.verdict.stats.estimate import (
    FEWEST_UNITS,
    SIGN_TEST_FLOOR,
    collapse_distances,
    score_extremes,
)

ASSUMPTION = f"if the arms differ on {power.ASSUMED_DISAGREEMENT:.0%} of cases"


def may_count(context: CheckContext, number: NumberSpec) -> list[Case]:
    """List the cases, of any split, that a number's filter does not rule out."""
    selected = truths(context, row_filter(number))
    return list(compress(context.sound_cases.cases, (each is not False for each in selected)))


def scored(context: CheckContext, cases: Sequence[Case], split: Split) -> list[Case]:
    """Keep the cases that a run of this split counts in its headline."""
    everything = context.plan.data.headline == "all"
    return [
        case
        for case in cases
        if case.split == split and not case.withheld and (everything or not case.synthetic)
    ]


def scored_splits(context: CheckContext) -> list[Split]:
    """List dev, and the holdout if it has cases. The last one decides."""
    has_holdout = any(case.split == "holdout" for case in context.sound_cases.cases)
    return ["dev", "holdout"] if has_holdout else ["dev"]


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
        """Give the smallest change that this many units can show."""
        return power.detectable_difference(units, comparisons=self.comparisons)

    def needed(self, effect: float) -> int:
        """Count the independent cases that it takes to show `effect`."""
        return power.units_needed(effect, comparisons=self.comparisons)

    def groups_needed(self, effect: float) -> int:
        """Give a lower bound on the groups needed, if their cases were independent."""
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
    if value.kind == "quantile":
        return power.units_for_quantile(value.share, metric_sample(context).comparisons)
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
