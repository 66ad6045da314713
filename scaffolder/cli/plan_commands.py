"""`scaffold check` and `scaffold generate`."""

import atexit
import gc
import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.cli.console import print_annotations, print_coloured, say, wants_colour
from scaffolder.errors import ScaffoldError

if TYPE_CHECKING:
    from scaffolder.check.diagnostics import Report
    from scaffolder.generate.project import Project
    from scaffolder.plan.document import Document


FOUND_FAULTS = 1

PlanPath = Annotated[Path, typer.Argument(help="The plan, or the folder that holds it.")]
_MOST_LISTED = 20


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


def check(
    plans: Annotated[
        list[Path] | None,
        typer.Argument(help="Plans, or folders that hold them. Default: this folder."),
    ] = None,
    format: Annotated[
        CheckFormat, typer.Option(help="How to print the findings.")
    ] = CheckFormat.TEXT,
    questions: Annotated[
        bool, typer.Option("--questions", help="List the questions that a reviewer would ask.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="List the questions, and fail on any finding.")
    ] = False,
    touched: Annotated[
        bool,
        typer.Option("--touched", help="Take changed files, and check the evals that use them."),
    ] = False,
) -> None:
    """Find the gaps in a plan, before anything is run or billed.

    Exits with 0 if there is no error, 1 if there is, and 2 if there is no such plan.
    """
    # Nearly all that a check allocates lives until it exits, so looking for garbage is wasted time.
    gc.disable()
    atexit.register(gc.freeze)
    # Finding pydantic's plugins is slow, and one that logs would be shown the plan's secrets.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.check.engine import check_plan
    from scaffolder.check.rendering import render_text

    if touched:
        from scaffolder.generate.discovery import touched_plans
        from scaffolder.git.repository import Repository

        paths = touched_plans(Repository.find(Path.cwd()), plans or [])
    else:
        paths = [path for given in plans or [Path()] for path in find_plans(given)]
    reports = [check_plan(path) for path in dict.fromkeys(paths)]
    if format is CheckFormat.TEXT:
        colour, asked = wants_colour(), questions or strict
        print_coloured("\n\n".join(render_text(r, colour=colour, questions=asked) for r in reports))
        for report in filter(_is_ready_for_a_score, reports):
            plan = shlex.quote(shown_path(report.path))
            print(f"Only a comparison needs those keys. This works already: scaffold score {plan}")
    else:
        from scaffolder.check.rendering import render_github, render_json, render_sarif

        render = {"json": render_json, "github": render_github, "sarif": render_sarif}[format]
        show = print_annotations if format is CheckFormat.GITHUB else print
        show(render(reports))
    if any(report.diagnostics if strict else report.errors for report in reports):
        raise typer.Exit(FOUND_FAULTS)


def _is_ready_for_a_score(report: "Report") -> bool:
    """Tell whether a plan has errors, and all are keys that only a comparison needs."""
    rules = {each.rule for each in report.errors}
    if not rules or not rules <= {"missing-key", "placeholder"}:
        return False
    from scaffolder.run.drafts import read_for_score

    try:
        read_for_score(report.path)
    except ScaffoldError:
        return False
    return True


def find_plans(given: Path) -> list[Path]:
    """List the plans at a path: the file, a folder's own plan, or else those of evals below.

    A path that has none may be the name of one of the repository's evals.
    """
    if os.path.isfile(given):
        return [given]
    help = "give the path of a plan.yaml, or write one with `scaffold init`"
    for pattern in ("", "evals/*/", "*/"):
        found = [path for end in ("yaml", "yml") for path in given.glob(f"{pattern}plan.{end}")]
        if found:
            return sorted(found)
    if len(given.parts) == 1:
        from scaffolder.generate.discovery import plans_named

        if named := plans_named(given.name):
            return named
    where = "in" if os.path.isdir(given) else "at"
    raise ScaffoldError(f"there is no plan {where} {given.absolute()}", help=help)


def generate(
    plan: PlanPath = Path(),
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a project with its own copy of the plan's files."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Restore generated files that you edited or deleted.")
    ] = False,
    requirement: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the project gets plan-to-eval. Remembered."),
    ] = None,
) -> None:
    """Check a plan, then write the project that runs it.

    The project goes beside the plan unless --out is given. Safe to run again: your own files are
    never rewritten, and a failure changes nothing.
    """
    from scaffolder.check.engine import check_plan
    from scaffolder.check.rendering import render_text
    from scaffolder.generate.project import EditsInTheWayError, generate_project
    from scaffolder.plan.document import read_plan

    path = only_plan(plan)
    report = check_plan(path, errors_only=True)
    if report.errors:
        print(render_text(report, colour=False))
        say("Nothing was written.")
        raise typer.Exit(FOUND_FAULTS)
    try:
        project = generate_project(read_plan(path), out, force=force, requirement=requirement)
    except EditsInTheWayError as error:
        print("\n".join(change.diff() for change in error.changes), flush=True)
        raise
    _describe(project)


