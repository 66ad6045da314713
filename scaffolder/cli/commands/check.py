"""`scaffold check`."""

import atexit
import gc
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scaffolder.cli.console import print_annotations, print_coloured, wants_colour
from scaffolder.errors import ScaffoldError

FOUND_FAULTS = 1


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


def check(
    plans: Annotated[
        list[Path] | None,
        typer.Argument(help="Plans, or folders that hold them. Default: this folder."),
    ] = None,
    format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.TEXT,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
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
    from scaffolder.check.engine import check_plan
    from scaffolder.check.formats.text import render_text

    if touched:
        from scaffolder.generate.discovery import touched_plans
        from scaffolder.repo.repository import Repository

        paths = touched_plans(Repository.find(Path.cwd()), plans or [])
    else:
        paths = [path for given in plans or [Path()] for path in find_plans(given)]
    reports = [check_plan(path) for path in dict.fromkeys(paths)]
    if format is Format.TEXT:
        colour = wants_colour()
        print_coloured("\n\n".join(render_text(report, colour=colour) for report in reports))
    else:
        from scaffolder.check.formats.machine import render_github, render_json, render_sarif

        render = {"json": render_json, "github": render_github, "sarif": render_sarif}[format]
        show = print_annotations if format is Format.GITHUB else print
        show(render(reports))
    if any(report.diagnostics if strict else report.errors for report in reports):
        raise typer.Exit(FOUND_FAULTS)


def find_plans(given: Path) -> list[Path]:
    """The file itself; or a folder's own plan; or else the plans of the evals under it."""
    if os.path.isfile(given):
        return [given]
    help = "give the path of a plan.yaml, or write one with `scaffold init`"
    if not os.path.isdir(given):
        raise ScaffoldError(f"there is no plan at {given.absolute()}", help=help)
    for pattern in ("", "evals/*/", "*/"):
        found = [path for end in ("yaml", "yml") for path in given.glob(f"{pattern}plan.{end}")]
        if found:
            return sorted(found)
    raise ScaffoldError(f"there is no plan in {given.absolute()}", help=help)
