"""Intervals for one arm's value, and for the paired difference between two arms.

The method is a Bayesian bootstrap, solved with a saddlepoint formula in place of random draws:

1. The jackknife gives each unit's influence: how far it moves the number.
2. Two pseudo-units are added as a prior, one below the value and one above. Resampling alone
   cannot see past the sample, so it is too narrow on small sets. `prior_offsets` places them.
3. The ends are quantiles of the mean influence under Dirichlet weights.

An interval depends on the data alone: there is no seed, and the order of units does not matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import exp, inf, log, sqrt
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaffolder.verdict.stats.estimate import (
    ALPHA,
    FEWEST_UNITS,
    SIGN_TEST_FLOOR,
    Difference,
    Ends,
    Estimate,
    Extremes,
    Side,
    collapse_distances,
    critical_z,
    missed_share,
    student,
)
from scaffolder.verdict.stats.exact_test import PairedTest, paired_test, student_test, with_test

Floats = NDArray[np.float64]


PSEUDO_WEIGHT = 0.5
_MOST_GROUPS = 2000

_HALF_A_STEP = 0.25  # From a tie to a win is 0.5.
_STRETCH = 5.0
_MOST_LOPSIDED = 3.0
_PAST_EXTREME = 1.25  # At 1, a few collapses that fall in one arm by chance name too many winners.

SPREADS = 3.0
"""Pseudo-units this many standard deviations out widen an interval much as Student's t does."""

_LARGEST_INFLUENCE = 1e150  # Its square is still a float. NaN fails the comparison too.


@dataclass(frozen=True)
class Quantity:
    """How an arm's totals become its value.

    Totals are a matrix with one row per unit (a case or a family), in the same order for every
    arm. A rate or a mean has the columns (numerator, denominator): a case is (its mean over its
    selected repeats, 1), or (0, 0) if none is selected, and a family is the sum of its cases.

    `extremes` are the values that a mean or a pooled number may take on a case that was not seen.
    """

    kind: Literal["rate", "mean", "pooled"]
    formula: Callable[..., Any] = np.divide
    repeats: int = 1
    extremes: Extremes = None
    preference: bool = False
    """It is a rate of wins over the baseline, with ties as halves. The baseline's is always 0.5."""
    better: Side = 0
    """Which way is better, if that is known. A move the other way is decided by an exact test."""

    @classmethod
    def rate(cls, repeats: int = 1) -> Self:
        """Describe a share between 0 and 1, filtered or not."""
        return cls("rate", repeats=repeats)

    @classmethod
    def mean(cls, extremes: Extremes = None) -> Self:
        return cls("mean", extremes=extremes)

    @classmethod
    def pooled(cls, formula: Callable[..., Any]) -> Self:
        """Describe arithmetic over sums. `formula` gets one array per column, by position."""
        return cls("pooled", formula)

    def at(self, sums: Floats) -> Floats:
        """Apply the formula to each row of column sums. It gives NaN where it is undefined."""
        with np.errstate(all="ignore"):
            values = self.formula(*sums.T)
        if np.shape(values) != (len(sums),):
            values = np.broadcast_to(values, len(sums))
        return np.where(np.isfinite(values), values, np.nan)

    def value(self, totals: Floats) -> float | None:
        """Compute the number, or None if there is no unit or a denominator is zero."""
        value = float(self.at(column_sums(totals)[None])[0]) if len(totals) else np.nan
        return None if np.isnan(value) else value

    def influences(self, totals: Floats) -> Floats:
        """Compute each unit's jackknife influence: for a mean, its distance from that mean.

        All are NaN if the number is undefined without some one unit.
        """
        units = len(totals)
        without = self.at((column_sums(totals) - totals) * (units / (units - 1)))
        return (units - 1) * (float(np.sort(without).mean()) - without)

    def counted(self, *arms: ArrayLike) -> list[Floats]:
        """Return each arm's totals without the units that a filter drops in every arm."""
        matrices = [np.atleast_2d(np.asfortranarray(arm, np.float64).T).T for arm in arms]
        if self.kind == "pooled":
            return matrices
        matrices = [matrix.reshape(-1, 2) for matrix in matrices]
        selected = np.any([matrix[:, 1] != 0 for matrix in matrices], axis=0)
        return matrices if selected.all() else [matrix[selected] for matrix in matrices]


def interval(totals: ArrayLike, quantity: Quantity) -> Estimate:
    """Estimate one arm's value with its interval. `Quantity` describes `totals`."""
    arms = quantity.counted(totals)
    return Estimate(*_estimate(arms, quantity, critical_z()), units=len(arms[0]))


