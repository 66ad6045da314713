"""The cases that a search may use."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.run.session import Session
from scaffolder.store.answers import digest


@dataclass(frozen=True)
class OpenCases:
    train: list[Case]
    """What a proposing model may see. No two have the same inputs."""
    dev: list[Case]
    """What the app is scored on to choose a winner: the cases of a dev run's headline."""
    barred: dict[str, str]
    """By the digest of its inputs, why a case may not be used."""

    @classmethod
    def of(cls, session: Session) -> Self:
        barred = {digest(c.inputs): "withheld" for c in session.cases if c.withheld}
        real_only = session.experiment.measure.headline == "real"
        train = {digest(case.inputs): case for case in session.scored("train")}
        dev = [case for case in session.scored("dev") if not (real_only and case.synthetic)]
        found = cls(
            [case for inputs, case in train.items() if inputs not in barred],
            [case for case in dev if digest(case.inputs) not in barred],
            barred | {digest(c.inputs): "holdout" for c in session.cases if c.split == "holdout"},
        )
        if not (found.train and found.dev):
            raise ScaffoldError(
                f"every {'dev' if found.train else 'train'} case is synthetic or withheld",
                help="add real cases to that split, or set `data.headline: all`",
            )
        found.verify([*found.train, *found.dev])
        if shared := next((case for case in found.dev if digest(case.inputs) in train), None):
            raise _in_two_splits(shared, "train")
        return found

    @property
    def has_holdout(self) -> bool:
        return "holdout" in self.barred.values()

    def verify(self, cases: Iterable[Case]) -> None:
        """Called on every batch before it is sent. It goes by inputs, whatever a case is called."""
        for case in cases:
            if why := self.barred.get(digest(case.inputs)):
                raise _in_two_splits(case, why)


def _in_two_splits(case: Case, other: str) -> ScaffoldError:
    return ScaffoldError(
        f"this {case.split} case has the same inputs as a {other} case",
        help="remove one of the two, or move them into one split",
        at=case.location,
    )
