"""`run_eval.py optimize`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from scaffolder.cli.console import INTERRUPTED, Concurrency, Json, MaxCost, Timeout, print_json, say
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment, Search
from scaffolder.run.options import Options


def optimize(
    context: typer.Context,
    optimizer: Annotated[
        Literal["gepa", "mipro", "bootstrap"] | None,
        typer.Option(case_sensitive=False, help="In place of the plan's."),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most calls, in place of the plan's.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the budget is divided, and stop.")
    ] = False,
    as_json: Json = False,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_cost: MaxCost = None,
) -> None:
    """Search train and dev for a better prompt, and save it.

    The app is never edited, and the holdout is never opened.
    """
    experiment: Experiment = context.obj
    if (search := experiment.optimize) is None:
        raise ScaffoldError(
            "the plan does not say what to optimise",
            help="add `optimize: {file: THE_PROMPT}` under `prompts`",
        )
    search = replace(
        search, optimizer=optimizer or search.optimizer, budget=budget or search.budget
    )
    options = Options(concurrency=concurrency, timeout=timeout, max_cost=max_cost)
    try:
        interrupted = _search(experiment, search, options, dry_run=dry_run, as_json=as_json)
    except KeyboardInterrupt:
        say("Interrupted before any proposal had won. Nothing was saved.")
        interrupted = True
    raise typer.Exit(INTERRUPTED if interrupted else 0)


def _search(
    experiment: Experiment, search: Search, options: Options, *, dry_run: bool, as_json: bool
) -> bool:
    """Run the search, print its outcome, and return whether it was interrupted."""
    from scaffolder.cli.progress import Display
    from scaffolder.history.entries import read_entries
    from scaffolder.optimize import search_summary, searching
    from scaffolder.optimize.preparing import prepare
    from scaffolder.optimize.saving import save_result
    from scaffolder.run.session import open_session
    from scaffolder.store.database import sole_run

    with (
        Display() as display,
        open_session(experiment, options, display) as session,
        sole_run(experiment.folder, display.waiting),
    ):
        # A damaged record should stop a search before it spends, not after.
        read_entries(experiment.folder)
        prepared = prepare(session, search)
        if dry_run:
            if as_json:
                print_json(search_summary.budget_json(prepared))
            else:
                print(search_summary.budget_text(prepared))
            return False
        say(search_summary.budget_text(prepared))
        found = searching.run_search(session, prepared)
        kept = save_result(session, prepared, found)
        display.close()
        if as_json:
            print_json(search_summary.outcome_json(prepared, found, kept))
        else:
            print(search_summary.outcome_text(prepared, found, kept))
        if found.failure:
            raise found.failure
    return found.stopped == searching.INTERRUPTED
