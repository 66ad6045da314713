"""What `run_eval.py` does with no command, and `score`: a preflight, a dry run or a run."""

import os
import sys
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from scaffolder.cli.console import print_coloured, print_json, say, wants_colour
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.files import write_text
from scaffolder.phrases import printable, with_counts
from scaffolder.run.calls.budget import CapReachedError
from scaffolder.run.selection import Selection
from scaffolder.run.session import Session

NO_VERDICT = 3


def show_preflight(session: Session, arm: Arm, *, as_json: bool) -> None:
    from scaffolder.run.preflight import preflight

    show, steps = say if as_json else print, {}
    # Steps are shown as they pass, so allow for the longest name that one can have.
    width = max(len(f"{each.name} call") for each in session.experiment.arms)
    for name, found in preflight(session, arm):
        steps[name] = session.secrets.redact(found)
        show(f"ok  {name:<{width}}  {printable(steps[name])}")
    show(f"{session.experiment.name}: preflight OK.")
    if as_json:
        print_json({"preflight": "ok", "steps": steps})


def show_forecast(session: Session, selection: Selection, *, as_json: bool) -> None:
    from scaffolder.run.forecast import forecast

    found = forecast(session, selection)
    arms = found.arms.values()
    needed, cached = sum(arm.needed for arm in arms), sum(arm.cached for arm in arms)
    costs = [arm.cost for arm in arms if arm.cost is not None]
    cost = sum(costs) if len(costs) == len(arms) else None
    if as_json:
        calls = {"made": 0, "needed": needed, "cached": cached, "cost": cost}
        print_json(asdict(found) | {"calls": calls})
        return
    print(f"A {found.split} run of {found.cases:,} cases pays for at most {needed:,} calls.")
    for name, arm in found.arms.items():
        why = f" ({printable(arm.why)})" if arm.why else ""
        print(f"  {name} at {arm.commit[:12]}: {arm.needed:,} needed, {arm.cached:,} cached{why}")
        if arm.recorded:
            print(f"    {arm.recorded:,} have recorded responses, and pay only for new requests.")
        if arm.again:
            print(f"    {arm.again:,} run again beside the other arms, and are replayed for free.")
    if session.experiment.judge:
        print(f"  judge: at most {found.judge_needed:,} needed, {found.judge_cached:,} cached")
    if len(found.arms) > 1 and (baseline := session.source.baseline) and baseline.why:
        print(f"The baseline is {baseline}.")
    if needed:
        known = f"up to about ${cost:,.4f}, going by earlier ones" if cost is not None else None
        print(f"Cost of the app's calls: {known or 'unknown until a priced call has been seen'}.")
    if needed and (talk := session.experiment.app.conversation) and talk.goal:
        print(
            f"The simulated user adds up to {talk.most_turns} messages to each, at its own price."
        )


def show_run(
    session: Session,
    selection: Selection,
    reason: str | None,
    *,
    as_json: bool,
    require_ship: bool = False,
    junit: Path | None = None,
) -> int:
    """Show a run's result, and return the exit code."""
    # NumPy starts a third sooner without its threads. Workers' environments are fixed by now.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from scaffolder.report.publishing import Reports
    from scaffolder.run.api import run_selection

    session.preloads.append(partial(import_module, "scaffolder.report.page.html_page"))
    reports = Reports(session.store)
    reports.withdraw()
    try:
        table, result = run_selection(session, selection, reason)
    except CapReachedError as error:
        session.listener.note(f"Stopped with no verdict: {error.message}. Next: {error.help}.")
        if error.outside:
            session.listener.note(f"The app has called {with_counts(error.outside)}.")
        if as_json:
            print_json(_stopped(session, selection, error))
        if junit:
            from scaffolder.report.junit import without_verdict

            write_text(junit, without_verdict(session.experiment.name, error.message))
        return NO_VERDICT
    from scaffolder.report.first_screen import render_first_screen
    from scaffolder.report.json_result import as_json as to_json

    try:
        if as_json:
            print_json(to_json(result))
        else:
            print_coloured(render_first_screen(result, colour=wants_colour()))
        sys.stdout.flush()
    finally:  # The run has its verdict, even if the reader has closed the pipe.
        try:
            if junit:
                from scaffolder.report.junit import render_junit

                write_text(junit, render_junit(result, require_ship=require_ship))
        except ScaffoldError as error:
            say(f"No JUnit report: {error.message}")
        try:
            say(f"Report: {reports.publish(table, result)}")
        except ScaffoldError as error:  # The verdict stands, and so does its exit code.
            say(f"No report: {error.message}")
    return result.exit_code(require_ship)


def _stopped(session: Session, selection: Selection, error: CapReachedError) -> dict[str, Any]:
    budget = session.budget
    nothing = {"delta": None, "low": None, "high": None, "verdict": "no_verdict", "ship": False}
    return {
        "split": selection.split,
        "stopped": error.message,
        "calls": {
            "made": budget.calls,
            "outside": dict(error.outside),
            "requests_paid": budget.requests,
            "requests_replayed": budget.replayed,
            "requests_batched": budget.batched,
            "cost": budget.cost,
            "cost_at_most": budget.cost_at_most,
        },
        "arms": {},
        "comparisons": {arm.name: nothing for arm in selection.arms[1:]},
    }
