"""A table as flat rows: one for each case, arm and repeat."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from types import NoneType
from typing import Any

from scaffolder.row_functions import TRACE_FIELDS
from scaffolder.store.row import Row
from scaffolder.store.row_values import TraceValues, UnknownValueError, arms_seen
from scaffolder.store.table import Table

FEWEST_ALIKE = 5
"""A sealed export has the flags only if this many cases share each combination of them."""

_FLAGS = ("control", "synthetic")


def export_rows(table: Table) -> tuple[list[str], Iterator[dict[str, Any]]]:
    """Return the column names, and rows that are read from disk as they are asked for."""
    names, rows = _sealed(table) if table.sealed else _open(table)
    return names, (dict(zip(names, row, strict=True)) for row in rows)


def boolean_columns(table: Table) -> list[str]:
    """List the columns in which every known cell is true or false."""
    arms = table.arms.values()
    return [
        name
        for name in table.baseline.cells
        if {kind for arm in arms for kind in set(map(type, arm.cells[name]))} - {NoneType} == {bool}
    ]


def _open(table: Table) -> tuple[list[str], Iterator[list[Any]]]:
    inputs = list(dict.fromkeys(name for case in table.cases for name in case.inputs))
    slices, columns, judged = table.slice_fields, list(table.baseline.cells), list(table.judged)
    before = ["id", "arm", "repeat", *(f"slice.{name}" for name in slices), *_FLAGS]
    before += [*(f"input.{name}" for name in inputs), "output"]
    after = [*(f"reason.{name}" for name in judged), "error_kind", "error"]
    seen = arms_seen(row for arm in table.arms.values() for row in arm.rows if row.stored_trace)
    traced = TRACE_FIELDS if seen else ()
    after += [f"trace.{name}" for name in traced]

    def rows() -> Iterator[list[Any]]:
        for index, case in enumerate(table.cases):
            about = [*map(case.get, slices), case.control, case.synthetic]
            about += map(case.inputs.get, inputs)
            for row in table.rows_of(index):
                yield [
                    *(case.id, row.arm, row.repeat + 1, *about, row.output),
                    *map(row.value, columns),
                    *map(row.reasons.get, judged),
                    _error_kinds(row),
                    "\n".join(error.text for error in row.errors) or None,
                    *_trace_cells(TraceValues(row, arm_is_seen=row.arm in seen), traced),
                ]

    return _named(before, columns, after), rows()


def _trace_cells(trace: TraceValues, names: Sequence[str]) -> Iterator[Any]:
    for name in names:
        try:
            yield trace[name]
        except UnknownValueError:
            yield None


def _sealed(table: Table) -> tuple[list[str], Iterator[list[Any]]]:
    """Export only passes and fails. A number, a slice or a position could single out a case."""
    columns = boolean_columns(table)
    alike = Counter((case.control, case.synthetic) for case in table.cases)
    flags = _FLAGS if min(alike.values()) >= FEWEST_ALIKE else ()
    cases = [
        [
            [
                *(row.arm, row.repeat + 1, *map(row.value, flags)),
                *map(row.value, columns),
                _error_kinds(row),
            ]
            for row in table.rows_of(index)
        ]
        for index in range(len(table.cases))
    ]
    # Sorted by what is shown, so that the order adds nothing to it.
    cases.sort(key=repr)
    rows = ([number, *row] for number, own in enumerate(cases, 1) for row in own)
    return _named(["case", "arm", "repeat", *flags], columns, ["error_kind"]), rows


def _named(before: Sequence[str], columns: Iterable[str], after: Sequence[str]) -> list[str]:
    """Name the columns. A plan's column gets a prefix if its name is taken: `column.arm`."""
    names = list(before)
    for name in columns:
        while name in names or name in after:
            name = f"column.{name}"
        names.append(name)
    return [*names, *after]


def _error_kinds(row: Row) -> str | None:
    return ", ".join(sorted({error.kind for error in row.errors})) or None
