"""Columns that code works out: an expression in this process, or a function in the app's."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from typing import Any

from scaffolder.apps.messages import Launch
from scaffolder.apps.supervisor import Worker
from scaffolder.cases.unicode import composed, with_composed_literals
from scaffolder.experiment import Arm
from scaffolder.measures import Computed, Scored
from scaffolder.row_functions import reads
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.scheduler import Scheduler
from scaffolder.run.calls.scorer_stage import ScorerStage
from scaffolder.run.calls.stage import Job
from scaffolder.run.columns.batch import UNKNOWN, RowBatch, Score
from scaffolder.run.session import Session
from scaffolder.store.row import Row, RowError
from scaffolder.store.row_values import CALLS_UNSEEN, UnknownValueError
from scaffolder.store.table import Table
from scaffolder.worker.decimals import ExactFloat, dumps

_ACCEPTED: dict[type | None, set[type]] = {
    bool: {bool},
    int: {int},
    float: {int, float},
    str: {str},
    dict: {dict},
    None: {bool, int, float, str},
}
_TRACES_AT_ONCE = 200
_TYPE_NAMES: dict[type | None, str] = {dict: "mapping", None: "boolean, number or text"}


class ExpressionScorer:
    """Scores a column with a row function, such as `output == case.team`."""

    def __init__(self, column: Computed) -> None:
        self.name, self._column = column.name, column
        self._function = with_composed_literals(column.function)
        self._parameters = reads(column.function)

    def start(self, *, app_will_run: bool) -> None:
        pass

    def score(self, batch: RowBatch) -> Iterator[Score]:
        given = [batch.values(name) for name in self._parameters]
        for values in zip(*given, strict=True) if given else [()] * len(batch.rows):
            try:
                yield None if UNKNOWN in values else _checked(self._column, self._function(*values))
            except Exception as error:
                yield RowError("scorer", describe_failure(error))

    def is_outdated(self) -> bool:
        return False

    def finish(self, table: Table) -> None:
        table.reads[self.name] = list(self._parameters)


class FunctionScorer:
    """Scores a column with the user's `module:function`, in the app's interpreter."""

    def __init__(
        self, column: Scored, session: Session, caller: Caller, calls: Scheduler[ScorerStage]
    ) -> None:
        self.name, self._column = column.name, column
        self._session, self._caller, self._calls = session, caller, calls

    def start(self, *, app_will_run: bool) -> None:
        self._calls.start(self._caller)

    @cached_property
    def reads_trace(self) -> bool:
        """Tell whether the function has a `trace` parameter. Only the worker can import it."""
        worker = self._calls.start(self._caller)
        worker.wait_ready()
        return isinstance(worker, Worker) and self._column.function in worker.traced

    def score(self, batch: RowBatch) -> Iterator[Score]:
        given = batch.values("case"), batch.values("output"), batch.traces()
        calls = map(self._call_for, batch.rows, *given)
        while some := list(islice(calls, _TRACES_AT_ONCE if self.reads_trace else None)):
            pending = [each for each in some if isinstance(each, Job)]
            results = map(self._score_of, self._calls.answer(pending))
            yield from (next(results) if isinstance(each, Job) else each for each in some)

    def _call_for(self, row: Row, case: Any, output: Any, trace: Any) -> Job | RowError | None:
        if output is UNKNOWN:
            return None
        inputs = {"function": self._column.function, "case": case, "output": dumps(output)}
        try:
            if self.reads_trace:
                inputs["trace"] = dumps(fields := trace.whole())
                inputs |= {} if "tools" in fields else {"why_partial": CALLS_UNSEEN}
        except UnknownValueError as error:
            return RowError("scorer", error.message)
        return Job(self._caller, Row(row.case, row.arm, row.repeat), inputs, row.key)

    def is_outdated(self) -> bool:
        return False

    def finish(self, table: Table) -> None:
        pass

    def _score_of(self, result: Row) -> Score:
        if result.error:
            return RowError("scorer", result.error.message, detail=result.error.detail)
        value = self._session.secrets.restore(result.output) if result.redacted else result.output
        if self.reads_trace:
            value, fields = value
            self._session.trace_reads.update(fields)
        return _checked(self._column, value)


def function_caller(session: Session) -> Caller:
    """Return the one worker that runs function columns, on the working tree for every arm alike."""
    experiment, source = session.experiment, session.source
    roots = source.import_roots(source.tree(Arm("working tree")))
    launch = Launch(
        name="the scorer",
        python=source.python,
        folder=source.repository.root,
        env={**session.secrets.environment, **experiment.app.env, "PYTHONDONTWRITEBYTECODE": "1"},
        timeout=session.options.timeout,
        import_roots=[source.repository.root / root for root in roots],
        scorers=[column.function for column in experiment.columns if isinstance(column, Scored)],
        helper_folder=source.folder,
        saw_files=session.secrets.saw_files,
    )
    start = partial(Worker, launch)
    return Caller(name=launch.name, model="", start=start, cache=session.cache, generation=None)


def describe_failure(error: Exception) -> str:
    """Describe an expression's exception in the terms of whoever wrote `output.route`."""
    said = str(error)
    if isinstance(error, UnknownValueError):
        return error.message
    if isinstance(error, KeyError):
        return f"there is no field {said:.80}"
    if "indices must be integers" in said or "not subscriptable" in said:
        return f"a field was read from a value that has no fields ({said})"
    if "not supported between" in said and "'str'" in said:
        said += ": if a case's field is not text, declare it under `data.types`"
    return f"{type(error).__name__}: {said}"


def _checked(column: Computed | Scored, given: Any) -> Score:
    """Return a function's result as a cell, or an error if it is not of the column's type."""
    if type(given) is bool and column.type in (bool, None):  # Most cells, so it saves time.
        return given
    try:
        result: Score = _plain(given)
    except ValueError as error:
        return RowError("scorer", str(error))
    if type(result) in _ACCEPTED[column.type]:
        return result
    wanted = _TYPE_NAMES.get(column.type) or getattr(column.type, "__name__", "")
    fix = ": give the column `type: mapping`" if isinstance(result, dict) else ""
    return RowError("scorer", f"it gave {result!r:.60}, which is not of type {wanted}{fix}")


def _plain(value: Any, field: str = "") -> Any:
    """Convert a result to data that can be stored, or raise a ValueError that says why not."""
    place = f" as `{field}`" if field else ""
    if isinstance(value, Mapping):
        return {composed(str(key)): _plain(item, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple) and field:
        return [_plain(item, field) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        name = "NaN" if math.isnan(value) else "infinity" if value > 0 else "-infinity"
        raise ValueError(f"it gave {name}{place}, which is not a finite number")
    value = float(value) if type(value) is ExactFloat else composed(value)
    if field and value is not None and type(value) not in _ACCEPTED[None]:
        raise ValueError(f"it gave {value!r:.60}{place}, which is not a boolean, number or text")
    return value
