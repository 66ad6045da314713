"""`scaffold align`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scaffolder.cli.console import (
    INTERRUPTED,
    Concurrency,
    Json,
    MaxCalls,
    MaxCost,
    Timeout,
    print_json,
    say,
)
from scaffolder.cli.plan_commands import nearest_plan
from scaffolder.phrases import counted
from scaffolder.run.options import Listener, Options

if TYPE_CHECKING:
    from scaffolder.align.agreement import Judgements
    from scaffolder.align.aligning import Alignment, Outcome


def align(
    plan: Annotated[Path | None, typer.Argument(help="The plan, or its folder.")] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The judged column, if there are several.")
    ] = None,
    rewrites: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="How many rewrites to try.")
    ] = 8,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the labels' split and the calls, and stop.")
    ] = False,
    as_json: Json = False,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
) -> None:
    """Rewrite a judge's rubric to agree with people's labels.

    Half of the labelled cases teach, and the other half test. The plan gets the new rubric only if
    it makes fewer errors on those, by more than chance. The app is never called.
    """
    from scaffolder.align import aligning
    from scaffolder.cli.progress import Display
    from scaffolder.run.drafts import open_draft
    from scaffolder.store.database import sole_run

    path = nearest_plan(plan)
    options = Options(
        concurrency=concurrency, timeout=timeout, max_calls=max_calls, max_cost=max_cost
    )
    try:
        with (
            Display() as display,
            open_draft(path, options, Listener(), []) as (session, _),
            sole_run(session.store, display.waiting),
        ):
            session.listener = display  # The notes on opening are about running the app.
            alignment = aligning.prepare(session, column, rewrites)
            if dry_run:
                print_json(_plan_json(alignment)) if as_json else print(_plan_text(alignment))
                return
            say(_plan_text(alignment))
            outcome = aligning.align(session, alignment)
            best = outcome.found.best if outcome.is_gain else None
            files = aligning.adopt(path, alignment, best) if best else None
    except KeyboardInterrupt:
        say("Interrupted. The rubric is unchanged, and the answers so far are kept.")
        raise typer.Exit(INTERRUPTED) from None
    if as_json:
        spent = {"calls": session.budget.calls, "cost": session.budget.cost}
        print_json(_plan_json(alignment) | _outcome_json(outcome, files) | spent)
    else:
        print("\n".join(_outcome_lines(alignment, outcome, files)))


def _plan_json(alignment: "Alignment") -> dict[str, Any]:
    sizes = {name: len(labels) for name, labels in vars(alignment.split).items()}
    return {"column": alignment.column.name, "labels": sizes, "most_calls": alignment.most_calls}


def _plan_text(alignment: "Alignment") -> str:
    split = alignment.split
    return (
        f"Labels of `{alignment.column.name}`, split by case: {len(split.train):,} to learn from, "
        f"{len(split.selection):,} to select a rewrite, {len(split.unseen):,} unseen to test it.\n"
        f"Up to {counted(alignment.rewrites, 'rewrite')} by {alignment.rewriter.model}, in at most "
        f"{counted(alignment.most_calls, 'call')}."
    )


def _figures(judgements: "Judgements") -> dict[str, Any]:
    figures: dict[str, Any] = {
        "labels": len(judgements.labels),
        "errors": judgements.errors,
        "agreement": judgements.agreement,
    }
    if len(judgements.labels[0].outputs) == 1:
        figures["wrong_passes"] = judgements.count(person=0, judge=1)
        figures["wrong_fails"] = judgements.count(person=1, judge=0)
    return figures | {"no_verdict": judgements.scores.count(None)}


def _outcome_json(outcome: "Outcome", files: tuple[str, str] | None) -> dict[str, Any]:
    return {
        "gain": outcome.is_gain,
        "before": _figures(outcome.before),
        "after": outcome.after and _figures(outcome.after),
        "p_value": outcome.p_value,
        "threshold": outcome.threshold,
        "rewrites": outcome.found.rewrites,
        "best": outcome.found.best,
        "saved": files and files[0],
    }


def _outcome_lines(
    alignment: "Alignment", outcome: "Outcome", files: tuple[str, str] | None
) -> Iterator[str]:
    before, after, name = outcome.before, outcome.after, alignment.column.name
    if files:
        yield f"The judge of `{name}` has a better rubric."
    else:
        yield f"No gain was found, so the rubric of `{name}` stays. {_why_not(outcome)}"
    yield f"\nOn {counted(len(before.labels), 'label')} that the search never saw:"
    yield f"  {'before' if after else 'now':6}  {_described(before)}"
    if after:
        yield f"  after   {_described(after)}"
    if unjudged := len(alignment.split.unseen) - len(before.labels):
        yield f"Left out, as the first rubric got no verdict on them: {unjudged:,}."
    if files:
        yield f"The gain is more than chance (p = {outcome.p_value:.2g}).\n"
        yield f"{outcome.found.best}\n"
        yield f"The plan now names {files[0]}. The old rubric is in {files[1]}."
        searched = counted(len(alignment.split.searched), "label")
        yield f"The {searched} that shaped it will no longer test or correct the judge."


def _described(judgements: "Judgements") -> str:
    figures = _figures(judgements)
    kinds = {"wrong_passes": "wrongly passed", "wrong_fails": "wrongly failed"}
    parts = [f"{figures[key]:,} {words}" for key, words in kinds.items() if key in figures]
    parts += [f"{figures['no_verdict']:,} with no verdict"] if figures["no_verdict"] else []
    said = f"{judgements.agreement:.0%} agreement, {counted(judgements.errors, 'error')}"
    return f"{said} ({', '.join(parts)})" if parts else said


def _why_not(outcome: "Outcome") -> str:
    found, before, after = outcome.found, outcome.before, outcome.after
    if not found.mistakes:
        return "It agrees with every label that it could learn from."
    if after is None:
        return f"No rewrite beat it on the selection labels ({found.rewrites:,} tried)."
    if after.errors >= before.errors:
        return "The best rewrite made no fewer errors on unseen labels."
    if not after.beats(before):
        return "The best rewrite only leans further to the commoner label."
    return (
        f"The best rewrite's lead could be chance (p = {outcome.p_value:.2g}, and a gain needs "
        f"{outcome.threshold:.2g}). More labels could settle it."
    )
