"""Intervals for any Python function of the units, such as a median, by drawing units again."""

from collections.abc import Callable, Sequence
from math import isfinite, sqrt
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from scaffolder.stats.estimate import FEWEST_UNITS, Difference, Estimate, critical_z

Unit = TypeVar("Unit")
Function = Callable[[list[Unit]], float | None]

_DRAWS = 2000


def resampled_interval(units: Sequence[Unit], function: Function[Unit]) -> Estimate:
    """`function` of one arm's units. A unit is whatever `function` needs of a case or family."""
    return Estimate(*_estimate([units], function, critical_z()), units=len(units))


def resampled_difference(
    baseline: Sequence[Unit],
    candidate: Sequence[Unit],
    function: Function[Unit],
    *,
    comparisons: int = 1,
) -> Difference:
    """Candidate minus baseline, with the same units drawn for both."""
    differing = sum(old != new for old, new in zip(baseline, candidate, strict=True))
    ends = _estimate([baseline, candidate], function, critical_z(comparisons))
    return Difference(*ends, units=len(baseline), differing=differing)


def _estimate(
    arms: Sequence[Sequence[Unit]], function: Function[Unit], z: float
) -> tuple[float | None, float | None, float | None]:
    def at(rows: Sequence[int]) -> float:
        values = [function([arm[row] for row in rows]) for arm in arms]
        numbers = [np.nan if value is None else float(value) for value in values]
        return numbers[-1] - sum(numbers[:-1])

    units = len(arms[0])
    if not units or not isfinite(value := at(range(units))):
        return None, None, None
    if units < FEWEST_UNITS:
        return value, None, None
    random = np.random.default_rng(0)
    draws = [at(random.integers(units, size=units).tolist()) for _ in range(_DRAWS)]
    tail = NormalDist().cdf(-z * sqrt(units / (units - 3)))
    low, high = np.nanquantile(draws, [tail, 1 - tail]).tolist()
    return value, min(low, value), max(high, value)
