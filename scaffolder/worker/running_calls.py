"""Tracks the running calls, so that each gets exactly one answer, even if it times out."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic, sleep
from typing import Any

from .channel import Channel, in_background
from .failures import describe
from .running_call import BACKGROUND, RunningCall
from .traffic.asking import Gate
from .traffic.ownership import become

_STOPPED = {"kind": "stopped", "message": "it was not allowed to go on"}
_TIME_TO_UNWIND = 1.0
"""Seconds for a stopped call to end. An app may catch everything, and try again for ever."""


class RunningCalls:
    """Answers calls as they finish or time out.

    `schedule` runs a function where the calls run, to check that they are not blocked.
    """

    def __init__(self, channel: Channel, gate: Gate, timeout: float, serial: bool) -> None:
        self.schedule: Callable[[Callable[[], None]], object] = lambda function: function()
        self._channel, self._gate = channel, gate
        self._timeout = timeout
        self._serial = serial
        self._running: dict[int, RunningCall] = {}
        self._stalled = 0.0
        self._responsive = True
        gate.on_stop = self._stop
        in_background(self._keep_time)

    def begin(self, call: int, key: str) -> RunningCall:
        """Start a call in the current context, which its requests are then tied to."""
        entry = self._running[call] = RunningCall(call, key, self._stalled)
        become(entry)
        return entry

    def finish(self, entry: RunningCall, outcome: str | BaseException) -> bool:
        """Answer with JSON text or an exception. Return False if the call has timed out."""
        seconds = entry.seconds
        output, failure = (outcome, None) if isinstance(outcome, str) else (None, describe(outcome))
        if seconds > self._timeout or self._running.pop(entry.id, None) is None:
            return False
        for cleanup in entry.cleanups:
            cleanup()
        strays = entry.log.close(None if isinstance(outcome, str) else outcome)
        self._answer(entry, output, failure, seconds, strays)
        if self._serial:
            self._channel.send()  # The host blames a crash on the first call without an answer.
        else:
            self._channel.send_soon()
        return True

    def _answer(
        self,
        entry: RunningCall,
        output: str | None,
        failure: dict[str, Any] | None,
        seconds: float,
        strays: list[dict[str, Any]],
    ) -> None:
        if entry.tickets:
            self._gate.leave_responses(entry)
        if entry.is_stopped:  # What the app made of that says nothing about it.
            output, failure = None, _STOPPED
        self._channel.queue("answers", (entry.id, output, failure, seconds, strays))

    def _keep_time(self) -> None:
        tick = min(0.1, self._timeout / 10)
        while True:
            before = monotonic()
            self._responsive = False
            self.schedule(self._respond)
            sleep(tick)
            took = monotonic() - before
            if took > 2 * tick or not self._responsive:
                self._stalled += took
            self._gate.give_up_older(self._timeout + _TIME_TO_UNWIND)
            if running := list(self._running.values()):
                self._channel.send(alive=True)
            if overdue := [each for each in running if self._is_overdue(each)]:
                self._expire(overdue)

    def _is_overdue(self, entry: RunningCall) -> bool:
        if entry.stopped_at is not None:
            return monotonic() - entry.stopped_at > _TIME_TO_UNWIND
        return entry.seconds > self._timeout

    def _respond(self) -> None:
        self._responsive = True

    def _expire(self, overdue: list[RunningCall]) -> None:
        # While the loop or the GIL was held, a call may have been waiting for another one.
        if not self._serial and self._stalled - overdue[0].stalled_before > self._timeout / 4:
            self._channel.quit(stuck=True)
        failure = {"kind": "timeout", "message": f"no answer within {self._timeout:g} s"}
        if expired := [entry for entry in overdue if self._running.pop(entry.id, None)]:
            # One frame for both, or the host could send a retry to this process.
            with self._channel.lock:
                for entry in expired:
                    self._answer(entry, None, failure, entry.seconds, entry.log.close())
                    entry.stop()
                self._channel.send(hung=True)

    def _stop(self, entry: RunningCall) -> None:
        """Stop a call. Any running call may be waiting for work that belongs to none."""
        for each in list(self._running.values()) if entry.id == BACKGROUND else [entry]:
            each.stop()
