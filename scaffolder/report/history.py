"""`history` as a table and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from scaffolder.history.differences import Difference, clauses, incomparable, predecessors
from scaffolder.history.entries import Entry, Look, Optimisation, Run
from scaffolder.phrases import counted, excerpt
from scaffolder.report.grids import Grid
from scaffolder.report.text import aligned, join_blocks, section
from scaffolder.report.wording import VERDICTS
from scaffolder.store.records import Record
from scaffolder.verdict.formats import change_text, figure_value

VERSION = 1

_HEADER = ["run", "what", "arm", "commit", "before", "after", "change", "decision", ""]


def history_text(entries: list[Entry]) -> str:
    """Oldest first. A mark on a row leads to the reason why it is not comparable."""
    if not entries:
        return "Nothing is on record yet. Run `python run_eval.py` first."
    grid, notes, reasons = [_HEADER], list[str](), []
    for entry, earlier, differences in _compared(entries):
        rows = _rows(entry)
        if differences:
            notes.append(f"[{len(notes) + 1}] Against {earlier}, {clauses(differences)}.")
        if isinstance(entry, Look) and entry.reason:
            reasons.append(f"{entry.id}: {entry.reason}")
        mark = f"[{len(notes)}]" if differences else ""
        grid += [[entry.id, *rows[0], mark], *(["", "", *row[1:], ""] for row in rows[1:])]
    return join_blocks(
        [
            aligned(grid),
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


def _compared(entries: list[Entry]) -> Iterator[tuple[Entry, str | None, list[Difference]]]:
    for entry, earlier in predecessors(entries):
        if earlier is None or isinstance(entry, Look):
            yield entry, None, []
        else:
            yield entry, earlier.id, incomparable(earlier, entry)


def _rows(entry: Entry) -> Grid:
    if isinstance(entry, Look):
        return [["look", entry.arm, entry.commit[:7], "", "", "", "holdout opened"]]
    if isinstance(entry, Optimisation):
        scores = [figure_value(score, entry.percent) for score in (entry.before, entry.after)]
        what = f"{entry.optimizer}, budget {entry.budget:,}"
        outcome = f"saved {excerpt(entry.saved, 60)}" if entry.saved else "nothing saved"
        return [[what, "", entry.commit[:7], *scores, "on dev, optimistic", outcome]]
    return [_run_row(entry, name) for name in entry.comparisons]


def _run_row(run: Run, name: str) -> list[str]:
    arm, decision = run.arms[name], run.comparisons[name]
    flags = {"ships": decision.ship, "overfitted": decision.overfitted}
    return [
        f"{run.split}, {counted(run.cases, 'case')}",
        name,
        arm.commit[:7] + ("+" if arm.dirty else ""),
        *(figure_value(each.score, run.percent) for each in (run.baseline, arm)),
        change_text(decision.change, run.percent).replace(" points", ""),
        ", ".join([VERDICTS[decision.verdict], *(word for word, holds in flags.items() if holds)]),
    ]
