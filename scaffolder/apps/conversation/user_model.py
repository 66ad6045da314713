"""The simulated user's process. One serves every arm, and its requests go to each row's host."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from scaffolder.apps.interface import Host, Relay
from scaffolder.apps.messages import OWN_IMPORT_ROOT, Answer, Batch, Call, Launch
from scaffolder.apps.permits import Ask, Decision
from scaffolder.apps.supervisor import Worker
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Judge
from scaffolder.models.judge_prompt import with_settings
from scaffolder.models.lm import endpoint
from scaffolder.models.talk import Said
from scaffolder.models.user_prompt import VERSION

_SHORTEST_TIMEOUT = 120.0
"""Seconds for one message. A tight limit on the app is not meant for its user."""


@dataclass(eq=False)
class Turn:
    """One message that a call is waiting for."""

    asked: Ask
    """The app's question, which names the call and the attempt."""
    host: Host
    wake: Callable[[], None]
    answer: Answer | ScaffoldError | None = None
    is_wanted: bool = True
    requests: dict[Ask, Ask] = field(default_factory=dict)
    """Each request of the user's, as the row's host knows it."""


class UserModel(Host):
    """Runs `models/user_program.py` for as long as any arm is running."""

    def __init__(
        self, model: Judge, folder: Path, environment: Mapping[str, str], timeout: float
    ) -> None:
        super().__init__(Relay(self._receive))
        self._model = model
        self._launch = Launch(
            name="the simulated user",
            python=Path(sys.executable),
            folder=folder,
            env=with_settings(environment, model),
            timeout=max(timeout, _SHORTEST_TIMEOUT),
            import_roots=[OWN_IMPORT_ROOT],
            entry_point="scaffolder.models.user_program:speak",
            parameters=("goal", "messages"),
        )
        self._worker: Worker
        self._process, self._arms = ExitStack(), 0
        self._turns: dict[int, Turn] = {}
        self._ids = count()
        self._fault: ScaffoldError | None = None

    def identify(self) -> object:
        """Return what shapes its messages. Like an app's, its address is part of that."""
        model = self._model
        url = endpoint(model.model, model.options, model.base_url_env, self._launch.env)
        return [VERSION, asdict(replace(model, key_env=None)), url and url.rpartition("@")[2]]

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self._arms:
            self._fault = None
            self._worker = self._process.enter_context(Worker(self._launch, self))
        self._arms += 1
        try:
            yield
        finally:
            self._arms -= 1
            if not self._arms:
                self._process.close()
                self._turns.clear()

    def wait_ready(self) -> None:
        self._worker.wait_ready()

    def wake(self) -> None:
        self._worker.wake()

    def speak(self, turn: Turn, goal: Any, messages: Sequence[Said]) -> None:
        """Have the next message written, without waiting for it."""
        self._turns[id := next(self._ids)] = turn
        turn.answer = self._fault
        self._worker.submit([Call(id, {"goal": goal, "messages": messages})])

    def admit(self, ask: Ask) -> Decision:
        turn = self._turns.get(ask.call)
        if turn is None:
            return "down"
        if not turn.is_wanted:
            return "stop"
        if ask not in turn.requests:
            call, attempt, model = turn.asked.call, turn.asked.attempt, self._model.model
            turn.requests[ask] = replace(
                ask, call=call, attempt=attempt, sender="user", model=model
            )
        return turn.host.admit(turn.requests[ask])

    def may_repeat(self, call: int) -> bool:
        return False  # The whole conversation is called again, and then replay keeps count.

    def _receive(self, batch: Batch) -> None:
        for answer in batch.answers:
            turn = self._turns.pop(answer.id)
            turn.answer = answer
            turn.wake()
        if batch.fault:
            self._fault = batch.fault
            for turn in list(self._turns.values()):
                turn.answer = batch.fault
                turn.wake()
