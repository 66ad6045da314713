"""`scaffold try` and `run_eval.py try`: a few outputs on screen."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.apps.messages import LEAD_TO_THE_GATEWAY
from scaffolder.cli.console import (
    INTERRUPTED,
    Concurrency,
    MaxCalls,
    MaxCost,
    Timeout,
    print_coloured,
    say,
    wants_colour,
)
from scaffolder.cli.plan_commands import nearest_plan
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import counted, join_blocks, listed, quoted
from scaffolder.run.options import Options
from scaffolder.tools import OTHERS

if TYPE_CHECKING:
    from scaffolder.experiment import Arm
    from scaffolder.run.session import Session
    from scaffolder.run.trying import Tried
    from scaffolder.store.table import Table

_WIDTH_OF_A_LOG = 100


def try_(
    context: typer.Context,
    plan: Annotated[
        Path | None, typer.Argument(help="For `scaffold try`: the plan, or its folder.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many dev cases.")] = 5,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="This case, in full. Can be repeated.")
    ] = None,
    failing: Annotated[
        bool, typer.Option("--failing", help="Cases that the candidate failed in the last run.")
    ] = False,
    input: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A case of your own: one for each input."),
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Add the model's steps and the app's log.")
    ] = False,
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this arm, beside the baseline.")
    ] = None,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
) -> None:
    """Show the arms' outputs on a few cases, side by side.

    Tools run as `prompts.tools` says. There is no verdict, and the next run reuses the answers.
    """
    from scaffolder.cli.progress import Display
    from scaffolder.run import trying
    from scaffolder.run.selection import chosen_arms

    if sum(map(bool, (case, failing, input))) > 1:
        raise typer.BadParameter("choose one of --case, --failing and --input")
    values = _named_values(input or [])
    options = Options(
        concurrency=concurrency, timeout=timeout, max_calls=max_calls, max_cost=max_cost
    )
    try:
        with ExitStack() as stack:
            display = stack.enter_context(Display())
            if context.obj and not plan:
                from scaffolder.run.session import open_session

                session = stack.enter_context(open_session(context.obj, options, display))
                next_step = None
            else:
                from scaffolder.run.drafts import open_draft

                path = nearest_plan(plan)
                session, is_complete = stack.enter_context(
                    open_draft(path, options, display, list(values))
                )
                next_step = _next_step(session, path, is_complete)
            arms = chosen_arms(session, arm)
            if case:
                cases = offered = trying.named_cases(session, case)
            elif values:
                cases = offered = [trying.typed_case(session, values)]
            else:
                offered = (
                    trying.failing_cases(session, arms[1].name)
                    if failing
                    else trying.dev_cases(session)
                )
                cases = trying.some_cases(offered, limit)
            if not cases:
                print(f"{arms[1].name} failed no case in the last run.")
                return
            tried = trying.try_cases(session, _worth_calling(session, arms), cases)
            display.close()
            _show_cases(session, tried, with_traces=trace, whole=bool(case or values))
            if tried.fault:
                raise tried.fault
            print()
            if not (case or values):
                which = "failing case" if failing else "dev case"
                print(f"Tried {len(cases):,} of {counted(len(offered), which)}.")
            for line in filter(None, [*_findings(session, tried), next_step]):
                print(session.secrets.redact(line))
    except KeyboardInterrupt:
        say("Interrupted. The answers so far are kept.")
        raise typer.Exit(INTERRUPTED) from None


def _named_values(pairs: list[str]) -> dict[str, str]:
    values = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or name in values:
            raise ScaffoldError(
                f"--input {quoted(name)} {'is given twice' if equals else 'has no name'}",
                help='give each input once, as in --input message="Where is my parcel?"',
            )
        values[name] = value.encode(errors="replace").decode()
    return values


def _next_step(session: "Session", plan: Path, is_complete: bool) -> str:
    from scaffolder.check.diagnostics import shown_path

    shown = shlex.quote(shown_path(plan))
    first = "" if session.experiment.columns else f", write a column in {shown}, then"
    score = f"For a score{first}: scaffold score {shown}"
    if not _has_a_change(session):
        return score
    if is_complete:
        return f"For a verdict: scaffold run {shown}"
    verdict = f"For a verdict, add what `scaffold check` asks for, then: scaffold run {shown}"
    return f"{score}\n{verdict}"


def _has_a_change(session: "Session") -> bool:
    baseline, candidate, *variants = session.experiment.arms
    old, new = map(session.source.tree, (baseline, candidate))
    own = {(session.experiment.folder / name).resolve() for name in session.experiment.cases.files}
    changed = [path for path in old.changed(new) if old.root / path not in own]
    return bool(variants or baseline.model or changed or old.commit != new.commit)


def _worth_calling(session: "Session", arms: "list[Arm]") -> "list[Arm]":
    if _has_a_change(session):
        return arms
    session.listener.note("Nothing differs from the baseline, so only the candidate is called.")
    return arms[1:]


def _show_cases(session: "Session", tried: "Tried", *, with_traces: bool, whole: bool) -> None:
    from scaffolder.report.side_by_side import SideBySide

    width = shutil.get_terminal_size((_WIDTH_OF_A_LOG, 0)).columns
    layout, spec = SideBySide(width, session.secrets.redact, whole=whole), session.experiment.cases
    # Until the plan says which fields matter, any may be the one that a column should read.
    fields = [*spec.labels, *spec.reads]
    blocks = []
    for n, case in enumerate(tried.table.cases):
        rows = list(tried.table.rows_of(n))
        labels = [f for f in fields or case.fields if f not in (spec.id, *spec.inputs.values())]
        traces = [line for row in rows if with_traces for line in layout.trace(row)]
        blocks.append(layout.case(case, rows, tried.columns, labels) + traces)
    print_coloured(join_blocks(blocks, colour=wants_colour()))


def _findings(session: "Session", tried: "Tried") -> Iterator[str]:
    """Say what the calls showed that helps to fill the plan in, and what they cost."""
    from scaffolder.report.side_by_side import output_shape

    table, budget = tried.table, tried.spent
    yield from _models_seen(session, table)
    yield from _tools_seen(session, table)
    if shape := output_shape(table):
        yield f"In a column, {shape}."
    first, *others = ([row.usage.sent for row in arm.rows] for arm in table.arms.values())
    if others and any(first) and all(sent == first for sent in others):
        yield "The arms sent the same requests, so no change reached the model on these cases."
    if budget.requests:
        cost = f" (${budget.cost:,.4f})" if round(budget.cost or 0, 4) else ""
        yield f"Paid for {counted(budget.requests, 'model request')}{cost}."


def _tools_seen(session: "Session", table: "Table") -> Iterator[str]:
    seen = {name: (word, n) for (name, word), n in session.guard.seen.items()}
    seen = {name: ("live", n) for name, n in table.run.calls.outside.items()} | seen
    if seen:
        uses = (f"{name} ({word}, {counted(n, 'time')})" for name, (word, n) in seen.items())
        yield f"The app reached for {', '.join(uses)}."
    unused = [name for name in session.experiment.app.tools if name not in (*seen, OTHERS)]
    if unused and table.run.calls.ran == sum(len(arm.rows) for arm in table.arms.values()):
        yield f"These cases did not use {listed(unused)}, from `prompts.tools`."


def _models_seen(session: "Session", table: "Table") -> Iterator[str]:
    from scaffolder.generate.starter.clues import with_provider
    from scaffolder.models.ids import usual_variables

    asked: dict[str, None] = {}
    for name, arm in table.arms.items():
        traces = filter(None, (row.trace for row in arm.rows))
        exchanges = (each for trace in traces for each in trace.exchanges)
        models = [with_provider(x.model) for x in exchanges if x.model and x.task == "generation"]
        asked |= dict.fromkeys(models)
        if not any(row.usage.sent for row in arm.rows):
            yield f"No model request was seen from {name}. --trace shows what it logged."
            if session.experiment.app.shell_line:
                yield LEAD_TO_THE_GATEWAY
        elif arm.model and models and not any(row.usage.version for row in arm.rows):
            yield f"{name} never asked {quoted(arm.model)}: correct `models.under_test.id`."
    if not asked:
        return
    advice = f" Write {'one' if len(asked) > 1 else 'that'} in `models.under_test.id`."
    yield f"The app asked {listed(asked)}.{'' if session.experiment.app.model else advice}"
    keys = [n for id in asked for n in usual_variables(id) if session.secrets.environment.get(n)]
    if keys and not session.experiment.credentials.env:
        yield f"It probably needs `{keys[0]}` in `credentials.env`."
