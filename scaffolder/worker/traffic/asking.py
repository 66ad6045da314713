"""Asks the host before each request leaves, and tells it how the request ended.

The worker holds no policy. Under `asks` it sends a ticket, then the fields of an `Ask`.
The host replies, when it sees fit, with the ticket and "go", "stop", "fail", "down" or a script to
replay. Every ticket comes back once under `ended`, with its ending, or with null if the request
never left. An act under `acts` may have a ticket too, whose reply says that it is on record.
`apps/permits.py` is the host's side.
"""

from __future__ import annotations

import threading
from binascii import b2a_base64
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import count
from time import monotonic
from typing import Any, NoReturn

from .. import lazy
from ..channel import Channel, in_background
from ..running_call import BACKGROUND, SETUP_CALL, CallStopped, RunningCall
from .ownership import inside_of, owner
from .playback import Playback
from .transfer import Outgoing, Transfer

_ACT_WAIT = 5.0
"""Seconds. A finalizer may act on the very thread that reads the host's replies."""

_last: ContextVar[Transfer | None] = ContextVar("last", default=None)
"""The request that this thread or task sent last."""


class _Ticket:
    """One request, from asking the host until the host is told how it ended."""

    def __init__(self, call: RunningCall, transfer: Transfer, wake: Callable[[], object]) -> None:
        self.call, self.transfer, self.wake = call, transfer, wake
        self.asked_at = monotonic()
        self.reply: Any = None


class Gate:
    """Holds each request until the host replies."""

    def __init__(self, channel: Channel) -> None:
        self.unowned = RunningCall(SETUP_CALL)
        """Stands for the call of code that belongs to none. That is the set-up until it ends."""
        self.on_stop: Callable[[RunningCall], None] = lambda call: None
        """Gets a call that may not go on, before the app can react."""
        self.is_adapters: Callable[[RunningCall], bool] = lambda call: False
        """Tells whether the request that is being sent is a conversation's adapter's own."""
        self._channel = channel
        self._numbers = count()
        self._tickets: dict[int, _Ticket] = {}
        self._acts: dict[int, threading.Event] = {}
        in_background(self._listen)

    @property
    def is_reachable(self) -> bool:
        """Tell whether the host can be asked. After a fork, its replies go to the parent."""
        return not self._channel.forked

    @property
    def is_setting_up(self) -> bool:
        return self.unowned.id == SETUP_CALL

    def end_setup(self) -> None:
        self.leave_responses(self.unowned)
        self.unowned = RunningCall(BACKGROUND)

    def ask(self, request: Outgoing, *, is_resend: bool = False) -> Transfer:
        """Return once the host has replied, or raise `CallStopped`."""
        replied = threading.Lock()
        replied.acquire()
        number, ticket = self._open(request, is_resend, replied.release)
        try:
            replied.acquire()
        finally:
            self._resume(number, ticket)
        return ticket.transfer

    async def ask_async(self, request: Outgoing, *, is_resend: bool = False) -> Transfer:
        """Wait as `ask` does, without blocking the event loop."""
        try:
            loop = lazy.asyncio.get_running_loop()
        except RuntimeError:  # Trio.
            return self.ask(request, is_resend=is_resend)
        replied = lazy.asyncio.Event()
        wake = partial(loop.call_soon_threadsafe, replied.set)
        number, ticket = self._open(request, is_resend, wake)
        try:
            await replied.wait()
        finally:
            self._resume(number, ticket)
        return ticket.transfer

    def tell_of_act(self, call: RunningCall, route: str, target: str) -> None:
        """Report an act. A call's first waits until it is on record, or a kill could repeat it."""
        number, noted = None if call.has_acted else next(self._numbers), threading.Event()
        if number is not None:
            self._acts[number] = noted
        self._channel.queue("acts", (number, call.id, route, target))
        self._channel.send()
        if number is not None:
            call.pause()
            call.has_acted = noted.wait(_ACT_WAIT) and call.id != BACKGROUND
            call.resume()

    def leave_responses(self, call: RunningCall) -> None:
        """Report the responses that a finished call has left unread. Its threads may read on."""
        for number in list(call.tickets):
            if (ticket := self._tickets.get(number)) and ticket.transfer.status:
                ticket.transfer.leave()

    def give_up_older(self, seconds: float) -> None:
        """Report the requests that threads of finished calls are stuck on. Others may wait."""
        for ticket in list(self._tickets.values()):
            if ticket.reply is not None and ticket.transfer.seconds > seconds:
                ticket.transfer.end("timeout")

    def stop(self, call: RunningCall) -> NoReturn:
        self.on_stop(call)
        raise CallStopped

    def _open(
        self, request: Outgoing, is_resend: bool, wake: Callable[[], object]
    ) -> tuple[int, _Ticket]:
        call, number = owner() or self.unowned, next(self._numbers)
        if call.is_stopped:
            raise CallStopped
        transfer = Transfer(request, partial(self._report, number))
        ticket = self._tickets[number] = _Ticket(call, transfer, wake)
        call.tickets.add(number)
        call.pause()
        is_nested = bool((last := _last.get()) and last.is_open)
        if request.method != "CALL":  # A listed function holds nothing that a request waits for.
            _last.set(transfer)
        body = None if request.body is None else b2a_base64(request.body, newline=False).decode()
        asked = request.method, request.url, request.headers, body, request.timeout
        sender = "adapter" if self.is_adapters(call) else "app"
        self._channel.queue(
            "asks", (number, call.id, asked, is_resend, is_nested, inside_of(), sender)
        )
        self._channel.send()
        return number, ticket

    def _resume(self, number: int, ticket: _Ticket) -> None:
        """Act on the reply, and restart the call's clock, also if the app cancelled the wait."""
        call, transfer, reply = ticket.call, ticket.transfer, ticket.reply
        call.resume()
        if call.is_stopped or reply in (None, "stop", "fail", "down"):
            transfer.is_open = False
            self._report(number, None)
        if call.is_stopped or reply == "stop":
            self.stop(call)
        if isinstance(reply, dict):
            overrun = partial(self._overrun, ticket)
            transfer.playback = Playback(reply, ticket.asked_at, transfer.request.timeout, overrun)
        transfer.reply = "replay" if transfer.playback else reply

    def _overrun(self, ticket: _Ticket) -> NoReturn:
        ticket.transfer.end("overrun")
        self.stop(ticket.call)

    def _report(self, number: int, ending: dict[str, Any] | None) -> None:
        """Queue an ending. It takes no lock, because the garbage collector may be the caller."""
        if ticket := self._tickets.pop(number, None):
            self._channel.queue("ended", (number, ending))
            ticket.call.tickets.discard(number)
            self._channel.send_soon()

    def _listen(self) -> None:
        for replies in self._channel.replies():
            for number, reply in replies:
                if ticket := self._tickets.get(number):
                    ticket.transfer.begin()
                    ticket.reply = reply
                    with suppress(RuntimeError):  # The app has closed the loop that was waiting.
                        ticket.wake()
                elif noted := self._acts.pop(number, None):
                    noted.set()
