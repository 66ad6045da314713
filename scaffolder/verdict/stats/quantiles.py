"""Intervals for a median or another quantile, and for its change between two arms.

A quantile is known as well as the share of rows below it is known. So the interval is found for
that share, and read back as two of the sorted values. Nothing is assumed about their distribution,
and nothing is drawn at random.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from scaffolder.verdict.stats.estimate import Difference, Estimate, Side, critical_z
from scaffolder.verdict.stats.exact_test import PairedTest, paired_test, with_test
from scaffolder.verdict.stats.power import units_for_quantile

Floats = NDArray[np.float64]

_PRIOR_UNITS = 2.0
"""What the data show about related rows is weighed against this many units of the worst case."""

_ANGLES = np.linspace(0, 2 * np.pi, 360, endpoint=False)
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Distribution:
    """One arm's rows in rising order, and the quantile that is wanted of them."""

    values: Floats
    weights: Floats
    """They add up to 1."""
    owners: NDArray[np.intp]
    """Each row's unit. Arms number their units alike, from 0 up to `size`."""
    size: int
    share: float

    @classmethod
    def of(
        cls, values: Floats, weights: Floats, owners: NDArray[np.intp], size: int, share: float
    ) -> "Distribution":
        """Sort at least one row."""
        order = np.argsort(values)
        return cls(values[order], weights[order] / weights.sum(), owners[order], size, share)

    @cached_property
    def value(self) -> float:
        """Return the quantile: the middle of two rows, if it falls exactly between them."""
        return float(self.at(self.share + np.array([-_ROUNDING, _ROUNDING])).mean())

    def at(self, shares: Floats) -> Floats:
        """Find the least values with these shares of the rows at or below them."""
        rows = np.searchsorted(np.cumsum(self.weights), shares)
        return self.values[np.minimum(rows, len(self.values) - 1)]

    def by_unit(self, amounts: Floats | float = 1.0) -> Floats:
        """Add up an amount over each unit's rows, by their weights."""
        return np.bincount(self.owners, self.weights * amounts, self.size).astype(np.float64)

    @cached_property
    def units(self) -> float:
        """Count the units as so many of equal size (Kish's effective sample size)."""
        return 1 / float((self.by_unit() ** 2).sum())

    def is_bounded(self, comparisons: int = 1) -> bool:
        """Tell whether there are so many units that they cannot all lie on one side."""
        return round(self.units, 6) >= units_for_quantile(self.share, comparisons)

    @cached_property
    def deviations(self) -> Floats:
        """Measure how much each unit adds to the share below the quantile, beyond its due.

        The squares add up to about 1 if a unit's rows always lie on one side, and else to less.
        """
        below = np.where(self.values == self.value, 0.5, self.values < self.value)
        below = below - float(self.weights @ below)
        variance = float(self.weights @ below**2)
        if variance < _ROUNDING:
            return np.zeros(self.size)
        return self.by_unit(below) * sqrt(self.units / variance)

    @cached_property
    def trust(self) -> float:
        """Weigh `deviations`, which rest on the few units beyond the quantile."""
        sides = (self.values < self.value, self.values > self.value)
        informative = self.units * min(float(self.weights[side].sum()) for side in sides)
        return informative / (informative + _PRIOR_UNITS)

    def limits(self, deviates: Floats, outwards: float = 0.0) -> Floats:
        """Find where the true quantile lies if the share is off by so many standard errors.

        The count of rows below it is binomial. `outwards` moves each limit by that part of a row.
        """
        related = 1 - self.trust * (1 - min(float((self.deviations**2).sum()), 1.0))
        rows, share = self.units / related, self.share
        skew = (deviates**2 - 1) * (1 - 2 * share) / 6
        off = deviates * sqrt(rows * share * (1 - share)) + skew + outwards * np.sign(deviates)
        return self.at(share + off / rows)


def quantile_interval(arm: Distribution) -> Estimate:
    """Estimate one arm's quantile. Too few units give no interval: 6 bound a median, 72 a p95."""
    z, units = critical_z(), int(np.count_nonzero(arm.by_unit()))
    if not arm.is_bounded():
        return Estimate(arm.value, None, None, units)
    low, high = arm.limits(np.array([-z, z]), outwards=0.5).tolist()
    return Estimate(arm.value, min(low, arm.value), max(high, arm.value), units)


def quantile_difference(
    baseline: Distribution, candidate: Distribution, *, comparisons: int = 1, better: Side = 0
) -> Difference:
    """Estimate the candidate's quantile minus the baseline's, on the same units.

    The errors of the two shares lie within an ellipse, which is narrow if the same units are high
    in both arms. The ends are the least and the greatest difference around it.
    """
    arms, z = (baseline, candidate), critical_z(comparisons)
    value = candidate.value - baseline.value
    units = int(np.count_nonzero(baseline.by_unit() + candidate.by_unit()))
    old, new = (np.array([arm.by_unit(arm.values), arm.by_unit()]) for arm in arms)
    differing = int((~np.isclose(old, new, rtol=1e-12, atol=0)).any(axis=0).sum())
    found = Difference(value, None, None, units, differing)
    if all(arm.is_bounded(comparisons) for arm in arms):
        apart = np.arccos(_correlation(baseline, candidate))
        ends = candidate.limits(z * np.cos(_ANGLES + apart)) - baseline.limits(z * np.cos(_ANGLES))
        found = replace(
            found, low=min(float(ends.min()), value), high=max(float(ends.max()), value)
        )
    test = one_way_test(baseline, candidate)
    return with_test(found, test, z, better) if abs(test.z) > z else found


def one_way_test(baseline: Distribution, candidate: Distribution) -> PairedTest:
    """Run a sign test if every unit that differs moved the same way, as all quantiles then do.

    It shows which way a quantile moved, but not how far: only the smallest move is sure to carry
    over, and less of it where some units tie.
    """
    with np.errstate(invalid="ignore"):
        old, new = (arm.by_unit(arm.values) / arm.by_unit() for arm in (baseline, candidate))
    moves = (new - old)[~np.isclose(old, new, rtol=1e-12, atol=0, equal_nan=True)]
    if not len(moves) or abs(np.sign(moves).sum()) != len(moves):
        return PairedTest()
    smallest, change = float(np.abs(moves).min()), abs(candidate.value - baseline.value)
    moved = len(moves) / int(np.count_nonzero(~np.isnan(old)))
    test = paired_test(np.sign(moves), len(moves))
    return replace(test, evenness=moved * smallest / max(change, smallest))


def _correlation(baseline: Distribution, candidate: Distribution) -> float:
    """Estimate how far the same units lie below the quantile in both arms, erring low."""
    old, new = baseline.deviations, candidate.deviations
    scale = sqrt(float(old @ old) * float(new @ new))
    if not scale:
        return 0.0
    seen = max(float(old @ new) / scale, -1.0)
    return min(seen, seen * min(baseline.trust, candidate.trust))
