"""What a search leaves in the eval's folder: a file, a diff and a record."""

import difflib
import hashlib
from dataclasses import dataclass
from itertools import chain, count
from pathlib import PurePosixPath

from scaffolder.experiment.app import Replacement
from scaffolder.experiment.experiment import Experiment
from scaffolder.files.text import replacing, write_text
from scaffolder.optimize.copied import Copied, find_copied
from scaffolder.optimize.preparing import Prepared, reference_fields
from scaffolder.optimize.ranking import AFTER, BEFORE
from scaffolder.optimize.searching import SearchResult
from scaffolder.repo.changes import replaced
from scaffolder.run.recording import compact, provenance
from scaffolder.run.session import Session
from scaffolder.store.records import Record, append_record, new_stamp
from scaffolder.verdict.decide import decide
from scaffolder.verdict.result import Result

FOLDER = "optimized"


@dataclass(frozen=True)
class Saved:
    path: str
    """From the eval's folder. The diff is beside it."""
    diff: str
    variant: str
    """A name that no other arm has."""
    fingerprint: str
    copied: list[Copied]


@dataclass(frozen=True)
class Recorded:
    dev: Result
    saved: Saved | None
    record: Record


def save_result(session: Session, prepared: Prepared, found: SearchResult) -> Recorded:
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
    """Named for its content, so that no earlier result is overwritten."""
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
    """In the form that `git apply` takes."""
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