def paired_interval(
    baseline: ArrayLike, candidate: ArrayLike, quantity: Quantity, *, comparisons: int = 1
) -> Difference:
    """Estimate candidate minus baseline, widened so that `comparisons` intervals hold together."""
    arms, z = quantity.counted(baseline, candidate), critical_z(comparisons)
    found = Difference(*_estimate(arms, quantity, z), len(arms[0]), count_differing(*arms))
    test = sums_test(arms[0], arms[1], quantity)
    change = found.value or 0.0
    may_be_harm = change * quantity.better < 0 and found.units >= SIGN_TEST_FLOOR
    if may_be_harm and (influences := influences_of(arms, quantity)) is not None:
        finer = student_test(change, influences)
        test = min(test, finer, key=lambda each: each.z * quantity.better)
    return with_test(found, test, z, quantity.better)


def sums_test(baseline: Floats, candidate: Floats, quantity: Quantity) -> PairedTest:
    """Test how much each unit's change moves the number, from halfway between the arms."""
    middle = (column_sums(baseline) + column_sums(candidate)) / 2
    steps = (candidate - baseline)[_differs(baseline, candidate)] / 4
    moves = quantity.at(middle + steps) - quantity.at(middle - steps)
    return paired_test(moves, len(quantity.counted(baseline, candidate)[0]))


def _estimate(arms: Sequence[Floats], quantity: Quantity, z: float) -> Ends:
    value = value_of(arms, quantity)
    if value is None or (influences := influences_of(arms, quantity)) is None:
        return value, None, None
    below, above = margins_of(arms, influences, quantity, z)
    lowest, highest = limits_of(arms, quantity)
    return value, max(value - below, lowest), min(value + above, highest)


def value_of(arms: Sequence[Floats], quantity: Quantity) -> float | None:
    """Compute one arm's value, or the second arm's minus the first's."""
    values = [value for arm in arms if (value := quantity.value(arm)) is not None]
    if len(values) < len(arms):
        return None
    return values[0] if len(arms) == 1 else values[1] - values[0]


def influences_of(arms: Sequence[Floats], quantity: Quantity) -> Floats | None:
    """Compute each unit's influence on `value_of`, or None if there are too few units."""
    if _units_seen(arms, quantity) < (2 if quantity.kind == "rate" else FEWEST_UNITS):
        return None
    influences = quantity.influences(arms[-1]) - (
        quantity.influences(arms[0]) if len(arms) > 1 else 0
    )
    return influences if (np.abs(influences) < _LARGEST_INFLUENCE).all() else None


def limits_of(arms: Sequence[Floats], quantity: Quantity) -> tuple[float, float]:
    """Return the range that `value_of` can take."""
    if quantity.kind == "rate":
        return (0.0 if len(arms) == 1 else -1.0), 1.0
    if len(arms) > 1:
        return -inf, inf
    own, sums = quantity.at(arms[0]), column_sums(arms[0])
    # Doubling the sums leaves a ratio unchanged. One is added first, as a total of 0 would pass.
    value, nearby, doubled = quantity.at(np.array([sums, sums + 1, 2 * (sums + 1)]))
    if value < 0 or (own < 0).any():
        return -inf, inf
    is_share = (
        quantity.kind == "pooled" and nearby == doubled and value <= 1 and not (own > 1).any()
    )
    return 0.0, (1.0 if is_share else inf)


def margins_of(
    arms: Sequence[Floats], influences: Floats, quantity: Quantity, z: float, weight: float = 1.0
) -> tuple[float, float]:
    """Compute how far the interval extends either side of `value_of`. Units weigh `weight`."""
    offsets = prior_offsets(arms, influences, quantity)
    if quantity.kind != "rate":
        below, above = margins(influences, offsets, z, weight)
        missed = missed_share(round(_units_seen(arms, quantity) * weight), z)
        down, up = collapse_of(arms, quantity)
        return max(below, missed * down), max(above, missed * up)
    units = round(len(influences) * weight)
    if spread(influences) < 1e-9:
        missed = missed_share(units, z)
        return missed * offsets[0], missed * offsets[1]
    if quantity.preference:
        # Wins come in whole steps, which alone would name a little over 5% of false winners.
        below, above = margins(influences, offsets, student(z, units), weight)
        return below + _HALF_A_STEP / units, above + _HALF_A_STEP / units
    if len(arms) > 1:
        return margins(influences, offsets, z, weight)
    if not np.isin(arms[0] / arms[0][:, 1].max(), (0, 1)).all():
        # Only for plain passes and fails does the rate fix the spread.
        return margins(influences, offsets, student(z, units), weight)
    below, above = margins(influences, offsets, z, weight)
    # A lone pass or fail turns up one time in twenty at a twentieth of its observed rate.
    lone = (1 - ALPHA) / units
    passes = np.count_nonzero(arms[0][:, 0]) * weight
    return (lone if passes == 1 else below), (lone if units - passes == 1 else above)


