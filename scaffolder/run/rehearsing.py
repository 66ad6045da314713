"""Calling an arm in a process of its own, one row at a time, without paying for any request."""

from contextlib import ExitStack
from typing import NamedTuple

from scaffolder.apps.interface import Inbox
from scaffolder.apps.messages import Call
from scaffolder.run.call_result import answered_row, blame
from scaffolder.run.caller import Caller
from scaffolder.run.replay import Rehearsal
from scaffolder.run.session import Session
from scaffolder.store.row import Row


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

    def wait_ready(self) -> None:
        self._app.wait_ready()

    def call(self, row: Row) -> Rehearsed:
        """Call the arm on a row's case, and answer its requests from the row's trace."""
        rehearsal = Rehearsal(self._session, trace.exchanges if (trace := row.trace) else ())
        self._calls += 1
        call = self._calls
        self._app.admit = lambda ask: rehearsal.admit(ask) if ask.call == call else "stop"
        self._app.submit([Call(call, row.case.inputs)])
        while not (batch := self._inbox.get()).answers:
            if batch.fault:
                raise batch.fault
        [answer], model, secrets = batch.answers, self._caller.model, self._session.secrets
        again = answered_row(row, answer, blame(answer, model), model, secrets)
        was_stopped = answer.failure is not None and answer.failure.kind == "stopped"
        return Rehearsed(again, rehearsal.requests, was_stopped, secrets.redact(answer.log))
