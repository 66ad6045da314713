"""`history` and `status`, as text and as JSON."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from scaffolder.git.baseline import Baseline
from scaffolder.history.comparable import SetupChange, clauses, incomparable, with_previous
from scaffolder.history.drift import Drift
from scaffolder.history.entries import Entry, Look, Optimisation, Run, ScoreRun
from scaffolder.history.shipped import Scoring
from scaffolder.history.status import Status
from scaffolder.phrases import Line, command, counted, excerpt, join_blocks
from scaffolder.report.grids import Grid
from scaffolder.report.text import aligned_rows, section
from scaffolder.store.run_records import Record
from scaffolder.verdict.amounts import change_text, figure_value
from scaffolder.verdict.wording.opening import VERDICTS

VERSION = 1

_HEADER = ["arm", "commit", "before", "after", "change", "decision"]


def history_text(entries: list[Entry]) -> str:
    """Tabulate the runs, oldest first. A footnote says why one is not comparable."""
    if not entries:
        return "Nothing is on record yet. Run `scaffold score` or `scaffold run` first."
    notes, reasons = list[str](), []
    # One table, so that the columns line up from entry to entry.
    rows = aligned_rows([_HEADER, *(row for entry in entries for row in _rows(entry))])
    table = next(rows)
    for entry, earlier, differences in _compared(entries):
        if differences:
            notes.append(f"[{len(notes) + 1}] Against {earlier}, {clauses(differences)}.")
        if isinstance(entry, Look) and entry.reason:
            reasons.append(f"{entry.id}: {entry.reason}")
        mark = f" [{len(notes)}]" if differences else ""
        table.append((excerpt(f"{entry.id}: {_what(entry)}") + mark, "heading"))
        table += (line for _ in _rows(entry) for line in next(rows))
    return join_blocks(
        [
            table,
            section("Not comparable with the one before on the same split", notes),
            section("Reasons given for looks at the holdout", reasons),
        ]
    )


def history_json(recorded: list[tuple[Entry, Record]]) -> dict[str, Any]:
    compared = _compared([entry for entry, _ in recorded])
    return {
        "version": VERSION,
        "entries": [
            record | {"previous": earlier, "not_comparable": [asdict(x) for x in differences]}
            for (_, record), (_, earlier, differences) in zip(recorded, compared, strict=True)
        ],
    }


def _compared(entries: list[Entry]) -> Iterator[tuple[Entry, str | None, list[SetupChange]]]:
    for entry, earlier in with_previous(entries):
        if earlier is None or isinstance(entry, Look):
            yield entry, None, []
        else:
            yield entry, earlier.id, incomparable(earlier, entry)


def _what(entry: Entry) -> str:
    if isinstance(entry, Look):
        return "look"
    if isinstance(entry, Optimisation):
        return f"{entry.optimizer}, budget {entry.budget:,}"
    if isinstance(entry, ScoreRun):
        return f"{entry.split}, {counted(entry.cases, 'case')}, scored alone"
    return f"{entry.split}, {counted(entry.cases, 'case')}{_if_stopped(entry)}"


def _rows(entry: Entry) -> Grid:
    if isinstance(entry, Look):
        return [[entry.arm, entry.commit[:7], "", "", "", "holdout opened"]]
    if isinstance(entry, Optimisation):
        scores = [figure_value(score, entry.percent) for score in (entry.before, entry.after)]
        outcome = f"saved {excerpt(entry.saved, 60)}" if entry.saved else "nothing saved"
        return [["", entry.commit[:7], *scores, "on dev, optimistic", outcome]]
    if isinstance(entry, ScoreRun):
        [(name, arm)] = entry.arms.items()
        commit, score = arm.commit[:7] + "+" * arm.dirty, figure_value(arm.score, entry.percent)
        return [[name, commit, "", score, "", entry.status.replace("_", " ")]]
    return [_run_row(entry, name) for name in entry.comparisons]


def _run_row(run: Run, name: str) -> list[str]:
    arm, decision = run.arms[name], run.comparisons[name]
    flags = {"ships": decision.ship, "overfitted": decision.overfitted}
    return [
        name,
        arm.commit[:7] + ("+" if arm.dirty else ""),
        *(figure_value(each.score, run.percent) for each in (run.baseline, arm)),
        change_text(decision.change, run.percent).replace(" points", ""),
        ", ".join([VERDICTS[decision.verdict], *(word for word, holds in flags.items() if holds)]),
    ]


def _if_stopped(run: Run) -> str:
    return " (stopped early)" if run.stopped_early else ""


def status_text(
    name: str, status: Status, drift: Drift | None, sample: Path | None, baseline: Baseline | None
) -> str:
    blocks: list[list[Line]] = []
    if shipped := status.shipped:
        run = shipped.run
        score = f"`{run.metric}` {figure_value(shipped.arm.score, run.percent)}"
        cases = counted(run.cases, f"{run.split} case") + _if_stopped(run)
        facts = f"{score} on {cases}, with {shipped.arm.model}"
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
        blocks.append([*section("Recent inputs", [unscored]), _command(_scoring(name, sample))])
    advice = status.advice
    if status.action == "none" and drift and (drift.drifted or drift.new_categories):
        advice = ["Bring the cases up to date with recent inputs, as above."]
    next_command = [_command(status.command)] if status.command else []
    return join_blocks([*blocks, [*section("Next", advice), *next_command]])


def status_json(
    name: str, status: Status, drift: Drift | None, sample: Path | None, baseline: Baseline | None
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
        "drift_command": _scoring(name, sample) if sample and not drift else None,
    }


def _scored(scoring: Scoring | None) -> dict[str, Any] | None:
    if scoring is None:
        return None
    run, arm = scoring.run, scoring.arm
    return {
        "run": run.id,
        "date": run.date.isoformat(),
        "split": run.split,
        "stopped_early": run.stopped_early,
        "arm": scoring.name,
        "model": arm.model,
        "score": asdict(arm.score),
    }


def _scoring(name: str, sample: Path) -> str:
    return f"{command('run', name)} --cases {shlex.quote(str(sample))}"


def _command(text: str) -> Line:
    """Put a command on one line, however long, so that it can be pasted."""
    return f"    {excerpt(text, 2000)}", None
