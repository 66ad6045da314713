"""Which cases and which arms a run is about."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from scaffolder.cases.case import Case
from scaffolder.cases.loader import load_cases, read_cases
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment import Arm, Cases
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


def select(session: Session, split: str, arm: str | None, file: Path | None) -> Selection:
    """Choose the cases and arms. A holdout run has one candidate, so nothing is chosen on it."""
    if split not in ("dev", "holdout"):
        raise ScaffoldError(f"the split `{split}` is never scored", help="choose dev or holdout")
    if file and split == "holdout":
        raise ScaffoldError("a file of recent cases has no holdout", help="leave out --split")
    arms = chosen_arms(session, arm)[: 2 if split == "holdout" else None]
    if file:
        return _recent(session, arms, file)
    withheld = sum(case.withheld and case.split == split for case in session.cases)
    kind: Literal["dev", "holdout"] = "holdout" if split == "holdout" else "dev"
    return Selection(kind, arms, session.scored(split), withheld, session.cases, [])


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
    folder = session.experiment.folder
    found = load_cases(_recent_spec(session.experiment.cases, file, folder), folder)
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
