"""Swapping the stalest holdout cases for fresh traces, in the plan and the case files."""

import os
import tempfile
from dataclasses import dataclass
from datetime import date
from itertools import chain, count
from pathlib import Path
from statistics import fmean

from scaffolder.cases.formats.writing import write_records
from scaffolder.cases.loader import load_cases, read_cases
from scaffolder.curation.data_section import raise_at, read_spec, refuse_input_as_family
from scaffolder.curation.rotation import Result, Rotation, rotate, unchanged_since
from scaffolder.curation.successors import Successors
from scaffolder.errors import ScaffoldError
from scaffolder.files.transaction import writing
from scaffolder.plan.editing import Keys, Value, edit_plan
from scaffolder.store.tables import shown_keys, stored_tables
from scaffolder.table.table import Table

_ALWAYS_CHANGING = ("seconds", "tokens", "cost")


@dataclass(frozen=True)
class Refresh:
    rotation: Rotation
    aim: int
    """How many cases were to be swapped."""
    category: str | None
    new_file: str | None
    """None if no case could be swapped, and so nothing was written."""
    required: list[str]
    incomplete: int
    """The traces left out for a blank in a `required` field."""
    shown: int
    """The traces left out because a run has shown them."""


def refresh_holdout(plan: Path, traces: Path, aim: int | None, seed: int) -> Refresh:
    """Swap about `aim` cases, by default a quarter of the holdout. A failure changes nothing."""
    document, spec = read_spec(plan)
    if spec.splits and spec.splits.by and not spec.splits.field:
        refuse_input_as_family(document, spec, spec.splits.by)
    folder = document.folder
    found = read_cases(spec, folder)
    raise_at(document, found.problems + found.deferred)
    successors = Successors(spec, found.cases)
    since = unchanged_since(_holdout_runs(folder))
    complete, incomplete = successors.read(traces)
    shown = shown_keys(folder)
    fresh = [case for case in complete if case.key not in shown]
    aim = aim or max(1, len(successors.sealed) // 4)
    rotation = rotate(found.cases, fresh, since, count=aim, category=spec.category, seed=seed)
    name = _new_name(folder, successors.suffix) if rotation.arriving else None
    if name:
        _write(plan, folder, name, successors, rotation)
    return Refresh(
        rotation=rotation,
        aim=aim,
        category=spec.category,
        new_file=name,
        required=successors.required,
        incomplete=incomplete,
        shown=len(complete) - len(fresh),
    )


def _holdout_runs(folder: Path) -> list[dict[str, list[Result]]]:
    runs = [_results(table) for table in stored_tables(folder, "holdout")]
    if not runs:
        raise ScaffoldError(
            "no holdout run is stored here, so no case has gone stale",
            help="refresh on the machine where `python run_eval.py --split holdout` ran",
        )
    return runs


def _results(table: Table) -> dict[str, list[Result]]:
    """Each arm's scores by case, averaged over repeats. Text is no score: its wording varies."""
    results: dict[str, list[Result]] = {case.id: [] for case in table.cases}
    for arm in table.arms.values():
        columns = {name: each for name, each in arm.cells.items() if name not in _ALWAYS_CHANGING}
        for n, case in enumerate(table.cases):
            rows = slice(n * table.repeats, (n + 1) * table.repeats)
            scores = {
                name: [cell for cell in cells[rows] if isinstance(cell, int | float)]
                for name, cells in columns.items()
            }
            results[case.id].append({name: fmean(each) for name, each in scores.items() if each})
    return results


def _new_name(folder: Path, suffix: str) -> str:
    stem = f"holdout-{date.today():%Y-%m}"
    names = chain([stem + suffix], (f"{stem}-{n}{suffix}" for n in count(2)))
    return next(name for name in names if not os.path.lexists(folder / name))


def _write(plan: Path, folder: Path, name: str, successors: Successors, rotation: Rotation) -> None:
    """In an order that leaves a sound plan after each file, and undone if the result is not."""
    texts = {plan: edit_plan(plan, _plan_values(name, successors, rotation))}
    texts |= successors.edited_files(rotation.leaving)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            write_records(
                Path(scratch, name), successors.fields, successors.rows(rotation.arriving)
            )
            files = {name: Path(scratch, name).read_bytes()}
        files |= {str(path.resolve()): text.encode() for path, text in texts.items()}
        with writing(folder, files):
            successors.verify(rotation, load_cases(read_spec(plan)[1], folder))
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}"
        raise ScaffoldError(message, help="nothing was changed; check its permissions") from error


def _plan_values(name: str, successors: Successors, rotation: Rotation) -> dict[Keys, Value]:
    values: dict[Keys, Value] = {("data", "cases"): [*successors.spec.files, name]}
    if not (splits := successors.splits).field:
        left = {case.family or "" for case in rotation.leaving}
        arrived = {case.family or "" for case in rotation.arriving}
        staying = [family for family in splits.holdout if family.strip() not in left]
        values["data", "splits", "dev"] = [*splits.dev, *sorted(left)]
        values["data", "splits", "holdout"] = [*staying, *sorted(arrived)]
    return values
