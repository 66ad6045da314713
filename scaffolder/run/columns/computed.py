"""Filling in the computed and scored columns, a few rows at a time."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

from scaffolder.apps.messages import Call, Launch
from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.cases.unicode import composed, with_composed_literals
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment import BUILT_IN, Arm, Column, Computed, Scored
from scaffolder.row_functions import reads
from scaffolder.run.session import Session
from scaffolder.store.table import ArmRows, Cell, RowError, Table, failed_rows
from scaffolder.worker.decimals import ExactFloat, dumps

_CHUNK = 256
_WORKER = "the scorer"
_ACCEPTED: dict[type | None, set[type]] = {
    bool: {bool},
    int: {int},
    float: {int, float},
    str: {str},
    None: {bool, int, float, str},
}
_UNKNOWN = object()


def require_known_columns(columns: Sequence[Column]) -> None:
    """The checker does this for a plan; an experiment may also be written by hand."""
    known = ["case", "output", *BUILT_IN]
    for column in columns:
        for name in reads(column.function) if isinstance(column, Computed) else ():
            if name not in known:
                raise ScaffoldError(
                    f"the column `{column.name}` reads `{name}`, which is no earlier column",
                    help=suggest(name, known, "names"),
                )
        known.append(column.name)


def start_scorer(group: WorkerGroup, session: Session) -> None:
    """One worker on the working tree scores every arm, so that all are measured alike."""
    experiment, source = session.experiment, session.source
    functions = [column.function for column in experiment.columns if isinstance(column, Scored)]
    if not functions:
        return
    roots = source.import_roots(source.tree(Arm("working tree")))
    launch = Launch(
        name=_WORKER,
        python=source.python,
        folder=source.repository.root,
        env={**session.secrets.environment, **experiment.app.env, "PYTHONDONTWRITEBYTECODE": "1"},
        timeout=session.options.timeout,
        import_roots=[source.repository.root / root for root in roots],
        scorers=functions,
        helper_folder=source.folder,
        saw_files=session.secrets.saw_files,
    )
    group.start(launch)


def score(session: Session, table: Table, rows: ArmRows, group: WorkerGroup) -> None:
    """Add the columns that `rows` lacks. A cell that reads an unknown one is unknown too."""
    columns = [each for each in session.experiment.columns if isinstance(each, Computed | Scored)]
    failed = failed_rows(rows)
    whole = {name: table.column(rows.name, name) for name in ("case", "control", "synthetic")}
    whole["case"] = list(map(composed, whole["case"]))
    rows.cells |= {column.name: [] for column in columns}
    stream = iter(rows.outputs)
    if redacted := set(rows.redacted):
        restore = session.secrets.restore
        stream = (restore(x) if row in redacted else x for row, x in enumerate(rows.outputs))
    for start in range(0, len(rows.outputs), _CHUNK):
        span = slice(start, start + _CHUNK)
        outputs = enumerate(map(composed, islice(stream, _CHUNK)), start)
        chunk = {name: values[span] for name, values in whole.items()}
        chunk["output"] = [_UNKNOWN if row in failed else output for row, output in outputs]
        for column in columns:
            if isinstance(column, Computed):
                names = reads(column.function)
                given = [chunk.get(name) or _marked(rows.cells[name][span]) for name in names]
                results = _computed(column, given, len(chunk["case"]))
            else:
                results = _scored(column, chunk["case"], chunk["output"], group)
            _record(session, rows, column, results)
    # Last, because a column may read an earlier one.
    redact = cache(session.secrets.redact_cell)
    for column in columns:
        cells = rows.cells[column.name]
        cells[:] = [redact(cell) if isinstance(cell, str) else cell for cell in cells]


def _marked(cells: list[Cell]) -> list[Any]:
    return [_UNKNOWN if cell is None else cell for cell in cells]


def _computed(column: Computed, given: list[Sequence[Any]], count: int) -> Iterator[Any]:
    function = with_composed_literals(column.function)
    for values in zip(*given, strict=True) if given else [()] * count:
        try:
            yield _UNKNOWN if _UNKNOWN in values else function(*values)
        except Exception as error:
            yield RowError("scorer", describe_failure(error), column.name)


def describe_failure(error: Exception) -> str:
    """An expression's exception, in the terms of whoever wrote `output.route`."""
    said = str(error)
    if isinstance(error, KeyError):
        return f"there is no field {said:.80}"
    if "indices must be integers" in said or "not subscriptable" in said:
        return f"a field was read from a value that has no fields ({said})"
    if "not supported between" in said and "'str'" in said:
        said += ": if a case's field is not text, declare it under `data.types`"
    return f"{type(error).__name__}: {said}"


def _scored(
    column: Scored, cases: Sequence[Any], outputs: Sequence[Any], group: WorkerGroup
) -> Iterator[Any]:
    calls = [
        Call(row, {"function": column.function, "case": case, "output": dumps(output)})
        for row, (case, output) in enumerate(zip(cases, outputs, strict=True))
        if output is not _UNKNOWN
    ]
    group.workers[_WORKER].submit(calls)
    results: dict[int, Any] = {}
    while len(results) < len(calls):
        batch = group.inbox.get()
        if batch.fault:
            raise batch.fault
        for row, output, failure, *_ in batch.answers:
            results[row] = (
                RowError("scorer", failure.message, column.name, failure.detail)
                if failure
                else json.loads(output or "null")
            )
    return (results.get(row, _UNKNOWN) for row in range(len(cases)))


def _record(
    session: Session, rows: ArmRows, column: Computed | Scored, results: Iterator[Any]
) -> None:
    cells, accepted, redact = (
        rows.cells[column.name],
        _ACCEPTED[column.type],
        session.secrets.redact,
    )
    for given in results:
        result: Any = float(given) if type(given) is ExactFloat else composed(given)
        kind = type(result)
        if kind in accepted and (kind is not float or math.isfinite(result)):
            cells.append(result)
            continue
        if result is not _UNKNOWN:
            error = result if kind is RowError else _wrong_type(column, result)
            error = RowError(error.kind, redact(error.message), column.name, redact(error.detail))
            rows.errors.setdefault(len(cells), []).append(error)
        cells.append(None)


def _wrong_type(column: Computed | Scored, result: Any) -> RowError:
    wanted = column.type.__name__ if column.type else "boolean, number or text"
    if isinstance(result, float) and not math.isfinite(result):
        name = "NaN" if math.isnan(result) else "infinity" if result > 0 else "-infinity"
        return RowError("scorer", f"it gave {name}, which is no finite number", column.name)
    return RowError("scorer", f"it gave {result!r:.60}, which is no {wanted}", column.name)
