"""The exact paired test, which decides harm, and the interval's end that agrees with it.

If two arms are alike, each unit's difference is as likely to have had the other sign. So the test
counts the ways of flipping those signs that give a total as extreme as the one seen. For passes
and fails that is McNemar's test. A total equal to the one seen counts half (the mid-p value).
"""

from dataclasses import dataclass, replace
from math import erfc, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR, Difference, Side

Floats = NDArray[np.float64]

_MOST_COUNTED = 200
"""The largest differences are flipped exactly. The total of any others is a bell curve."""
_GRID = 8192
_STEPS = 60  # Halves, thirds, fifths and tenths of the largest difference fall on the grid.
_SURELY_CHANCE, _SURELY_NOT = 0.99, 8.0


@dataclass(frozen=True)
class PairedTest:
    """The test's result as a normal deviate: beyond 1.96 either way is significant at 5%."""

    z: float = 0.0
    evenness: float = 1.0
    """Near 0 if a few units make up most of the total, whose size is then far less sure."""


def paired_test(differences: Floats) -> PairedTest:
    """Test whether the units' differences lean one way. Too few that are not 0 never do."""
    differences = np.sort(differences[np.isfinite(differences) & (differences != 0)])
    if len(differences) < SIGN_TEST_FLOOR:
        return PairedTest()
    differences = differences / np.abs(differences).max()
    rough = float(differences.sum()) / sqrt(float(differences @ differences))
    if not _SURELY_CHANCE < abs(rough) < _SURELY_NOT:
        return PairedTest(rough)
    tail = _upper_tail(differences * np.sign(rough))
    z = -NormalDist().inv_cdf(min(max(tail, 1e-300), 0.5))
    return PairedTest(z if rough > 0 else -z, min(abs(rough) / z, 1.0) if z else 1.0)


def _upper_tail(differences: Floats) -> float:
    """Find the chance that random signs give a larger total. The largest size must be 1."""
    by_size = differences[np.argsort(-np.abs(differences), kind="stable")]
    counted, rest = by_size[:_MOST_COUNTED], by_size[_MOST_COUNTED:]
    scale: float = _STEPS * max(int(_GRID / _STEPS / np.abs(counted).sum()), 1)
    sizes = np.ceil(np.abs(counted) * scale - 1e-6).clip(min=1).astype(np.intp)
    common = int(np.gcd.reduce(sizes))
    sizes, scale = sizes // common, scale / common
    # `chances[n]` is the chance that the sizes which get a plus sign add up to n.
    chances, reach = np.zeros(sizes.sum() + 1), 1
    chances[0] = 0.5 ** len(sizes)
    for size in sizes[::-1].tolist():
        chances[size : size + reach] += chances[:reach].copy()
        reach += size
    seen = int(sizes[counted > 0].sum())
    if not len(rest):
        return float(chances[seen + 1 :].sum() + chances[seen] / 2)
    lacking = 2 * (seen - np.arange(len(chances))) / scale + rest.sum()
    deviates = (lacking / sqrt(2 * float(rest @ rest))).tolist()
    return float(chances @ np.array(list(map(erfc, deviates)))) / 2


def with_test(found: Difference, test: PairedTest, z: float, better: Side) -> Difference:
    """Add a test's result to an interval, and make the two agree on harm.

    An interval allows for rare cases that the sample missed. That is a reason not to ship, and no
    defence of an arm that the test shows to be worse. So the end on the `better` side is moved, if
    need be, to lie past zero exactly when the test is significant at `z`.
    """
    if not found.value:
        return found
    side: Side = 1 if found.value > 0 else -1
    strength = max(side * test.z, 0.0)
    value, low, high = found.value, found.low, found.high
    found = replace(found, leans=side if strength > z else 0)
    if side != -better or low is None or high is None:
        return found
    # The size of the loss, and the least that it could be.
    loss, least = abs(value), -high if side < 0 else low
    by_test = loss * (1 - z / max(strength, 1.0))
    if found.leans:
        least = max(least, by_test * test.evenness)
    elif least > 0:
        least = by_test if strength else 0.0
    return replace(found, high=0.0 - least) if side < 0 else replace(found, low=least)
