"""Giving every family of cases a split, and listing it in the plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scaffolder.cases.case import Case
from scaffolder.cases.loader import SPLITS, read_cases
from scaffolder.curation.grouping import divide, keep_sides
from scaffolder.curation.sampling import side_field
from scaffolder.errors import Problem, ScaffoldError
from scaffolder.experiment import Cases, Split, Splits
from scaffolder.files import write_text
from scaffolder.plan.document import Document, read_plan
from scaffolder.plan.editing import Keys, Value, edit_plan
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire_cases
from scaffolder.store.stored_tables import shown_keys


@dataclass(frozen=True)
class Division:
    cases: list[Case]
    """Each with the split that the plan now gives it."""
    category: str | None
    new_families: int
    sealed_by: str | None
    """The column of a sample that said which of the new families are in the holdout."""


def split_plan(plan: Path, by: str | None, shares: Mapping[Split, float], seed: int) -> Division:
    """List the families that the plan lacks. Those that it has never move."""
    document, spec = read_spec(plan, lists_optional=True)
    splits = _starting_point(document, spec.splits, by)
    refuse_input_as_family(document, spec, splits.by or "")
    found = read_cases(replace(spec, splits=splits), document.folder)
    raise_at(document, [p for p in found.problems if p.rule != "family-in-no-split"])
    raise_at(document, found.deferred)
    cases, category = found.cases, spec.category

    listed = {family.strip(): split for split in SPLITS for family in getattr(splits, split)}
    placed, sealed_by = listed, None
    if _any_unplaced(cases, placed) and shares["holdout"] and (sealed_by := side_field(cases)):
        placed = keep_sides(cases, shares, sealed_by, placed=placed, category=category, seed=seed)
    if _any_unplaced(cases, placed):
        shown = shown_keys(document.folder)
        placed = divide(cases, shares, placed=placed, category=category, seed=seed, shown=shown)

    new = {family: placed[family] for family in sorted(placed.keys() - listed.keys())}
    if new:
        write_text(plan, edit_plan(plan, _plan_values(splits, new)))
    for case in cases:
        case.split = placed[case.family or ""]
    return Division(cases, category, len(new), sealed_by)


def read_spec(path: Path, *, lists_optional: bool = False) -> tuple[Document, Cases]:
    """Read the plan's `data`. With `lists_optional`, a `splits` with only `by` is absent."""
    document = read_plan(path)
    problems = [each for each in document.problems if _is_about_cases(document, each)]
    if lists_optional and _has_no_lists(document):
        problems = [each for each in problems if each.finding.at != ("data", "splits")]
        # The model marks these splits as bad, so that wiring them would raise.
        vars(document.plan.data)["splits"] = None
    raise_at(document, problems)
    try:
        return document, wire_cases(document.plan)
    except UnreadableError:
        raise_at(document, document.problems)
        raise


def raise_at(document: Document, problems: Sequence[Problem]) -> None:
    """Raise the first problem, with its place in the plan or in a case file."""
    if problems:
        finding = problems[0].finding
        raise ScaffoldError(finding.message, help=finding.help, at=document.locate(finding.at))


def refuse_input_as_family(document: Document, spec: Cases, by: str) -> None:
    """Refuse an input as the family: the plan lists families, and prompt authors read it."""
    if any(f"{by}.".startswith(f"{field}.") for field in spec.inputs.values()):
        raise ScaffoldError(
            f"`{by}` is an input, so the plan would list what the holdout's cases say",
            help="name the families in a field that the app does not see; or keep each case's "
            "split in a column, and name that in `data.splits.field`",
            at=document.locate(("data", "splits")),
        )


def typed_family_field(document: Document) -> str | None:
    """Return the `by` of a `splits` that has nothing else."""
    return str(document.root["data"]["splits"]["by"]) if _has_no_lists(document) else None


def _has_no_lists(document: Document) -> bool:
    data = document.root.get("data")
    splits = data.get("splits") if isinstance(data, dict) else None
    given = [key for key, value in splits.items() if value] if isinstance(splits, dict) else []
    return given == ["by"]


def _is_about_cases(document: Document, problem: Problem) -> bool:
    at = problem.finding.at
    if isinstance(at, tuple):
        return at[:1] == ("data",) and at[1:2] != ("source",)
    # A misspelt or repeated key is placed by its line, and may hide what the plan means.
    return True


def _any_unplaced(cases: Sequence[Case], placed: Mapping[str, Split]) -> bool:
    return any(case.family not in placed for case in cases)


def _plan_values(splits: Splits, new: Mapping[str, Split]) -> dict[Keys, Value]:
    values: dict[Keys, Value] = {("data", "splits", "by"): splits.by or ""}
    for split in SPLITS:
        if added := [family for family in new if new[family] == split]:
            values["data", "splits", split] = [*getattr(splits, split), *added]
    return values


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
