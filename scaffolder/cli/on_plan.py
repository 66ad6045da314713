"""Gives each command of `run_eval.py` to `scaffold`, with the plan as an optional argument."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from scaffolder.cli.console import new_app
from scaffolder.cli.plan_commands import nearest_plan, up_to_date_project
from scaffolder.experiment import MANIFEST, Experiment

if TYPE_CHECKING:
    from scaffolder.run.options import Listener, Options
    from scaffolder.run.session import Session

_DRAFT = "scaffolder.draft"
_FOR_ANY_SCORE = ("report", "export", "label", "history")
"""The commands that also read the runs of a plan which is too short for a project."""


def _takes_a_plan(
    plan: Annotated[
        Path | None,
        typer.Argument(help="The plan, its folder or its name. Default: the only one."),
    ] = None,
) -> None:
    """Declare the argument that `OnPlan` adds."""


class OnPlan(TyperCommand):
    """A command that expects an experiment in `context.obj`, and here gets it from a plan."""

    @cached_property
    def _plan_argument(self) -> list[Any]:
        app = new_app("")
        app.command()(_takes_a_plan)
        return list(typer.main.get_command(app).params)

    def get_params(self, ctx: Any) -> list[Any]:
        return [*self._plan_argument, *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        given = ctx.params.pop("plan")
        plan = nearest_plan(given and Path(given))
        if (junit := ctx.params.get("junit")) and not ctx.params["dry_run"]:
            from scaffolder.report.junit import withdraw

            withdraw(Path(junit))  # Before the app's files are read, and before anything can fail.
        if self._needs_project(plan):
            ctx.obj = _imported(up_to_date_project(plan))
        else:
            from scaffolder.run.drafts import read_for_score

            ctx.meta[_DRAFT] = read_for_score(plan)
            ctx.obj = ctx.meta[_DRAFT].experiment
        return super().invoke(ctx)

    def _needs_project(self, plan: Path) -> bool:
        from scaffolder.generate.manifest import edited_code

        if self.name == "score":  # It must work with no baseline, but never pass over an edit.
            return bool(edited_code(_project_of(plan)))
        return self.name not in _FOR_ANY_SCORE or (_project_of(plan) / MANIFEST).exists()


def _project_of(plan: Path) -> Path:
    """Find the folder in which a plan's project is, if it has been generated."""
    if (plan.parent / MANIFEST).exists():
        return plan.parent
    from scaffolder.generate.folders import ProjectFolders
    from scaffolder.plan.document import read_plan
    from scaffolder.plan.values import UnreadableError

    try:
        return ProjectFolders.for_plan(read_plan(plan)).project
    except UnreadableError:  # Checking the plan will say why.
        return plan.parent


def _imported(project: Path) -> Experiment:
    """Load a project's experiment as its `run_eval.py` does, with any edits made by hand."""
    sys.path.insert(0, str(project))
    experiment: Experiment = import_module("experiment").experiment
    return experiment


def store_of(context: typer.Context) -> Path:
    """Return the folder that holds the eval's runs."""
    folder: Path = context.meta[_DRAFT].store if _DRAFT in context.meta else context.obj.folder
    return folder


@contextmanager
def session_for(
    context: typer.Context, experiment: Experiment, options: "Options", listener: "Listener"
) -> Iterator["Session"]:
    """Open a session. A plan that was read for a score has had its check already."""
    from scaffolder.run.session import open_session, start_session

    draft = context.meta.get(_DRAFT)
    with (
        start_session(experiment, options, listener, draft.source, draft.cases, draft.store)
        if draft
        else open_session(experiment, options, listener)
    ) as session:
        yield session
