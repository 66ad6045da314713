"""Sending calls to running apps, and storing each row before another call takes its place."""

import heapq
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from queue import Empty

from scaffolder.apps.interface import Inbox, RunningApp
from scaffolder.apps.messages import Answer, Ask, Batch, Call, Decision
from scaffolder.errors import ScaffoldError
from scaffolder.models.outcome import Outcome
from scaffolder.models.prices import cost
from scaffolder.models.usage import model_use
from scaffolder.phrases import counted
from scaffolder.run.call_result import answered_row, blame
from scaffolder.run.caller import RETRIED, Caller, Stage
from scaffolder.run.options import Listener, Progress
from scaffolder.run.pacing import CallsFailedError, Health, Throttle, retry_delay
from scaffolder.run.replay import CallRecord, Recorder
from scaffolder.run.session import Session
from scaffolder.store.row import Row, TraceOnDisk
from scaffolder.store.traces import Trace

_QUEUED_SCORES = 256


@dataclass(slots=True)
class _Job:
    """A pending row, and how the attempts at it have gone."""

    caller: Caller
    row: Row
    record: CallRecord | None = None
    """The requests of the attempt in flight."""
    number: int = 0
    """Its place among its caller's calls."""
    attempts: int = 0
    cuts: int = 0
    """How often the throttle had been cut when it was last sent."""


