"""What a search leaves in the eval's folder: a file, a diff and a record."""

import difflib
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import PurePosixPath
from typing import Literal

from scaffolder.cases.case import Case
from scaffolder.check.leaks.pasted_cases import find_leaks
from scaffolder.check.leaks.words import leaves
from scaffolder.experiment import Experiment, Replacement
from scaffolder.files import replacing, write_text
from scaffolder.git.tree import replaced
from scaffolder.optimize.preparing import Prepared, reference_fields
from scaffolder.optimize.ranking import AFTER, BEFORE
from scaffolder.optimize.searching import SearchResult
from scaffolder.run.history_record import compact, provenance
from scaffolder.run.session import Session
from scaffolder.store.run_records import Record, append_record, new_stamp
from scaffolder.verdict.decide import decide
from scaffolder.verdict.result import Result

_TERM = re.compile(r"\w+(?:[.,:/-]\d+)*")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])\W*$")

FOLDER = "optimized"


@dataclass(frozen=True)
class Copied:
    """Something that the new instructions share with a dev case."""

    kind: Literal["passage", "name", "number"]
    case: str
    """The id of a dev case that has it."""
    text: str
    """The name or the number, or how long the passage is."""


def find_copied(old: str, new: str, cases: Sequence[Case], fields: Sequence[str]) -> list[Copied]:
    """Find passages, names and numbers that `new` shares with dev cases.

    `fields` are the reference fields. What train or the old text also has does not count.
    """
    dev = [case for case in cases if case.split == "dev" and not case.withheld]
    train = [case for case in cases if case.split == "train"]
    known = {leak.case.id for leak in find_leaks([old], [*train, *dev])}
    leaks = [leak for leak in find_leaks([new], [*train, *dev]) if leak.case.id not in known]
    found = [Copied("passage", leak.case.id, f"{leak.words} words") for leak in leaks]
    allowed = _terms([old, *(text for case in train for text in _texts(case, fields))])
    suspects = {term for term in _TERM.findall(new) if term.casefold() not in allowed}
    for case in dev:
        for term in (term for text in _texts(case, fields) for term in _names_and_numbers(text)):
            if term in suspects:
                suspects.remove(term)
                found.append(Copied("name" if term.isalpha() else "number", case.id, term))
    return found


def _texts(case: Case, fields: Sequence[str]) -> Iterator[str]:
    return leaves([case.inputs, *(case.get(field) or "" for field in fields)])


def _terms(texts: Iterable[str]) -> set[str]:
    return {term.casefold() for text in texts for term in _TERM.findall(text)}


def _names_and_numbers(text: str) -> Iterator[str]:
    """Yield numbers of two digits or more, and capitalised words that start no sentence."""
    for match in _TERM.finditer(text):
        term, start = match[0], match.start()
        opens = _SENTENCE_START.search(text[max(start - 20, 0) : start]) and term != text.strip()
        if len(term) > 1 and (any(map(str.isdigit, term)) or (term[0].isupper() and not opens)):
            yield term


@dataclass(frozen=True)
class Saved:
    """The winning file, as saved in the eval's folder."""

    path: str
    """From the eval's folder. The diff is beside it."""
    diff: str
    variant: str
    """A name that no other arm has."""
    fingerprint: str
    copied: list[Copied]


@dataclass(frozen=True)
class Recorded:
    """A search's scores on dev, its saved file and its line in the history."""

    dev: Result
    saved: Saved | None
    record: Record


def save_result(session: Session, prepared: Prepared, found: SearchResult) -> Recorded:
    """Save the winner, if there is one, and add the search to the history."""
    experiment, search = session.experiment, prepared.search
    dev = decide(found.table, experiment.measure, columns=experiment.columns)
    saved = None if found.best is None else _save(session, prepared, found.best)
    # With unknown rows a bare value would flatter, so the whole figure is given, with its range.
    scores = {
        arm: compact(figure) if figure.unknown else figure.value
        for arm, figure in dev.metric.figures.items()
    }
    id, date = new_stamp()
    record = {
        "kind": "optimize",
        "id": id,
        "date": date,
        **provenance(session),
        "percent": dev.metric.percent,
        "rises": dev.metric.rises,
        "optimizer": search.optimizer,
        "budget": search.budget,
        "calls": found.calls,
        "model": prepared.model,
        "file": search.file,
        "saved": saved and saved.path,
        "fingerprint": saved and saved.fingerprint,
        "before": scores[BEFORE],
        "after": scores.get(AFTER),
        "verdict": dev.subject and dev.subject.verdict,
    }
    append_record(experiment.folder, record)
    return Recorded(dev, saved, record)


def _save(session: Session, prepared: Prepared, data: bytes) -> Saved:
    """Write the file and its diff, named by content so that no earlier result is overwritten."""
    experiment, search, file = session.experiment, prepared.search, prepared.file
    stem = f"{FOLDER}/{search.optimizer}-{hashlib.sha256(data).hexdigest()[:8]}"
    path = stem + PurePosixPath(search.file).suffix
    diff = session.secrets.redact(_diff(search.file, file.original, data))
    with replacing(experiment.folder / path) as scratch:
        scratch.write_bytes(data)
    write_text(experiment.folder / f"{stem}.diff", diff)
    change = Replacement(search.file, source=path)
    old, new = file.instructions(file.original), file.instructions(data)
    return Saved(
        path=path,
        diff=diff,
        variant=_variant_name(experiment, change),
        fingerprint=replaced(prepared.tree, change, experiment.folder).fingerprint,
        copied=find_copied(old, new, session.cases, reference_fields(experiment)),
    )


def _diff(path: str, old: bytes, new: bytes) -> str:
    """Write a diff that `git apply` accepts."""
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        old.splitlines(True),
        new.splitlines(True),
        f"a/{path}".encode(),
        f"b/{path}".encode(),
    )
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines).decode()


def _variant_name(experiment: Experiment, change: Replacement) -> str:
    taken = {arm.name for arm in experiment.arms if arm.change != change}
    names = chain([FOLDER], (f"{FOLDER}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)
