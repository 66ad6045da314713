"""From arms and cases to a table: a batch of cases at a time is called, judged and scored."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from scaffolder.cases.case import Case
from scaffolder.doubts import Doubt
from scaffolder.run import notes
from scaffolder.run.arms import PreparedArm
from scaffolder.run.calls.arm_stage import ArmStage
from scaffolder.run.calls.budget import CapReachedError
from scaffolder.run.calls.caller import RETRIED
from scaffolder.run.calls.scheduler import Scheduler
from scaffolder.run.calls.stage import Job
from scaffolder.run.checks.call_guard import CallGuard
from scaffolder.run.checks.findings import Findings
from scaffolder.run.columns.scorers import Scorers
from scaffolder.run.early_stop import EarlyStop
from scaffolder.run.rounds import Purpose, Sitting, is_timed
from scaffolder.run.selection import pinned_among
from scaffolder.run.session import Session
from scaffolder.run.tables import make_table
from scaffolder.store.batches import Batches
from scaffolder.store.row import Row, RowError
from scaffolder.store.table import Calls, RunFacts, Table

_BATCH = 2000
"""Cases. Each batch ends by waiting for its slowest call, so they should not be small."""
_WAITING_BATCH = 50_000
"""Cases, under `--batch`, where each step of each batch may wait a day for the provider."""
_STRAY = "a thread or task of the app died with "


def measure(
    session: Session,
    arms: Sequence[PreparedArm],
    cases: Sequence[Case],
    *,
    repeats: int,
    purpose: Purpose = "trial",
    with_labels: bool = False,
    before_calls: Callable[[], None] = lambda: None,
    stop: EarlyStop | None = None,
) -> Table:
    """Return the table of these arms on these cases. Of its `run`, only some facts are set.

    Unless it is a trial, rows are called again alone to see that calls did not disturb each other.
    With `stop`, the table may hold only some of the cases.
    """
    if session.options.batch:
        from scaffolder.run.batches.suitability import require_batchable_plan

        models = [arm.caller.model for arm in arms]
        require_batchable_plan(session, models, is_timed=is_timed(session.experiment))
    elif Batches(session.store).under_way():
        session.listener.note(
            "An earlier run left a batch with the provider. Without --batch, its requests are "
            "paid for again."
        )
    with (
        Scorers(session, with_labels=with_labels) as scorers,
        Scheduler(session, ArmStage(session).use_batches()) as calls,
    ):
        measurement = _Measurement(session, arms, cases, repeats, calls, scorers, purpose, stop)
        measurement.start()
        before_calls()
        try:
            table = measurement.table()
        except CapReachedError as error:
            error.outside = +calls.stage.recorder.outside
            raise
        finally:  # An interrupted run keeps its rows too.
            unsteady = notes.retire_unsteady(session, arms)
        for name, doubt in unsteady.items():
            Findings(table.run, session.experiment.waived).doubt(name, Doubt.CHANGED_FILE, doubt)
        scorers.finish(table)
    _fill_short_circuits(session, table)
    spent, budget = table.run.calls, session.budget
    spent.cost, spent.cost_at_most = budget.cost, budget.cost_at_most
    spent.requests_paid, spent.requests_replayed = budget.requests, budget.replayed
    spent.requests_batched, spent.stubbed = budget.batched, session.guard.stubbed
    return table


class _Measurement:
    """Holds each arm's rows, in the table's order, and replaces them as they are filled in."""

    def __init__(
        self,
        session: Session,
        arms: Sequence[PreparedArm],
        cases: Sequence[Case],
        repeats: int,
        calls: Scheduler[ArmStage],
        scorers: Scorers,
        purpose: Purpose,
        stop: EarlyStop | None,
    ) -> None:
        self._session, self._arms, self._cases, self._repeats = session, arms, cases, repeats
        self._calls, self._scorers, self._stop = calls, scorers, stop
        self._stage, self._is_trial = calls.stage, purpose == "trial"
        self._sitting = Sitting(session, arms, purpose)
        self._run = RunFacts(split="holdout" if purpose == "holdout" else "dev")
        self._findings = Findings(self._run, session.experiment.waived)
        self._guard = CallGuard(session, arms, self._stage, self._findings)
        self._cached: list[list[Row]] = []
        self._rows: list[list[Row]] = []
        self._ran: Sequence[int] = ()
        """The positions of the cases that the last pass went through, in the table's order."""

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
        """Fill in every row. It makes another pass if a model has moved, or calls interfered."""
        while True:
            seconds = self._pass()
            self._rows = self._that_ran(self._rows)
            self._run.notes += notes.worker_trouble(self._calls.running)
            self._stage.calls += sum(app.reruns for app in self._calls.running.values())
            self._calls.close()
            self._session.guard.require_none_refused()  # A thread may have outlived its call.
            is_outdated = self._scorers.are_outdated() | self._are_rows_outdated()
            if not is_outdated and (
                self._is_trial or self._guard.accepts(self._rows, seconds, self._scorers.facts_of)
            ):
                break
            self._look_up_rows()
        self._sitting.finish()
        table = self._table_of(self._rows)
        run = table.run = self._run
        if len(self._ran) < len(self._cases):
            run.stopped_early = {"ran": len(self._ran), "of": len(self._cases)}
        run.calls.ran, run.calls.outside = self._stage.calls, dict(+self._stage.recorder.outside)
        _count_calls(run.calls, self._arms, self._rows)
        same_places = zip(*self._rows, strict=True)
        run.timed_together = all(len({x.round for x in rows if x.id}) < 2 for rows in same_places)
        cached = self._that_ran(self._cached)
        notes.explain_new_requests(
            self._findings, self._arms, cached, self._rows, sealed=table.sealed
        )
        run.notes += notes.reused_from_services(self._arms, self._rows)
        return table

    def _pass(self) -> float:
        """Call and score every batch, and return how long the calls took."""
        timed, seconds = self._sitting.timed, 0.0
        self._stage.limit_to(timed or self._session.options.concurrency)
        if self._calls.running:
            self._stage.begin_round(self._sitting.begin())
        cold = set(range(len(self._arms))) if timed else set()
        for batch in self._batches():
            cold = {arm for arm in sorted(cold) if not self._warm_up(arm, batch)}
            started = time.monotonic()
            self._call(batch)
            seconds += time.monotonic() - started
            self._score(batch)
        return seconds

    def _warm_up(self, arm: int, batch: Sequence[int]) -> bool:
        """Call an arm once for its lazy imports, and say whether the batch had a row to call.

        Timing that row replays what it sent.
        """
        rows = self._rows[arm]
        places = (n for case in sorted(batch) for n in self._span(case) if rows[n].is_pending)
        if (place := next(places, None)) is not None:
            self._stage.progress.total += 1
            job = Job.of(self._arms[arm].caller, rows[place], is_trial=True)
            [row] = self._calls.answer([job], quietly=True)
            if row.id:  # It could not have been called again.
                rows[place] = row
                self._stage.progress.total -= 1
        return place is not None

    def _look_up_rows(self) -> bool:
        """Take what the cache has, start the arms that lack rows, and say whether any does."""
        session = self._session
        cached = [arm.caller.rows(self._cases, self._repeats) for arm in self._arms]
        self._rows = self._sitting.reusable(cached, self._scorers.need_traces)
        self._cached = self._cached or cached
        for arm, rows in zip(self._arms, self._rows, strict=True):
            if pending := sum(row.is_pending for row in rows):
                session.secrets.require()
                if why := arm.why_stale():
                    session.listener.note(f"{arm.name} runs again: {why}.")
                self._calls.start(arm.caller)
                self._stage.progress.total += pending
        return bool(self._calls.running)

    def _are_rows_outdated(self) -> bool:
        for arm, rows in zip(self._arms, self._rows, strict=True):
            old = {row.usage.version for row in rows if 0 < row.created < arm.caller.started}
            if arm.caller.is_outdated(set(filter(None, old))):
                return True
        return False

    def _batches(self) -> Iterator[list[int]]:
        """Yield the cases' positions, pinned ones first and then at random, until the run ends."""
        stop, size = self._stop, len(self._cases)
        pinned = {case.id for case in pinned_among(self._session, self._cases)}
        ranks = [(case.id not in pinned, case.key) for case in self._cases]  # Keys are hashes.
        order = stop.order if stop else sorted(range(size), key=ranks.__getitem__)
        first = stop.pinned if stop else len(pinned)
        first, most = (0, _WAITING_BATCH) if self._session.options.batch else (first, _BATCH)
        for start, end in pairwise([0, *(stop.looks(self._rows) if stop else ()), size]):
            edges = sorted({*range(start, end, most), max(start, first), end})
            yield from (order[low:high] for low, high in pairwise(edges))
            self._ran = sorted(order[:end])
            if stop and end < size:
                table = self._table_of(self._that_ran(self._rows))
                self._scorers.finish(table)
                if stop.is_reached(table):
                    self._end_progress()
                    return

    def _end_progress(self) -> None:
        progress = self._stage.progress
        progress.total = progress.done
        if progress.done:
            self._session.listener.progress(progress)

    def _span(self, case: int) -> range:
        return range(case * self._repeats, (case + 1) * self._repeats)

    def _that_ran(self, rows: list[list[Row]]) -> list[list[Row]]:
        """Take the rows of the cases that ran, from each arm's rows of all cases."""
        if len(self._ran) == len(self._cases):
            return rows
        return [[own[n] for case in self._ran for n in self._span(case)] for own in rows]

    def _table_of(self, rows: list[list[Row]]) -> Table:
        cases = [self._cases[n] for n in self._ran]
        return make_table(self._session, self._arms, rows, cases, self._repeats)

    def _call(self, batch: Sequence[int]) -> None:
        """Answer the pending rows case by case, so that a provider's drift hits all arms alike."""
        turns, places = list(range(len(self._arms))), []
        if self._stop is None and self._stage.overlap.one_at_a_time:  # As in a run by hand.
            batch = sorted(batch, key=lambda n: (self._cases[n].file, self._cases[n].position))
        for repeat in range(self._repeats):
            for case in batch:
                n = case * self._repeats + repeat
                places += [(arm, n) for arm in turns if self._rows[arm][n].is_pending]
                if self._sitting.timed:  # The second to ask may find the provider's cache warm.
                    turns.reverse()
        pending = [Job.of(self._arms[arm].caller, self._rows[arm][n]) for arm, n in places]
        for (arm, n), row in zip(places, self._calls.answer(pending), strict=True):
            self._rows[arm][n] = row

    def _score(self, batch: Sequence[int]) -> None:
        spans = [self._span(case) for case in batch]
        cases = [
            _with_strays_as_errors([rows[n] for rows in self._rows for n in span]) for span in spans
        ]
        places = ((rows, n) for span in spans for rows in self._rows for n in span)
        for (rows, n), row in zip(places, self._scorers.score(cases), strict=True):
            rows[n] = row


def _with_strays_as_errors(rows: list[Row]) -> list[Row]:
    """Fail a case's rows whose other thread or task died, unless it does in every arm alike."""
    if not any(row.stray for row in rows):
        return rows
    raised = {(row.arm, row.stray.partition(":")[0]) for row in rows if row.stray}
    return [
        row._replace(output_json=None, errors=(RowError("app", f"{_STRAY}{row.stray}"),))
        if row.stray and any((x.arm, row.stray.partition(":")[0]) not in raised for x in rows)
        else row
        for row in rows
    ]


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


def _count_calls(calls: Calls, arms: Sequence[PreparedArm], rows: Sequence[Sequence[Row]]) -> None:
    for arm, own in zip(arms, rows, strict=True):
        caller = arm.caller
        reused = [row.created for row in own if caller.is_reused(row)]
        calls.made += caller.calls
        calls.cached += len(reused)
        if caller.retry_errors:
            calls.errors_replaced += list(caller.expired.values()).count(RETRIED)
        if reused and min(reused) < caller.started:
            calls.oldest_reused = max(calls.oldest_reused or 0, time.time() - min(reused))
