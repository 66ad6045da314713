"""`scaffold cases refresh`."""

import os
import tempfile
from collections import Counter
from datetime import date
from itertools import count as counting
from pathlib import Path
from statistics import fmean

from scaffolder.cases.formats.writing import write_records
from scaffolder.cases.loader import load_cases, read_cases
from scaffolder.cli.cases.shared import REGENERATE, listing, print_table, raise_at, read_spec
from scaffolder.curation.groups import stratum
from scaffolder.curation.rotation import Result, Rotation, rotate, unchanged_since
from scaffolder.curation.successors import Refresh
from scaffolder.errors import ScaffoldError
from scaffolder.files.transaction import writing
from scaffolder.plan.editing import Keys, Value, edit_plan
from scaffolder.store.tables import shown_keys, stored_tables
from scaffolder.table.table import Table

_ALWAYS_CHANGING = ("seconds", "tokens", "cost")


def refresh_holdout(plan: Path, traces: Path, count: int | None, seed: int) -> None:
    document, spec = read_spec(plan)
    found = read_cases(spec, document.folder)
    raise_at(document, found.problems + found.deferred)
    refresh = Refresh(spec, found.cases)
    runs = [_results(table) for table in stored_tables(document.folder, "holdout")]
    if not runs:
        raise ScaffoldError(
            "no holdout run is stored here, so no case has gone stale",
            help="refresh on the machine where `python run_eval.py --split holdout` ran",
        )
    complete, incomplete = refresh.read(traces)
    shown = shown_keys(document.folder)
    fresh = [case for case in complete if case.key not in shown]
    count = count or max(1, len(refresh.sealed) // 4)
    since = unchanged_since(runs)
    rotation = rotate(found.cases, fresh, since, count=count, category=spec.category, seed=seed)
    if incomplete:
        print(f"Traces left out for a blank in {listing(refresh.required)}: {incomplete:,}.")
    if seen := len(complete) - len(fresh):
        print(f"Traces left out because a run has shown them, so they cannot be sealed: {seen:,}.")
    if rotation.arriving:
        name = _new_name(document.folder, refresh.suffix)
        _write(plan, document.folder, name, refresh, rotation)
        print(f"Moved {len(rotation.leaving):,} cases to dev. Their successors are in {name}.")
    _describe(rotation, count, spec.category)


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
    names = (f"holdout-{date.today():%Y-%m}{f'-{n}' * (n > 1)}{suffix}" for n in counting(1))
    return next(name for name in names if not os.path.lexists(folder / name))


def _write(plan: Path, folder: Path, name: str, refresh: Refresh, rotation: Rotation) -> None:
    """In an order that leaves a sound plan after each file, and undone if the result is not."""
    texts = {plan: edit_plan(plan, _plan_values(name, refresh, rotation))}
    texts |= refresh.edited_files(rotation.leaving)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            write_records(Path(scratch, name), refresh.fields, refresh.rows(rotation.arriving))
            files = {name: Path(scratch, name).read_bytes()}
        files |= {str(path.resolve()): text.encode() for path, text in texts.items()}
        with writing(folder, files):
            refresh.verify(rotation, load_cases(read_spec(plan)[1], folder))
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}"
        raise ScaffoldError(message, help="nothing was changed; check its permissions") from error


def _plan_values(name: str, refresh: Refresh, rotation: Rotation) -> dict[Keys, Value]:
    values: dict[Keys, Value] = {("data", "cases"): [*refresh.spec.files, name]}
    if not (splits := refresh.splits).field:
        left, arrived = (
            {case.family or "" for case in cases} for cases in (rotation.leaving, rotation.arriving)
        )
        staying = [family for family in splits.holdout if family.strip() not in left]
        values["data", "splits", "dev"] = [*splits.dev, *sorted(left)]
        values["data", "splits", "holdout"] = [*staying, *sorted(arrived)]
    return values


def _describe(rotation: Rotation, count: int, category: str | None) -> None:
    short = [_kind(*each) for each in sorted(rotation.short)]
    if not rotation.arriving:
        raise ScaffoldError(
            f"there are too few fresh traces of {listing(short)}"
            if short
            else "no holdout case is stale: each is new, or the arms last differed on it",
            help="nothing was changed. A fresh trace has inputs and a family that no case has"
            if short
            else "nothing was changed; try again after the next holdout run",
        )
    swapped = Counter(_kind(*stratum(case, category)) for case in rotation.arriving)
    print_table([("category", "swapped"), *sorted(swapped.items())])
    if short:
        print(f"Stale cases stayed for want of fresh traces: {listing(short)}.")
    if len(rotation.arriving) != count:
        print(f"The aim was {count:,}; only whole families that are stale can move.")
    print("The holdout is new, so its next score is not comparable with the last.")
    print(REGENERATE)


def _kind(category: str, control: bool) -> str:
    if category:
        return f"{category} (controls)" if control else category
    return "controls" if control else "ordinary cases"
