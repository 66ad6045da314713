"""Reading a plan's `data` section, while its other sections may be unfinished."""

from collections.abc import Sequence
from pathlib import Path

from scaffolder.errors import Problem, ScaffoldError
from scaffolder.experiment.data import Cases
from scaffolder.plan.document import Document, read_plan
from scaffolder.plan.part import UnreadableError
from scaffolder.plan.wiring import wire_cases


def read_spec(path: Path, *, lists_optional: bool = False) -> tuple[Document, Cases]:
    """With `lists_optional`, a `splits` that has only `by` is no error, and counts as absent."""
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
    """The plan lists families by name, and anyone who edits a prompt reads the plan."""
    if any(f"{by}.".startswith(f"{field}.") for field in spec.inputs.values()):
        raise ScaffoldError(
            f"`{by}` is an input, so the plan would list what the holdout's cases say",
            help="name the families in a field that the app does not see; or keep each case's "
            "split in a column, and name that in `data.splits.field`",
            at=document.locate(("data", "splits")),
        )


def typed_family_field(document: Document) -> str | None:
    """The `by` of a `splits` that has nothing else."""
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