def count_differing(baseline: Floats, candidate: Floats) -> int:
    """Count the units whose totals differ by more than rounding, or that only one arm selects."""
    return int(_differs(baseline, candidate).sum())


def _differs(baseline: Floats, candidate: Floats) -> NDArray[np.bool_]:
    return np.asarray((np.abs(candidate - baseline) > 1e-12 * np.abs(baseline)).any(axis=1))


def collapse_of(arms: Sequence[Floats], quantity: Quantity) -> tuple[float, float]:
    """Measure how far below and above `value_of` a unit that collapses would lie."""
    return collapse_distances([quantity.value(arm) or 0.0 for arm in arms], quantity.extremes)


def _units_seen(arms: Sequence[Floats], quantity: Quantity) -> int:
    """Count the units that the filter selects, in the arm that has fewer."""
    if quantity.kind == "pooled":
        return len(arms[0])
    return min(int(np.count_nonzero(arm[:, 1])) for arm in arms)


def column_sums(totals: Floats) -> Floats:
    """Add up each column in sorted order, so that the order of units changes no bit."""
    return np.array([np.sort(column).sum() for column in totals.T])


def margins(
    influences: Floats, offsets: tuple[float, float], z: float, weight: float = 1.0
) -> tuple[float, float]:
    """Compute how far the interval extends below and above the value.

    Each unit weighs `weight`. One pseudo-unit sits at each of `offsets`: (below, above).
    """
    values, counts = _grouped(influences)
    values = np.append(values, [-offsets[0], offsets[1]])
    weights = np.append(counts * weight, [PSEUDO_WEIGHT, PSEUDO_WEIGHT])
    below, above = upper_quantile(-values, weights, z), upper_quantile(values, weights, z)
    return max(below, 0.0), max(above, 0.0)


def upper_quantile(values: Floats, weights: Floats, z: float) -> float:
    """Find the quantile, `z` deviates up, of the mean of `values` under Dirichlet(`weights`)."""
    total = float(weights.sum())
    centre = float(weights @ values) / total
    top = float(values.max()) - centre
    if top <= 1e-12 * float(np.abs(values).max()):
        return centre
    scaled = (values - centre) / top

    def tilted(log_odds: float) -> tuple[float, float]:
        """Return a mean above the centre, and Barndorff-Nielsen's r* for passing it."""
        odds = exp(log_odds)
        shares = 1 / (1 + odds * (1 - scaled))
        shares *= total / float(weights @ shares)
        r = sqrt(max(-2 * float(weights @ np.log(shares)), 1e-18))
        u = sqrt(max(float(weights @ (shares - 1) ** 2), 1e-18))
        return float(weights @ (shares * scaled)) / total, r + log(u / r) / r

    normal_guess = log(z / sqrt(float(weights @ scaled**2)))
    root = _solve(lambda log_odds: tilted(log_odds)[1] - z, normal_guess)
    return centre + top * tilted(root)[0]


def _solve(rising: Callable[[float], float], start: float) -> float:
    """Find the root of a smooth rising function, by secant steps of bounded length."""
    x, error, slope = start, rising(start), 2.0
    for _ in range(60):
        if abs(error) < 1e-9:
            break
        step = min(max(-error / slope, -1.0), 1.0)
        previous, error = error, rising(x + step)
        x, slope = x + step, max((error - previous) / step, 0.05)
    return x


def _grouped(influences: Floats) -> tuple[Floats, Floats]:
    """Count the distinct values. If there are many, round them first, too finely to matter."""
    values, counts = np.unique(influences, return_counts=True)
    if len(values) > _MOST_GROUPS:
        cells = np.round(100 * np.arcsinh(values / values.std()))
        starts = np.flatnonzero(np.diff(cells, prepend=-np.inf))
        sums, counts = np.add.reduceat(values * counts, starts), np.add.reduceat(counts, starts)
        values = sums / counts
    return values, counts.astype(np.float64)


