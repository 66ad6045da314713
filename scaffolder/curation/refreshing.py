"""Swapping the stalest holdout cases for fresh ones, in the plan and the case files."""

import codecs
import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain, count
from pathlib import Path
from statistics import fmean
from typing import Any

from scaffolder.cases.case import (
    ABSENT,
    Case,
    Record,
    column,
    flatten,
    get_field,
    is_filled,
    put_field,
)
from scaffolder.cases.fixtures import Fixtures, escape_fixtures
from scaffolder.cases.formats.reading import format_of, is_table, read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.formats.writing import write_records
from scaffolder.cases.loader import load_cases, read_cases
from scaffolder.cases.named_fields import flags, known_fields
from scaffolder.cases.problems import Problems, raise_first
from scaffolder.curation.grouping import content_key
from scaffolder.curation.rotation import Rotation, Scores, rotate, unchanged_since
from scaffolder.curation.sampling import as_cases, read_traces, side_field
from scaffolder.curation.splitting import raise_at, read_spec, refuse_input_as_family
from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment import Cases, FieldType, Splits
from scaffolder.files import read_text, write_text, writing
from scaffolder.plan.editing import Keys, Value, edit_plan
from scaffolder.row_functions import USAGE
from scaffolder.store.stored_tables import shown_keys, stored_tables
from scaffolder.store.table import Table

_WORD = re.compile(r"(?<![\w&*])holdout(?!\w)", re.IGNORECASE)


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
    new_cases = NewCases(spec, found.cases)
    since = unchanged_since(_holdout_runs(folder))
    complete, incomplete = new_cases.read(traces, folder)
    shown = shown_keys(folder)
    fresh = [case for case in complete if case.key not in shown]
    aim = aim or max(1, len(new_cases.sealed) // 4)
    rotation = rotate(found.cases, fresh, since, count=aim, category=spec.category, seed=seed)
    name = _new_name(folder, new_cases.suffix) if rotation.arriving else None
    if name:
        _write(plan, folder, name, new_cases, rotation)
    return Refresh(
        rotation=rotation,
        aim=aim,
        category=spec.category,
        new_file=name,
        required=new_cases.required,
        incomplete=incomplete,
        shown=len(complete) - len(fresh),
    )


class NewCases:
    """Reads and writes the holdout's new cases, with the fields and types of its old ones."""

    def __init__(self, spec: Cases, cases: Sequence[Case]) -> None:
        self.spec, self.splits, self.cases = spec, spec.splits or Splits(), cases
        self.sealed = [case for case in cases if case.split == "holdout"]
        if not self.sealed:
            raise ScaffoldError("no case is in the holdout", help="run `scaffold cases split`")
        if codecs.lookup(spec.encoding or "utf-8").name not in ("utf-8", "utf-8-sig"):
            raise ScaffoldError(
                f"new cases are written as UTF-8, but `data.encoding` is {spec.encoding}",
                help="save the case files as UTF-8, and remove `data.encoding`",
            )
        whole = {*spec.inputs.values(), *spec.types}
        rows = [case.fields for case in self.sealed]
        self.fields = list(dict.fromkeys(name for row in rows for name in flatten(row, whole)))
        self._values = {name: column(rows, name) for name in self.fields}
        marks = (flags(spec)["synthetic"], flags(spec)["withheld"])
        self._marks = [mark for mark in marks if isinstance(mark, str)]
        self._side = self.splits.field or side_field(cases)
        supplied = (spec.id, self._side, *self._marks)
        self.required = [
            name
            for name, values in self._values.items()
            if name not in supplied and all(map(is_filled, values))
        ]
        """What every holdout case has. A trace with no label would be scored as a failure."""

    @property
    def suffix(self) -> str:
        as_text = all(is_table(Path(name)) for name in self.spec.files)
        return ".csv" if as_text else ".jsonl"

    def read(self, path: Path, folder: Path) -> tuple[list[Case], int]:
        """Read the real traces that have every required field, and count those that lack one."""
        types = {name: kind for name in self.fields if (kind := _type_of(self._values[name]))}
        spec = replace(
            self.spec,
            generated=False,
            id=None,
            labels=(),
            slices=(),
            reads=self.fields,
            types=types | {name: kind for name, kind in self.spec.types.items() if name in types},
            splits=None,
            resample=self.splits.by,
        )
        traces = read_traces(path, spec, self.required)
        total = len(traces.rows)
        # An empty boolean is false, not missing.
        needed = [name for name in self.required if types.get(name) != "bool"]
        traces.keep([all(is_filled(get_field(row, f)) for f in needed) for row in traces.rows])
        for name in dict.fromkeys([*self.fields, *self._marks]):
            _complete(traces, name, as_text=name not in types)
        problems = Problems()
        fixtures = Fixtures(self.spec, folder, problems)
        for n, row in enumerate(traces.rows):
            fixtures.refer_to_files(row, traces.at(n))
        raise_first(problems.listed())
        cases = as_cases(traces, spec)
        for case in cases:
            case.family = case.unit if self.splits.by else None
        return [c for c in cases if not (c.synthetic or c.withheld)], total - len(cases)

    def rows(self, arriving: Sequence[Case]) -> list[Record]:
        """Make the new file's records. A trace keeps its id if that is free, or gets a hash."""
        ids = {case.id for case in self.cases}
        rows = []
        for case in arriving:
            row = escape_fixtures(case.fields, self.spec)
            if self.spec.id:
                own = str(case.get(self.spec.id) or "").strip()
                id = own if own and own not in ids else case.id
                ids.add(id)
                put_field(row, self.spec.id, id)
            if self._side:
                put_field(row, self._side, "holdout")
            rows.append(row)
        return rows

    def edited_files(self, leaving: Sequence[Case]) -> dict[Path, str]:
        """Return the new text of each case file in which a leaving case's split is written."""
        if not (field := self.splits.field):
            return {}
        positions = defaultdict(list)
        for case in leaving:
            positions[case.file].append(case.position)
        return {path: moved_to_dev(path, self.spec, field, at) for path, at in positions.items()}

    def verify(self, rotation: Rotation, after: Sequence[Case]) -> None:
        """Raise unless the files now hold the old cases and the new, each where it belongs."""
        left = set(map(id, rotation.leaving))
        expected = Counter(
            (content_key(c.inputs), "dev" if id(c) in left else c.split) for c in self.cases
        )
        expected.update((content_key(case.inputs), "holdout") for case in rotation.arriving)
        if expected != Counter((content_key(case.inputs), case.split) for case in after):
            raise ScaffoldError(
                "the changed files would not read back as they should, so nothing was changed",
                help="write each case's split out in full, with no alias or default",
            )


def moved_to_dev(path: Path, spec: Cases, field: str, positions: Collection[int]) -> str:
    """Return the file's text with `field` set to dev in the records at these positions.

    Every `holdout` in a copy of the text is numbered, and the copy is read. The numbers that turn
    up in the field say which words to replace, whatever the format and its quoting.
    """
    if not format_of(path).is_text:
        raise ScaffoldError(
            f"cannot change `{field}` inside {path.name}",
            help="save it as CSV, or list the splits' families in the plan",
        )
    text, numbers = read_text(path, "utf-8"), count()
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, path.name)
        write_text(copy, _WORD.sub(lambda word: f"{word[0]}_{next(numbers)}", text))
        records = read_records(copy, known_fields(spec))
    cells = column(records.rows, field)
    wanted = [str(cells[n]).strip().rpartition("_")[2] for n in positions]
    if not all(map(str.isdigit, wanted)):
        raise ScaffoldError(
            f"cannot find where `{field}` is typed", help="write it plainly", at=Location(path)
        )
    chosen, numbers = set(map(int, wanted)), count()
    return _WORD.sub(lambda word: "dev" if next(numbers) in chosen else word[0], text)


