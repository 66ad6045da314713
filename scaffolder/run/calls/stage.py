"""What a scheduler's calls are for: how each is paid for, when it is tried again, and its row.

`Stage` suits any caller whose rows are cached. Subclasses say how arms, judges and scorers differ.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Self

from scaffolder.apps.interface import Host
from scaffolder.apps.messages import BYPASSED, Answer, Batch
from scaffolder.models.outcome import Outcome
from scaffolder.models.prices import cost
from scaffolder.models.usage import model_use
from scaffolder.run.calls.call_result import answered_row, blame, was_disturbed_by_waiting
from scaffolder.run.calls.caller import RETRIED, Caller
from scaffolder.run.calls.contested_files import ContestedFiles
from scaffolder.run.calls.health import CallsFailedError, Health
from scaffolder.run.calls.link import Link
from scaffolder.run.calls.pacing import Throttle, retry_delay
from scaffolder.run.exchanges.admission import Admission
from scaffolder.run.exchanges.tape import Tape
from scaffolder.run.options import Progress
from scaffolder.run.session import Session
from scaffolder.store.row import Row, RowError

PARKED = math.inf
"""The delay of a job that is not sent again until its stage's `unparked` lists it."""
_MOST_RESTARTS = 50
"""Of a call that we stopped. Each gets further on what the last one recorded."""


@dataclass(slots=True, eq=False)
class Job:
    """A pending row, and how the attempts at it have gone."""

    caller: Caller
    row: Row
    inputs: Mapping[str, Any]
    key: str
    """Jobs with one key share their models' responses."""
    is_trial: bool = False
    """Whether it is tried only once, whatever goes wrong."""
    place: int = 0
    next: "Job | None" = None
    """The job that waits for this one, as it has the same key."""
    tape: Tape | None = None
    call: int = 0
    """The id of the attempt in flight."""
    number: int | None = None
    """Its place among its caller's calls."""
    attempts: int = 0
    restarts: int = 0
    cuts: int = 0
    """How often the throttle had been cut when it was last sent."""
    company: int = 1
    """The most calls of its caller that were seen in flight with it, itself included."""

    @classmethod
    def of(cls, caller: Caller, row: Row, *, is_trial: bool = False) -> "Job":
        return cls(caller, row, row.case.inputs, row.key, is_trial)


