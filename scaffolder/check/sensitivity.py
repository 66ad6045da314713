"""How small a change in the metric the cases can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from scaffolder.cases.case import Case
from scaffolder.check.scales import scale
from scaffolder.check.selection import may_count, scored, scored_splits
from scaffolder.check.sites import dependencies, formula, wired
from scaffolder.check.subject import Subject, shared
from scaffolder.experiment.columns import BUILT_IN
from scaffolder.experiment.data import Split
from scaffolder.phrases import counted
from scaffolder.stats import power
from scaffolder.stats.collapse import collapse_distances, score_extremes
from scaffolder.stats.estimate import FEWEST_UNITS, SIGN_TEST_FLOOR

ASSUMPTION = f"if the arms differ on {power.ASSUMED_DISAGREEMENT:.0%} of cases"


@dataclass(frozen=True)
class Sample:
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
                reach=1 if groups < FEWEST_UNITS else 1 / sqrt(size),
                differing=1 - (1 - differing) ** size,
                comparisons=self.comparisons,
            )

        groups = max(1, int(self.needed(effect) / size))
        while chance(groups) < power.POWER:
            groups += 1 + groups // 100
        return groups


@shared
def metric_sample(subject: Subject) -> Sample:
    metric, split = subject.plan.measure.metric, scored_splits(subject)[-1]
    cases = scored(subject, may_count(subject, metric), split)
    # A holdout run scores one candidate, however many variants there are.
    variants = 0 if split == "holdout" else len(subject.plan.prompts.readable("variants", {}))
    is_rate = scale(subject, metric) == "rate"
    return Sample(split, len(cases), _units(cases), 1 + variants, is_rate)


def fewest_units_for_mean(subject: Subject, effect: float) -> int:
    """Count the units that a metric which is no rate needs to show `effect`, even with no noise.

    The metric is taken to be at `act_at`, since no run has measured it.
    """
    measure = subject.plan.measure
    value, level = formula(measure.metric), measure.act_at
    reads = dependencies(subject, value.expression)
    is_measured = any(BUILT_IN.get(name) in (int, float) for name in reads)
    extremes = None
    if not is_measured and (value.kind == "mean" or 0 <= level <= 1):
        extremes = score_extremes(level, level, high_is_bad=not wired(measure.metric).rises)
    collapse = max(collapse_distances([level], extremes))
    needed = power.units_to_outweigh(
        effect, collapse, comparisons=metric_sample(subject).comparisons
    )
    return max(needed, SIGN_TEST_FLOOR)


def points(fraction: float) -> str:
    return f"{fraction * 100:.{1 if fraction >= 0.001 else 3}f} points"


def _units(cases: Sequence[Case]) -> int:
    return len({case.unit for case in cases})
