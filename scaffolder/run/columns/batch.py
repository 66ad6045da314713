"""What every kind of column implements, and the batch of rows that it is given."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

from scaffolder.cases.unicode import composed
from scaffolder.run.redaction import Secrets
from scaffolder.store.row import Cell, Row, RowError
from scaffolder.store.row_values import TraceColumn
from scaffolder.store.table import Table

UNKNOWN = object()
"""Stands for a value that an error has left unknown. What reads it is unknown too."""

_MOST_OUTPUT_AT_ONCE = 16_000_000


class Graded(NamedTuple):
    """A cell with the reason that a judge gave for it."""

    cell: Cell
    reason: str | None


Score = Cell | Graded | RowError


class Scorer(Protocol):
    """Fills in one column, whether that is an expression, a function or a judge."""

    name: str

    def start(self, *, app_will_run: bool) -> None:
        """Start what is slow to start, without waiting."""

    def score(self, batch: "RowBatch") -> Iterable[Score]:
        """Return a score for each row of the batch, in order."""

    def is_outdated(self) -> bool:
        """Tell whether scores that it gave must be given again, as when its model has moved."""

    def finish(self, table: Table) -> None:
        """Add to the finished table whatever is not a cell."""


class RowBatch:
    """Some whole cases: each one's rows, of every arm and repeat, with their columns so far."""

    def __init__(self, rows: Sequence[Row], secrets: Secrets, arms_seen: Collection[str]) -> None:
        self.rows = rows
        self.arms_seen = arms_seen
        """The arms whose model requests can be seen."""
        self._secrets = secrets
        self._values: dict[str, list[Any]] = {}
        self._cells: dict[str, list[Cell]] = {}
        self._reasons: dict[str, list[str | None]] = {}
        self._errors: dict[int, tuple[RowError, ...]] = {}

    def values(self, name: str) -> Sequence[Any]:
        """Return what a row function's parameter of this name receives, row by row."""
        if name == "trace" and name not in self._cells:
            return self.traces()
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def traces(self) -> Sequence[Any]:
        return TraceColumn(self.rows, self.arms_seen, UNKNOWN)

    def add(self, column: str, scores: Iterable[Score]) -> None:
        cells: list[Cell] = []
        for score in scores:
            if isinstance(score, RowError):
                redact = self._secrets.redact
                error = RowError(score.kind, redact(score.message), column, redact(score.detail))
                self._errors[len(cells)] = (*self._errors.get(len(cells), ()), error)
                score = None
            elif isinstance(score, Graded):
                reasons = self._reasons.setdefault(column, [None] * len(self.rows))
                score, reasons[len(cells)] = score
            cells.append(score)
        self._cells[column] = cells

    def scored_rows(self) -> Iterator[Row]:
        """Yield the rows with their cells. Secrets go only now, as one column may read another."""
        redact = cache(self._secrets.redact_cell)

        def redacted(cell: Any) -> Any:
            if type(cell) is dict:
                return {redact(key): redacted(item) for key, item in cell.items()}
            if type(cell) is list:
                return list(map(redacted, cell))
            return redact(cell) if type(cell) is str else cell

        names, reasons = list(self._cells), self._reasons
        columns = [list(map(redacted, self._cells[name])) for name in names]
        for n, (row, *cells) in enumerate(zip(self.rows, *columns, strict=True)):
            yield row._replace(
                errors=row.errors + self._errors.get(n, ()),
                cells=dict(zip(names, cells, strict=True)),
                reasons={name: own[n] for name, own in reasons.items()} or row.reasons,
            )

    def _read(self, name: str) -> list[Any]:
        rows = self.rows
        if name == "case":
            fields = {id(row.case): row.case.fields for row in rows}
            fields = {case: composed(own) for case, own in fields.items()}
            return [fields[id(row.case)] for row in rows]
        if name == "output":
            return [UNKNOWN if row.errors else composed(self._output(row)) for row in rows]
        cells = self._cells[name] if name in self._cells else [getattr(row, name) for row in rows]
        return [UNKNOWN if cell is None else cell for cell in cells]

    def _output(self, row: Row) -> Any:
        """Return the output as the app gave it, so that removing a secret never alters a score."""
        return self._secrets.restore(row.output) if row.redacted else row.output


def score_rows(
    cases: Iterable[Sequence[Row]],
    scorers: Sequence[Scorer],
    secrets: Secrets,
    arms_seen: Collection[str],
) -> Iterator[Row]:
    """Fill in every column. `cases` holds each case's rows, and they come back in that order."""
    for rows in _fitting_in_memory(cases):
        batch = RowBatch(rows, secrets, arms_seen)
        for scorer in scorers:
            batch.add(scorer.name, scorer.score(batch))
        yield from batch.scored_rows()


def _fitting_in_memory(cases: Iterable[Sequence[Row]]) -> Iterator[list[Row]]:
    rows: list[Row] = []
    size = 0
    for own in cases:
        rows += own
        size += sum(row.output_size for row in own)
        if size > _MOST_OUTPUT_AT_ONCE:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows
