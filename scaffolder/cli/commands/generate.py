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


def generate(
    plan: Annotated[Path, typer.Argument(help="The plan, or the folder that holds it.")] = Path(),
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a project with its own copy of the plan's files."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace generated files that you have edited.")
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

    path = _only_plan(plan)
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


def _only_plan(given: Path) -> Path:
    first, *others = find_plans(given)
    if others:
        raise ScaffoldError(
            f"{given.absolute()} holds {len(others) + 1} plans",
            help=f"name one, as in `scaffold generate {shlex.quote(str(first))}`",
        )
    return first


def _describe(project: "Project") -> None:
    from scaffolder.check.report import shown_path
    from scaffolder.generate.changes import State

    folder = project.site.folder
    written = [change.name for change in project.changes if change.state is State.WRITTEN]
    where = f"{shown_path(folder)}/{', a new git repository' * project.is_new_repository}"
    print(f"Wrote to {where}:" if written else "There was nothing new to write.")
    for name in written[:20]:
        print(f"  {name}")
    if written[20:]:
        print(f"  and {len(written) - 20} more")
    for change in project.changes:
        if change.state is State.EDITED:
            print(f"Kept {change.name}, which you have edited. --force would do this:")
            print(change.diff())
    for note in project.notes():
        print(note)
    print(f"Next: python {shlex.quote(shown_path(folder / 'run_eval.py'))} --check")
