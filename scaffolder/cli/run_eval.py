"""The command line of a generated project."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from scaffolder.cli.console import (
    INTERRUPTED,
    Concurrency,
    Json,
    MaxCalls,
    MaxCost,
    Timeout,
    launch,
    new_app,
    say,
)
from scaffolder.cli.optimize_command import optimize
from scaffolder.cli.stored_run_commands import export, history, label, report, status
from scaffolder.cli.try_command import try_
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.run.options import Options

app = new_app(
    "Compare the arms on the dev split, and print the verdict.\n\n"
    "Exits with 0 for a verdict that shows no harm, 1 for harm, 2 if the run could not start, "
    "and 3 if it ran and has no verdict.",
    no_args_is_help=False,
)


def _flag(name: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, help=help)
    return option


@app.callback(invoke_without_command=True)
def _run(
    context: typer.Context,
    check: Annotated[bool, _flag("--check", "Test the wiring with one call, and stop.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Say what would be called, and stop.")] = False,
    as_json: Json = False,
    split: Annotated[str, typer.Option(metavar="dev|holdout", help="What to score.")] = "dev",
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare only this arm with the baseline.")
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score a fresh sample of inputs instead.")
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the holdout needs a further look.")
    ] = None,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    fresh: Annotated[bool, _flag("--fresh", "Reuse no answer stored so far.")] = False,
    retry_errors: Annotated[
        bool, _flag("--retry-errors", "Call again where the app raised.")
    ] = False,
    stop_early: Annotated[
        bool | None,
        _flag("--stop-early/--no-stop-early", "End a dev run once its decision is certain."),
    ] = None,
    require_ship: Annotated[bool, _flag("--require-ship", "Exit with 1 unless it ships.")] = False,
) -> None:
    if context.invoked_subcommand:
        _refuse_options_before_command(context)
        return
    from scaffolder.cli.progress import Display
    from scaffolder.cli.run_output import show_forecast, show_preflight, show_run
    from scaffolder.run.selection import select
    from scaffolder.run.session import open_session

    if check and dry_run:
        raise typer.BadParameter("--check makes a call and --dry-run makes none: choose one")
    options = Options(
        concurrency=concurrency,
        timeout=timeout,
        max_calls=max_calls,
        max_cost=max_cost,
        fresh=fresh,
        retry_errors=retry_errors,
        stop_early=stop_early,
    )
    code = 0
    try:
        with Display() as display, open_session(context.obj, options, display) as session:
            selection = select(session, split.lower(), arm, cases)
            if check:
                show_preflight(session, selection.arms[1], as_json=as_json)
            elif dry_run:
                show_forecast(session, selection, as_json=as_json)
            else:
                code = show_run(
                    session, selection, reason, as_json=as_json, require_ship=require_ship
                )
    except KeyboardInterrupt:
        say("Interrupted. The answers so far are kept: run again to go on from here.")
        code = INTERRUPTED
    raise typer.Exit(code)


def _refuse_options_before_command(context: typer.Context) -> None:
    """Refuse `--dry-run optimize`: the command would not see the option, and would spend."""
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if source and source.name == "COMMANDLINE":
            command = context.invoked_subcommand
            raise ScaffoldError(
                f"`{option.opts[0]}` comes before `{command}`, where it has no effect",
                help=f"put options after the command; `{command} --help` lists those that it takes",
            )


app.command("try")(try_)
app.command()(report)
app.command()(export)
app.command()(label)
app.command()(optimize)
app.command()(history)
app.command()(status)


def main(experiment: Experiment) -> NoReturn:
    """Run the command line for this experiment, and exit."""
    launch(app, experiment)
