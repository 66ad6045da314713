"""`status` as text and as JSON."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from scaffolder.history.drift import Drift
from scaffolder.history.shipped import Scoring
from scaffolder.history.status import Status
from scaffolder.phrases import counted, excerpt
from scaffolder.repo.baseline import Baseline
from scaffolder.report.text import Line, join_blocks, section
from scaffolder.verdict.formats import figure_value

VERSION = 1


def status_text(
    name: str, status: Status, drift: Drift | None, sample: Path | None, baseline: Baseline | None
) -> str:
    blocks: list[list[Line]] = []
    if shipped := status.shipped:
        run = shipped.run
        score = f"`{run.metric}` {figure_value(shipped.arm.score, run.percent)}"
        facts = f"{score} on {counted(run.cases, f'{run.split} case')}, with {shipped.arm.model}"
        changes = [each.text for each in status.changes]
        since = f"Not measured yet, since it was scored again {status.latest}"
        blocks += [
            section(f"{name}: {shipped.name} was cleared to ship {shipped}", [facts]),
            section("Changed since", changes or ["nothing that calls for a new score"]),
            section("Measured since", status.findings),
            section(since, [each.text for each in status.unmeasured] if status.latest else []),
        ]
    if baseline:
        blocks.append(section("Baseline", [str(baseline)]))
    if drift:
        blocks.append(section("Recent inputs", drift.lines))
    elif sample:
        unscored = f"{sample} has not been scored as it is now. This scores it, and makes calls:"
        blocks.append([*section("Recent inputs", [unscored]), _command(_scoring(sample))])
    advice = status.advice
    if status.action == "none" and drift and (drift.drifted or drift.new_categories):
        advice = ["Bring the cases up to date with recent inputs, as above."]
    command = [_command(status.command)] if status.command else []
    return join_blocks([*blocks, [*section("Next", advice), *command]])


def status_json(
    status: Status, drift: Drift | None, sample: Path | None, baseline: Baseline | None
) -> dict[str, Any]:
    return {
        "version": VERSION,
        "baseline": baseline and asdict(baseline),
        "shipped": _scored(status.shipped),
        "latest": _scored(status.latest),
        "changes": [asdict(each) for each in status.changes],
        "unmeasured": [asdict(each) for each in status.unmeasured],
        "shift": status.shift and asdict(status.shift),
        "findings": status.findings,
        "action": status.action,
        "advice": status.advice,
        "command": status.command,
        "drift": drift and asdict(drift),
        "drift_command": _scoring(sample) if sample and not drift else None,
    }


def _scored(scoring: Scoring | None) -> dict[str, Any] | None:
    if scoring is None:
        return None
    run, arm = scoring.run, scoring.arm
    return {
        "run": run.id,
        "date": run.date.isoformat(),
        "split": run.split,
        "arm": scoring.name,
        "model": arm.model,
        "score": asdict(arm.score),
    }


def _scoring(sample: Path) -> str:
    return f"python run_eval.py --cases {shlex.quote(str(sample))}"


def _command(text: str) -> Line:
    """On one line, however long, so that it can be pasted."""
    return f"    {excerpt(text, 2000)}", None
