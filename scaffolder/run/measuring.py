"""From arms and cases to a table: a batch of cases at a time is called, judged and scored."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from scaffolder.cases.case import Case
from scaffolder.run import notes
from scaffolder.run.arms import PreparedArm
from scaffolder.run.caller import RETRIED
from scaffolder.run.columns.scorers import Scorers
from scaffolder.run.dispatch import Dispatcher
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.store.table import ArmRows, Calls, Table

_BATCH = 2000
"""Cases. Each batch ends by waiting for its slowest call, so they should not be small."""


def measure(
    session: Session,
    arms: Sequence[PreparedArm],
    cases: Sequence[Case],
    *,
    repeats: int,
    with_labels: bool = False,
    before_calls: Callable[[], None] = lambda: None,
) -> Table:
    """Return the table of these arms on these cases. Of its `run`, only some facts are set."""
    with Scorers(session, with_labels=with_labels) as scorers, Dispatcher(session, "app") as calls:
        measurement = _Measurement(session, arms, cases, repeats, calls, scorers)
        measurement.start()
        before_calls()
        try:
            table = measurement.table()
        finally:  # An interrupted run keeps its rows too.
            unsteady = list(notes.retire_unsteady(session, arms))
        table.run.notes += [*unsteady, *notes.worker_trouble(calls.running)]
        table.run.calls = _calls(arms, table, calls)
        scorers.finish(table)
    _fill_short_circuits(session, table)
    table.run.calls.cost = session.budget.cost
    table.run.calls.cost_at_most = session.budget.cost_at_most
    table.run.calls.requests_paid = session.budget.requests
    table.run.notes += [*notes.same_requests(table), *notes.answers_without_requests(table)]
    return table


class _Measurement:
    """Holds each arm's rows, in the table's order, and replaces them as they are filled in."""

    def __init__(
        self,
        session: Session,
        arms: Sequence[PreparedArm],
        cases: Sequence[Case],
        repeats: int,
        calls: Dispatcher,
        scorers: Scorers,
    ) -> None:
        self._session, self._arms, self._cases, self._repeats = session, arms, cases, repeats
        self._calls, self._scorers = calls, scorers
        self._rows: list[list[Row]] = []

    def start(self) -> None:
        """Start every worker that is needed, so that a fault shows before anything is spent."""
        app_will_run = self._look_up_rows()
        self._scorers.start(app_will_run=app_will_run)
        self._calls.wait_ready()
        for arm in self._arms:
            self._session.cache.use(arm.name, arm.generation)
        if app_will_run and len(self._cases) > 1:  # One case is a trial in itself.
            self._scorers.try_out_judge()

    def table(self) -> Table:
        """Fill in every row. It goes round again if the model behind reused rows has moved."""
        while True:
            for batch in self._batches():
                self._call(batch)
                self._score(batch)
            if not (self._scorers.are_outdated() | self._are_rows_outdated()):
                return make_table(self._session, self._arms, self._rows, self._cases, self._repeats)
            self._look_up_rows()

    def _look_up_rows(self) -> bool:
        """Take what the cache has, start the arms that lack rows, and say whether any does."""
        self._rows = [arm.caller.rows(self._cases, self._repeats) for arm in self._arms]
        progress = self._calls.progress
        for arm, rows in zip(self._arms, self._rows, strict=True):
            if pending := sum(row.is_pending for row in rows):
                self._session.secrets.require()
                if why := arm.why_stale():
                    self._session.listener.note(f"{arm.name} runs again: {why}.")
                self._calls.start(arm.caller)
                progress.total += pending
        return progress.total > progress.done

    def _are_rows_outdated(self) -> bool:
        return any(
            arm.caller.is_outdated(
                {
                    row.usage.version
                    for row in rows
                    if row.usage.version and arm.caller.is_reused(row)
                }
            )
            for arm, rows in zip(self._arms, self._rows, strict=True)
        )

    def _batches(self) -> Iterator[list[int]]:
        """Yield the cases' positions in the order of their keys, which are hashes, so at random."""
        order = sorted(range(len(self._cases)), key=lambda n: self._cases[n].key)
        return (order[start : start + _BATCH] for start in range(0, len(order), _BATCH))

    def _call(self, batch: Sequence[int]) -> None:
        """Answer the pending rows. Arms take turns, so that a provider's drift hits all alike."""
        turns, places = list(range(len(self._arms))), []
        for repeat in range(self._repeats):
            for case in batch:
                n = case * self._repeats + repeat
                places += [(arm, n) for arm in turns if self._rows[arm][n].is_pending]
                turns.reverse()
        pending = [(self._arms[arm].caller, self._rows[arm][n]) for arm, n in places]
        for (arm, n), row in zip(places, self._calls.answer(pending), strict=True):
            self._rows[arm][n] = row

    def _score(self, batch: Sequence[int]) -> None:
        spans = [range(case * self._repeats, (case + 1) * self._repeats) for case in batch]
        cases = [[rows[n] for rows in self._rows for n in span] for span in spans]
        places = ((rows, n) for span in spans for rows in self._rows for n in span)
        for (rows, n), row in zip(places, self._scorers.score(cases), strict=True):
            rows[n] = row


