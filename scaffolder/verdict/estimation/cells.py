"""One arm's columns as numbers, where an error leaves some cells unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from scaffolder.cases.unicode import composing
from scaffolder.measures import Column, Computed, Number, column_reads
from scaffolder.phrases import excerpt
from scaffolder.row_functions import OF_THE_CASE, USAGE, RowFunction, names_read, reads
from scaffolder.store.row_values import UnknownValueError
from scaffolder.store.table import Table
from scaffolder.unknowns import UNKNOWN_BOOLEAN, UNKNOWN_OTHER, settle
from scaffolder.verdict.stats.intervals import Floats

Source = str | RowFunction
NO_OUTPUT = ("app", "provider", "connection", "timeout", "unfinished", "user")
"""The kinds of error that leave usage unknown, or crashing at once would look fast and cheap."""
NUMERIC = (Real, np.bool_)

_BOOLEAN = (bool, np.bool_)


@dataclass(frozen=True)
class ColumnValues:
    """A source, row by row. NaN is unknown, and infinity is a number that was not finite."""

    values: Floats
    boolean: bool
    faults: dict[int, str]
    """The rows that are unknown because the source raised or gave the wrong type."""


@dataclass(frozen=True)
class _Raised:
    error: Exception


class Cells:
    """One arm's columns. `labels`, by column and row, replace the judge's verdicts."""

    def __init__(
        self,
        table: Table,
        arm: str,
        columns: Sequence[Column],
        labels: Mapping[str, Mapping[int, float]] | None = None,
    ) -> None:
        self.table, self.arm = table, arm
        self.errors = table.arms[arm].errors
        self.size = len(table.cases) * table.repeats
        self._computed = {each.name: each for each in columns if isinstance(each, Computed)}
        self._labels = labels or {}
        self._columns: dict[str, Sequence[Any]] = {}
        self._readings: dict[tuple[Source, bool], ColumnValues] = {}

    def rows_with(self, *kinds: str) -> list[int]:
        """List the rows with an error of one of these kinds."""
        return [row for row, errors in self.errors.items() if any(e.kind in kinds for e in errors)]

    @cached_property
    def crashes(self) -> NDArray[np.intp]:
        """Give each row a number for the type of error that the app raised on it, or 0."""
        numbers = np.zeros(self.size, dtype=np.intp)
        for row, errors in self.errors.items():
            for error in (each for each in errors if each.kind == "app"):
                numbers[row] = 1 + crc32(error.message.partition(":")[0].encode(errors="replace"))
        return numbers

    def column(self, name: str) -> Sequence[Any]:
        if name not in self._columns:
            self._columns[name] = self._completed(name)
        return self._columns[name]

    def gaps(self, name: str) -> list[int]:
        """List the rows on which a column is unknown."""
        if name == "output":
            return [*self.rows_with(*NO_OUTPUT), *self.table.arms[self.arm].redacted]
        if self._is_trace(name):
            return self.rows_with(*NO_OUTPUT)
        cells = self.column(name)
        return [row for row, cell in enumerate(cells) if cell is None] if None in cells else []

    def read(self, source: Source, *, flag: bool) -> ColumnValues:
        """Read a source as booleans (`flag`) or as numbers."""
        if (source, flag) not in self._readings:
            cells = self.column(source) if isinstance(source, str) else self._apply(source)
            self._readings[source, flag] = self._typed(cells, source, flag)
        return self._readings[source, flag]

    def _completed(self, name: str) -> Sequence[Any]:
        """Read a stored column, and recompute the cells that labels or known inputs settle."""
        cells = self.table.column(self.arm, name)
        changes: dict[int, Any] = dict(self._labels.get(name, {}))
        if name in USAGE:
            changes = dict.fromkeys(self.rows_with(*NO_OUTPUT))
        if computed := self._computed.get(name):
            stale = {row for rows in self._labels.values() for row in rows} | {
                row
                for row, errors in self.errors.items()
                if all(error.column != name for error in errors)
            }
            if "output" in reads(computed.function):  # The run saw more of it than is stored.
                stale -= set(self.table.arms[self.arm].redacted)
            settled = self._apply_to(computed.function, stale)
            changes = {row: None if isinstance(v, _Raised) else v for row, v in settled.items()}
        return [changes.get(row, cell) for row, cell in enumerate(cells)] if changes else cells

    def _apply(self, function: RowFunction) -> list[Any]:
        names = reads(function)
        doubtful = self._apply_to(function, {row for name in names for row in self.gaps(name)})
        rows = zip(*map(self.column, names), strict=True) if names else repeat((), self.size)
        results, call = [], composing(function)
        for row, arguments in enumerate(rows):
            try:
                result = doubtful[row] if row in doubtful else call(*arguments)
            except Exception as error:
                result = _Raised(error.with_traceback(None))
            results.append(result)
        return results

    def _apply_to(self, function: RowFunction, rows: set[int]) -> dict[int, Any]:
        """Compute each row, giving None where the result depends on an unknown cell."""
        if not rows:
            return {}
        names = reads(function)
        gaps = {name: set(self.gaps(name)) for name in names}
        flags = {name for name in names if gaps[name] and self.is_boolean(name)}
        unknown = {name: UNKNOWN_BOOLEAN if name in flags else UNKNOWN_OTHER for name in names}
        results: dict[int, Any] = dict.fromkeys(rows)
        call = composing(function)
        for row in rows.difference(gaps.get("output", ())):
            arguments = [unknown[n] if row in gaps[n] else self.column(n)[row] for n in names]
            try:
                results[row] = settle(call, arguments)
            except Exception as error:
                results[row] = _Raised(error.with_traceback(None))
        return results

    def is_boolean(self, name: str) -> bool:
        if name == "output" or self._is_trace(name) or name in self.table.compared:
            return False
        stored = (cell for arm in self.table.arms for cell in self.table.column(arm, name))
        first = next((cell for cell in stored if cell is not None), None)
        return name in self.table.judged or isinstance(first, _BOOLEAN)

    def _is_trace(self, name: str) -> bool:
        return name == "trace" and name not in self.table.baseline.cells

    def _typed(self, cells: Sequence[Any], source: Source, flag: bool) -> ColumnValues:
        kinds = set(map(type, cells)) - {type(None)}
        wrong = {kind for kind in kinds if not issubclass(kind, _BOOLEAN if flag else NUMERIC)}
        faults = {}
        if wrong:
            faults = {
                row: self._fault(cell, source, flag)
                for row, cell in enumerate(cells)
                if type(cell) in wrong
            }
            cells = [None if type(cell) in wrong else cell for cell in cells]
        values = np.array(cells, dtype=np.float64)
        for row in np.flatnonzero(np.isnan(values)).tolist():
            if cells[row] is not None:
                values[row] = np.inf
        return ColumnValues(
            values, all(issubclass(kind, _BOOLEAN) for kind in kinds - wrong), faults
        )

    def _fault(self, cell: Any, source: Source, flag: bool) -> str:
        subject = f"`{source}`" if isinstance(source, str) else "its row function"
        if isinstance(cell, _Raised) and isinstance(cell.error, UnknownValueError):
            return cell.error.message
        if isinstance(cell, _Raised):
            return f"{subject} raised {describe_error(cell.error, self.table.sealed)}"
        found = "text" if isinstance(cell, str) else f"a value of type {type(cell).__name__}"
        return f"{subject} gave {found} in place of {'true or false' if flag else 'a number'}"


def describe_error(error: Exception, sealed: bool) -> str:
    """Name an error. A sealed table gets no message, since it may quote a case."""
    name = type(error).__name__
    return name if sealed else excerpt(f"{name}: {error}")


class Lineage:
    """Follows computed columns back to what they read."""

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self._judged = table.judged
        self._given = column_reads(columns)
        self._reads = {**table.reads, **self._given}

    def of_value(self, number: Number) -> list[str]:
        return self._behind(number.sources)

    def columns(self, number: Number) -> list[str]:
        """List the columns behind a number's value and its filter."""
        return self._behind(number.sources_and_filter)

    def judged(self, number: Number) -> list[str]:
        """List the judged columns that a number rests on."""
        return [name for name in self.columns(number) if name in self._judged]

    def rests_on_answers(self, source: Source) -> bool:
        """Tell whether a source reads more than the case, so that it can differ between arms."""
        of_the_case = {*OF_THE_CASE, *self._reads}
        return not of_the_case.issuperset(self._behind([source]))

    def not_recomputable(self, number: Number) -> list[str]:
        """List the columns between a number and the judge whose functions were not given."""
        return [
            name
            for name in self.columns(number)
            if name in self._reads.keys() - self._given.keys()
            and self._judged.keys() & self._behind([name])
        ]

    def _behind(self, sources: Sequence[Source]) -> list[str]:
        return names_read(sources, self._reads)
