"""What a set of a given size can detect, before any run. Imports no numpy: `check` starts fast."""

from bisect import bisect_left
from math import ceil, comb, log, sqrt
from statistics import NormalDist

from scaffolder.verdict.stats.estimate import ALPHA, SIGN_TEST_FLOOR, critical_z, missed_share

POWER = 0.8

ASSUMED_DISAGREEMENT = 0.2
"""The share of units on which two arms are taken to differ until a run has measured it."""

MOST_UNITS = 10**12
_COUNTED_FLIPS = 20


def detectable_difference(
    units: int, *, disagreement: float = ASSUMED_DISAGREEMENT, comparisons: int = 1
) -> float | None:
    """Find the smallest true difference of two rates that wins four runs in five.

    The arms are taken to differ on `disagreement` of the units, or on as many as the difference
    needs if that is more. None if there are too few units for any winner.
    """
    if units < SIGN_TEST_FLOOR:
        return None
    steps = 10**6
    step = bisect_left(
        range(steps), POWER, key=lambda i: _rate_power(units, i / steps, disagreement, comparisons)
    )
    return step / steps


def units_needed(
    effect: float, *, disagreement: float = ASSUMED_DISAGREEMENT, comparisons: int = 1
) -> int:
    """Count the units that detect `effect` four times in five. It is 0.1 for ten points."""
    effect = min(abs(effect), 1.0)
    return bisect_left(
        range(MOST_UNITS),
        POWER,
        lo=SIGN_TEST_FLOOR,
        key=lambda units: _rate_power(units, effect, disagreement, comparisons),
    )


def units_to_outweigh(effect: float, collapse: float, *, comparisons: int = 1) -> int:
    """Count the fewest units on which `effect` can show, however steady a score is.

    On fewer, unseen cases that each lose `collapse` could cancel it.
    """
    z = critical_z(comparisons)
    return bisect_left(
        range(MOST_UNITS), True, lo=1, key=lambda units: missed_share(units, z) * collapse < effect
    )


def power(
    units: int,
    effect: float,
    *,
    variance: float,
    offset: float,
    differing: float,
    comparisons: int,
    collapse: float = 0.0,
) -> float:
    """Estimate the chance of a winner, from one unit's variance and the share that differ.

    `offset` is how far the interval's pseudo-units sit from the value, and `collapse` is what an
    unseen case of a score could lose.
    """
    z = critical_z(comparisons)
    margin = max(z * sqrt(units * variance + offset**2), units * missed_share(units, z) * collapse)
    clears_zero = NormalDist().cdf((units * effect - margin) / sqrt(units * variance or 1e-300))
    too_few_differ = sum(_binomial(count, units, differing) for count in range(SIGN_TEST_FLOOR))
    return min(clears_zero, 1 - too_few_differ)


def _rate_power(units: int, effect: float, disagreement: float, comparisons: int) -> float:
    differing = max(disagreement, effect)
    variance = differing - effect**2
    smooth = power(
        units, effect, variance=variance, offset=1, differing=differing, comparisons=comparisons
    )
    if not 0 < units * differing < _COUNTED_FLIPS:
        return smooth
    counted = _counted_power(units, differing, (1 - effect / differing) / 2, comparisons)
    # Fade from one to the other, so that one more unit never lowers the power.
    return smooth + (counted - smooth) * min(2 - 2 * units * differing / _COUNTED_FLIPS, 1)


def _counted_power(units: int, differing: float, losing: float, comparisons: int) -> float:
    """Add up the outcomes that would win. This is for few flips, where no bell curve fits."""
    z = critical_z(comparisons)
    chance = 0.0
    for flips in range(SIGN_TEST_FLOOR, min(units, 3 * _COUNTED_FLIPS) + 1):
        least_lead = z * sqrt((flips + 1) / (1 + z**2 * differing / flips))
        wins = sum(_binomial(lost, flips, losing) for lost in range(ceil((flips - least_lead) / 2)))
        chance += _binomial(flips, units, differing) * wins
    return chance


def _binomial(count: int, trials: int, chance: float) -> float:
    return comb(trials, count) * chance**count * (1 - chance) ** max(trials - count, 0)


def units_for_quantile(share: float, comparisons: int = 1) -> int:
    """Count the units that are too many to all lie on one side of a quantile by chance."""
    return ceil(log(ALPHA / 2 / comparisons) / log(max(share, 1 - share)))