def make_table(
    session: Session,
    arms: Sequence[PreparedArm],
    rows: Sequence[Sequence[Row]],
    cases: Sequence[Case],
    repeats: int,
) -> Table:
    """Put each arm's rows into a table."""
    spec = session.experiment.cases
    return Table(
        cases=cases,
        arms={arm.name: _arm_rows(session, arm, own) for arm, own in zip(arms, rows, strict=True)},
        repeats=repeats,
        slices=spec.slices,
        category=spec.category,
        resampled_by=spec.resample or (spec.splits and spec.splits.by) or "case",
    )


def _arm_rows(session: Session, arm: PreparedArm, rows: Sequence[Row]) -> ArmRows:
    tree, usages = arm.tree, [row.usage for row in rows if row.id is not None and row.usage.sent]
    models = {f"{usage.version or ''}\n{usage.others or ''}" for usage in usages}
    return ArmRows(
        name=arm.name,
        rows=rows,
        finishes=dict(Counter(usage.finish or "unknown" for usage in usages)),
        commit=tree.commit,
        dirty=tree.dirty,
        fingerprint=tree.fingerprint,
        model=arm.caller.model,
        answered_by=sorted({name for names in models for name in names.split("\n")} - {""}),
        prompts={
            path: session.secrets.redact(tree.read(path).decode(errors="replace"))
            for path in session.experiment.app.files
            if tree.find(path)
        },
    )


def _fill_short_circuits(session: Session, table: Table) -> None:
    """Settle the cells that an error cannot change: `acted and correct` where it did not act."""
    for name, arm in table.arms.items():
        if arm.errors:
            from scaffolder.verdict.estimation.cells import Cells  # numpy is slow to import.

            cells, rows = Cells(table, name, session.experiment.columns), list(arm.rows)
            for n in arm.errors:
                settled = {column: cells.column(column)[n] for column in table.reads}
                rows[n] = rows[n]._replace(cells={**rows[n].cells, **settled})
            table.arms[name] = replace(arm, rows=rows)


def _calls(arms: Sequence[PreparedArm], table: Table, calls: Dispatcher) -> Calls:
    callers = [arm.caller for arm in arms]
    reused = [
        row.created
        for caller in callers
        for row in table.arms[caller.name].rows
        if caller.is_reused(row)
    ]
    expired = [why for caller in callers if caller.retry_errors for why in caller.expired.values()]
    reruns = sum(app.reruns for app in calls.running.values())
    return Calls(
        made=sum(caller.calls for caller in callers) + reruns,
        cached=len(reused),
        errors_replaced=expired.count(RETRIED),
        oldest_reused=time.time() - min(reused) if reused else None,
    )
