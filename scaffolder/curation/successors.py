"""The traces that can succeed holdout cases, and the rows and edits that put them in place."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.fields import ABSENT, Row, column, flatten, get_field, is_filled, put_field
from scaffolder.cases.formats.reading import is_table
from scaffolder.cases.formats.records import Records
from scaffolder.cases.loading.fixtures import escape_fixtures
from scaffolder.cases.loading.roles import flags
from scaffolder.curation.rotation import Rotation
from scaffolder.curation.sampling import side_field
from scaffolder.curation.shuffling import content_key
from scaffolder.curation.traces import as_cases, read_traces
from scaffolder.curation.unsealing import moved_to_dev
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.data import Cases, FieldType, Splits


class Successors:
    """New cases get a file of their own, with the fields and types of the holdout's cases."""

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

    def read(self, path: Path) -> tuple[list[Case], int]:
        """The real traces that have every required field, and how many lack one."""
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
        cases = as_cases(traces, spec)
        for case in cases:
            case.family = case.unit if self.splits.by else None
        return [c for c in cases if not (c.synthetic or c.withheld)], total - len(cases)

    def rows(self, arriving: Sequence[Case]) -> list[Row]:
        """A trace keeps its id if that is free, and otherwise gets the hash of its inputs."""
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
        """The new text of the case files in which a split is written."""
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


def _type_of(values: Sequence[Any]) -> FieldType | None:
    """None for text."""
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
