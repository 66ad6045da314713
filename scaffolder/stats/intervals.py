"""The interval for one arm's value, and the paired interval for the difference of two arms.

Both are functions of the data alone: no seed, and no dependence on the order of units.
"""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from scaffolder.stats.collapse import collapse_distances
from scaffolder.stats.dirichlet import margins
from scaffolder.stats.estimate import (
    ALPHA,
    FEWEST_UNITS,
    Difference,
    Ends,
    Estimate,
    critical_z,
    missed_share,
    student,
)
from scaffolder.stats.quantity import Floats, Quantity, column_sums
from scaffolder.stats.reach import reach, spread

_LARGEST_PULL = 1e150  # Its square is still a float. NaN fails the comparison too.


def interval(totals: ArrayLike, quantity: Quantity) -> Estimate:
    """One arm's value. `Quantity` describes `totals`."""
    arms = quantity.counted(totals)
    return Estimate(*_estimate(arms, quantity, critical_z()), units=len(arms[0]))


def paired_interval(
    baseline: ArrayLike, candidate: ArrayLike, quantity: Quantity, *, comparisons: int = 1
) -> Difference:
    """Candidate minus baseline, widened so that `comparisons` of them hold together."""
    arms = quantity.counted(baseline, candidate)
    ends = _estimate(arms, quantity, critical_z(comparisons))
    return Difference(*ends, units=len(arms[0]), differing=count_differing(*arms))


def count_differing(baseline: Floats, candidate: Floats) -> int:
    """Units whose totals differ by more than rounding, also if only one arm selects them."""
    return int((np.abs(candidate - baseline) > 1e-12 * np.abs(baseline)).any(axis=1).sum())


def value_of(arms: Sequence[Floats], quantity: Quantity) -> float | None:
    """One arm's value, or the second arm's minus the first's."""
    values = [value for arm in arms if (value := quantity.value(arm)) is not None]
    if len(values) < len(arms):
        return None
    return values[0] if len(arms) == 1 else values[1] - values[0]


def pulls_of(arms: Sequence[Floats], quantity: Quantity) -> Floats | None:
    """Each unit's pull on `value_of`; None if there are too few units to tell."""
    if _units_seen(arms, quantity) < (2 if quantity.kind == "rate" else FEWEST_UNITS):
        return None
    pulls = quantity.pulls(arms[-1]) - (quantity.pulls(arms[0]) if len(arms) > 1 else 0)
    return pulls if (np.abs(pulls) < _LARGEST_PULL).all() else None


def limits_of(arms: Sequence[Floats], quantity: Quantity) -> tuple[float, float]:
    """The range that `value_of` can take."""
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


def collapse_of(arms: Sequence[Floats], quantity: Quantity) -> tuple[float, float]:
    """Measure how far below and above `value_of` a unit that collapses would lie."""
    return collapse_distances([quantity.value(arm) or 0.0 for arm in arms], quantity.extremes)


def margins_of(
    arms: Sequence[Floats], pulls: Floats, quantity: Quantity, z: float, weight: float = 1.0
) -> tuple[float, float]:
    """How far the interval extends either side of `value_of`. Each unit stands for `weight`."""
    unseen = reach(arms, pulls, quantity)
    if quantity.kind != "rate":
        below, above = margins(pulls, unseen, z, weight)
        missed = missed_share(round(_units_seen(arms, quantity) * weight), z)
        down, up = collapse_of(arms, quantity)
        return max(below, missed * down), max(above, missed * up)
    units = round(len(pulls) * weight)
    if spread(pulls) < 1e-9:
        missed = missed_share(units, z)
        return missed * unseen[0], missed * unseen[1]
    if len(arms) > 1:
        return margins(pulls, unseen, z, weight)
    if not np.isin(arms[0] / arms[0][:, 1].max(), (0, 1)).all():
        # Only for plain passes and fails does the rate fix the spread.
        return margins(pulls, unseen, student(z, units), weight)
    below, above = margins(pulls, unseen, z, weight)
    # A lone pass or fail turns up one time in twenty at a twentieth of its observed rate.
    lone = (1 - ALPHA) / units
    passes = np.count_nonzero(arms[0][:, 0]) * weight
    return (lone if passes == 1 else below), (lone if units - passes == 1 else above)


def _units_seen(arms: Sequence[Floats], quantity: Quantity) -> int:
    """Count the units that the filter selects, in the arm that has fewer."""
    if quantity.kind == "pooled":
        return len(arms[0])
    return min(int(np.count_nonzero(arm[:, 1])) for arm in arms)


def _estimate(arms: Sequence[Floats], quantity: Quantity, z: float) -> Ends:
    value = value_of(arms, quantity)
    if value is None or (pulls := pulls_of(arms, quantity)) is None:
        return value, None, None
    below, above = margins_of(arms, pulls, quantity, z)
    lowest, highest = limits_of(arms, quantity)
    return value, max(value - below, lowest), min(value + above, highest)
