"""Calling an arm in a process of its own, one row at a time, without paying for any request."""

from contextlib import ExitStack
from typing import NamedTuple

from scaffolder.apps.interface import Inbox
from scaffolder.apps.messages import Ask, Call, Decision
from scaffolder.run.call_result import answered_row, blame
from scaffolder.run.caller import Caller
from scaffolder.run.replay import CallRecord, Recorder, Rehearsal
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.worker.asking import SETUP_CALL


class Rehearsed(NamedTuple):
    """How a call went when it was given only recorded responses."""

    row: Row
    requests: list[bytes]
    was_stopped: bool
    """Whether it made a request that no recording could answer. `row` then says nothing."""
    log: str


class Rehearser(ExitStack):
    """Starts an arm at once, and ends it with the `with` block. Nothing that it does is stored."""

    def __init__(self, session: Session, caller: Caller) -> None:
        super().__init__()
        self._session, self._caller, self._inbox = session, caller, Inbox()
        self._app = self.enter_context(caller.start(self._inbox))
        self._calls = 0
        self._rehearsal = Rehearsal(session, ())
        self._setup = Recorder(session, self._app.wake, records=True)
        self._app.admit = self._admit

    def _admit(self, ask: Ask) -> Decision:
        if ask.call == SETUP_CALL:  # The run has recorded these, unless they differ every time.
            return self._setup.admit(self._caller, CallRecord(""), ask)
        return self._rehearsal.admit(ask) if ask.call == self._calls else "stop"

    def wait_ready(self) -> None:
        self._app.wait_ready()

    def call(self, row: Row) -> Rehearsed:
        """Call the arm on a row's case, and answer its requests from the row's trace."""
        earlier = trace.exchanges if (trace := row.trace) else ()
        rehearsal = self._rehearsal = Rehearsal(self._session, earlier)
        self._calls += 1
        self._app.submit([Call(self._calls, row.case.inputs)])
        while not (batch := self._inbox.get()).answers:
            if batch.fault:
                raise batch.fault
        [answer], model, secrets = batch.answers, self._caller.model, self._session.secrets
        again = answered_row(row, answer, blame(answer, model), model, secrets)
        was_stopped = answer.ended_as("stopped")
        return Rehearsed(again, rehearsal.requests, was_stopped, secrets.redact(answer.log))
