"""`scaffold cases split`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scaffolder.cases.case import Case
from scaffolder.cases.loader import read_cases
from scaffolder.cases.splits import SPLITS
from scaffolder.cli.cases.shared import (
    REGENERATE,
    listing,
    print_table,
    raise_at,
    read_spec,
    typed_family_field,
)
from scaffolder.curation.dividing import divide, keep_sides
from scaffolder.curation.groups import stratum
from scaffolder.curation.sampling import side_field
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.data import Split, Splits
from scaffolder.files.text import write_text
from scaffolder.plan.document import Document
from scaffolder.plan.editing import Keys, Value, edit_plan


def write_splits(plan: Path, by: str | None, shares: Sequence[float], seed: int) -> None:
    document, spec = read_spec(plan, lists_optional=True)
    splits = _starting_point(document, spec.splits, by)
    found = read_cases(replace(spec, splits=splits), document.folder)
    raise_at(document, [p for p in found.problems if p.rule != "family-in-no-split"])
    raise_at(document, found.deferred)
    placed = {family.strip(): split for split in SPLITS for family in getattr(splits, split)}
    wanted = dict(zip(SPLITS, shares, strict=True))
    chosen = _choose(found.cases, wanted, placed, spec.category, seed)
    new = sorted(chosen.keys() - placed.keys())
    values: dict[Keys, Value] = {("data", "splits", "by"): splits.by or ""}
    for split in SPLITS:
        if added := [family for family in new if chosen[family] == split]:
            values["data", "splits", split] = [*getattr(splits, split), *added]
    if new:
        write_text(plan, edit_plan(plan, values))
    print(f"Families placed in {plan}: {len(new):,}." if new else "Every family has its split.")
    for case in found.cases:
        case.split = chosen[case.family or ""]
    _print_counts(found.cases, spec.category)
    if new:
        print(REGENERATE)


def _choose(
    cases: Sequence[Case],
    shares: dict[Split, float],
    placed: dict[str, Split],
    category: str | None,
    seed: int,
) -> dict[str, Split]:
    def unfinished() -> bool:
        return any(case.family not in placed for case in cases)

    if unfinished() and shares["holdout"] and (field := side_field(cases)):
        placed = keep_sides(cases, shares, field, placed=placed, category=category, seed=seed)
        print(
            f"The column `{field}` says which cases are sealed, and that comes before the shares."
        )
    if unfinished():
        placed = divide(cases, shares, placed=placed, category=category, seed=seed)
    return placed


def _starting_point(document: Document, splits: Splits | None, by: str | None) -> Splits:
    at = document.locate(("data", "splits"))
    if splits and (splits.field or by not in (None, splits.by)):
        raise ScaffoldError(
            f"the plan divides its cases by `{splits.field or splits.by}` already",
            help="to start afresh, remove `data.splits`; cases that you have studied in dev may "
            "then land in the holdout",
            at=at,
        )
    if not (splits or (by := by or typed_family_field(document))):
        raise ScaffoldError(
            "the plan does not say what a family is",
            help="name the field that related cases share, as in `--by customer`",
            at=at,
        )
    return splits or Splits(by=by)


def _print_counts(cases: Sequence[Case], category: str | None) -> None:
    scored = [case for case in cases if not case.withheld]
    members = {split: [case for case in scored if case.split == split] for split in SPLITS}
    rows = [
        (
            split,
            len({case.family for case in own}),
            len(own),
            f"{len(own) / max(len(scored), 1):.0%}",
            sum(case.control for case in own),
        )
        for split, own in members.items()
    ]
    print_table([("split", "families", "cases", "share", "controls"), *rows])
    for split, own in members.items():
        if own and (lacking := sorted(_kinds(scored, category) - _kinds(own, category))):
            print(f"Missing from {split}: {listing(lacking)}. Add some, in families of their own.")


def _kinds(cases: Sequence[Case], category: str | None) -> set[str]:
    names = {stratum(case, category)[0] for case in cases} - {""}
    return names | {"controls" for case in cases if case.control}
