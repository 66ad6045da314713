"""Tracks the running calls, so that each gets exactly one answer, even if it times out."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any

from .asking import SETUP_CALL, RequestGate, Ticket
from .channel import Channel, in_background
from .failures import describe
from .logs import CallLog
from .traffic.observer import watch

if TYPE_CHECKING:
    from .traffic.exchange import Exchange

_FUTILE_ATTEMPTS, _FUTILE_SECONDS = 4, 5.0
_FINAL_STATUSES = (401, 404)
_clocks = threading.Lock()


class RunningCall:
    """One running call. Make it inside the call's own context, which its requests are tied to."""

    def __init__(self, call: int, stalled_before: float, gate: RequestGate) -> None:
        self.id = call
        self.stalled_before = stalled_before
        self.log = CallLog(call)
        self.requests = watch(self)
        self.tickets: list[Ticket] = []
        self.cleanups: list[Callable[[], object]] = []
        self.over = False
        self.given_up = False
        self._gate = gate
        self._started = monotonic()
        self._paused_at = 0.0
        self._pauses = 0

    @property
    def seconds(self) -> float:
        """Return how long it has run, less the time that it has waited for the host."""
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

    def ask(self, exchange: Exchange) -> None:
        self.log.begin_request(exchange)
        self._gate.ask(self, exchange)

    async def ask_async(self, exchange: Exchange) -> None:
        self.log.begin_request(exchange)
        await self._gate.ask_async(self, exchange)

    def observed(self) -> list[dict[str, Any]]:
        """Copy the records of its requests, less those that are still waiting to leave."""
        held = {id(each.exchange.record) for each in list(self.tickets) if each.left_at is None}
        return [dict(request) for request in self.requests if id(request) not in held]

    def is_futile(self) -> bool:
        """Tell whether it keeps sending a bad key or an unknown model, as some apps do.

        One that renews a token, or tries its keys in turn, is done sooner than this.
        """
        if len(self.requests) < _FUTILE_ATTEMPTS or self.seconds < _FUTILE_SECONDS:
            return False
        attempts = {(request["digest"], request["status"]) for request in self.observed()}
        return len(attempts) == 1 and attempts.pop()[1] in _FINAL_STATUSES


class RunningCalls:
    """Answers calls as they finish or time out.

    `schedule` runs a function where the calls run, to check that they are not blocked.
    """

    def __init__(self, channel: Channel, timeout: float, serial: bool) -> None:
        self.schedule: Callable[[Callable[[], None]], object] = lambda function: function()
        self._channel = channel
        self._timeout = timeout
        self._serial = serial
        self._running: dict[int, RunningCall] = {}
        self._stalled = 0.0
        self._responsive = True
        self._gate = RequestGate(channel, timeout, self._stop)
        in_background(self._keep_time)

    def begin(self, call: int) -> RunningCall:
        entry = self._running[call] = RunningCall(call, self._stalled, self._gate)
        return entry

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Let the arm's set-up make requests. It has no answer, no log and no timeout."""
        entry = RunningCall(SETUP_CALL, 0, self._gate)
        entry.log.close()
        try:
            yield
        finally:
            entry.over = True
            self._gate.report_ended(entry)

    def finish(self, entry: RunningCall, outcome: str | BaseException) -> bool:
        """Answer with JSON text or an exception. Return False if the call has timed out."""
        seconds = entry.seconds
        output, failure = (outcome, None) if isinstance(outcome, str) else (None, describe(outcome))
        if seconds > self._timeout or self._running.pop(entry.id, None) is None:
            return False
        for cleanup in entry.cleanups:
            cleanup()
        strays = entry.log.close(None if isinstance(outcome, str) else outcome)
        drains = self._gate.read_on(entry) if entry.tickets else []

        def answer() -> None:
            deadline = monotonic() + self._timeout / 2
            for drain in drains:
                drain.wait(deadline)
            self._answer(entry, output, failure, seconds, strays)
            if self._serial:
                self._channel.send()  # The host blames a crash on the first call without an answer.
            else:
                self._channel.send_soon()

        if drains and not self._serial:
            in_background(answer)  # This thread may run the loop that the drains need.
        else:
            answer()
        return True

    def _answer(
        self,
        entry: RunningCall,
        output: str | None,
        failure: dict[str, Any] | None,
        seconds: float,
        strays: list[dict[str, Any]],
    ) -> None:
        entry.over = True
        self._gate.report_ended(entry)
        requests = entry.observed() if entry.requests else ()
        self._channel.queue("answers", (entry.id, output, failure, seconds, requests, strays))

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
            running = list(self._running.values())
            self._gate.sweep()
            if running:
                # If the process dies, these still tell what the call to blame had done.
                self._channel.send(alive=[(e.id, e.observed()) for e in running if e.requests])
            else:
                self._channel.send()
            if overdue := [each for each in running if each.seconds > self._timeout]:
                self._expire(overdue)
            elif futile := [each for each in running if each.is_futile()]:
                message = "the app kept sending it, so the call was ended"
                self._give_up(futile, {"kind": "futile", "message": message})

    def _respond(self) -> None:
        self._responsive = True

    def _expire(self, overdue: list[RunningCall]) -> None:
        # While the loop or the GIL was held, a call may have been waiting for another one.
        if not self._serial and self._stalled - overdue[0].stalled_before > self._timeout / 4:
            self._channel.quit(stuck=True)
        message = f"no answer within {self._timeout:g} s"
        self._give_up(overdue, {"kind": "timeout", "message": message})

    def _stop(self, entry: RunningCall) -> None:
        """End a call whose request may not leave. What the app makes of that is never read."""
        if entry.id == SETUP_CALL:
            fix = "raise the cap and run again: the responses so far are kept"
            self._channel.quit(fault=("the set-up reached --max-calls or --max-cost", fix))
        self._give_up([entry], {"kind": "stopped", "message": "a request was not allowed"})

    def _give_up(self, entries: list[RunningCall], failure: dict[str, Any]) -> None:
        expired = [entry for entry in entries if self._running.pop(entry.id, None)]
        if expired:
            # One frame for both, or the host could send a retry to this process.
            with self._channel.lock:
                for entry in expired:
                    entry.given_up = True
                    self._answer(entry, None, failure, entry.seconds, entry.log.close())
                self._channel.send(hung=True)
