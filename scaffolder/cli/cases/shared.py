"""Reading a plan's `data` section, and printing counts."""

from collections.abc import Sequence
from pathlib import Path

from scaffolder.errors import Problem, ScaffoldError
from scaffolder.experiment.data import Cases
from scaffolder.phrases import excerpt
from scaffolder.plan.document import Document, read_plan
from scaffolder.plan.part import UnreadableError
from scaffolder.plan.wiring import wire_cases

REGENERATE = "The plan has changed: run `scaffold generate` before the next run."


def read_spec(path: Path, *, lists_optional: bool = False) -> tuple[Document, Cases]:
    """The plan's cases. Its other sections may still be unfinished."""
    document = read_plan(path)
    problems = [each for each in document.problems if _is_about_cases(document, each)]
    if lists_optional and _has_no_lists(document):
        problems = [each for each in problems if each.finding.at != ("data", "splits")]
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


def typed_family_field(document: Document) -> str | None:
    return str(document.root["data"]["splits"]["by"]) if _has_no_lists(document) else None


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[excerpt(str(cell), 60) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *counts in cells:
        print("  ".join(["", name.ljust(first), *map(str.rjust, counts, widths)]))


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(excerpt(name, 60) for name in names[:10]) + more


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
