"""What a set of a given size can detect, before any run. Imports no numpy: `check` starts fast."""

from bisect import bisect_left
from math import comb, sqrt
from statistics import NormalDist

from scaffolder.stats.estimate import SIGN_TEST_FLOOR, critical_z

POWER = 0.8

ASSUMED_DISAGREEMENT = 0.2
"""The share of units on which two arms are taken to differ until a run has measured it."""

MOST_UNITS = 10**12


def standard_error(rate: float, cases: int) -> float:
    """The binomial standard error of one arm's rate."""
    return sqrt(rate * (1 - rate) / cases)


def detectable_difference(
    units: int, *, disagreement: float = ASSUMED_DISAGREEMENT, comparisons: int = 1
) -> float | None:
    """The smallest true difference of two rates that wins four runs in five, with one repeat.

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
    """The inverse of `detectable_difference`. `effect` is a fraction: 0.1 for ten points."""
    effect = min(abs(effect), 1.0)
    return bisect_left(
        range(MOST_UNITS),
        POWER,
        lo=SIGN_TEST_FLOOR,
        key=lambda units: _rate_power(units, effect, disagreement, comparisons),
    )


def power(
    units: int, effect: float, *, variance: float, reach: float, differing: float, comparisons: int
) -> float:
    """The chance of a winner, given one unit's variance and the share of units that differ."""
    margin = critical_z(comparisons) * sqrt(units * variance + reach**2)
    clears_zero = NormalDist().cdf((units * effect - margin) / sqrt(units * variance or 1e-300))
    too_few_differ = sum(
        comb(units, count) * differing**count * (1 - differing) ** (units - count)
        for count in range(min(SIGN_TEST_FLOOR, units + 1))
    )
    return min(clears_zero, 1 - too_few_differ)


def _rate_power(units: int, effect: float, disagreement: float, comparisons: int) -> float:
    differing = max(disagreement, effect)
    variance = differing - effect**2
    return power(
        units, effect, variance=variance, reach=1, differing=differing, comparisons=comparisons
    )
