"""The seal on the holdout: every look is recorded, and a second one needs a reason."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.history.entries import Entry, Look
from scaffolder.run.arms.versions import Version
from scaffolder.run.session import Session
from scaffolder.store.answers import digest
from scaffolder.store.records import append_record
from scaffolder.store.tables import shown_keys
from scaffolder.table.table import RunFacts

_SKETCH = 32
_KEY_LENGTH = 12


def sketch(cases: Iterable[Case]) -> list[str]:
    """A few hashes, chosen so that sets which share many cases share some of them."""
    return heapq.nsmallest(_SKETCH, {case.key[:_KEY_LENGTH] for case in cases})


@dataclass(frozen=True)
class Seal:
    """The looks that this holdout has had."""

    session: Session
    sketch: list[str]
    earlier: list[Look]
    exposed: int
    """How many of its cases are known to have been outside the holdout in an earlier run."""

    @classmethod
    def of(cls, session: Session, cases: Sequence[Case], entries: Sequence[Entry]) -> "Seal":
        """It is the same holdout until half its cases are new, so one edit does not reset it."""
        folder, keys = session.experiment.folder, {case.key[:_KEY_LENGTH] for case in cases}
        looks = [each for each in entries if isinstance(each, Look)]
        shown = {key[:_KEY_LENGTH] for key in shown_keys(folder)}
        shown.update(*(each.open_sample for each in entries if not isinstance(each, Look)))
        same = [
            look
            for look in looks
            if 2 * len(keys.intersection(look.sample)) >= min(len(look.sample), len(keys))
        ]
        return cls(session, sketch(cases), same, len(keys & shown))

    def notes(self) -> Iterator[str]:
        if self.exposed:
            yield f"This holdout's figures may be optimistic: {self._exposure}."

    @property
    def _exposure(self) -> str:
        return f"earlier runs had at least {self.exposed:,} of its cases in the open"

    def require_reason(self, candidate: Version, reason: str | None, redrawn: bool) -> None:
        """Repeating a look, to finish it or to read it again, needs none.

        `redrawn` says that errors which were results are about to be tried again.
        """
        if reason and reason.strip():
            return
        if self.exposed and not self.earlier:
            raise ScaffoldError(
                f"this holdout is not sealed: {self._exposure}, as dev, train or recent cases",
                help="move those to dev, and seal cases that no run has shown. If nothing was "
                'chosen on them, add --reason "why", which is recorded',
            )
        if not self.earlier:
            return
        same = {look.draw for look in self.earlier if look.candidate == _name(candidate)}
        generation = candidate.caller.generation
        here = {each.token for each in self.session.cache.generations(generation.parts)}
        # That look's answers are cached yet not reused, so a variable or an ignored file differs.
        altered = generation.token not in same and same & here
        if same and not altered and not (self.session.options.fresh or redrawn):
            return
        what = "fresh answers" if same and not altered else "another candidate"
        raise ScaffoldError(
            f"this holdout was first opened on {self.earlier[0].date:%Y-%m-%d}, and {what} would "
            "be a further look. Each look makes it more like a dev set",
            help='choose on dev. If you must look again, add --reason "why", which is recorded',
        )

    def record_look(
        self, candidate: Version, run: RunFacts, reason: str | None, redrawn: bool
    ) -> int:
        """Returns how many different looks there have been."""
        draw = candidate.caller.generation.token + (f"/{run.id}" if redrawn else "")
        look = {
            "kind": "look",
            "id": run.id,
            "date": run.started,
            "arm": candidate.arm.name,
            "commit": candidate.tree.commit,
            "candidate": _name(candidate),
            "draw": draw,
            "reason": reason and self.session.secrets.redact(reason),
            "sample": self.sketch,
        }
        append_record(self.session.experiment.folder, look)
        return len({draw, *(each.draw for each in self.earlier)})


def _name(candidate: Version) -> str:
    """The same on another machine, whose packages may differ."""
    parts = candidate.caller.generation.parts
    return digest([parts["code"], parts["model"], parts["entry point"], dict(candidate.arm.env)])
