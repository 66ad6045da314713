"""One call while it runs: its clock, its log and its open requests."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from .call_log import CallLog

SETUP_CALL = -1
"""The call that the import and the set-up belong to."""
BACKGROUND = -2
"""The call of later work that belongs to no call, such as a queue's thread."""

_clocks = threading.Lock()


class CallStopped(BaseException):
    """The call may not go on. It is no `Exception`, which SDKs would catch and retry."""


class Clock:
    """How long a call has run, less the time that it has waited for the host."""

    def __init__(self) -> None:
        self._started = monotonic()
        self._paused_at = 0.0
        self._pauses = 0

    @property
    def seconds(self) -> float:
        with _clocks:
            return (self._paused_at if self._pauses else monotonic()) - self._started

    def pause(self) -> None:
        with _clocks:
            if not self._pauses:
                self._paused_at = monotonic()
            self._pauses += 1

    def resume(self) -> None:
        with _clocks:
            self._pauses -= 1
            if not self._pauses:
                self._started += monotonic() - self._paused_at


class RunningCall(Clock):
    """`key` names its row, and is the same in every arm and run."""

    def __init__(self, id: int, key: str = "", stalled_before: float = 0) -> None:
        super().__init__()
        self.id, self.key, self.stalled_before = id, key, stalled_before
        self.log = CallLog(id)
        self.tickets: set[int] = set()
        self.has_acted = False
        """Whether the host knows that it has done something which cannot be recorded."""
        self.databases: set[str] = set()
        """The outside SQLite files that it has written to."""
        self.files: dict[str, bool] = {}
        """The files that it has opened. True for those that it overwrote before any read."""
        self.first_child_at: float | None = None
        self.cleanups: list[Callable[[], object]] = []
        self.scratch: Any = None
        self.has_talked = False
        """Whether it is a conversation that is over."""
        self.stopped_at: float | None = None
        """From then on nothing of it leaves the process, and its answer is not read."""

    @property
    def is_stopped(self) -> bool:
        return self.stopped_at is not None

    def stop(self) -> None:
        self.stopped_at = self.stopped_at or monotonic()
