"""What would settle a difference that is inside noise, judged from the run's own spread."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scaffolder.verdict.stats.intervals import (
    Floats,
    Quantity,
    collapse_of,
    count_differing,
    influences_of,
    prior_offsets,
    spread,
    value_of,
)
from scaffolder.verdict.stats.power import MOST_UNITS, POWER, power

MOST_REPEATS = 100


@dataclass(frozen=True)
class Settlement:
    """Two ways to detect a true difference in four runs of five. Both are totals.

    `units` keeps the repeats as they are, and counts units that the filter drops too. `repeats`
    keeps the units; it is None where no number up to `MOST_REPEATS` would do, or where the run
    had one repeat and so could not tell.
    """

    units: int
    repeats: int | None


def what_would_settle(
    baseline: ArrayLike,
    candidate: ArrayLike,
    quantity: Quantity,
    *,
    effect: float,
    comparisons: int = 1,
    by_repeat: Sequence[tuple[ArrayLike, ArrayLike]] = (),
) -> Settlement | None:
    """Find the size of run that detects `effect`, or None if it is 0 or there is no interval.

    `by_repeat` holds the (baseline, candidate) totals of each repeat alone, over the same units.
    """
    arms = quantity.counted(baseline, candidate, *(arm for pair in by_repeat for arm in pair))
    arms, singles = arms[:2], arms[2:]
    if not effect or value_of(arms, quantity) is None:
        return None
    if (influences := influences_of(arms, quantity)) is None:
        return None
    units, effect = len(influences), abs(effect)
    offset = sum(prior_offsets(arms, influences, quantity)) / 2
    variance = (units * spread(influences) ** 2 + offset**2) / (units + 1)
    differing = min((count_differing(*arms) + 1) / (units + 1), 1.0)
    if quantity.kind == "rate":
        differing = min(max(differing, effect), 1.0)
    collapse = 0.0 if quantity.kind == "rate" else max(collapse_of(arms, quantity))

    def chance(units: int, variance: float) -> float:
        return power(
            units,
            effect,
            variance=variance,
            offset=offset,
            differing=differing,
            comparisons=comparisons,
            collapse=collapse,
        )

    needed = bisect_left(range(MOST_UNITS), POWER, lo=units + 1, key=lambda n: chance(n, variance))
    needed = round(needed * len(np.asarray(baseline)) / units)
    within = _within_variance(singles, quantity)
    if within is None:
        return Settlement(needed, None)
    between = max(variance - within / len(by_repeat), 0.0)
    more = range(len(by_repeat) + 1, MOST_REPEATS + 1) if within else ()
    repeats = next((r for r in more if chance(units, between + within / r) >= POWER), None)
    return Settlement(needed, repeats)


def _within_variance(singles: Sequence[Floats], quantity: Quantity) -> float | None:
    """Measure how a unit's influence varies between repeats. `singles` alternates the arms."""
    influences = [influences_of(singles[i : i + 2], quantity) for i in range(0, len(singles), 2)]
    known = [influence for influence in influences if influence is not None]
    if len(known) < 2:
        return None
    return float(np.var(np.array(known) - known[0], axis=0, ddof=1).mean())
