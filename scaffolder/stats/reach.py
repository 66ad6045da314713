"""Where the two pseudo-units sit: how far a unit that the sample missed could pull the value.

Resampling alone cannot see past the sample, which is why it is too narrow on small sets. Every
reach is a pair (downwards, upwards), on the scale of `Quantity.pulls`.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from scaffolder.stats.estimate import FEWEST_UNITS
from scaffolder.stats.quantity import Floats, Quantity, column_sums

_STRETCH = 5.0
_MOST_LOPSIDED = 3.0
_PAST_EXTREME = 1.25  # At 1, a few collapses that fall in one arm by chance name too many winners.

SPREADS = 3.0
"""Pseudo-units this many standard deviations out widen an interval much as Student's t does."""


def reach(arms: Sequence[Floats], pulls: Floats, quantity: Quantity) -> tuple[float, float]:
    """The reach for one arm's value, or for the second arm minus the first."""
    if quantity.kind == "rate":
        return _rate_reach(arms, pulls, quantity.repeats)
    least = max(
        SPREADS * spread(pulls), _tied_share(arms, quantity) * _doubling_pull(arms, quantity)
    )
    down, up = max(-float(pulls.min()), 0.0), max(float(pulls.max()), 0.0)
    if len(arms) > 1:
        # Skew in a sample of differences is often one arm's outlier, which the other could match.
        return (max(_PAST_EXTREME * max(down, up), least),) * 2
    units = len(pulls)
    return max(_stretched(down, up, units), least), max(_stretched(up, down, units), least)


def spread(pulls: Floats) -> float:
    """The root mean square of the pulls."""
    return sqrt(float(np.sort(pulls**2).mean()))


def _full_reach(arms: Sequence[Floats]) -> tuple[float, float]:
    """A rate's furthest reach: a whole unit that fails or passes, or flips between two arms."""
    down, up = _rate_extremes(arms[-1])
    if len(arms) == 1:
        return down, up
    baseline_down, baseline_up = _rate_extremes(arms[0])
    return down + baseline_up, up + baseline_down


def _stretched(extreme: float, opposite: float, units: int) -> float:
    """A point beyond the most extreme pull: further on the long side, and in a small sample."""
    lopsided = min(extreme / opposite, _MOST_LOPSIDED) if opposite else 1.0
    return extreme * (1 + _STRETCH * lopsided / sqrt(units))


def _rate_reach(arms: Sequence[Floats], pulls: Floats, repeats: int) -> tuple[float, float]:
    down, up = _full_reach(arms)
    if len(pulls) < FEWEST_UNITS:
        return down, up
    share = sqrt(max(_cohesion(arm, repeats) for arm in arms))
    least = SPREADS * spread(pulls)
    return min(down, max(share * down, least)), min(up, max(share * up, least))


def _rate_extremes(totals: Floats) -> tuple[float, float]:
    """The pull of a unit that wholly fails or passes, as large as the typical case's unit."""
    passed, cases = column_sums(totals).tolist()
    size = float(np.sort(totals[:, 1] ** 2).sum()) * len(totals) / cases**2
    return size * passed / cases, size * (1 - passed / cases)


def _cohesion(totals: Floats, repeats: int) -> float:
    """The share of a rate's variance that survives averaging over a unit's rows.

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
    """How much of the sample sits on one value, and so says nothing of how large changes are."""
    own = quantity.at(arms[-1]) - (quantity.at(arms[0]) if len(arms) > 1 else 0)
    counts = np.unique(own[~np.isnan(own)], return_counts=True)[1]
    return float((counts.max() - 1) / (counts.sum() - 1)) ** 2 if counts.sum() > 1 else 1.0


def _doubling_pull(arms: Sequence[Floats], quantity: Quantity) -> float:
    """The largest pull from doubling one column of an average unit. An all-zero column gains 1."""
    pulls = []
    for totals in arms:
        sums, units = column_sums(totals), len(totals)
        steps = column_sums(np.abs(totals)) / units
        moved = quantity.at(sums + np.diag(np.where(steps > 0, steps, 1.0)))
        pulls.append(units * np.abs(moved - quantity.at(sums[None])))
    return float(np.nan_to_num(pulls).max())
