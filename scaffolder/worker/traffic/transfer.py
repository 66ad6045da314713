"""One attempt at a request, followed until its response has ended, whichever client carries it."""

from __future__ import annotations

import sys
import weakref
from binascii import b2a_base64
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import takewhile
from time import monotonic
from typing import Any, NamedTuple

from ..failures import causes
from .playback import Playback

LARGEST_BODY = 64 * 2**20
"""A longer response passes through, and is not recorded."""

_TOGETHER = 0.005
"""Seconds. Reads that follow each other this closely within a line count as one piece."""
_CLIENTS = ("aiohttp", "dspy", "h11", "h2", "http", "lm15", "urllib3")
"""How the modules that define the clients' exceptions begin."""
_UNREACHED = frozenset(
    {"ConnectError", "ConnectTimeout", "ConnectTimeoutError", "ClientConnectorError"}
    | {"ConnectionTimeoutError", "ConnectionRefusedError", "gaierror"}
)


class Outgoing(NamedTuple):
    """A request that is about to leave."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes | None
    """None if it cannot be read twice, like a file that is being uploaded."""
    timeout: float | None
    """The client's limit on each wait for the response."""


class Arrivals:
    """A response's body so far, and when each piece of it came. The gateway uses it too."""

    def __init__(self) -> None:
        self.began = monotonic()
        self.size = 0
        self.body: bytearray | None = bytearray()
        self.times: list[tuple[int, float]] = []

    @property
    def seconds(self) -> float:
        return round(monotonic() - self.began, 4)

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if self.body is None or self.size > LARGEST_BODY:
            self.body = None
            return
        now = self.seconds
        if self.times and now - self.times[-1][1] < _TOGETHER and not self.body.endswith(b"\n"):
            now = self.times.pop()[1]
        self.body += data
        self.times.append((self.size, now))


class Transfer:
    """The taps tell it what the client does, and it tells `on_end` once how that ended.

    No method raises. As a context manager it notes a failure to send or read, and lets it pass.
    """

    def __init__(self, request: Outgoing, on_end: Callable[[dict[str, Any]], None]) -> None:
        self.request = request
        self.reply = "go"
        """What the host said: `go`, `replay`, `fail` (as the last attempt did) or `down`."""
        self.playback: Playback | None = None
        self.status = 0
        self.is_open = True
        self.is_being_read = False
        self.connections = 0
        """Counted for a client that follows redirects within one request."""
        self._on_end = on_end
        self._handling: BaseException | None = None
        self._head: dict[str, Any] = {}
        self._arrivals = Arrivals()
        self._is_exhausted: Callable[[], bool] = lambda: False

    @property
    def seconds(self) -> float:
        return self._arrivals.seconds

    def begin(self) -> None:
        self._arrivals = Arrivals()

    def __enter__(self) -> None:
        self.is_being_read, self._handling = True, sys.exc_info()[1]

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        self.is_being_read, handling, self._handling = False, self._handling, None
        if kind in (StopIteration, StopAsyncIteration):
            self.end("whole")
        elif error is not None:
            # Only the name is kept: a message can quote a header.
            self.end(_how_it_failed(error, handling), type(error).__name__)

    def head(self, status: int, headers: Iterable[tuple[str, str]], *, decodes: bool) -> None:
        """Take the start of the response. The client `decodes` if it unzips the body itself."""
        self.status = status
        self._head = {
            "headers": list(headers),
            "waited": self._arrivals.seconds,
            "is_decoded": decodes,
        }

    def ends_when(self, is_exhausted: Callable[[Any], bool], response: Any) -> None:
        """Say how to tell the end of a body that is read like a file, and not iterated over."""
        alive = weakref.ref(response)  # The response's life must stay the app's to end.
        self._is_exhausted = lambda: is_exhausted(alive())
        self.feed(b"")

    def feed(self, chunk: Any) -> None:
        """Take what one read of the response's body gave."""
        with suppress(Exception):
            if chunk and self.is_open:
                self._arrivals.add(bytes(chunk))
            if self._is_exhausted():
                self.end("whole")

    def leave(self) -> None:
        """Note that the app is done with the response. A client also closes it inside a read."""
        if not self.is_being_read:
            self.end("left")

    def end(self, how: str, error: str | None = None) -> None:
        """Report the fields of the host's `Ending`."""
        if not self.is_open:
            return
        self.is_open, arrivals = False, self._arrivals
        ending: dict[str, Any] = {"how": how, "error": error, "status": self.status}
        ending.update(size=arrivals.size, seconds=arrivals.seconds)
        ending.update(was_redirected=self.connections > 1)
        if self.playback is None and arrivals.body is not None:
            body = b2a_base64(arrivals.body, newline=False).decode("ascii")
            ending.update(self._head, body=body, arrivals=arrivals.times)
        arrivals.body = None
        self._on_end(ending)


def is_passing(status: int) -> bool:
    """Tell whether an HTTP status is about the service or the key, and not about the request."""
    return status >= 500 or status in (401, 402, 403, 407, 408, 429)


def _how_it_failed(error: BaseException, handling: BaseException | None) -> str:
    """Sort an exception. One that no client raised is the app's own way to cancel a request."""
    if not isinstance(error, Exception):
        return "left"
    # What the app was handling when it sent the request has no bearing on this failure.
    own = takewhile(lambda cause: cause is not handling, causes(error))
    kinds = [base for cause in own for base in type(cause).__mro__]
    if any(kind.__name__ in _UNREACHED for kind in kinds):
        return "unreached"
    if any("timeout" in kind.__name__.lower() for kind in kinds):
        return "timeout"
    is_clients = any(kind is OSError or kind.__module__.startswith(_CLIENTS) for kind in kinds)
    return "broken" if is_clients else "left"
