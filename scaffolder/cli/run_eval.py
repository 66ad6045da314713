"""The command line of a generated project."""

from dataclasses import fields, replace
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
from scaffolder.cli.on_plan import session_for
from scaffolder.cli.optimize_command import optimize
from scaffolder.cli.stored_run_commands import export, history, label, report, status
from scaffolder.cli.try_command import try_
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.measures import for_one_arm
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


DryRun = Annotated[bool, _flag("--dry-run", "Say what would be called, and stop.")]
Split = Annotated[str, typer.Option(metavar="dev|holdout", help="What to score.")]
Sample = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Score a fresh sample of inputs instead.")
]
Reason = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Why the holdout needs a further look.")
]
Fresh = Annotated[bool, _flag("--fresh", "Reuse no answer stored so far.")]
RetryErrors = Annotated[bool, _flag("--retry-errors", "Call again where the app raised.")]
Batch = Annotated[bool, _flag("--batch", "Pay half: use the provider's batch API, and wait.")]
JUnit = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the verdict as JUnit XML.")
]


@app.callback(invoke_without_command=True)
def _run(
    context: typer.Context,
    check: Annotated[bool, _flag("--check", "Test the wiring with one call, and stop.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    junit: JUnit = None,
    split: Split = "dev",
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare only this arm with the baseline.")
    ] = None,
    cases: Sample = None,
    reason: Reason = None,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    fresh: Fresh = False,
    retry_errors: RetryErrors = False,
    batch: Batch = False,
    stop_early: Annotated[
        bool | None,
        _flag("--stop-early/--no-stop-early", "End a dev run once its decision is certain."),
    ] = None,
    require_ship: Annotated[bool, _flag("--require-ship", "Exit with 1 unless it ships.")] = False,
) -> None:
    if context.invoked_subcommand:
        _refuse_options_before_command(context)
    elif check and dry_run:
        raise typer.BadParameter("--check makes a call and --dry-run makes none: choose one")
    else:
        _measure(context, context.obj, alone=False)


def score(
    context: typer.Context,
    dry_run: DryRun = False,
    as_json: Json = False,
    junit: JUnit = None,
    split: Split = "dev",
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score this variant instead.")
    ] = None,
    cases: Sample = None,
    reason: Reason = None,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    fresh: Fresh = False,
    retry_errors: RetryErrors = False,
    batch: Batch = False,
) -> None:
    """Measure the working tree alone, and show where it fails.

    It needs only the app, the cases and a column. Exits with 1 if a gate or a must-pass case fails,
    2 if it could not start, 3 if errors leave that open, and otherwise 0.
    """
    measure, columns = for_one_arm(context.obj.measure, context.obj.columns)
    _measure(context, replace(context.obj, measure=measure, columns=columns), alone=True)


def _measure(context: typer.Context, experiment: Experiment, *, alone: bool) -> NoReturn:
    """Carry out a run or a score, with the options that its command was given."""
    from scaffolder.cli.progress import Display
    from scaffolder.cli.run_output import show_forecast, show_preflight, show_run
    from scaffolder.run.selection import select

    given = context.params
    options = Options(**{x.name: given[x.name] for x in fields(Options) if x.name in given})
    cases, junit = (Path(given[name]) if given[name] else None for name in ("cases", "junit"))
    if junit and not (given.get("check") or given["dry_run"]):
        from scaffolder.report.junit import withdraw

        withdraw(junit)
    code, as_json = 0, given["as_json"]
    try:
        with Display() as display, session_for(context, experiment, options, display) as session:
            selection = select(session, given["split"].lower(), given["arm"], cases, alone=alone)
            if given.get("check"):
                show_preflight(session, selection.arms[1], as_json=as_json)
            elif given["dry_run"]:
                show_forecast(session, selection, as_json=as_json)
            else:
                code = show_run(
                    session,
                    selection,
                    given["reason"],
                    as_json=as_json,
                    require_ship=given.get("require_ship", False),
                    junit=junit,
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


EVAL_COMMANDS = (report, export, label, optimize, history, status)
"""`scaffold` has these too, with a plan."""

app.command("try")(try_)
for _command in (score, *EVAL_COMMANDS):
    app.command()(_command)


def main(experiment: Experiment) -> NoReturn:
    """Run the command line for this experiment, and exit."""
    launch(app, experiment)
