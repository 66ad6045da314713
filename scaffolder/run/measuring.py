"""From arms and cases to a finished table."""

import time
from collections.abc import Callable, Sequence

from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.cases.case import Case
from scaffolder.experiment import Computed, Judged
from scaffolder.row_functions import reads
from scaffolder.run import notes
from scaffolder.run.arms import Version
from scaffolder.run.caller import RETRIED
from scaffolder.run.calling import arm_rows, call_arms, row_keys, start_needed_arms
from scaffolder.run.columns.computed import require_known_columns, score, start_scorer
from scaffolder.run.columns.judged import Judging
from scaffolder.run.session import Session
from scaffolder.store.table import Calls, Table


def measure(
    session: Session,
    versions: Sequence[Version],
    cases: Sequence[Case],
    *,
    repeats: int,
    with_labels: bool = False,
    before_calls: Callable[[], None] = lambda: None,
) -> Table:
    """Call, judge and score. Every worker must start before anything is spent.

    Of `table.run`, only `calls` and `notes` are filled in.
    """
    require_known_columns(session.experiment.columns)
    keys, table = row_keys(cases, repeats), _empty_table(session, cases, repeats)
    with WorkerGroup() as scorers, WorkerGroup() as judges:
        judging = Judging(session, judges, with_labels=with_labels)
        with WorkerGroup() as arms:
            if calls_needed := start_needed_arms(arms, session, versions, keys):
                judging.start()
            start_scorer(scorers, session)
            for group in (arms, scorers, judges):
                group.wait_ready()
            for version in versions:
                session.cache.use(version.arm.name, version.caller.generation)
            if calls_needed and len(cases) > 1:  # One case is a trial in itself.
                judging.try_out()
            before_calls()
            try:
                call_arms(arms, session, versions, cases, repeats, keys)
            finally:  # An interrupted run keeps its answers too.
                table.run.notes += notes.retire_unsteady(session, versions)
            table.run.notes += notes.worker_trouble(arms)
            table.run.calls = _calls(session, versions, keys, arms)
        table.arms = {version.arm.name: arm_rows(session, version, keys) for version in versions}
        judging.judge(table)
        for rows in table.arms.values():
            score(session, table, rows, scorers)
    _fill_short_circuits(session, table)
    table.run.calls.cost = session.budget.cost
    table.run.calls.cost_at_most = session.budget.cost_at_most
    table.run.calls.requests_paid = session.budget.requests
    table.run.notes += notes.same_requests(table, versions, keys)
    table.run.notes += notes.answers_without_requests(versions, keys)
    return table


def _empty_table(session: Session, cases: Sequence[Case], repeats: int) -> Table:
    spec, columns = session.experiment.cases, session.experiment.columns
    return Table(
        cases=cases,
        arms={},
        repeats=repeats,
        slices=spec.slices,
        category=spec.category,
        resampled_by=spec.resample or (spec.splits and spec.splits.by) or "case",
        judged={each.name: list(each.sees) for each in columns if isinstance(each, Judged)},
        reads={c.name: list(reads(c.function)) for c in columns if isinstance(c, Computed)},
    )


def _fill_short_circuits(session: Session, table: Table) -> None:
    """`acted and correct` is false on a silent row, even where `correct` failed."""
    from scaffolder.verdict.estimation.cells import Cells  # numpy is slow to import.

    columns = session.experiment.columns
    for name, rows in table.arms.items():
        if rows.errors:
            cells = Cells(table, name, columns)
            rows.cells |= {computed: list(cells.column(computed)) for computed in table.reads}


def _calls(
    session: Session, versions: Sequence[Version], keys: list[str], group: WorkerGroup
) -> Calls:
    callers = [version.caller for version in versions]
    reused = [answer.created for caller in callers for answer in caller.reused(keys)]
    retried = [caller.expired.get(key) for caller in callers if caller.retry_errors for key in keys]
    return Calls(
        made=sum(caller.calls for caller in callers)
        + sum(w.reruns for w in group.workers.values()),
        cached=len(reused),
        errors_replaced=retried.count(RETRIED),
        oldest_reused=time.time() - min(reused) if reused else None,
    )
