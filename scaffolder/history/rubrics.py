"""Which labels may vouch for a rubric, and how many rubrics they have been asked to vouch for.

`rubrics.jsonl` has a line for each rubric that has met a set of labels. It holds only hashes.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from scaffolder.cases.case import Case
from scaffolder.cases.labels import Labelled
from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text, write_text
from scaffolder.models.judge_rubric import Rubric
from scaffolder.phrases import counted
from scaffolder.store.cache import digest
from scaffolder.store.run_records import RESTORE

FILE = "rubrics.jsonl"
VERSION = 1

_MARK_LENGTH = 10
_SKETCH_SIZE = 16

Author = Literal["hand", "align"]


def case_mark(label: Labelled) -> str:
    """Identify a label's case by its content, which outlasts a change of id or of file."""
    if label.case:
        return digest(label.case.inputs)[:_MARK_LENGTH]
    return digest(sorted(label.seen.values()) or _outputs(label))[:_MARK_LENGTH]


def unseen_labels(
    labels: Sequence[Labelled], rubric: Rubric, cases: Sequence[Case]
) -> list[Labelled]:
    """Leave out the labels on cases that shaped the rubric. It fits those too well."""
    if not rubric.learned_from:
        return list(labels)
    # Those cases were drawn at random, so what is left of a fully labelled set is a random sample.
    labelled = {id(label.case) for label in labels}
    scored = [case for case in cases if case.split == "dev" and not case.withheld]
    was_whole = all(id(case) in labelled for case in scored)
    return [
        replace(label, random=True)
        if was_whole and label.case and label.case.split == "dev" and not label.picked
        else label
        for label in labels
        if case_mark(label) not in rubric.learned_from
    ]


@dataclass(frozen=True)
class Trial:
    """One rubric, tested against one set of labels."""

    column: str
    rubric: str
    by: Author
    labels: list[str]
    """A few of the labels' hashes, by which the set is known after it has grown."""


class RubricTrials:
    """The rubrics that have been tested against a column's labels."""

    def __init__(self, folder: Path, column: str, labels: Sequence[Labelled]) -> None:
        self._path, self._column = folder / FILE, column
        self._marks = {digest([case_mark(x), _outputs(x)])[:_MARK_LENGTH] for x in labels}

    def authors(self) -> dict[str, Author]:
        """Map the hash of each rubric that met these labels to who wrote it, oldest first."""
        found: dict[str, Author] = {}
        for trial in _read_trials(self._path):
            shared = len(self._marks.intersection(trial.labels))
            if trial.column == self._column and 2 * shared >= len(trial.labels):
                found.setdefault(trial.rubric, trial.by)
        return found

    def record(self, text: str, by: Author) -> list[Author]:
        """Add a rubric, unless it is known. Return who wrote each of them."""
        authors, rubric = self.authors(), digest(text)[:_MARK_LENGTH]
        if rubric not in authors:
            trial = Trial(self._column, rubric, by, sorted(self._marks)[:_SKETCH_SIZE])
            lines = read_text(self._path).splitlines() if self._path.exists() else []
            lines.append(json.dumps({"version": VERSION, **asdict(trial)}))
            write_text(self._path, "\n".join(lines) + "\n")
            authors[rubric] = by
        return list(authors.values())


def rubric_notes(
    folder: Path, column: str, rubric: Rubric, labels: Sequence[Labelled]
) -> list[str]:
    """Record that a run tested the rubric, and say what a reader of its agreement should know."""
    if not labels:
        return []
    notes = []
    if left_out := sum(case_mark(label) in rubric.learned_from for label in labels):
        notes.append(
            f"The rubric of `{column}` was learned from cases that hold "
            f"{counted(left_out, 'label')}. Those neither test nor correct its judge."
        )
    authors = RubricTrials(folder, column, labels).record(rubric.text, "hand")
    # A first rubric and one alignment of it are a fair test, and no search.
    if len(authors) > len(set(authors)):
        notes.append(
            f"{len(authors):,} rubrics for `{column}` have been tried on these labels, so they "
            "flatter the one that you kept. Label new outputs to test it."
        )
    return notes


def _outputs(label: Labelled) -> list[tuple[str, ...]]:
    return [output.key for output in label.outputs]


def _read_trials(path: Path) -> list[Trial]:
    lines = read_text(path).splitlines() if path.exists() else []
    return [_trial(line, Location(path, n)) for n, line in enumerate(lines, 1) if line.strip()]


def _trial(line: str, at: Location) -> Trial:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    match record:
        case {"version": int(version)} if version > VERSION:
            message = "a newer release wrote this record"
            raise ScaffoldError(message, help="upgrade plan-to-eval", at=at)
        case {
            "column": str(column),
            "rubric": str(rubric),
            "by": "hand" | "align" as by,
            "labels": list(labels),
        }:
            return Trial(column, rubric, by, list(map(str, labels)))
    raise ScaffoldError("this line is not the record of a rubric", help=RESTORE, at=at)