class Dispatcher(ExitStack):
    """Makes the calls of one stage of a run: the app's, the judge's or the scorers'.

    It starts each caller when it is first needed. Leaving the `with` block ends them all.
    """

    def __init__(self, session: Session, stage: Stage) -> None:
        super().__init__()
        self._session, self._stage, options = session, stage, session.options
        self.running: dict[Caller, RunningApp] = {}
        self.progress = Progress(stage, total=0)
        """Its `total` may be set beforehand, to cover several batches."""
        self._inbox = Inbox()
        self._callers: dict[str, Caller] = {}
        self._health: dict[Caller, Health] = {}
        self.round: int | None = None
        """What the rows that it answers are marked with."""
        self.first_calls: dict[Caller, Row | None] = {}
        """Each arm's first call, which goes alone. None while it is in flight."""
        self.recorder = Recorder(session, self._wake, records=stage != "judge")
        self.limit_to(_QUEUED_SCORES if stage == "scorer" else options.concurrency)
        self._unsent: deque[_Job] = deque()
        self._in_flight: dict[int, _Job] = {}
        self._delayed: list[tuple[float, int, _Job]] = []
        """A heap of the jobs that wait to be sent again, by the time when they are due."""
        self._ids = count()
        self._patient = options.patient
        self._interrupted = False

    def limit_to(self, concurrency: int | None) -> None:
        """Set the most calls in flight. With None, that adapts."""
        self._throttle = Throttle(concurrency, self._session.options.timeout)

    def close(self) -> None:
        """End every caller's process. Calling one again starts a new process."""
        super().close()
        self.running.clear()
        self.first_calls.clear()
        self._inbox = Inbox()

    def start(self, caller: Caller) -> None:
        """Start a caller if it is not running. This does not wait, so that slow imports overlap."""
        if caller not in self.running:
            self._callers[caller.name] = caller
            self._health[caller] = Health(caller.name, has_worked=caller.has_worked)
            app = self.running[caller] = self.enter_context(caller.start(self._inbox))
            app.admit = partial(self._admit, caller)
            app.claim = partial(self._claim_again, caller)

    def wait_ready(self) -> None:
        for app in self.running.values():
            app.wait_ready()

    def answer(self, pending: Sequence[tuple[Caller, Row]], *, trial: bool = False) -> list[Row]:
        """Call for each pending row, and return the rows in the same order.

        A `trial` is silent and is not retried. Reaching a cap raises `CapReachedError`.
        """
        if not pending:
            return []
        for caller in dict.fromkeys(caller for caller, _ in pending):
            self.start(caller)
        self.wait_ready()
        jobs, progress = [_Job(caller, row) for caller, row in pending], self.progress
        progress.total = max(progress.total, progress.done + len(jobs))
        listener = Listener() if trial or self._stage == "scorer" else self._session.listener
        self._unsent.extend(jobs)
        self._patient = self._session.options.patient and not trial
        with _first_interrupt(self._interrupt):
            self._work(listener)
            self._finish_calls_in_flight()
        if self._interrupted:
            raise KeyboardInterrupt
        if self._unsent or self._delayed:
            raise self._session.budget.reached(progress.total - progress.done)
        listener.progress(progress)
        self._require_health(finished=progress.done == progress.total)
        return [job.row for job in jobs]

    def _admit(self, caller: Caller, ask: Ask) -> Decision:
        job = self._in_flight.get(ask.call)
        # A thread of the app may go on asking after its call has returned.
        record = (job and job.record) or CallRecord(f"after {time.time()}", is_covered=True)
        caller.is_observed = True
        return self.recorder.admit(caller, record, ask)

    def _claim_again(self, caller: Caller, interrupted: int) -> int:
        """Say how many interrupted calls may be sent again. Observed ones count if they pay."""
        if caller.is_observed or self._stage == "scorer":
            return interrupted
        granted = self._session.budget.claim(interrupted, self._width)
        caller.calls += granted
        return granted

    def _wake(self) -> None:
        for app in list(self.running.values()):
            app.wake()

    def _interrupt(self) -> None:
        self._interrupted = True
        self._inbox.put(Batch(next(iter(self._callers)), ()))  # It ends the wait for answers.

    def _work(self, listener: Listener) -> None:
        """Send and collect until the jobs are done, a cap is reached or Ctrl-C is pressed."""
        session = self._session
        while not (self._interrupted or session.budget.exhausted):
            self._send()
            while session.preloads:
                session.preloads.pop()()
            if not (self._in_flight or (self._delayed and self._may_send(self._delayed[0][2]))):
                return
            listener.progress(self.progress)
            self._collect()

    def _finish_calls_in_flight(self) -> None:
        if self._interrupted and self._in_flight:
            self._session.listener.note(
                f"Waiting for {counted(len(self._in_flight), 'call')} in flight, to keep "
                "what is paid for. Press Ctrl-C again to stop at once."
            )
        for caller in {job.caller for job in self._in_flight.values()}:
            self.running[caller].recall()
        while self._in_flight:
            self._collect()

    @property
    def _width(self) -> int:
        """Return what one call takes from the cap on calls."""
        return self._session.budget.width if self._stage == "app" else 1

    def _may_be_free(self, job: _Job) -> bool:
        """Tell whether a call may pay for nothing. It then meets the caps only if it does pay."""
        if self._stage != "app":
            return self._stage == "scorer"
        return self._session.budget.has_cap and self._session.traces.responses.has_any(job.row.key)

    def _may_send(self, job: _Job) -> bool:
        if self._stage == "app" and self.first_calls.get(job.caller, job.row) is None:
            return False
        budget = self._session.budget
        return (
            self._may_be_free(job)
            or budget.room(len(self._in_flight), self._width, self._stage) >= 1
        )

    def _send(self) -> None:
        calls: defaultdict[Caller, list[Call]] = defaultdict(list)
        budget, width = self._session.budget, self._width
        while len(self._in_flight) < self._throttle.limit and (job := self._next_job()):
            caller, row = job.caller, job.row
            claims = 0 if self._may_be_free(job) else 1
            if claims and not budget.claim(1, width):  # A request has just taken the last.
                self._delay(job, 0)
                break
            # An error that came from a bad response would only be repeated by replaying it.
            is_retried = caller.has_only_failed or caller.expired.get(row.key) == RETRIED
            since = caller.started if is_retried else 0
            filed_under = f"scorer {row.key}" if self._stage == "scorer" else row.key
            job.record = CallRecord(filed_under, width, claims, bool(claims), since)
            job.attempts += 1
            job.cuts = self._throttle.cuts
            self.first_calls.setdefault(caller, None)
            self._in_flight[id := next(self._ids)] = job
            calls[caller].append(Call(id, row.case.inputs))
        for caller, batch in calls.items():
            self.running[caller].submit(batch)

    def _delay(self, job: _Job, seconds: float) -> None:
        heapq.heappush(self._delayed, (time.monotonic() + seconds, next(self._ids), job))

    def _next_job(self) -> _Job | None:
        if self._delayed and self._delayed[0][0] <= time.monotonic():
            return heapq.heappop(self._delayed)[2] if self._may_send(self._delayed[0][2]) else None
        # A call that waits to be retried keeps its place, so waiting slows the run down.
        if self._delayed and len(self._in_flight) + len(self._delayed) >= self._throttle.limit:
            return None
        while self._unsent and self._may_send(self._unsent[0]):
            job = self._unsent.popleft()
            health = self._health[job.caller]
            if health.given_up is None:
                job.number = health.sent
                health.sent += 1
                return job
            self._conclude(job, job.row._replace(errors=(health.given_up,)))
        return None

    def _collect(self) -> None:
        inbox, budget = self._inbox, self._session.budget
        due = self._delayed[0][0] - time.monotonic() if self._delayed else 1
        try:
            batches = [inbox.get(timeout=min(max(due, 0.01), 1))]
        except Empty:
            return
        batches += [inbox.get() for _ in range(inbox.qsize())]
        try:
            faults = [fault for batch in batches for fault in self._receive(batch)]
        finally:
            self._session.traces.commit()
            self._session.cache.commit()
        self.progress.cost = budget.spent_on(self._stage)
        if faults:
            raise faults[0]
        self._require_health(finished=False)

    def _receive(self, batch: Batch) -> Iterator[ScaffoldError]:
        """Store a batch. What must end the run is yielded, so that no paid answer is dropped."""
        caller = self._callers[batch.worker]
        if batch.fault:
            yield batch.fault
        if batch.reads:
            caller.note_reads(batch.reads)
        for id in batch.returned:
            self._delay(self._landed(id)[0], 0)
        for answer in batch.answers:
            job, record = self._landed(answer.id)
            self._charge(job, answer, record)
            if answer.ended_as("stopped"):
                self._delay(job, 0)
                continue
            outcome, secrets = blame(answer, caller.model or None), self._session.secrets
            row = answered_row(job.row, answer, outcome, caller.model, secrets)
            log = answer.log and secrets.redact(answer.log)
            self._learn_from(job, answer, outcome, row, record)
            if row.errors and outcome.kind == "refused":
                yield CallsFailedError(f"a call to {caller.name} failed", outcome, row.errors[0])
            elif (delay := self._retry_delay(job, answer, outcome)) is not None:
                self._delay(job, delay)
            else:
                if self._stage != "scorer":
                    self._health[caller].record(job.number, outcome, row.error, log)
                self._conclude(job, self._with_trace(row, record, log))

    def _landed(self, id: int) -> tuple[_Job, CallRecord]:
        """Take a call out of those in flight."""
        job = self._in_flight.pop(id)
        record, job.record = job.record or CallRecord(job.row.key), None
        if self.first_calls.get(job.caller) is None:
            self.first_calls[job.caller] = job.row
        return job, record

    def _charge(self, job: _Job, answer: Answer, record: CallRecord) -> None:
        """Count a call, unless replay answered it in full."""
        budget, caller = self._session.budget, job.caller
        was_stopped = answer.ended_as("stopped")
        is_seen = answer.requests or record.exchanges or was_stopped or caller.is_observed
        is_unseen = answer.may_lack_requests or not is_seen
        if is_unseen and self._stage != "scorer":
            budget.note_call(self._stage, None, unseen=not answer.failure and caller.may_pay_unseen)
        elif self._stage != "judge":
            budget.correct(record.claims * record.width, record.paid)
        if record.paid:
            budget.note_call(self._stage, cost(record.paid, caller.model), unseen=False)
        if record.paid or is_unseen:
            caller.calls += max(record.claims, 1)
            caller.paid_rows.add(job.row.key)
        elif record.exchanges and not was_stopped:
            self.progress.replayed += 1

    def _with_trace(self, row: Row, record: CallRecord, log: str) -> Row:
        """Store an arm's trace, and give its row the time and the age that replay would hide."""
        if self._stage != "app":
            return row
        if not (record.exchanges or log):
            return row._replace(round=self.round)
        traces, seconds = self._session.traces, (row.usage.seconds or 0) + record.replayed_seconds
        return row._replace(
            usage=row.usage._replace(seconds=seconds),
            created=record.oldest_response or row.created,
            round=self.round,
            stored_trace=TraceOnDisk(traces.read, traces.add(Trace(record.exchanges, log))),
        )

    def _learn_from(
        self, job: _Job, answer: Answer, outcome: Outcome, row: Row, record: CallRecord
    ) -> None:
        """Tell the cache, the health and the throttle how a call went."""
        caller, version = job.caller, row.usage.version
        if version and model_use(caller.model, record.paid).answered:
            caller.cache.saw(caller.model, version)
        if self._stage == "app" and answer.requests and not row.errors:
            self._health[caller].record_models(caller.model, answer.requests)
        # A crash wastes every call in flight.
        if outcome.rate_limited or answer.ended_as("timeout", "crashed"):
            self._throttle.pushed_back(job.cuts)
        elif not row.errors:
            self._throttle.answered(answer.seconds)

    def _retry_delay(self, job: _Job, answer: Answer, outcome: Outcome) -> float | None:
        if (
            outcome.kind == "fine"
            or answer.ended_as("timeout")
            or self._health[job.caller].given_up
        ):
            return None
        return retry_delay(outcome, job.attempts) if self._patient else None

    def _conclude(self, job: _Job, row: Row) -> None:
        # If the app's own errors were tried again, an arm that crashes would come to look sound.
        if not row.errors or (self._stage == "app" and row.errors[0].kind == "app"):
            row = job.caller.keep(row)
        elif job.caller.generation:
            job.caller.unanswered[row.key] = row
        if self.first_calls.get(job.caller) is job.row:
            self.first_calls[job.caller] = row
        job.caller.called.add(row.key)
        job.row = row
        self.progress.done += 1
        self.progress.errors += bool(row.errors)

    def _require_health(self, *, finished: bool) -> None:
        """Stop the run for an arm that never works. Such a judge only spoils its column."""
        for health in self._health.values() if self._stage == "app" else ():
            health.require_working(finished=finished)


@contextmanager
def _first_interrupt(handle: Callable[[], None]) -> Iterator[None]:
    """Call `handle` on the first Ctrl-C. The second raises `KeyboardInterrupt` as usual."""
    usual = signal.default_int_handler
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def once(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        handle()

    signal.signal(signal.SIGINT, once)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
