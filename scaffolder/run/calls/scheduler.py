"""Sends calls to running apps and collects their answers. What a call is for is up to its stage."""

import heapq
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from queue import Empty, SimpleQueue
from typing import Generic, Self, TypeVar

from scaffolder.apps.interface import RunningApp
from scaffolder.apps.messages import Batch, Call
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import counted
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.stage import PARKED, Job, Stage
from scaffolder.run.options import Listener
from scaffolder.run.session import Session
from scaffolder.store.row import Row

AnyStage = TypeVar("AnyStage", bound=Stage)


class Scheduler(Generic[AnyStage]):
    """Starts each caller when it is first needed. Leaving the `with` block ends them all.

    Jobs for one row run one after the other, so the later one finds every response that the two
    share recorded, and never has to wait for it.
    """

    def __init__(self, session: Session, stage: AnyStage) -> None:
        self.stage = stage
        self.running: dict[Caller, RunningApp] = {}
        self._session = session
        self._apps = ExitStack()
        self._inbox = SimpleQueue[Batch]()
        self._callers: dict[str, Caller] = {}
        self._ready: defaultdict[Caller, list[tuple[int, Job]]] = defaultdict(list)
        """For each caller, a heap of the jobs that may be sent, in the order that was asked for."""
        self._delayed: list[tuple[float, int, Job]] = []
        """A heap of the jobs that wait to be sent again, by the time when they are due."""
        self._parked: set[Job] = set()
        """The jobs that their stage keeps back. It is asked for them when nothing else can run."""
        self._in_flight: dict[int, Job] = {}
        self._busy = Counter[Caller]()
        self._ids = count()
        self._interrupted = False
        stage.wake = self._wake

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every caller's process. Calling one again starts a new process."""
        self._apps.close()
        for _ in range(self._inbox.qsize()):
            if (batch := self._inbox.get()).reads:
                self._callers[batch.worker].note_reads(batch.reads)
        for caller in self.running:
            self.stage.ended(caller)
        self.running.clear()

    def start(self, caller: Caller) -> RunningApp:
        """Start a caller if it is not running. Its import is not awaited, so that they overlap."""
        if caller not in self.running:
            self._callers[caller.name] = caller
            host = self.stage.host_for(caller, self._inbox)
            self.running[caller] = self._apps.enter_context(caller.start(host))
        return self.running[caller]

    def wait_ready(self) -> None:
        for app in self.running.values():
            app.wait_ready()

    def answer(self, jobs: Sequence[Job], *, quietly: bool = False) -> list[Row]:
        """Do the jobs, and return their rows in order. Reaching a cap raises `CapReachedError`."""
        if not jobs:
            return []
        for caller in dict.fromkeys(job.caller for job in jobs):
            self.start(caller)
        self.wait_ready()
        if self._inbox.qsize():  # What an import has opened may make even a first call an act.
            self._collect()
        progress = self.stage.progress
        progress.total = max(progress.total, progress.done + len(jobs))
        is_shown = self.stage.shows_progress and not quietly
        listener = self._session.listener if is_shown else Listener()
        self._line_up(jobs)
        with _first_interrupt(self._interrupt):
            self._work(listener)
            self._finish_calls_in_flight()
        if self._interrupted:
            raise KeyboardInterrupt
        if self._delayed or self._parked or any(self._ready.values()):
            raise self._session.budget.reached(progress.total - progress.done)
        listener.progress(progress)
        self.stage.require_health(finished=progress.done == progress.total)
        return [job.row for job in jobs]

    def _line_up(self, jobs: Sequence[Job]) -> None:
        last: dict[str, Job] = {}
        for job in jobs:
            job.place = next(self._ids)
            if before := last.get(job.key):
                before.next = job
            else:
                self._make_ready(job)
            last[job.key] = job

    def _make_ready(self, job: Job) -> None:
        heapq.heappush(self._ready[job.caller], (job.place, job))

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
            may_retry = self._delayed and self.stage.has_room(self._delayed[0][2], 0)
            if not (self._in_flight or may_retry):
                if not self._parked:
                    return
                if self._unpark() or session.budget.exhausted:
                    continue
            else:
                listener.progress(self.stage.progress)
            self._collect()

    def _unpark(self) -> bool:
        jobs = self.stage.unparked()
        self._parked.difference_update(jobs)
        for job in jobs:
            self._make_ready(job)
        return bool(jobs)

    def _finish_calls_in_flight(self) -> None:
        if self._interrupted and self._in_flight:
            self._session.listener.note(
                f"Waiting for {counted(len(self._in_flight), 'call')} in flight, to keep "
                "what is paid for. Press Ctrl-C again to stop at once."
            )
        # The cap on calls has already counted those that were sent.
        if self._interrupted or not self._session.budget.is_out_of_calls:
            for caller in +self._busy:
                self.running[caller].recall()
        while self._in_flight:
            self._collect()

    def _send(self) -> None:
        calls: defaultdict[Caller, list[Call]] = defaultdict(list)
        while self._delayed and self._delayed[0][0] <= time.monotonic():
            self._make_ready(heapq.heappop(self._delayed)[2])
        stage, in_flight, busy = self.stage, self._in_flight, self._busy
        limits, limit = {caller: stage.limit_for(caller) for caller in self.running}, stage.limit
        # A call that waits to be retried keeps its place, so waiting slows the run down.
        while not self._interrupted and len(in_flight) + len(self._delayed) < limit:
            queues = [own for x, own in self._ready.items() if own and busy[x] < limits[x]]
            if not queues or not stage.has_room((queue := min(queues))[0][1], len(in_flight)):
                break
            job, id = heapq.heappop(queue)[1], next(self._ids)
            if stage.settles_uncalled(job):
                self._release(job)
            elif stage.begin(job, id, len(in_flight) + 1, busy[job.caller] + 1):
                in_flight[id] = job
                busy[job.caller] += 1
                calls[job.caller].append(Call(id, job.inputs, job.key))
            else:  # A request has just taken the last of the cap.
                self._make_ready(job)
                break
        for caller, batch in calls.items():
            self.running[caller].submit(batch)

    def _release(self, job: Job) -> None:
        """Let the next job for the row of a finished or parked one be sent."""
        if job.next:
            self._make_ready(job.next)
            job.next = None

    def _collect(self) -> None:
        inbox = self._inbox
        due = self._delayed[0][0] - time.monotonic() if self._delayed else 1
        try:
            batches = [inbox.get(timeout=min(max(due, 0.01), 1))]
        except Empty:
            return
        batches += [inbox.get() for _ in range(inbox.qsize())]
        try:
            faults = [fault for batch in batches for fault in self._receive(batch)]
        finally:
            self.stage.commit()
        if faults:
            raise faults[0]
        self.stage.require_health(finished=False)

    def _receive(self, batch: Batch) -> Iterator[ScaffoldError]:
        """Take in a batch. What must end the run is yielded, so that no paid answer is dropped."""
        caller = self._callers[batch.worker]
        if batch.fault:
            yield batch.fault
        if batch.reads:
            caller.note_reads(batch.reads)
        for id in batch.returned:
            self._busy[caller] -= 1
            self.stage.take_back(job := self._in_flight.pop(id))
            self._make_ready(job)
        for answer in batch.answers:
            job = self._in_flight.pop(answer.id)
            job.company = max(job.company, self._busy[caller])
            self._busy[caller] -= 1
            try:
                delay = self.stage.land(job, answer)
            except ScaffoldError as error:
                yield error
                continue
            if delay is None:
                self._release(job)
            elif delay == PARKED:
                self._parked.add(job)
                self._release(job)
            else:
                heapq.heappush(self._delayed, (time.monotonic() + delay, job.place, job))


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