def prior_offsets(
    arms: Sequence[Floats], influences: Floats, quantity: Quantity
) -> tuple[float, float]:
    """Place the pseudo-units: how far below and above the value or the difference they sit."""
    if quantity.preference and _only_ties(arms[:-1]):
        return _rate_extremes(arms[-1])  # An unseen case is won or lost, and the baseline stays.
    if quantity.kind == "rate":
        return _rate_offsets(arms, influences, quantity.repeats)
    least = max(
        SPREADS * spread(influences),
        _tied_share(arms, quantity) * _doubling_influence(arms, quantity),
    )
    down, up = max(-float(influences.min()), 0.0), max(float(influences.max()), 0.0)
    if len(arms) > 1:
        # Skew in a sample of differences is often one arm's outlier, which the other could match.
        return (max(_PAST_EXTREME * max(down, up), least),) * 2
    units = len(influences)
    return max(_stretched(down, up, units), least), max(_stretched(up, down, units), least)


def _only_ties(arms: Sequence[Floats]) -> bool:
    return all((2 * arm[:, 0] == arm[:, 1]).all() for arm in arms)


def spread(influences: Floats) -> float:
    """Compute the root mean square of the influences."""
    return sqrt(float(np.sort(influences**2).mean()))


def _largest_rate_offsets(arms: Sequence[Floats]) -> tuple[float, float]:
    """Measure the influence of a whole unit that fails or passes, or flips between two arms."""
    down, up = _rate_extremes(arms[-1])
    if len(arms) == 1:
        return down, up
    baseline_down, baseline_up = _rate_extremes(arms[0])
    return down + baseline_up, up + baseline_down


def _stretched(extreme: float, opposite: float, units: int) -> float:
    """Pick a point past the largest influence: further on the long side, and in a small sample."""
    lopsided = min(extreme / opposite, _MOST_LOPSIDED) if opposite else 1.0
    return extreme * (1 + _STRETCH * lopsided / sqrt(units))


def _rate_offsets(arms: Sequence[Floats], influences: Floats, repeats: int) -> tuple[float, float]:
    down, up = _largest_rate_offsets(arms)
    if len(influences) < FEWEST_UNITS:
        return down, up
    share = sqrt(max(_surviving_variance(arm, repeats) for arm in arms))
    least = SPREADS * spread(influences)
    return min(down, max(share * down, least)), min(up, max(share * up, least))


def _rate_extremes(totals: Floats) -> tuple[float, float]:
    """Measure the influence of a unit of typical size that wholly fails, or wholly passes."""
    passed, cases = column_sums(totals).tolist()
    size = float(np.sort(totals[:, 1] ** 2).sum()) * len(totals) / cases**2
    return size * passed / cases, size * (1 - passed / cases)


def _surviving_variance(totals: Floats, repeats: int) -> float:
    """Estimate the share of a rate's variance that survives averaging over a unit's rows.

    It is 1 / rows where a unit's rows are independent, and 1 where they always agree, as the
    repeats of a deterministic app do.
    """
    passed, cases = totals[totals[:, 1] > 0].T
    mixed, all_passed, all_cases = column_sums(
        np.array([passed * (1 - passed / cases), passed, cases]).T
    ).tolist()
    variance = all_passed * (1 - all_passed / all_cases)
    if variance <= 0:
        return 1.0
    return float(max(1 - mixed / variance, len(cases) / all_cases / repeats))


def _tied_share(arms: Sequence[Floats], quantity: Quantity) -> float:
    """Measure how much of the sample sits on one value, which hides how large changes can be."""
    own = quantity.at(arms[-1]) - (quantity.at(arms[0]) if len(arms) > 1 else 0)
    counts = np.unique(own[~np.isnan(own)], return_counts=True)[1]
    return float((counts.max() - 1) / (counts.sum() - 1)) ** 2 if counts.sum() > 1 else 1.0


def _doubling_influence(arms: Sequence[Floats], quantity: Quantity) -> float:
    """Find the largest influence of doubling one column of an average unit. Zeros gain 1."""
    influences = []
    for totals in arms:
        sums, units = column_sums(totals), len(totals)
        steps = column_sums(np.abs(totals)) / units
        moved = quantity.at(sums + np.diag(np.where(steps > 0, steps, 1.0)))
        influences.append(units * np.abs(moved - quantity.at(sums[None])))
    return float(np.nan_to_num(influences).max())
