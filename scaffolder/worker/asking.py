"""Ask the host before each model request leaves, and tell it how the request ended.

The worker holds no policy. It sends `[ticket, call, occurrence, record, url, body]` under `asks`.
The host replies, when it sees fit, with `[ticket, "go"]`, `[ticket, "stop"]` or
`[ticket, response]`, which is a recorded response to replay. Every ticket comes back once under
`ended`, as `[ticket, record, response]`. The record is null if the request never left, and the
response is null unless it is new, whole and no failure. A response is `[status, type, body]`, and
all bodies are in base 64.
"""

from __future__ import annotations

import threading
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING, Any

from . import lazy
from .channel import Channel, in_background
from .traffic.recording import Recording

if TYPE_CHECKING:
    from .running_calls import RunningCall
    from .traffic.draining import Drain
    from .traffic.exchange import Exchange

SETUP_CALL = -1
"""The call under which an arm's set-up asks."""
_IDLE_SECONDS = 0.5
"""How long the last bytes of a finished answer may stay unread before it is reported."""


class RequestStopped(BaseException):
    """The host refused a request. It is no `Exception`, which SDKs would catch and retry."""


class Ticket:
    """One request, from asking the host until the host is told how it ended."""

    def __init__(
        self, number: int, call: RunningCall, exchange: Exchange, wake: Callable[[], object]
    ) -> None:
        self.number = number
        self.call = call
        self.exchange = exchange
        self.wake = wake
        self.reply: str | None = None
        self.left_at: float | None = None

    def last_record(self) -> dict[str, Any] | None:
        """Copy the request's record as it stands. None if the request never left."""
        if self.left_at is None:
            return None
        record = dict(self.exchange.record)
        if self.call.given_up and not self.exchange.ended:
            # The provider goes on writing, past any count that its stream has given so far.
            record.update(error="TimeoutError", output_tokens=None)
        return record

    def new_response(self) -> tuple[int, str, str] | None:
        """Take the response for the host to store, if there is one."""
        if (recording := self.exchange.take_recording()) is None:
            return None
        return recording.status, recording.content_type, _as_text(recording.body)


def _as_text(body: bytes) -> str:
    return b2a_base64(body, newline=False).decode("ascii")


class RequestGate:
    """Holds each request until the host replies. `apps/permits.py` is the host's side.

    `on_stop` gets a call whose request the host has stopped, before the app can react.
    """

    def __init__(
        self, channel: Channel, timeout: float, on_stop: Callable[[RunningCall], None]
    ) -> None:
        self._channel = channel
        self._timeout = timeout
        self._on_stop = on_stop
        self._numbers = count()
        self._tickets: dict[int, Ticket] = {}
        in_background(self._listen)

    def ask(self, call: RunningCall, exchange: Exchange) -> None:
        """Return once the request may leave, or raise `RequestStopped`."""
        if self._channel.forked:  # The replies go to the parent.
            return
        replied = threading.Lock()
        replied.acquire()
        ticket = self._open(call, exchange, replied.release)
        try:
            replied.acquire()
        finally:
            self._resume(ticket)

    async def ask_async(self, call: RunningCall, exchange: Exchange) -> None:
        """Wait as `ask` does, without blocking the event loop."""
        try:
            loop = lazy.asyncio.get_running_loop()
        except RuntimeError:  # Trio.
            loop = None
        if loop is None or self._channel.forked:
            self.ask(call, exchange)
            return
        replied = lazy.asyncio.Event()
        ticket = self._open(call, exchange, lambda: loop.call_soon_threadsafe(replied.set))
        try:
            await replied.wait()
        finally:
            self._resume(ticket)

    def read_on(self, call: RunningCall) -> list[Drain]:
        """Start to read the responses that a finished call has left unread, to record them."""
        exchanges = [ticket.exchange for ticket in list(call.tickets)]
        for exchange in exchanges:
            exchange.read_on()
        return [exchange.drain for exchange in exchanges if exchange.drain]

    def report_ended(self, call: RunningCall) -> None:
        """Report a call's finished requests, or all of them if the call is over."""
        for ticket in list(call.tickets):
            if ticket.left_at is not None and (call.over or ticket.exchange.ended):
                self._close(ticket)

    def sweep(self) -> None:
        """Report the finished requests of every call, and any that are older than the timeout."""
        now = monotonic()
        for ticket in list(self._tickets.values()):
            idle = ticket.exchange.ended and now - ticket.exchange.last_read > _IDLE_SECONDS
            if ticket.left_at is not None and (idle or now - ticket.left_at > self._timeout):
                self._close(ticket)

    def _open(self, call: RunningCall, exchange: Exchange, wake: Callable[[], object]) -> Ticket:
        if call.given_up:  # Nobody will read its answer.
            raise RequestStopped
        self.report_ended(call)
        ticket = Ticket(next(self._numbers), call, exchange, wake)
        self._tickets[ticket.number] = ticket
        call.tickets.append(ticket)
        call.pause()
        request = dict(exchange.record), exchange.reader.url, _as_text(exchange.reader.body)
        self._channel.queue("asks", (ticket.number, call.id, exchange.occurrence, *request))
        self._channel.send()
        return ticket

    def _resume(self, ticket: Ticket) -> None:
        """Restart the call's clock, also when the app has cancelled the wait."""
        ticket.call.resume()
        if ticket.reply == "go" and not ticket.call.given_up:
            ticket.left_at = monotonic()
            ticket.exchange.on_close = partial(self._report_now, ticket.number)
            return
        ticket.exchange.ended = True
        self._close(ticket)
        if ticket.reply is not None:
            raise RequestStopped

    def _report_now(self, number: int) -> None:
        """Send a response without delay: it is paid for, and another arm may be waiting for it."""
        if ticket := self._tickets.get(number):
            self._close(ticket)
            self._channel.send()

    def _close(self, ticket: Ticket) -> None:
        # Under the lock, or another thread could send the call's answer ahead of this.
        with self._channel.lock:
            if self._tickets.pop(ticket.number, None):
                ticket.call.tickets.remove(ticket)
                ending = ticket.number, ticket.last_record(), ticket.new_response()
                self._channel.queue("ended", ending)

    def _listen(self) -> None:
        for replies in self._channel.replies():
            for number, reply in replies:
                if ticket := self._tickets.get(number):
                    self._deliver(ticket, reply)

    def _deliver(self, ticket: Ticket, reply: Any) -> None:
        if reply == "stop":
            self._on_stop(ticket.call)
        elif reply != "go":
            status, content_type, body = reply
            ticket.exchange.replay, reply = Recording(status, content_type, a2b_base64(body)), "go"
        ticket.reply = reply
        with suppress(RuntimeError):  # The app has closed the loop that was waiting.
            ticket.wake()
