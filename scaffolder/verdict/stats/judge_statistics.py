"""How well a judge agrees with people, and intervals corrected by their labels.

The value is the judge's on all units, plus people's minus the judge's on the labelled ones. It is
uncertain twice over: the cases are a sample, and the labels are a sample of the cases.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import exp, hypot, lgamma, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaffolder.verdict.stats.estimate import (
    ALPHA,
    FEWEST_UNITS,
    Difference,
    Ends,
    Estimate,
    critical_z,
    missed_share,
    student,
)
from scaffolder.verdict.stats.intervals import (
    PSEUDO_WEIGHT,
    SPREADS,
    Floats,
    Quantity,
    count_differing,
    influences_of,
    interval,
    limits_of,
    margins,
    margins_of,
    prior_offsets,
    spread,
    value_of,
)

_KAPPA_DRAWS = 20_000


@dataclass(frozen=True)
class Agreement:
    """A judge against people, whose pass is the positive.

    Labels on one case, as of each arm's output, tend to be right or wrong together. `by_case`
    holds the four counts for each case. Without it, every label is taken as a case of its own.
    """

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    by_case: Floats | None = field(default=None, compare=False, repr=False)

    @property
    def labels(self) -> int:
        return sum(self._cells)

    @property
    def true_positive_rate(self) -> Estimate:
        return self._share(hits=[0], misses=[1])

    @property
    def true_negative_rate(self) -> Estimate:
        return self._share(hits=[3], misses=[2])

    @property
    def agreement(self) -> Estimate:
        return self._share(hits=[0, 3], misses=[1, 2])

    @property
    def kappa(self) -> Estimate:
        """Estimate Cohen's kappa. It is undefined if everyone gave every output one label."""
        cells, kappa = np.array([self._cells], dtype=np.float64), Quantity.pooled(_kappa)
        value, cases = kappa.value(cells), len(self._cases)
        if value is None or cases < FEWEST_UNITS:
            return Estimate(value, None, None, cases)
        independent = cells[0] / self._design_effect(kappa.at(cells + 1e-3 * np.eye(4)) - value)
        draws = np.random.default_rng(0).dirichlet(independent + PSEUDO_WEIGHT, _KAPPA_DRAWS)
        low, high = np.quantile(_kappa(*draws.T), [ALPHA / 2, 1 - ALPHA / 2]).tolist()
        return Estimate(value, min(low, value), max(high, value), cases)

    @property
    def chance_p_value(self) -> float | None:
        """Run Fisher's one-sided exact test against a judge that ignores the output.

        None if people gave only passes or only fails: such labels cannot test a judge.
        """
        return _fisher(*self._independent)

    @property
    def beats_chance(self) -> bool | None:
        """Tell whether the judge beats chance, or None if the labels could not show that."""
        tp, fn, fp, tn = self._independent
        best, p_value = _fisher(tp + fn, 0, 0, fp + tn), self.chance_p_value
        if best is None or p_value is None or best >= ALPHA:
            return None
        return p_value < ALPHA

    @property
    def _cells(self) -> tuple[int, int, int, int]:
        return self.true_positives, self.false_negatives, self.false_positives, self.true_negatives

    @property
    def _cases(self) -> Floats:
        return np.repeat(np.eye(4), self._cells, axis=0) if self.by_case is None else self.by_case

    @property
    def _independent(self) -> list[int]:
        """Scale the counts down to so many independent labels as would test a judge as well."""
        tp, fn, fp, _ = self._cells
        people = np.array([1, 1, 0, 0]) - (tp + fn) / max(self.labels, 1)
        judge = np.array([1, 0, 1, 0]) - (tp + fp) / max(self.labels, 1)
        effect = self._design_effect(people * judge)
        return [round(count / effect) for count in self._cells]

    def _design_effect(self, influences: Floats) -> float:
        """Measure how much shared cases widen a variance, given each cell's influence on it."""
        cases = self._cases
        apart = float(cases.sum(axis=0) @ influences**2)
        if not apart > 1e-18:  # Nothing varies, so a case's labels may all be one and the same.
            return max(float((cases.sum(axis=1) ** 2).sum()) / max(self.labels, 1), 1.0)
        return max(float(((cases @ influences) ** 2).sum()) / apart, 1.0)

    def _share(self, hits: list[int], misses: list[int]) -> Estimate:
        totals = [self._cases[:, cells].sum(axis=1) for cells in (hits, hits + misses)]
        return interval(np.array(totals).T, Quantity.rate())


def judge_agreement(
    people: Iterable[bool], judge: Iterable[bool], cases: Iterable[str] | None = None
) -> Agreement:
    """Count two sets of labels for the same outputs, in the same order. `cases` names theirs."""
    cells = [2 * (not one) + (not other) for one, other in zip(people, judge, strict=True)]
    by_case: dict[object, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    for case, cell in zip(range(len(cells)) if cases is None else cases, cells, strict=True):
        by_case[case][cell] += 1
    tp, fn, fp, tn = map(cells.count, range(4))
    return Agreement(tp, fn, fp, tn, np.array([*by_case.values()], np.float64).reshape(-1, 4))


def _fisher(tp: int, fn: int, fp: int, tn: int) -> float | None:
    passes, fails, judged = tp + fn, fp + tn, tp + fp
    if not passes or not fails:
        return None
    tables = _log_choose(passes + fails, judged)
    tail = sum(
        exp(_log_choose(passes, hits) + _log_choose(fails, judged - hits) - tables)
        for hits in range(tp, min(passes, judged) + 1)
    )
    return min(tail, 1.0)


def _kappa(tp: Any, fn: Any, fp: Any, tn: Any) -> Any:
    return 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def corrected_interval(
    judged: ArrayLike, people: ArrayLike, labelled: ArrayLike, quantity: Quantity
) -> Estimate:
    """Estimate the value that people would have given one arm.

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
    """Estimate the change by people, for (baseline, candidate) labelled on the same units."""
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
    """Take people's totals where there are some, and the judge's elsewhere."""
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
    influences = influences_of(counted, quantity)
    of_labels = _error_margins(sample, truths, quantity, z) if scale > 1 else (0.0, 0.0)
    if influences is None or of_labels is None:
        return value, None, None
    of_cases = margins_of(counted, influences, quantity, z, weight=scale)
    below, above = (
        hypot(cases, sqrt(1 - 1 / scale) * labels)
        for cases, labels in zip(of_cases, of_labels, strict=True)
    )
    return value, max(value - below, lowest), min(value + above, highest)


def _error_margins(
    sample: Sequence[Floats], truths: Sequence[Floats], quantity: Quantity, z: float
) -> tuple[float, float] | None:
    """Bound the judge's mean error. A judge that was never seen to err still could."""
    true, seen = influences_of(truths, quantity), influences_of(sample, quantity)
    if true is None or seen is None:
        return None
    errors = true - seen
    # A mistake can carry one arm's unit from one end of its range to the other.
    span = sum(prior_offsets(truths, true, quantity))
    mistake = span / len(truths) if quantity.kind == "rate" else span / 2
    mistake = span if quantity.preference else mistake  # Only one of the two arms can move.
    if spread(errors) <= 1e-9 * mistake:
        return (mistake * missed_share(len(errors), z),) * 2
    furthest = max(mistake, SPREADS * spread(errors))
    return margins(errors, (furthest, furthest), student(z, len(errors)))
