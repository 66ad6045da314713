"""The stage that calls the arms. Its rows have traces, and act on the world once in a round."""

import os
from collections.abc import Sequence

from scaffolder.apps.messages import Answer
from scaffolder.models.exchange import TOOL
from scaffolder.models.outcome import Outcome
from scaffolder.run.calls.call_result import clean, short_digest
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.overlap import FIRST_ROWS, Overlap
from scaffolder.run.calls.stage import Job, Stage
from scaffolder.run.exchanges.tape import Tape
from scaffolder.run.session import Session
from scaffolder.store.cache import Round
from scaffolder.store.row import Row, RowError, TraceOnDisk
from scaffolder.store.traces import Trace


class ArmStage(Stage):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "app")
        is_trial_costly = bool(session.options.batch or session.experiment.app.build)
        self.overlap = Overlap(is_trial_costly=is_trial_costly)
        self.has_disowned_a_row = False
        self._round: Round | None = None
        self._deleted: list[bytes] = []
        self._borrowed: dict[tuple[Caller, str], dict[str, bytes]] = {}
        """For each row that may be redone, its tape's `borrowed`."""

    def begin_round(self, round: Round) -> None:
        self._round, self.admission.round_began = round, round.began

    def expect_again(self, caller: Caller, rows: Sequence[Row]) -> None:
        """Learn that some rows may be redone, in a new process that has not yet logged in."""
        done = [row for row in rows if self._round and row.round == self._round.id]
        exchanges = (each for row in done if row.usage.is_live for each in row.exchanges)
        sent = {x.identity: x.key for x in exchanges if x.task == TOOL and x.response}
        self._borrowed |= {(caller, row.key): sent for row in done}

    @property
    def limit(self) -> int:
        # The run's first call goes alone, also if each arm has other rows left from a stopped run.
        if not self._answered or any(map(self.overlap.takes_turns, self._links)):
            return 1
        is_acting = any(link.is_acting for link in self._links.values())
        return 1 if is_acting and self.overlap.guards_unchecked else super().limit

    def limit_for(self, caller: Caller) -> float:
        overlap, left = self.overlap, self.progress.total - self.progress.done
        if overlap.due and self.limit > 1 and left > FIRST_ROWS * len(self._links):
            # Starting the app once more may rebuild what a call in flight is reading.
            if any(link.is_busy for link in self._links.values()):
                return 0
            for each in overlap.due:
                self._note_setup(each)
            overlap.try_out_those_due()
        return super().limit_for(caller) if overlap.allows(caller) else 1

    def ended(self, caller: Caller) -> None:
        self._retire_deleted()
        super().ended(caller)

    def require_health(self, *, finished: bool) -> None:
        guard = self._session.guard
        if finished or not guard.explores:
            guard.require_none_refused()
        for health in () if guard.has_refused else self._health.values():
            health.require_working(finished=finished)

    @property
    def _width(self) -> int:
        return self._budget.width

    def _may_be_free(self, job: Job) -> bool:
        # One that could not be called again must not be stopped half way by the cap on calls.
        caller = job.caller
        if caller.has_open_route or self.overlap.has_acted_unrecorded(caller):
            return False
        # Nor is it worth starting to use a service, once the arm's requests have proved to be new.
        if job.number is None and caller.paid_rows and "service" in caller.routes:
            return False
        return self._budget.has_cap and self._session.traces.responses.has_any(job.key)

    def _new_tape(self, job: Job) -> Tape:
        tape, round = super()._new_tape(job), self._round
        tape.case = job.row.case.key
        if round:
            tape.own = f"{round.token} {job.caller.name} {job.key}"
            tape.effects = self._session.traces.effects.of(tape.own)
            tape.borrowed = self._borrowed.get((job.caller, job.key), tape.borrowed)
            if round.timed:  # Another arm's or another day's response says nothing of the time.
                tape.row = tape.own
        return tape

    def _wants_more_rows(self, caller: Caller) -> bool:
        return self.overlap.wants_more_rows(caller)

    def _rehearse(self, job: Job, tape: Tape, *, is_first: bool) -> None:
        from scaffolder.run.batches.suitability import is_steady, require_restartable

        caller, holding = job.caller, self.admission.holding
        assert holding is not None
        hosts = holding.untried_hosts(caller, tape)
        if not (is_first or (hosts and caller.may_stop(tape))):
            return
        self._note_setup(caller)
        self.commit()
        if is_first:
            require_restartable(self._session, caller, job.row)
        are_steady = is_first or is_steady(self._session, caller, job.row)
        holding.note_hosts(caller, hosts, are_steady=are_steady)

    def _learn_from(self, job: Job, answer: Answer, outcome: Outcome, row: Row) -> None:
        super()._learn_from(job, answer, outcome, row)
        if job.tape and answer.ended_as("user"):  # An answer that was no message must not return.
            for key in job.tape.unspoken:
                self._session.traces.responses.retire(key)
        if job.tape and row.usage.sent and not row.errors:
            self._health[job.caller].record_models(job.caller.model, job.tape.requests)

    def _finished(self, job: Job, row: Row, log: str) -> Row:
        assert job.tape is not None
        # A replayed response that the provider has deleted can fail the next step. The call would
        # then have to start over, and one that acts cannot.
        if job.tape.effects or not job.caller.is_repeatable:
            self._deleted += job.tape.deleted
        if not self.admission.holding:  # Otherwise a row that waits for a batch may still need one.
            self._retire_deleted()
        row = self._traced(job, job.tape, self._unless_disturbed(job, job.tape, row), log)
        is_typical = bool(row.usage.version) and not any(x.failed for x in job.tape.requests)
        self.overlap.note(job.caller, row, is_typical=is_typical)
        return row

    def _unless_disturbed(self, job: Job, tape: Tape, row: Row) -> Row:
        """Make a row unknown if it shared a file with another call, and cannot be called again."""
        if not (tape.shared_file and self.overlap.guards_unchecked) or job.caller.may_stop(tape):
            return row
        self.overlap.uncheckable.update(self._links)
        self.has_disowned_a_row = True
        name = clean(os.path.basename(tape.shared_file), self._session.secrets)
        message = (
            f"another call used its file {name} at the same time, so the answer may be that "
            "call's. It was not made again, as it had already acted"
        )
        return row._replace(output_json=None, errors=(RowError("unfinished", message),))

    def _retire_deleted(self) -> None:
        while self._deleted:
            self._session.traces.responses.retire(self._deleted.pop())

    def _traced(self, job: Job, tape: Tape, row: Row, log: str) -> Row:
        """Store the row's trace, and give it the age that replay would hide."""
        traces = self._session.traces
        round = self._round.id if self._round else None
        if not (tape.entries or tape.effects or log or tape.talk or job.company > 1):
            return row._replace(round=round)
        seen = tape.as_the_app_saw_it
        is_live = any(entry.is_live_service for entry in seen)
        usage = row.usage._replace(
            crowd=job.company,
            contact="unrecorded" if tape.has_acted else "live" if is_live else None,
            wrote=" ".join(sorted(map(short_digest, tape.written))) or None,
        )
        if not (seen or log or tape.talk):
            return row._replace(usage=usage, round=round)
        asides = [x.exchange for x in tape.asides if x.sender == "adapter" and not x.is_hidden]
        whole = Trace([x.exchange for x in seen], log, tape.talk, asides)
        trace = traces.add(whole, [x.pieces for x in seen])
        shared = (x.exchange.response for x in seen if x.is_shared and x.rule.action != "replay")
        created = min((each.created for each in shared if each), default=row.created)
        stored = TraceOnDisk(traces.read, trace)
        return row._replace(usage=usage, created=created, round=round, stored_trace=stored)

    def _is_kept(self, job: Job, row: Row) -> bool:
        if self._session.guard.has_refused:  # The app may have made do without a tool.
            return False
        # A call that only warms the app up is made again, unless that would repeat what it did.
        if job.is_trial and job.caller.is_repeatable and row.usage.contact != "unrecorded":
            return False
        # If the app's own errors were tried again, an arm that crashes would come to look sound.
        return not row.errors or row.errors[0].kind == "app"
