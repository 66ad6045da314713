"""Sending calls to workers, and storing each answer before another call takes its place."""

import heapq
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from queue import Empty
from typing import Any

from scaffolder.apps.messages import Ask, Batch, Call, Decision, Response
from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.errors import ScaffoldError
from scaffolder.models.requests import Request
from scaffolder.phrases import counted
from scaffolder.run.call_result import CallResult, call_result
from scaffolder.run.caller import Caller
from scaffolder.run.options import Progress
from scaffolder.run.pacing import CallsFailedError, Health, Throttle, retry_delay
from scaffolder.run.session import Session
from scaffolder.store.table import RowError


@dataclass(slots=True)
class Job:
    caller: Caller
    key: str
    inputs: Mapping[str, Any]
    number: int = 0
    """Its place among its caller's calls."""
    attempts: int = 0
    cuts: int = 0
    """How often the throttle had been cut when it was last sent."""
    claimed: int = 1
    """What its last attempt took from the budget."""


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


class Dispatcher:
    """One pass over some jobs, which are drawn as they are needed. `progress.total` counts them."""

    def __init__(
        self,
        session: Session,
        group: WorkerGroup,
        callers: Sequence[Caller],
        jobs: Iterator[Job],
        progress: Progress,
    ) -> None:
        self._session, self._group, self._jobs, self._progress = session, group, jobs, progress
        self._callers = {caller.name: caller for caller in callers}
        self._health = {caller: Health(caller) for caller in callers}
        self._throttle = Throttle(session.options)
        self._in_flight: dict[int, Job] = {}
        self._delayed: list[tuple[float, int, Job]] = []
        """A heap of the jobs that wait to be sent again, by the time when they are due."""
        self._ids = count()
        self._cost_before = session.budget.cost_at_most or 0
        self._interrupted = False

    def run(self) -> None:
        """Return once every job is in the cache or in its caller's `unanswered`."""
        with _first_interrupt(self._interrupt):
            self._work()
            if self._interrupted and self._in_flight:
                self._session.listener.note(
                    f"Waiting for {counted(len(self._in_flight), 'call')} in flight, to keep "
                    "what is paid for. Press Ctrl-C again to stop at once."
                )
            self._finish_calls_in_flight()
        if self._interrupted:
            raise KeyboardInterrupt
        progress = self._progress
        if progress.done < progress.total:
            self._require_health(finished=False)
            raise self._session.budget.reached(progress.total - progress.done)
        self._session.listener.progress(progress)
        self._require_health(finished=True)
        for caller in self._callers.values():
            caller.refresh()

    def _interrupt(self) -> None:
        self._interrupted = True
        self._group.inbox.put(Batch(next(iter(self._callers)), ()))  # It ends the wait for answers.

    def _work(self) -> None:
        """Send and collect until the jobs are done, a cap is reached or Ctrl-C is pressed."""
        progress, budget = self._progress, self._session.budget
        while progress.done < progress.total and not (self._interrupted or budget.exhausted):
            self._session.listener.progress(progress)
            self._send()
            while self._session.preloads:
                self._session.preloads.pop()()
            if not (self._in_flight or (self._delayed and self._room() >= 1)):
                return
            self._collect()

    def _finish_calls_in_flight(self) -> None:
        for name in {job.caller.name for job in self._in_flight.values()}:
            self._group.workers[name].recall()
        while self._in_flight:
            self._collect()

    @property
    def _width(self) -> int:
        return self._session.budget.width if any(caller.is_arm for caller in self._health) else 1

    def _room(self) -> float:
        return self._session.budget.room(len(self._in_flight), self._width, self._progress.stage)

    def _send(self) -> None:
        calls: defaultdict[str, list[Call]] = defaultdict(list)
        in_flight, budget, width = len(self._in_flight), self._session.budget, self._width
        for _ in range(int(min(self._throttle.limit - in_flight, self._room()))):
            if (job := self._next_job()) is None:
                break
            if not budget.claim(1, width):  # A worker has just taken the last, to repeat a call.
                self._delay(job, 0)
                break
            job.attempts += 1
            job.cuts, job.claimed = self._throttle.cuts, width
            job.caller.calls += 1
            self._in_flight[id := next(self._ids)] = job
            calls[job.caller.name].append(Call(id, job.inputs))
        for name, batch in calls.items():
            worker = self._group.workers[name]
            worker.claim = partial(budget.claim, width=width)
            worker.admit = partial(self._admit, self._callers[name].model)
            worker.submit(batch)

    def _admit(self, model: str, ask: Ask) -> Decision:
        settle = self._session.budget.admit(ask.request, model)
        if not callable(settle):
            return settle

        def settle_and_wake(request: Request | None, response: Response | None) -> None:
            settle(request, response)
            for worker in list(self._group.workers.values()):
                worker.wake()

        return settle_and_wake

    def _delay(self, job: Job, seconds: float) -> None:
        heapq.heappush(self._delayed, (time.monotonic() + seconds, next(self._ids), job))

    def _next_job(self) -> Job | None:
        if self._delayed and self._delayed[0][0] <= time.monotonic():
            return heapq.heappop(self._delayed)[2]
        # A call that waits to be retried keeps its place, so waiting slows the run down.
        if self._delayed and len(self._in_flight) + len(self._delayed) >= self._throttle.limit:
            return None
        for job in self._jobs:
            health = self._health[job.caller]
            if health.given_up is None:
                job.number = health.sent
                health.sent += 1
                return job
            self._leave_unanswered(job, health.given_up)
        return None

    def _collect(self) -> None:
        inbox = self._group.inbox
        due = self._delayed[0][0] - time.monotonic() if self._delayed else 1
        try:
            batches = [inbox.get(timeout=min(max(due, 0.01), 1))]
        except Empty:
            return
        batches += [inbox.get() for _ in range(inbox.qsize())]
        try:
            faults = [self._receive(batch) for batch in batches]
        finally:
            self._session.cache.commit()
        cost = self._session.budget.cost_at_most
        self._progress.cost = None if cost is None else cost - self._cost_before
        if fault := next(filter(None, faults), None):
            raise fault
        self._require_health(finished=False)

    def _receive(self, batch: Batch) -> ScaffoldError | None:
        """Store a batch. What must end the run is returned, so that no paid answer is dropped."""
        caller, cache, fault = self._callers[batch.worker], self._session.cache, batch.fault
        if batch.reads and caller.outside:
            known = caller.generation.reads
            cache.add_reads(caller.generation, caller.outside.newly_read(batch.reads, known))
        for id in batch.returned:
            self._delay(self._in_flight.pop(id), 0)
        kept = []
        for answer in batch.answers:
            job = self._in_flight.pop(answer.id)
            if caller.is_arm:
                self._session.budget.correct(job.claimed, answer.requests)
            if answer.failure and answer.failure.kind == "stopped":
                self._delay(job, 0)
                continue
            result = call_result(answer, caller.model, self._session.secrets)
            if answer.failure and answer.failure.kind == "crashed":
                self._throttle.pushed_back(job.cuts)  # A crash wastes every call in flight.
            self._account(job, result, observed=bool(answer.requests))
            if result.outcome.kind == "refused":
                fault = fault or CallsFailedError(f"a call to {caller.name} failed", result)
            elif self._conclude(job, result):
                kept.append((job.key, result.stored, result.output))
        cache.add(caller.generation, kept)
        return fault

    def _account(self, job: Job, result: CallResult, *, observed: bool) -> None:
        outcome, stored, output, timed_out = result
        unseen = output is not None and not observed
        self._session.budget.note_call(self._progress.stage, stored.cost, unseen=unseen)
        if stored.snapshot:
            self._session.cache.saw(job.caller.model, stored.snapshot)
        if outcome.rate_limited or timed_out:
            self._throttle.pushed_back(job.cuts)
        elif output is not None:
            self._throttle.answered(stored.seconds or 0)

    def _conclude(self, job: Job, result: CallResult) -> bool:
        """True if the result is to be cached. Else the job is retried, now or in the next run."""
        outcome, stored, output, timed_out = result
        health = self._health[job.caller]
        may_retry = self._session.options.patient and not timed_out and not health.given_up
        if (
            output is None
            and may_retry
            and (delay := retry_delay(outcome, job.attempts)) is not None
        ):
            self._delay(job, delay)
            return False
        health.record(job.number, result)
        # If the app's own errors were tried again, an arm that crashes would come to look sound.
        if output is not None or (job.caller.is_arm and outcome.kind in ("app", "rejected")):
            self._progress.done += 1
            self._progress.errors += output is None
            return True
        error = RowError(result.fault, stored.error or "", detail=stored.detail or "")
        self._leave_unanswered(job, error)
        return False

    def _leave_unanswered(self, job: Job, error: RowError) -> None:
        job.caller.unanswered[job.key] = error
        self._progress.done += 1
        self._progress.errors += 1

    def _require_health(self, *, finished: bool) -> None:
        for health in self._health.values():
            if fault := health.fault(finished=finished):
                raise fault
