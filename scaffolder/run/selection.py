"""Which cases and which arms a run is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from scaffolder.cases.case import Case
from scaffolder.cases.loader import load_cases, read_cases
from scaffolder.cases.pinned import is_only_pinned, pinned_cases
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment import Arm, Cases
from scaffolder.phrases import counted
from scaffolder.run.session import Session
from scaffolder.store.cache import digest


@dataclass(frozen=True)
class Selection:
    split: Literal["dev", "holdout", "recent"]
    arms: list[Arm]
    cases: list[Case]
    withheld: int
    source: list[Case]
    """The whole set that `cases` are part of."""
    notes: list[str]

    @property
    def subject(self) -> int:
        """Return the position of the arm that the run is about. It is 0 for one arm alone."""
        return min(1, len(self.arms) - 1)


def select(
    session: Session, split: str, arm: str | None, file: Path | None, *, alone: bool = False
) -> Selection:
    """Choose the cases and arms. A holdout run has one candidate, so nothing is chosen on it.

    With `alone` there is one arm and no baseline.
    """
    if split not in ("dev", "holdout"):
        raise ScaffoldError(f"the split `{split}` is never scored", help="choose dev or holdout")
    if file and split == "holdout":
        raise ScaffoldError("a file of recent cases has no holdout", help="leave out --split")
    arms = chosen_arms(session, arm)[: 2 if split == "holdout" else None]
    arms = arms[1:2] if alone else arms
    if file:
        return _recent(session, arms, file)
    withheld = sum(case.withheld and case.split == split for case in session.cases)
    if split == "holdout":
        return Selection("holdout", arms, session.scored(split), withheld, session.cases, [])
    # A pinned case must pass even if the prompt quotes it, or an optimiser learns from it.
    pinned = pinned_among(session, session.cases)
    extra = [case for case in pinned if is_only_pinned(case) and case.split != "holdout"]
    cases = sorted([*session.scored(split), *extra], key=lambda case: case.id)
    sealed = sum(case.split == "holdout" for case in pinned)
    note = f"Not tested, as only a holdout run has them: {counted(sealed, 'must-pass case')}."
    return Selection("dev", arms, cases, withheld, session.cases, [note] if sealed else [])


def pinned_among(session: Session, cases: Sequence[Case]) -> list[Case]:
    """List those of the cases that must pass."""
    return pinned_cases(session.experiment.measure.must_pass, session.experiment.columns, cases)


def chosen_arms(session: Session, arm: str | None) -> list[Arm]:
    """List the baseline and the arm of this name, or else every arm."""
    baseline, *others = session.experiment.arms
    named = {other.name: other for other in others}
    if arm is not None and arm not in named:
        help = suggest(arm, named, "arms to compare with the baseline")
        raise ScaffoldError(f"no such arm is called `{arm}`", help=help)
    return [baseline, *([named[arm]] if arm else others)]


def _recent(session: Session, arms: list[Arm], file: Path) -> Selection:
    """Select the cases of a file, less those that are train, holdout or withheld cases."""
    folder, spec = session.experiment.folder, session.experiment.cases
    if must_pass := session.experiment.measure.must_pass:
        spec = replace(spec, reads=[name for name in spec.reads if name not in must_pass.marks])
    found = load_cases(_recent_spec(spec, file, folder), folder)
    barred = {digest(case.inputs) for case in session.cases if case.split != "dev" or case.withheld}
    offered = [case for case in found if not case.withheld]
    cases = [case for case in offered if digest(case.inputs) not in barred]
    if not cases:
        raise ScaffoldError(
            f"every case in {file.name} is withheld, or is in the train or holdout split",
            help="give a sample of new inputs",
        )
    left_out = len(offered) - len(cases)
    note = f"Left out of {file.name}: {left_out:,} that are train, holdout or withheld cases."
    withheld = len(found) - len(offered)
    return Selection("recent", arms, cases, withheld, found, [note] if left_out else [])


def _recent_spec(spec: Cases, file: Path, folder: Path) -> Cases:
    """Describe a fresh sample. It needs what the columns read, but no id, slice or family."""
    group = spec.resample or (spec.splits.by if spec.splits else None)
    spec = replace(spec, files=[str(file.absolute())], splits=None, resample=group, labels=())
    present = set(read_cases(spec, folder).fields)
    if present and (absent := [field for field in spec.reads if field not in present]):
        raise ScaffoldError(
            f"{file.name} has no field `{absent[0]}`, which the plan's columns read",
            help=f"label it as the cases are; {suggest(absent[0], present, 'fields')}",
        )

    def kept(field: str | None) -> str | None:
        return field if field in present else None

    return replace(
        spec,
        id=kept(spec.id),
        generated=False,
        category=kept(spec.category),
        resample=kept(group),
        slices=[field for field in spec.slices if field in present],
        types={field: kind for field, kind in spec.types.items() if field in present},
        synthetic=spec.synthetic if callable(spec.synthetic) else kept(spec.synthetic),
        withheld=spec.withheld if callable(spec.withheld) else kept(spec.withheld),
    )
