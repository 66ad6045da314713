"""The exact paired test, which decides harm, and the interval's end that agrees with it.

If two arms are alike, each unit's difference is as likely to have had the other sign. So the test
counts the ways of flipping those signs that give a total as extreme as the one seen.

Flips are coarse where few units differ: four losses and no gain cannot go below 1 in 16. For passes
and fails, the test therefore counts over how many units differ too, since that is luck as well.
This is Liddell's unconditional form of McNemar's test. Any exact test still moves in steps, and
misses a loss that falls between two. So harm that Student's t finds counts as well.
"""

from dataclasses import dataclass, replace
from math import erfc, log, log1p, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR, Difference, Side

Floats = NDArray[np.float64]
Counts = NDArray[np.intp]

_MOST_COUNTED = 200
"""The largest differences are flipped exactly. The total of any others is a bell curve."""
_GRID = 8192
_STEPS = 60  # Halves, thirds, fifths and tenths of the largest difference fall on the grid.
_SURELY_CHANCE, _SURELY_NOT = 0.99, 8.0
_FEWEST_LOSSES = 4
"""On fewer, the unconditional test finds nothing, however many units tie."""


@dataclass(frozen=True)
class PairedTest:
    """The test's result as a normal deviate: beyond 1.96 either way is significant at 5%."""

    z: float = 0.0
    evenness: float = 1.0
    """Near 0 if a few units make up most of the total, whose size is then far less sure."""


def paired_test(differences: Floats, units: int) -> PairedTest:
    """Test whether the differences lean one way. The rest of the `units` are ties."""
    differences = np.sort(differences[np.isfinite(differences) & (differences != 0)])
    if len(differences) < _FEWEST_LOSSES:
        return PairedTest()
    differences = differences / np.abs(differences).max()
    is_one_size = np.abs(differences).min() > 1 - 1e-6
    rough = float(differences.sum()) / sqrt(float(differences @ differences))
    if not _SURELY_CHANCE < abs(rough) < _SURELY_NOT:
        return PairedTest(rough)
    if is_one_size:
        tail = _unconditional_tail(abs(int(np.sign(differences).sum())), len(differences), units)
    else:
        tail = _upper_tail(differences * np.sign(rough))
    z = -NormalDist().inv_cdf(min(max(tail, 1e-300), 0.5))
    return PairedTest(z if rough > 0 else -z, min(abs(rough) / z, 1.0) if z else 1.0)


def student_test(change: float, influences: Floats) -> PairedTest:
    """Run the paired t test, from each unit's jackknife influence on the change."""
    freedom = len(influences) - 1
    variance = float(np.sort(influences**2).mean()) / freedom
    if not variance:
        return PairedTest()
    # Hill's series turns t into a normal deviate, to within 0.01% from five degrees of freedom on.
    z = sqrt((freedom - 0.5) * log1p(change**2 / variance / freedom))
    z += (z**3 + 3 * z) / (48 * (freedom - 0.5) ** 2)
    return PairedTest(z if change > 0 else -z)


def _unconditional_tail(lead: int, differing: int, units: int) -> float:
    """Find the chance of a lead as large as this one, measured in standard errors.

    Each unit differs with the chance that was seen, and a coin says which arm wins it.
    """
    counts = np.arange(units + 1)
    log_factorials = np.log(counts.clip(min=1)).cumsum()

    def binomial(hits: Counts, trials: Counts, chance: float) -> Floats:
        misses = trials - hits
        ways = log_factorials[trials] - log_factorials[hits] - log_factorials[misses.clip(min=0)]
        return np.where(
            misses < 0, 0.0, np.exp(ways + hits * log(chance) + misses * log1p(-chance))
        )

    # The wins that give such a lead, for each count of units that might have differed.
    needed = np.ceil((counts + lead * np.sqrt(counts / differing)) / 2 - 1e-9).astype(np.intp)
    needed = needed.clip(1, counts + 1)
    # With one more toss, half of the runs that were one win short get there. But if one more win
    # is then needed, half of those that had just enough drop out.
    rises = np.diff(needed)
    steps = (0.5 - rises) * binomial(needed[:-1] - 1 + rises, counts[:-1], 0.5)
    chances = binomial(counts[1:], counts[-1:], min(differing / units, 1 - 1e-15))
    return float(chances @ steps.cumsum())


def _upper_tail(differences: Floats) -> float:
    """Find the chance that random signs give so large a total. The largest size must be 1."""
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
        return float(chances[seen:].sum())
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
    is_loss = side == -better
    if strength > z and (is_loss or found.differing >= SIGN_TEST_FLOOR):
        found = replace(found, leans=side)
    if not is_loss or low is None or high is None:
        return found
    # The size of the loss, and the least that it could be.
    loss, least = abs(value), -high if side < 0 else low
    by_test = loss * (1 - z / max(strength, 1.0))
    if found.leans:
        least = max(least, by_test * test.evenness)
    elif least > 0:
        least = by_test if strength else 0.0
    return replace(found, high=0.0 - least) if side < 0 else replace(found, low=least)