class Stage:
    """All that the scheduler asks about its jobs. Only the scheduler's thread may use it."""

    shows_progress = True

    def __init__(self, session: Session, name: str) -> None:
        self.progress = Progress(name, total=0)
        """Its `total` may be set beforehand, to cover several batches."""
        self.wake: Callable[[], None] = lambda: None
        self.admission = Admission(session, lambda: self.wake())
        self.recorder = self.admission.recorder
        self.calls = 0
        """How many calls have been answered, or stopped on the way."""
        self._session, self._budget = session, session.budget
        self._links: dict[Caller, Link] = {}
        self._files = ContestedFiles()
        self._health: dict[Caller, Health] = {}
        self._answered: set[Caller] = set()
        """The callers whose process has ended its first call."""
        self._last_sent: dict[Caller, int] = {}
        self._parked: dict[Tape, Job] = {}
        self.limit_to(session.options.concurrency)

    def use_batches(self) -> Self:
        """Have new requests to models wait for a batch, if the options ask for that."""
        if self._session.options.batch:
            from scaffolder.run.batches.holding import Holding

            self.admission.holding = Holding(
                self._session, self.progress.stage, self._wants_more_rows
            )
        return self

    def unparked(self) -> list[Job]:
        """List, without waiting, the parked jobs that may go on. Nothing is in flight."""
        assert self.admission.holding is not None
        with self.recorder.lock:
            return [self._parked.pop(tape) for tape in self.admission.holding.released()]

    def limit_to(self, concurrency: int | None) -> None:
        """Set the most calls in flight. With None, that follows the server."""
        self.recorder.throttle = Throttle(concurrency)

    @property
    def limit(self) -> int:
        return self.recorder.throttle.limit

    def limit_for(self, caller: Caller) -> float:
        """Say how many of one caller's calls may be in flight. Its first goes alone."""
        return math.inf if caller in self._answered else 1

    def host_for(self, caller: Caller, inbox: SimpleQueue[Batch]) -> Host:
        caller.begin()
        self._health[caller] = Health(caller.name, has_worked=caller.has_worked)
        self._links[caller] = Link(self._session, caller, self.admission, self._files, inbox)
        return self._links[caller]

    def ended(self, caller: Caller) -> None:
        """Learn that a caller's processes have ended."""
        self._note_setup(caller)
        link = self._links.pop(caller)
        self._answered.discard(caller)
        caller.end(link.files_read)
        self.commit()
        if self.admission.holding:
            self.admission.holding.finish()

    def has_room(self, job: Job, in_flight: int) -> bool:
        """Tell whether the caps make this job worth starting now."""
        if not self._budget.has_cap or self._may_be_free(job) or (job.tape and job.tape.is_prepaid):
            return True
        return self._budget.room(in_flight, self._width, self.progress.stage) >= 1

    def settles_uncalled(self, job: Job) -> bool:
        """Give a job an error in place of a call, if calling would be useless or unsafe."""
        health = self._health[job.caller]
        tape = job.tape = job.tape or self._new_tape(job)
        error = health.given_up if job.number is None else None
        if tape.effects and (act := next((x for x in tape.effects if not x.key), None)):
            error = _unfinished(f"it had already used {act.address}")
        if error is None:
            return False
        self._conclude(job, job.row._replace(errors=(error,)))
        return True

    def begin(self, job: Job, call: int, crowd: int, company: int) -> bool:
        """Prepare a job that is about to be sent. Return False if the cap has no room for it."""
        tape, health, width = job.tape, self._health[job.caller], self._width
        assert tape is not None
        claims = int(not tape.is_prepaid and self._budget.claim(width))
        if not (claims or tape.is_prepaid or self._may_be_free(job)):
            return False
        if job.number is None:
            job.number, health.sent = health.sent, health.sent + 1
        job.call, job.company, job.cuts = call, company, self.recorder.throttle.cuts
        self._last_sent[job.caller] = call
        tape.send_again(width, claims, crowd)
        tape.is_patient = self._session.options.patient and not (job.is_trial or health.given_up)
        if self.admission.holding:
            self.admission.holding.allow(tape, job.caller, job.key, job.place)
        self._links[job.caller].open(call, tape)
        return True

    def take_back(self, job: Job) -> None:
        """Undo `begin` for a job that was recalled before it began."""
        assert job.tape is not None
        self._links[job.caller].close(job.call)
        self._budget.correct(job.tape.claims * job.tape.width, ())
        self.recorder.forget_acts(job.tape)

    def land(self, job: Job, answer: Answer) -> float | None:
        """Take a call's answer. Return the seconds until it is sent again, or None if done."""
        caller, tape, link = job.caller, job.tape, self._links[job.caller]
        assert tape is not None
        with self.recorder.lock:
            may_repeat = link.may_repeat(job.call)
            link.close(job.call)
            self._answered.add(caller)
            job.company = max(job.company, 1 + (self._last_sent[caller] != job.call))
            tape.talk = answer.talk
            self._charge(job, answer, tape)
            was_stopped = answer.ended_as("stopped") or was_disturbed_by_waiting(answer, tape)
            if self.admission.holding and self.admission.holding.is_holding(tape):
                return self._park(job, tape) if may_repeat else self._restart(job, tape, False)
            if was_stopped and not tape.is_futile:
                return self._restart(job, tape, may_repeat)
            outcome = blame(answer, tape, caller.model or None)
            row = self._row_of(job, answer, outcome)
            self._learn_from(job, answer, outcome, row)
            if row.errors and outcome.kind == "refused":
                raise CallsFailedError(f"a call to {caller.name} failed", outcome, row.errors[0])
            delay = self._retry_delay(job, answer, outcome) if caller.may_retry(tape) else None
            if delay is not None:
                return delay
            log = answer.log and self._session.secrets.redact(answer.log)
            self._health[caller].record(job.number or 0, outcome, row.error, log)
            self._conclude(job, self._finished(job, row, log))
            holding = self.admission.holding
            is_first = bool(holding and holding.concluded(tape, worked=not row.errors))
        if holding and not row.errors:
            self._rehearse(job, tape, is_first=is_first)
        return None

    def commit(self) -> None:
        self._session.traces.commit()
        self._session.cache.commit()
        self.progress.cost = self._budget.spent_on(self.progress.stage)

    def require_health(self, *, finished: bool) -> None:
        """Raise if the run must stop because a caller never works."""

    @property
    def _width(self) -> int:
        """Return what one call takes from the cap on calls."""
        return 1

    def _may_be_free(self, job: Job) -> bool:
        """Tell whether a call may pay for nothing. It then meets the caps only if it does pay."""
        return False

    def _new_tape(self, job: Job) -> Tape:
        caller = job.caller
        # An error that came from a bad response would only be repeated by replaying it.
        is_retried = caller.has_only_failed or caller.expired.get(job.key) == RETRIED
        own = f"{self._session.token} {caller.name} {job.place}"
        return Tape(job.key, own, since=caller.started if is_retried else 0)

    def _row_of(self, job: Job, answer: Answer, outcome: Outcome) -> Row:
        assert job.tape is not None
        return answered_row(job.row, answer, outcome, job.tape, job.caller, self._session.secrets)

    def _finished(self, job: Job, row: Row, log: str) -> Row:
        """Add to a row whatever is stored only for the attempt that counts."""
        return row

    def _is_kept(self, job: Job, row: Row) -> bool:
        return not row.errors

    def _note_setup(self, caller: Caller) -> None:
        if setup := next(iter(self._links[caller].setups.values()), None):
            caller.setup = [entry.exchange for entry in setup.as_the_app_saw_it]

    def _wants_more_rows(self, caller: Caller) -> bool:
        """Tell whether it takes more finished rows to know how a caller may be called."""
        return False

    def _rehearse(self, job: Job, tape: Tape, *, is_first: bool) -> None:
        """Learn from a call that worked whether others like it can wait for a batch."""

    def _park(self, job: Job, tape: Tape) -> float:
        assert self.admission.holding is not None
        tape.is_prepaid |= bool(tape.paid)
        tape.counted.update(entry.exchange.key for entry in (*tape.entries, *tape.asides))
        self.admission.holding.park(tape)
        self._parked[tape] = job
        return PARKED

    def _restart(self, job: Job, tape: Tape, may_repeat: bool) -> float | None:
        """Have a call that we stopped sent again, unless that would act on the world twice."""
        job.restarts += 1
        why = tape.unfinishable or (None if may_repeat else "it may already have acted")
        if why is None and job.restarts > _MOST_RESTARTS:
            why = "its requests were held back too often"
        # After a cap the run ends, and the next one decides.
        if why is None or self._budget.exhausted:
            return 0
        self._conclude(job, job.row._replace(errors=(_unfinished(why),)))
        return None

    def _charge(self, job: Job, answer: Answer, tape: Tape) -> None:
        """Count a call against the caps, unless replay answered it in full."""
        budget, caller, stage = self._budget, job.caller, self.progress.stage
        was_stopped, paid = answer.ended_as("stopped", "user"), tape.paid_requests
        self.calls += 1
        caller.is_observed = caller.is_observed or bool(tape.requests or tape.paid_by_the_app)
        is_unseen = BYPASSED in caller.routes or not (caller.is_observed or was_stopped)
        if caller.is_observed:
            budget.note_model_seen(caller.name)
        if not (is_unseen and caller.model):
            budget.correct(tape.claims * tape.width, paid)
        elif caller.may_pay_unseen and not answer.failure:
            budget.note_unseen_call(caller.name, may_be_free=caller.shows_every_request)
        if paid:
            budget.note_call(stage, cost(paid, caller.model))
        if paid or is_unseen:
            caller.calls += max(tape.claims, not tape.is_prepaid)
            caller.paid_rows.add(job.key)
        elif tape.entries and not (was_stopped or tape.is_prepaid):
            self.progress.replayed += 1

    def _learn_from(self, job: Job, answer: Answer, outcome: Outcome, row: Row) -> None:
        """Tell the cache and the throttle how a call went."""
        caller, tape, throttle = job.caller, job.tape, self.recorder.throttle
        assert tape is not None
        new = tape.requests if tape.is_prepaid else tape.paid_by_the_app
        if row.usage.version and model_use(caller.model, new).answered:
            caller.cache.saw(caller.model, row.usage.version)
        # A crash wastes every call in flight.
        if answer.ended_as("timeout", "crashed") or (row.errors and outcome.is_overload):
            throttle.pushed_back(job.cuts)
        elif not row.errors:
            strain = max(answer.seconds / self._session.options.timeout, tape.strain)
            asked = bool(tape.entries)
            throttle.answered(tape.crowd, strain, tape.latency, job.cuts, asked=asked)

    def _retry_delay(self, job: Job, answer: Answer, outcome: Outcome) -> float | None:
        tape = job.tape
        if outcome.kind == "fine" or answer.ended_as("timeout") or not (tape and tape.is_patient):
            return None
        job.attempts += 1
        if self._health[job.caller].given_up:
            return None
        return retry_delay(outcome, max([job.attempts, *tape.failures.values()]))

    def _conclude(self, job: Job, row: Row) -> None:
        caller = job.caller
        if self._is_kept(job, row):
            row = caller.keep(row)
        elif caller.generation and not job.is_trial:
            caller.unanswered[job.key] = row
        caller.called.add(job.key)
        assert job.tape is not None
        job.tape.answered_by = job.call
        job.row, job.tape = row, None
        self.progress.done += 1
        self.progress.errors += bool(row.errors)


def _unfinished(why: str) -> RowError:
    return RowError("unfinished", f"the call was cut short and not made again, as {why}")
