"""Intervals for any Python function of the units, such as a median, by drawing units again."""

from collections.abc import Callable, Sequence
from math import isfinite, nan, sqrt
from statistics import NormalDist, StatisticsError
from typing import TypeVar

import numpy as np

from scaffolder.verdict.stats.estimate import (
    ALPHA,
    FEWEST_UNITS,
    Difference,
    Ends,
    Estimate,
    critical_z,
    missed_share,
    student,
)
from scaffolder.verdict.stats.intervals import Floats

Unit = TypeVar("Unit")
Function = Callable[[list[Unit]], float | None]

_MOST_DRAWS = 2000
_FEWEST_DRAWS = 100
_UNITS_DRAWN = 2_000_000


def resampled_interval(units: Sequence[Unit], function: Function[Unit]) -> Estimate:
    """Bootstrap `function` over one arm's units. A unit is what it needs of a case or family.

    Units are first sorted by `repr`, so that their order does not matter. `function` is undefined
    where it returns None or NaN, divides by zero or raises `StatisticsError`.
    """
    return Estimate(*_estimate([units], function, critical_z()), units=len(units))


def resampled_difference(
    baseline: Sequence[Unit],
    candidate: Sequence[Unit],
    function: Function[Unit],
    *,
    comparisons: int = 1,
    part_of: int = 0,
) -> Difference:
    """Bootstrap candidate minus baseline, drawing the same units for both.

    A slice that is `part_of` so many units gets the draws of that whole, so that all slices
    together cost no more than it does.
    """
    differing = sum(old != new for old, new in zip(baseline, candidate, strict=True))
    ends = _estimate([baseline, candidate], function, critical_z(comparisons), part_of)
    return Difference(*ends, units=len(baseline), differing=int(differing))


def _estimate(
    arms: Sequence[Sequence[Unit]], function: Function[Unit], z: float, part_of: int = 0
) -> Ends:
    ordered = sorted(zip(*arms, strict=True), key=repr)
    columns = [np.fromiter(arm, dtype=object) for arm in zip(*ordered, strict=True)]
    units = len(ordered)
    values = np.array([_call(function, column.tolist()) for column in columns])
    if not units or np.isnan(values).any():
        return None, None, None
    value = float(_contrast(values))
    if units < FEWEST_UNITS:
        return value, None, None
    random = np.random.default_rng(0)
    count = min(max(_UNITS_DRAWN // max(units, part_of), _FEWEST_DRAWS), _MOST_DRAWS)
    draws = np.empty((len(arms), count))
    for draw in draws.T:
        rows = random.integers(units, size=units)
        draw[:] = [_call(function, column[rows].tolist()) for column in columns]
    defined = draws[:, ~np.isnan(draws).any(axis=0)]
    if defined.shape[1] < (1 - ALPHA) * draws.shape[1] or any(
        _rests_on_one_unit(column.tolist(), function, each)
        for column, each in zip(columns, defined, strict=True)
    ):
        return value, None, None
    low, high = _ends(value, _contrast(defined), units, z, tails=count == _MOST_DRAWS)
    if low == high and missed_share(units, z) > ALPHA:
        return value, None, None
    return value, low, high


def _call(function: Function[Unit], units: list[Unit]) -> float:
    try:
        value = function(units)
    except (ZeroDivisionError, StatisticsError):
        return nan
    return float(value) if value is not None and isfinite(value) else nan


def _contrast(by_arm: Floats) -> Floats:
    return np.asarray(by_arm[-1] - by_arm[:-1].sum(axis=0))


def _rests_on_one_unit(units: list[Unit], function: Function[Unit], draws: Floats) -> bool:
    """Tell whether many draws pile up on the most extreme unit, as a p95 of forty cases does.

    The truth may then lie beyond the sample, where no resampling can reach.
    """
    piles = [end for end in (draws.min(), draws.max()) if np.mean(draws == end) > ALPHA / 2]
    if not piles:
        return False
    try:
        alone = np.array([_call(function, [unit]) for unit in units])
    except (ValueError, IndexError):  # It needs several units, so it is no quantile.
        return False
    return any(np.count_nonzero(alone == end) == 1 for end in piles)


def _ends(value: float, draws: Floats, units: int, z: float, *, tails: bool) -> tuple[float, float]:
    """Take percentiles, widened for a small sample. Without enough draws, use their spread."""
    if not tails:
        margin = student(z, min(units, len(draws))) * float(draws.std(ddof=1))
        return value - margin, value + margin
    tail = NormalDist().cdf(-student(z, units) * sqrt(units / (units - 1)))
    low, high = np.quantile(draws, [tail, 1 - tail]).tolist()
    return min(low, value), max(high, value)