def _type_of(values: Sequence[Any]) -> FieldType | None:
    """Find the entry of `data.types` that these values fit. None is for text."""
    found = {type(value) for value in values if value is not None}
    if not found or str in found:
        return None
    if found == {bool} or found == {int}:
        return "bool" if bool in found else "int"
    return "float" if found <= {int, float} else "json"


def _complete(traces: Records, field: str, *, as_text: bool) -> None:
    for row, value in zip(traces.rows, column(traces.rows, field, ABSENT), strict=True):
        if value is ABSENT:
            put_field(row, field, "")
        elif as_text and isinstance(value, int | float):
            put_field(row, field, traces.as_typed(value))


def _holdout_runs(folder: Path) -> list[dict[str, list[Scores]]]:
    runs = [_scores(table) for table in stored_tables(folder, "holdout")]
    if not runs:
        raise ScaffoldError(
            "no holdout run is stored here, so no case has gone stale",
            help="refresh on the machine where `scaffold run --split holdout` ran",
        )
    return runs


def _scores(table: Table) -> dict[str, list[Scores]]:
    """Average each arm's scores by case. Text is no score, since its wording varies."""
    results: dict[str, list[Scores]] = {case.id: [] for case in table.cases}
    for arm in table.arms.values():
        columns = {name: each for name, each in arm.cells.items() if name not in USAGE}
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


def _write(plan: Path, folder: Path, name: str, new_cases: NewCases, rotation: Rotation) -> None:
    """Write the files so that the plan is valid after each. Undo all if the result is not."""
    texts = {plan: edit_plan(plan, _plan_values(name, new_cases, rotation))}
    texts |= new_cases.edited_files(rotation.leaving)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            write_records(Path(scratch, name), new_cases.fields, new_cases.rows(rotation.arriving))
            files = {name: Path(scratch, name).read_bytes()}
        files |= {str(path.resolve()): text.encode() for path, text in texts.items()}
        with writing(folder, files):
            new_cases.verify(rotation, load_cases(read_spec(plan)[1], folder))
    except OSError as error:
        message = f"cannot write {error.filename}: {error.strerror}"
        raise ScaffoldError(message, help="nothing was changed; check its permissions") from error


def _plan_values(name: str, new_cases: NewCases, rotation: Rotation) -> dict[Keys, Value]:
    values: dict[Keys, Value] = {("data", "cases"): [*new_cases.spec.files, name]}
    if not (splits := new_cases.splits).field:
        left = {case.family or "" for case in rotation.leaving}
        arrived = {case.family or "" for case in rotation.arriving}
        staying = [family for family in splits.holdout if family.strip() not in left]
        values["data", "splits", "dev"] = [*splits.dev, *sorted(left)]
        values["data", "splits", "holdout"] = [*staying, *sorted(arrived)]
    return values
