"""How far a rubric's judge is from people, and whether another rubric's is really closer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from scaffolder.align.label_split import unit_of
from scaffolder.cases.labels import Labelled

CHANCE = 0.05
"""How often a rubric that is no better may be taken for a gain."""


@dataclass(frozen=True)
class Judgements:
    """A judge's score for each of some labels. None where it gave no verdict."""

    labels: Sequence[Labelled]
    scores: Sequence[float | None]

    @property
    def misses(self) -> list[float]:
        """Return 1 for each error, and 0.5 where one of the two called a pair a tie."""
        pairs = zip(self.labels, self.scores, strict=True)
        return [1.0 if score is None else abs(label.passed - score) for label, score in pairs]

    @property
    def errors(self) -> float:
        return sum(self.misses)

    @property
    def agreement(self) -> float:
        return 1 - fmean(self.misses)

    @property
    def balanced_agreement(self) -> float:
        """Weigh people's passes and fails alike, so that passing everything scores a half."""
        by_label = defaultdict(list)
        for label, miss in zip(self.labels, self.misses, strict=True):
            by_label[label.passed].append(miss)
        return 1 - fmean(map(fmean, by_label.values()))

    def count(self, person: float, judge: float) -> int:
        pairs = zip(self.labels, self.scores, strict=True)
        return sum(label.passed == person and score == judge for label, score in pairs)

    def only(self, wanted: Sequence[bool]) -> "Judgements":
        kept = [n for n, is_wanted in enumerate(wanted) if is_wanted]
        return Judgements([self.labels[n] for n in kept], [self.scores[n] for n in kept])

    def beats(self, other: "Judgements") -> bool:
        """Tell whether it errs less, and not just by leaning to the commoner label."""
        return self.errors < other.errors and self.balanced_agreement > other.balanced_agreement


def chance_of_gain(before: Judgements, after: Judgements) -> float:
    """Return the one-sided p-value of the fall in errors. A case's labels count together."""
    halves = Counter[str]()
    for label, old, new in zip(before.labels, before.misses, after.misses, strict=True):
        halves[unit_of(label)] += round(2 * (old - new))
    return sign_flip_p_value(halves.values())


def sign_flip_p_value(gains: Iterable[int]) -> float:
    """Return the exact chance of so large a sum, if each gain were as likely to be a loss."""
    changed = [gain for gain in gains if gain]
    chances = np.ones(1)
    for size in map(abs, changed):
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    return min(float(chances[sum(gain for gain in changed if gain > 0) :].sum()), 1.0)
