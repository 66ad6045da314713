"""Dividing labels, by case, into those that teach, those that choose and those that test."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from scaffolder.cases.joining import joined
from scaffolder.cases.labels import Labelled
from scaffolder.errors import ScaffoldError
from scaffolder.history.rubrics import case_mark
from scaffolder.phrases import counted
from scaffolder.store.cache import digest

MOST_SEARCHED = 200
"""Cases. More would raise the cost of every rewrite, and teach it little."""

_FEWEST_UNSEEN = 10
_FEWEST_SEARCHED = 3


@dataclass(frozen=True)
class LabelSplit:
    train: list[Labelled]
    """The model that rewrites the rubric reads these, with their reasons."""
    selection: list[Labelled]
    """The best rewrite is chosen on these."""
    unseen: list[Labelled]
    """Only the first rubric and the best are ever scored on these."""

    @property
    def searched(self) -> list[Labelled]:
        return [*self.train, *self.selection]


def unit_of(label: Labelled) -> str:
    """Name the cases that are not independent of this label's: its family, or itself."""
    return label.case.unit if label.case else case_mark(label)


def split_labels(labels: Sequence[Labelled], learned_from: Container[str]) -> LabelSplit:
    """Keep half of the cases unseen. A hash chooses them, so asking again cannot draw better ones.

    Labels on holdout cases take no part. A case that has shaped the rubric is never unseen.
    """
    train: list[list[Labelled]] = []
    selection: list[list[Labelled]] = []
    unseen: list[list[Labelled]] = []
    groups = _groups([x for x in labels if not (x.case and x.case.split == "holdout")])
    for n, (place, group) in enumerate(sorted(groups.items())):
        has_taught = any(case_mark(label) in learned_from for label in group)
        share = int(place, 16) / 16 ** len(place)
        if not has_taught and (share >= 0.5 or n >= MOST_SEARCHED):
            unseen.append(group)
        elif len(train) <= len(selection):
            train.append(group)
        else:
            selection.append(group)
    if len(unseen) < _FEWEST_UNSEEN or len(selection) < _FEWEST_SEARCHED:
        raise ScaffoldError(
            f"labels on {counted(len(groups), 'case')} are too few to learn from and to test on",
            help="label about 100 cases outside the holdout, with `scaffold review --column`",
        )
    split = LabelSplit(*([x for own in part for x in own] for part in (train, selection, unseen)))
    if len({label.passed for label in split.unseen}) < 2:
        raise ScaffoldError(
            "the labels that would test the rubric all say the same",
            help="label more outputs, with both good and bad ones among them",
        )
    return split


def _groups(labels: Sequence[Labelled]) -> dict[str, list[Labelled]]:
    """Group labels by unit, joining units that share a case's content. Key each by a hash."""
    ordered = sorted(labels, key=lambda x: (case_mark(x), [each.key for each in x.outputs]))
    groups = joined((label, case_mark(label), unit_of(label)) for label in ordered)
    return {digest(min(map(unit_of, group))): group for group in groups}
