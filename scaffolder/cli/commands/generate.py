"""`scaffold generate`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.cli.commands.check import FOUND_FAULTS, find_plans
from scaffolder.cli.console import say
from scaffolder.errors import ScaffoldError

if TYPE_CHECKING:
    from scaffolder.generate.project import Project

Plan = Annotated[Path, typer.Argument(help="The plan, or the folder that holds it.")]
_MOST_LISTED = 20


def generate(
    plan: Plan = Path(),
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
    from scaffolder.check.formats.text import render_text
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


def only_plan(given: Path) -> Path:
    first, *others = find_plans(given)
    if others:
        message = f"{given.absolute()} holds {len(others) + 1} plans"
        raise ScaffoldError(message, help=f"name one, such as {shlex.quote(str(first))}")
    return first


def _describe(project: "Project") -> None:
    from scaffolder.check.report import shown_path
    from scaffolder.generate.changes import State

    folder = project.site.folder
    written = [change.name for change in project.changes if change.state is State.WRITTEN]
    remark = ", a new git repository" if project.is_new_repository else ""
    print(
        f"Wrote to {shown_path(folder)}/{remark}:" if written else "There was nothing new to write."
    )
    for name in written[:_MOST_LISTED]:
        print(f"  {name}")
    if len(written) > _MOST_LISTED:
        print(f"  and {len(written) - _MOST_LISTED} more")
    for change in project.changes:
        if change.state is State.EDITED:
            print(f"Kept {change.name}, which you have edited. --force would do this:")
            print(change.diff())
    for note in project.notes():
        print(note)
    print(f"Next: python {shlex.quote(shown_path(folder / 'run_eval.py'))} --check")
