"""What the host is asked about each request of an app, what it can answer, and how requests end.

A Python worker asks over its pipes (`worker/traffic/asking.py`), and the gateway asks directly.
"""

from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, NamedTuple

import orjson

from scaffolder.models.exchange import Exchange, Headers, Response

Sender = Literal["app", "adapter", "user"]
"""Beside the app, a conversation has its simulated user, and may have an adapter that drives it."""

_attempts = count()


def new_attempt() -> int:
    return next(_attempts)


@dataclass(frozen=True, eq=False, slots=True)
class Ask:
    """A request that asks to leave. It is the same object each time that it is asked."""

    call: int
    attempt: int
    """Differs when the call is sent again to another process."""
    exchange: Exchange
    """As the client has it, with its credentials."""
    is_readable: bool = True
    """False if its body cannot be read twice, like a file that is being uploaded."""
    timeout: float | None = None
    """The client's own limit on each wait."""
    is_resend: bool = False
    """Whether this very request has just failed, which the app does not know yet."""
    is_nested: bool = False
    """Whether its sender has an earlier response open, which cannot end while this waits."""
    inside: str = ""
    """`live` or `replay`, if it is made by a function that `prompts.tools` lists so."""
    sender: Sender = "app"
    model: str | None = None
    """The id of its sender's model, if that is not the arm's."""


class Ending(NamedTuple):
    """How a request that was sent or replayed has ended."""

    how: Literal["whole", "left", "timeout", "unreached", "broken", "overrun"]
    """The app `left` it by choice. It `overrun` a replay by reading past the recording's end."""
    error: str | None = None
    """The class name of the client's exception."""
    status: int = 0
    size: int = 0
    """How many bytes of the body the app read."""
    seconds: float = 0
    response: Response | None = None
    """What came, if it was sent and is not too large to keep."""
    is_decoded: bool = True
    """Whether the client undid the response's `Content-Encoding`."""
    was_redirected: bool = False
    """Whether the ending is that of a later request, which the client made out of sight."""


class Script(NamedTuple):
    """A recorded response, ready to be served. Times are seconds since the request."""

    status: int
    """0 if nothing is ever answered."""
    reason: str = ""
    headers: Headers = ()
    waited: float = 0
    pieces: Sequence[tuple[float, bytes]] = ()
    runs_out: float | None = None
    """If the recording stops short, when an app that is still reading has overrun it."""
    is_in_time: bool = False
    """Whether it is known to meet the client's timeout."""


OnEnd = Callable[[Ending | None], None]


class Permit(NamedTuple):
    """Lets a request go, or has it replayed."""

    settle: OnEnd = lambda ending: None
    """Called once with how it ended, or with None if it never left."""
    script: Script | None = None


Decision = Permit | Literal["wait", "stop", "fail", "down"]
"""Or else: ask again later; end the call; let the last attempt's error stand; act as if the host
were down."""


class Permits:
    """The requests of one worker process, by ticket. Each permit is settled exactly once."""

    def __init__(self) -> None:
        self._attempt = new_attempt()
        self._waiting: dict[int, Ask] = {}
        """In the order of asking."""
        self._out: dict[int, Permit] = {}

    def receive(self, asks: Iterable[list[Any]], ended: Iterable[list[Any]]) -> None:
        """Take in a frame's new requests, and settle those that have ended."""
        for ticket, call, (method, url, headers, body, timeout), *flags in asks:
            exchange = Exchange(url, a2b_base64(body or ""), method=method, headers=headers)
            is_readable = body is not None
            self._waiting[ticket] = Ask(call, self._attempt, exchange, is_readable, timeout, *flags)
        for ticket, fields in ended:
            self._waiting.pop(ticket, None)
            if permit := self._out.pop(ticket, None):
                permit.settle(fields and _ending_from(fields))

    def decide(self, admit: Callable[[Ask], Decision]) -> bytes:
        """Put every waiting request to `admit`, oldest first, and return the lines to reply."""
        replies = []
        for ticket, ask in list(self._waiting.items()):
            reply: object = admit(ask)
            if reply == "wait":
                continue
            del self._waiting[ticket]
            if isinstance(reply, Permit):
                self._out[ticket] = reply
                reply = _script_as_data(reply.script) if reply.script else "go"
            replies.append(orjson.dumps([ticket, reply], option=orjson.OPT_APPEND_NEWLINE))
        return b"".join(replies)

    def close(self) -> None:
        """Settle the requests that were out when their process ended."""
        self._waiting.clear()
        while self._out:
            self._out.popitem()[1].settle(Ending("left"))


def note_acts(acts: Iterable[list[Any]], note: Callable[[int, str, str], None]) -> bytes:
    """Pass a frame's acts on, and return the lines that let those with a ticket go ahead."""
    tickets = []
    for ticket, call, route, target in acts:
        note(call, route, target)
        tickets.append(ticket)
    return b"".join(b'[%d,"noted"]\n' % each for each in tickets if each is not None)


def _ending_from(fields: dict[str, Any]) -> Ending:
    ending = Ending(*(fields[name] for name in ("how", "error", "status", "size", "seconds")))
    ending = ending._replace(was_redirected=fields["was_redirected"])
    if "headers" not in fields:
        return ending
    response = Response(
        status=ending.status,
        headers=[(name, value) for name, value in fields["headers"]],
        body=a2b_base64(fields["body"]),
        seconds=ending.seconds,
        waited=fields["waited"],
        arrivals=[(size, at) for size, at in fields["arrivals"]],
        is_whole=ending.how == "whole",
    )
    return ending._replace(response=response, is_decoded=fields["is_decoded"])


def _script_as_data(script: Script) -> dict[str, Any]:
    pieces = [(at, b2a_base64(data, newline=False).decode()) for at, data in script.pieces]
    return script._asdict() | {"pieces": pieces}
