"""Putting each case into the split that the plan gives it."""

from typing import get_args

from scaffolder.cases.case import Case
from scaffolder.cases.problems import Problems
from scaffolder.errors import KeyPath, suggest
from scaffolder.experiment.data import Split, Splits
from scaffolder.phrases import quoted

SPLITS: tuple[Split, ...] = get_args(Split)
_KEEP_WHOLE = "keep a family in one split, or what is learned from it leaks into the score"


def assign_splits(cases: list[Case], splits: Splits, problems: Problems, *, complete: bool) -> None:
    """`complete` says that no case was lost, so a family that none has is a mistake."""
    if splits.field:
        _from_field(cases, splits.field, problems)
        return
    listed = _listed(splits, problems)
    unlisted: dict[str, Case] = {}
    for case in cases:
        if case.family in listed:
            case.split = listed[case.family][0]
        elif case.family:
            unlisted.setdefault(case.family, case)
    families = dict.fromkeys(case.family for case in cases if case.family)
    for family, (_, at) in listed.items():
        if complete and family not in families:
            shown = not problems.is_full("unknown-split")
            help = suggest(family, unlisted or families, "families") if shown else ""
            problems.add("unknown-split", f"no case is of the family {quoted(family)}", at, help)
    for family, case in unlisted.items():
        help = "list it under `data.splits`, or run `scaffold cases split`"
        message = f"the family {quoted(family)} is in no split"
        problems.add("family-in-no-split", message, case.location, help)


def _listed(splits: Splits, problems: Problems) -> dict[str, tuple[Split, KeyPath]]:
    listed: dict[str, tuple[Split, KeyPath]] = {}
    for split in SPLITS:
        for n, family in enumerate(getattr(splits, split)):
            at = ("data", "splits", split, n)
            first, first_at = listed.setdefault(family.strip(), (split, at))
            if first != split:
                message = f"the family {quoted(family)} is in both {first} and {split}"
                related = {first_at: f"listed in {first} here"}
                problems.add("family-in-two-splits", message, at, _KEEP_WHOLE, related=related)
    return listed


def _from_field(cases: list[Case], field: str, problems: Problems) -> None:
    named: dict[str, Split] = {split: split for split in SPLITS}
    first: dict[str, Case] = {}
    torn = set()
    for case in cases:
        case.split_field = field
        if not (value := case.get(field)):
            continue
        if (split := named.get(str(value).lower())) is None:
            help = "write train, dev or holdout: a validation set is dev, a test set is the holdout"
            problems.add("unknown-split", f"{quoted(value)} is not a split", case.location, help)
            continue
        case.split = split
        other = first.setdefault(case.family, case) if case.family else case
        if other.split != split and case.family not in torn:
            torn.add(case.family)
            message = f"the family {quoted(case.family)} is in both {other.split} and {split}"
            related = {other.location: f"in {other.split} here"}
            problems.add(
                "family-in-two-splits", message, case.location, _KEEP_WHOLE, related=related
            )
