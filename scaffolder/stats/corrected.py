"""Prediction-powered intervals: a judge's number, corrected by people's labels on a sample.

The value is the judge's on all units, plus people's minus the judge's on the labelled ones. It is
uncertain twice over: the cases are a sample, and the labels are a sample of the cases.
"""

from collections.abc import Sequence
from math import hypot, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaffolder.stats.dirichlet import margins
from scaffolder.stats.estimate import Difference, Ends, Estimate, critical_z, missed_share, student
from scaffolder.stats.intervals import count_differing, limits_of, margins_of, pulls_of, value_of
from scaffolder.stats.quantity import Floats, Quantity
from scaffolder.stats.reach import SPREADS, reach, spread


def corrected_interval(
    judged: ArrayLike, people: ArrayLike, labelled: ArrayLike, quantity: Quantity
) -> Estimate:
    """The value that people would have given one arm.

    `judged` holds every unit's totals by the judge. `people` holds the totals by people's labels
    of the units at the row numbers `labelled`, which must be a random sample.
    """
    rows = np.asarray(labelled, dtype=np.intp)
    arms, truths = _matrices([judged], [people])
    ends = _correct(arms, truths, rows, quantity, critical_z())
    return Estimate(*ends, units=len(_best_known(arms, truths, rows, quantity)[0]))


def corrected_difference(
    judged: tuple[ArrayLike, ArrayLike],
    people: tuple[ArrayLike, ArrayLike],
    labelled: ArrayLike,
    quantity: Quantity,
    *,
    comparisons: int = 1,
) -> Difference:
    """As `corrected_interval`, for (baseline, candidate) labelled on the same units."""
    rows = np.asarray(labelled, dtype=np.intp)
    arms, truths = _matrices(judged, people)
    ends = _correct(arms, truths, rows, quantity, critical_z(comparisons))
    known = _best_known(arms, truths, rows, quantity)
    return Difference(*ends, units=len(known[0]), differing=count_differing(*known))


def _matrices(
    judged: Sequence[ArrayLike], people: Sequence[ArrayLike]
) -> tuple[list[Floats], list[Floats]]:
    arms = [np.asarray(arm, dtype=np.float64) for arm in judged]
    columns = arms[0].shape[1]
    return arms, [np.asarray(arm, dtype=np.float64).reshape(-1, columns) for arm in people]


def _best_known(
    arms: Sequence[Floats], truths: Sequence[Floats], rows: NDArray[np.intp], quantity: Quantity
) -> list[Floats]:
    """People's totals where there are some, and the judge's elsewhere."""
    known = [arm.copy() for arm in arms]
    for arm, truth in zip(known, truths, strict=True):
        arm[rows] = truth
    return quantity.counted(*known)


def _correct(
    arms: Sequence[Floats],
    truths: Sequence[Floats],
    rows: NDArray[np.intp],
    quantity: Quantity,
    z: float,
) -> Ends:
    scale = len(arms[0]) / max(len(rows), 1)
    sample = [arm[rows] for arm in arms]
    if quantity.kind == "pooled":  # Scaling keeps a total comparable, and leaves a ratio as it is.
        sample, truths = [scale * arm for arm in sample], [scale * arm for arm in truths]
    counted = quantity.counted(*truths)
    true = value_of(counted, quantity)
    whole, seen = value_of(arms, quantity), value_of(sample, quantity)
    if true is None or (scale > 1 and (whole is None or seen is None)):
        return None, None, None
    lowest, highest = limits_of(counted, quantity)
    value = min(max(true + ((whole or 0.0) - (seen or 0.0)), lowest), highest)
    pulls = pulls_of(counted, quantity)
    of_labels = _error_margins(sample, truths, quantity, z) if scale > 1 else (0.0, 0.0)
    if pulls is None or of_labels is None:
        return value, None, None
    of_cases = margins_of(counted, pulls, quantity, z, weight=scale)
    below, above = (
        hypot(cases, sqrt(1 - 1 / scale) * labels)
        for cases, labels in zip(of_cases, of_labels, strict=True)
    )
    return value, max(value - below, lowest), min(value + above, highest)


def _error_margins(
    sample: Sequence[Floats], truths: Sequence[Floats], quantity: Quantity, z: float
) -> tuple[float, float] | None:
    """The margins of the judge's mean error. A judge that was never seen to err still could."""
    true, seen = pulls_of(truths, quantity), pulls_of(sample, quantity)
    if true is None or seen is None:
        return None
    errors = true - seen
    # A mistake can carry one arm's unit from one end of its range to the other.
    span = sum(reach(truths, true, quantity))
    mistake = span / len(truths) if quantity.kind == "rate" else span / 2
    if spread(errors) <= 1e-9 * mistake:
        return (mistake * missed_share(len(errors), z),) * 2
    furthest = max(mistake, SPREADS * spread(errors))
    return margins(errors, (furthest, furthest), student(z, len(errors)))
