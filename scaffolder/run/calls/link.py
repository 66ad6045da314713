"""Ties what one running app asks and does to the tape of the call that it belongs to."""

from collections import OrderedDict
from collections.abc import Sequence
from queue import SimpleQueue

from scaffolder.apps.interface import Host
from scaffolder.apps.messages import BYPASSED, Batch, Reads
from scaffolder.apps.permits import Ask, Decision, Permit
from scaffolder.apps.tool_rules import UNRULED
from scaffolder.models.exchange import FUNCTION, SOCKET, socket_to
from scaffolder.run.calls.caller import FILE_ROUTES, QUEUE, Caller
from scaffolder.run.calls.contested_files import ContestedFiles
from scaffolder.run.exchanges.admission import Admission
from scaffolder.run.exchanges.tape import Tape
from scaffolder.run.session import Session
from scaffolder.worker.running_call import BACKGROUND, SETUP_CALL

_FINISHED_KEPT = 1024
"""Tapes of finished calls, whose threads may yet send something."""


class Link(Host):
    """The host of one caller's processes. Its tapes change only under the recorder's lock."""

    def __init__(
        self,
        session: Session,
        caller: Caller,
        admission: Admission,
        files: ContestedFiles,
        inbox: SimpleQueue[Batch],
    ) -> None:
        super().__init__(inbox)
        self.files_read: tuple[Sequence[str], bool] | None = None
        """Once the app has ended, the files of its snapshot that it read, and if it was audited."""
        self.setups: dict[int, Tape] = {}
        """The tape of each process's import and set-up, by attempt."""
        self._session, self._caller = session, caller
        self._admission, self._recorder = admission, admission.recorder
        self._files = files
        self._running: dict[int, Tape] = {}
        self._finished = OrderedDict[int, Tape]()
        self._sockets: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def is_acting(self) -> bool:
        """Tell whether a running call has done something that cannot be recorded."""
        return any(tape.effects and tape.has_acted for tape in self._running.values())

    def open(self, call: int, tape: Tape) -> None:
        with self._recorder.lock:
            self._running[call], tape.jobs = tape, {}
            if self._caller.has_open_route:
                self._recorder.note_act(tape, "an open connection")

    def close(self, call: int) -> None:
        with self._recorder.lock:
            tape = self._finished[call] = self._running.pop(call)
            tape.shared_file = self._files.release(tape)
            self._recorder.abandon_jobs(tape)
            if self._caller.has_open_route:  # This may be the call that showed it.
                self._recorder.note_act(tape, "an open connection")
            if any(entry.request is None for entry in tape.entries):
                self._note_route("service")
            if len(self._finished) > _FINISHED_KEPT:
                self._finished.popitem(last=False)
            if self._sockets and any(map(self._admission.reader.serves_models, self._sockets)):
                self._note_route(BYPASSED)

    def admit(self, ask: Ask) -> Decision:
        with self._recorder.lock:
            if ask.exchange.url.startswith(SOCKET):
                return self._admit_socket(ask)
            if ask.inside == "replay":
                return self._admit_inside(ask)
            if tape := self._running.get(ask.call):
                return self._admission.admit(self._caller, tape, ask)
            if ask.call == BACKGROUND:
                return self._admit_unowned(ask)
            tape = self._setup(ask.attempt) if ask.call == SETUP_CALL else self._late(ask.call)
            if not tape.must_finish and tape.answered_by != ask.call:
                # The row's next attempt will send this too, and it must leave only once.
                return "stop" if ask.exchange.url.startswith(FUNCTION) else "down"
            tape.attempt = ask.attempt
            decision = self._admission.admit(self._caller, tape, ask)
            if any(entry.is_live_service for entry in tape.entries[-1:]):
                self._note_route("between calls")
            return decision

    def note_act(self, call: int, route: str, target: str) -> None:
        with self._recorder.lock:
            self._note_route(route)
            rule = self._caller.tools.of(socket_to(target)) if route == "socket" else UNRULED
            name = rule.name if rule.is_listed else self._session.secrets.redact(target)
            self._recorder.outside[name] += bool(target)
            if route == "socket":
                self._sockets.add(target)
            # Any call may use a connection, and any may be behind what belongs to none.
            is_anyones = route == "socket" or call == BACKGROUND
            own = [tape] if (tape := self._running.get(call) or self._finished.get(call)) else []
            for tape in [*own, *self._running.values()] if is_anyones else own:
                self._recorder.note_act(tape, f"a {route}")
                if route in FILE_ROUTES:
                    tape.written.add(target)

    def note_file(self, call: int, path: str, is_relied_on: bool) -> None:
        with self._recorder.lock:
            if tape := self._running.get(call):
                self._files.note(tape, path, is_relied_on=is_relied_on)

    def note_files_read(self, paths: Sequence[str] | None, *, audited: bool) -> None:
        self.files_read = None if paths is None else (paths, audited)

    def may_repeat(self, call: int) -> bool:
        with self._recorder.lock:
            tape = self._running.get(call)
            return bool(tape and self._caller.may_stop(tape))

    def _admit_socket(self, ask: Ask) -> Decision:
        tools, guard = self._caller.tools, self._session.guard
        rule = tools.of(ask.exchange, inside=ask.inside)
        guard.count(rule)
        if (refusal := guard.refusal(tools, rule, ask)) and ask.call in self._running:
            self._running[ask.call].met_a_block = True
        return refusal or Permit()

    def _admit_inside(self, ask: Ask) -> Decision:
        """Decide on a request of a replayed function. It is capped and billed, and in no row."""
        own = self._running.get(ask.call) or self._late(ask.call)
        if own.inside is None:
            name = f"{self._session.token} {own.own} inside"
            own.inside = Tape(name, name, case=own.case, is_covered=True, must_finish=True)
        own.inside.attempt = ask.attempt
        return self._admission.admit(self._caller, own.inside, ask)

    def _admit_unowned(self, ask: Ask) -> Decision:
        """Decide on a request of a thread that serves many calls, such as a queue's."""
        tape = self._late(BACKGROUND)
        entry = self._admission.reader.read(ask, self._caller)
        if entry.request or entry.exchange.url.startswith(FUNCTION):  # A trace must have these.
            self._note_route(QUEUE)
            if len(self._running) == 1:
                [tape] = self._running.values()
        elif entry.is_live_service and ask not in tape.waiting:
            self._note_route("between calls")
            for each in self._running.values():
                self._recorder.note_act(each, "a thread that it shares with other calls")
        return self._admission.admit(self._caller, tape, ask)

    def _setup(self, attempt: int) -> Tape:
        """Get a process's own tape. What an earlier process of this run has done is not redone."""
        if attempt not in self.setups:
            own = f"{self._session.token} {self._caller.name} set-up"
            effects = self._session.traces.effects.of(own)
            self.setups[attempt] = Tape(
                "set-up", own, effects=effects, must_finish=True, claims_each_request=True
            )
        return self.setups[attempt]

    def _late(self, call: int) -> Tape:
        if call not in self._finished:
            name = f"{self._session.token} {self._caller.name} {call}"
            self._finished[call] = Tape(name, name, is_covered=True, must_finish=True)
        return self._finished[call]

    def _note_route(self, route: str) -> None:
        if route not in self._caller.routes:
            self._caller.routes.add(route)
            self.inbox.put(Batch(self._caller.name, (), Reads(routes=[route])))
