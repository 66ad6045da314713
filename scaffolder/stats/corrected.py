"""Prediction-powered intervals: a judge's number, corrected by people's labels on a sample."""

from collections.abc import Sequence
from math import hypot, sqrt

import numpy as np
from numpy.typing import ArrayLike

from scaffolder.stats.dirichlet import margins
from scaffolder.stats.estimate import Difference, Estimate, critical_z
from scaffolder.stats.intervals import count_differing, limits_of, pulls_of, value_of
from scaffolder.stats.quantity import Floats, Quantity
from scaffolder.stats.reach import reach


def corrected_interval(
    judged: ArrayLike, people: ArrayLike, labelled: ArrayLike, quantity: Quantity
) -> Estimate:
    """The value that people would have given one arm.

    `judged` holds every unit's totals by the judge. `people` holds the totals by people's labels
    of the units at the row numbers `labelled`, which must be a random sample.
    """
    arms, truths = _matrices(judged), _matrices(people)
    ends = _correct(arms, truths, np.asarray(labelled, dtype=np.intp), quantity, critical_z())
    return Estimate(*ends, units=len(arms[0]))


def corrected_difference(
    judged: tuple[ArrayLike, ArrayLike],
    people: tuple[ArrayLike, ArrayLike],
    labelled: ArrayLike,
    quantity: Quantity,
    *,
    comparisons: int = 1,
) -> Difference:
    """As `corrected_interval`, for (baseline, candidate) labelled on the same units."""
    arms, truths = _matrices(*judged), _matrices(*people)
    rows = np.asarray(labelled, dtype=np.intp)
    ends = _correct(arms, truths, rows, quantity, critical_z(comparisons))
    for arm, truth in zip(arms, truths, strict=True):
        arm[rows] = truth
    return Difference(*ends, units=len(arms[0]), differing=count_differing(*arms))


def _matrices(*arms: ArrayLike) -> list[Floats]:
    return [np.array(arm, dtype=np.float64) for arm in arms]


def _correct(
    arms: Sequence[Floats], truths: Sequence[Floats], rows: ArrayLike, quantity: Quantity, z: float
) -> tuple[float | None, float | None, float | None]:
    sample = [arm[np.asarray(rows)] for arm in arms]
    scale = len(arms[0]) / max(len(sample[0]), 1)
    sample, truths = [scale * arm for arm in sample], [scale * arm for arm in truths]
    whole, seen, true = (value_of(each, quantity) for each in (arms, sample, truths))
    if whole is None or seen is None or true is None:
        return None, None, None
    lowest, highest = limits_of(truths, quantity)
    value = min(max(true + (whole - seen), lowest), highest)
    true_pulls, seen_pulls = pulls_of(truths, quantity), pulls_of(sample, quantity)
    if true_pulls is None or seen_pulls is None:
        return value, None, None
    unseen = reach(truths, true_pulls, quantity)
    of_cases = margins(true_pulls, unseen, z, weight=scale)
    of_labels = margins(true_pulls - seen_pulls, (max(unseen), max(unseen)), z)
    below, above = (
        hypot(cases, sqrt(1 - 1 / scale) * labels)
        for cases, labels in zip(of_cases, of_labels, strict=True)
    )
    return value, max(value - below, lowest), min(value + above, highest)
