"""How well a judge's passes and fails agree with people's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, lgamma
from typing import Any

import numpy as np

from scaffolder.stats.dirichlet import PSEUDO_WEIGHT
from scaffolder.stats.estimate import ALPHA, FEWEST_UNITS, Estimate
from scaffolder.stats.intervals import interval
from scaffolder.stats.quantity import Quantity

_KAPPA_DRAWS = 20_000


@dataclass(frozen=True)
class Agreement:
    """A judge against people, whose pass is the positive. Labels are taken as independent."""

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int

    @property
    def labels(self) -> int:
        return sum(self._cells)

    @property
    def true_positive_rate(self) -> Estimate:
        return _share(self.true_positives, self.false_negatives)

    @property
    def true_negative_rate(self) -> Estimate:
        return _share(self.true_negatives, self.false_positives)

    @property
    def agreement(self) -> Estimate:
        agreed = self.true_positives + self.true_negatives
        return _share(agreed, self.labels - agreed)

    @property
    def kappa(self) -> Estimate:
        """Cohen's kappa; undefined where judge and people gave one and the same label to all."""
        cells = np.array([self._cells], dtype=np.float64)
        value = Quantity.pooled(_kappa).value(cells)
        if value is None or self.labels < FEWEST_UNITS:
            return Estimate(value, None, None, self.labels)
        draws = np.random.default_rng(0).dirichlet(cells[0] + PSEUDO_WEIGHT, _KAPPA_DRAWS)
        low, high = np.quantile(_kappa(*draws.T), [ALPHA / 2, 1 - ALPHA / 2]).tolist()
        return Estimate(value, min(low, value), max(high, value), self.labels)

    @property
    def chance_p_value(self) -> float | None:
        """Fisher's one-sided exact test against a judge that ignores the output.

        None if people gave only passes or only fails: such labels cannot test a judge.
        """
        passes = self.true_positives + self.false_negatives
        fails = self.labels - passes
        if not passes or not fails:
            return None
        judged = self.true_positives + self.false_positives
        tables = _log_choose(self.labels, judged)
        tail = sum(
            exp(_log_choose(passes, hits) + _log_choose(fails, judged - hits) - tables)
            for hits in range(self.true_positives, min(passes, judged) + 1)
        )
        return min(tail, 1.0)

    @property
    def beats_chance(self) -> bool | None:
        """Whether the judge is shown to beat chance; None if even a perfect one could not be."""
        passes = self.true_positives + self.false_negatives
        best = Agreement(passes, 0, 0, self.labels - passes).chance_p_value
        p_value = self.chance_p_value
        if best is None or p_value is None or best >= ALPHA:
            return None
        return p_value < ALPHA

    @property
    def _cells(self) -> tuple[int, int, int, int]:
        return self.true_positives, self.false_negatives, self.false_positives, self.true_negatives


def judge_agreement(people: Iterable[bool], judge: Iterable[bool]) -> Agreement:
    """Count two sets of labels for the same outputs, in the same order."""
    pairs = Counter(zip(people, judge, strict=True))
    return Agreement(pairs[True, True], pairs[True, False], pairs[False, True], pairs[False, False])


def _share(hits: int, misses: int) -> Estimate:
    return interval(np.repeat([[1, 1], [0, 1]], [hits, misses], axis=0), Quantity.rate())


def _kappa(tp: Any, fn: Any, fp: Any, tn: Any) -> Any:
    return 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