def checked_plan(path: Path) -> "Document":
    """Read a plan, or raise an error that shows what `check` finds wrong with it."""
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.check.engine import check_plan
    from scaffolder.check.rendering import require_no_errors
    from scaffolder.plan.document import read_plan

    report = check_plan(path, errors_only=True)
    if _is_ready_for_a_score(report):
        plan = shown_path(report.path)
        keys = "".join(f"  {each.message}: {each.help}\n" for each in report.errors)
        raise ScaffoldError(
            f"{plan} is enough for a score, and this command needs a comparison's keys\n\n{keys}",
            help="add those keys. Or measure one version, here or as a step in CI: "
            f"scaffold score {shlex.quote(plan)}",
        )
    require_no_errors(report)
    return read_plan(path)


def up_to_date_project(plan: Path) -> Path:
    """Generate the plan's project unless it is up to date, and return its folder."""
    from scaffolder.generate.manifest import is_up_to_date

    if is_up_to_date(plan):  # The run checks the plan itself.
        return plan.resolve().parent
    from scaffolder.generate.project import EditsInTheWayError, FileState, generate_project

    try:
        project = generate_project(checked_plan(plan))
    except EditsInTheWayError as error:
        error.help = "`scaffold generate` shows your edits, and with --force discards them"
        raise
    if any(change.state is FileState.WRITTEN for change in project.changes):
        say(f"Generated {os.path.relpath(project.folders.project)}/.")
        for note in project.upkeep:
            say(note)
    return project.folders.project


def only_plan(given: Path) -> Path:
    first, *others = find_plans(given)
    if others:
        message = f"{given.absolute()} holds {len(others) + 1} plans"
        raise ScaffoldError(message, help=f"name one, such as {shlex.quote(str(first))}")
    return first


def nearest_plan(given: Path | None) -> Path:
    """Find the plan that is named, or that is here, or else the repository's only one."""
    try:
        find_plans(given or Path())
    except ScaffoldError:
        if given:
            raise
        from scaffolder.git.repository import Repository

        given = Repository.find(Path.cwd()).root
    return only_plan(given or Path())


def _describe(project: "Project") -> None:
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.generate.project import FileState

    folder = project.folders.project
    written = [change.name for change in project.changes if change.state is FileState.WRITTEN]
    remark = ", a new git repository" if project.is_new_repository else ""
    print(
        f"Wrote to {shown_path(folder)}/{remark}:" if written else "There was nothing new to write."
    )
    for name in written[:_MOST_LISTED]:
        print(f"  {name}")
    if len(written) > _MOST_LISTED:
        print(f"  and {len(written) - _MOST_LISTED} more")
    for change in project.changes:
        if change.state is FileState.EDITED:
            print(f"Kept {change.name}, which you have edited. --force would do this:")
            print(change.diff())
    for note in project.notes():
        print(note)
    print(f"Next: scaffold run {shlex.quote(shown_path(folder))} --check")
