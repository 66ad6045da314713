"""`scaffold workflow`, and the `scaffold ci` commands that go with the workflow."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.cli.console import new_app, say
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import counted

if TYPE_CHECKING:
    from scaffolder.generate.folders import ProjectFolders
    from scaffolder.git.repository import Repository
    from scaffolder.plan.document import Document
    from scaffolder.plan.schema import Plan

ci = new_app("The workflow's steps, and the import of its runs.")

Artifact = Annotated[Path, typer.Argument(metavar="DIR", help="The artifact's folder.")]


def workflow(
    requirement: Annotated[
        str | None, typer.Option(metavar="URL", help="Where CI gets plan-to-eval. Remembered.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the workflow even if you have edited it.")
    ] = False,
) -> None:
    """Write the GitHub workflow that runs every eval.

    It goes in .github/workflows/evals.yml. Run this again when a plan needs another secret.
    """
    from scaffolder.ci.workflow import WORKFLOW, write_workflow
    from scaffolder.cli.plan_commands import checked_plan
    from scaffolder.generate.discovery import every_eval
    from scaffolder.generate.project import FileState

    repository = _repository()
    documents = [checked_plan(plan) for plan in every_eval(repository)]
    done = write_workflow(repository, documents, requirement, force=force)
    if done.change.state is FileState.EDITED:
        print(f"Kept {WORKFLOW}, which you have edited. --force would do this:")
        print(done.change.diff())
    elif done.change.state is FileState.UNCHANGED:
        print(f"{WORKFLOW} is up to date.")
    else:
        print(f"Wrote {WORKFLOW}, for {counted(len(documents), 'eval')}. Commit it.")
    for note in done.notes:
        print(note)


@ci.command()
def install() -> None:
    """Make each app's environment from its lock file.

    An environment that exists is left as it is.
    """
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.ci.app_environment import AppEnvironment, needs_python
    from scaffolder.ci.node_packages import NodePackages
    from scaffolder.plan.wiring import wire_app

    for document, folders in _readable_evals(_repository()):
        plan, root = document.plan, folders.app_root
        python = AppEnvironment.for_app(root, plan.prompts) if needs_python(plan) else None
        needed = [each for each in (python, NodePackages.for_app(root, wire_app(plan))) if each]
        if not needed:
            where = f" It runs in {plan.prompts.python or 'this Python'}." * needs_python(plan)
            say(f"{plan.name}: nothing to install.{where}")
        for environment in needed:
            folder, listing = map(shown_path, (environment.folder, environment.listing))
            if environment.exists:
                say(f"{plan.name}: {folder} is there already.")
            else:
                say(f"{plan.name}: making {folder} from {listing}.")
                environment.create()


@ci.command()
def scrub() -> None:
    """Erase prompts and logs from the cache, before it is shared.

    The answers stay. The stored runs go, so `report` and `export` need a new run.
    """
    from scaffolder.store.stored_tables import keep_only_answers

    for _, folders in _readable_evals(_repository()):
        keep_only_answers(folders.project)


@ci.command()
def publish(artifact: Artifact) -> None:
    """Show DIR/summary.md in the job and on its pull request.

    The evals' run records and pages are copied into DIR, to be uploaded with it.
    """
    from scaffolder.ci.results import PullRequest, collect_results

    repository = _repository()
    summary = collect_results(repository.root, _projects(repository), artifact)
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(page, "a", encoding="utf-8") as file:
            file.write(summary)
    if pull_request := PullRequest.of_job(os.environ):
        pull_request.show(summary)
        say(f"The verdicts are on pull request {pull_request.number}.")


@ci.command(name="import")
def import_(artifact: Artifact) -> None:
    """Add the runs in a downloaded artifact to the history."""
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.ci.results import import_records

    repository = _repository()
    for project, count in import_records(artifact, repository.root, _projects(repository)).items():
        print(f"{shown_path(project)}: added {counted(count, 'record')}.")


def _repository() -> "Repository":
    from scaffolder.git.repository import Repository

    return Repository.find(Path.cwd())


def _projects(repository: "Repository") -> dict[Path, "Plan"]:
    plans = {folders.project: document.plan for document, folders in _readable_evals(repository)}
    return {
        folder: plan for folder, plan in plans.items() if folder.is_relative_to(repository.root)
    }


def _readable_evals(repository: "Repository") -> list[tuple["Document", "ProjectFolders"]]:
    """List the evals whose plans can be read. `scaffold run` reports the others."""
    from scaffolder.generate.discovery import repository_plans, without_copies
    from scaffolder.generate.folders import ProjectFolders
    from scaffolder.plan.document import read_plan

    found = []
    for document in map(read_plan, without_copies(repository_plans(repository))):
        with suppress(ScaffoldError):
            if not document.problems:
                found.append((document, ProjectFolders.for_plan(document)))
    return found
