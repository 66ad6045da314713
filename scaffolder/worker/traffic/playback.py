"""Serves a recorded response as late as it first came, so that timeouts and races still happen."""

from __future__ import annotations

import io
from binascii import a2b_base64
from collections.abc import AsyncIterator, Callable, Iterator
from time import monotonic, sleep
from typing import Any, NoReturn

from .. import lazy

TimedOut = Callable[[], BaseException]
"""Makes the exception that a client raises when a read takes too long."""


class Playback:
    """One replay. `script` has the fields of the host's `Script`, with each piece in base 64.

    A recording stops short if the app that made it stopped reading. If this app is still reading
    after that, `on_overrun` is called, and must raise.
    """

    def __init__(
        self,
        script: dict[str, Any],
        began: float,
        timeout: float | None,
        on_overrun: Callable[[], NoReturn],
    ) -> None:
        self.status: int = script["status"]
        self.reason: str = script["reason"]
        self.headers: list[tuple[str, str]] = [(name, value) for name, value in script["headers"]]
        self.on_overrun = on_overrun
        self._waited: float = script["waited"]
        self._pieces = [(at, a2b_base64(piece)) for at, piece in script["pieces"]]
        self._runs_out: float | None = script["runs_out"]
        self._began, self._timeout, self._is_in_time = began, timeout, script["is_in_time"]

    @property
    def seconds(self) -> float:
        return self._pieces[-1][0] if self._pieces else self._waited

    def head(self) -> list[tuple[float, bytes | None]]:
        """List the steps up to the headers: when each is due, and None where the script ends."""
        return [(self._waited, b"")] if self.status else self._end()

    def body(self) -> list[tuple[float, bytes | None]]:
        return [*self._pieces, *self._end()]

    def as_http(self) -> list[tuple[float, bytes | None]]:
        """List every step as a server would write it, for a client that parses HTTP itself."""
        if not self.status:
            return self._end()
        lines = "".join(f"{name}: {value}\r\n" for name, value in self.headers)
        head = f"HTTP/1.1 {self.status} {self.reason}\r\n{lines}\r\n".encode("latin-1", "replace")
        pieces = self._pieces
        if ("Transfer-Encoding", "chunked") in self.headers:
            last = [] if self._runs_out else [(self.seconds, b"")]
            pieces = [(at, b"%x\r\n%b\r\n" % (len(data), data)) for at, data in pieces + last]
        return [(self._waited, head), *pieces, *self._end()]

    def delay_until(self, seconds: float) -> float:
        return max(self._began + seconds - monotonic(), 0)

    def play(self, steps: list[tuple[float, bytes | None]], timed_out: TimedOut) -> Iterator[bytes]:
        for at, data in steps:
            delay, is_late = self._wait_for(at, data)
            if delay:
                sleep(delay)
            yield self._arrived(data, is_late, timed_out)

    async def play_async(
        self, steps: list[tuple[float, bytes | None]], timed_out: TimedOut
    ) -> AsyncIterator[bytes]:
        for at, data in steps:
            delay, is_late = self._wait_for(at, data)
            if delay:
                await _sleep(delay)
            yield self._arrived(data, is_late, timed_out)

    def _end(self) -> list[tuple[float, bytes | None]]:
        return [(self._runs_out, None)] if self._runs_out else []

    def _wait_for(self, at: float, data: bytes | None) -> tuple[float, bool]:
        """Return how long a read waits, and whether the client's timeout then ends it."""
        delay = self.delay_until(at)
        if self._timeout is None or (self._is_in_time and data is not None):
            return delay, False
        return min(delay, self._timeout), delay > self._timeout

    def _arrived(self, data: bytes | None, is_late: bool, timed_out: TimedOut) -> bytes:
        if is_late:
            raise timed_out()
        return self.on_overrun() if data is None else data


async def _sleep(seconds: float) -> None:
    try:
        lazy.asyncio.get_running_loop()
    except RuntimeError:  # Trio.
        sleep(seconds)
    else:
        await lazy.asyncio.sleep(seconds)


class ReplaySocket(io.RawIOBase):
    """Stands in for a connected socket: it discards what is sent, and answers with a playback."""

    def __init__(self, playback: Playback, timed_out: TimedOut) -> None:
        self._pieces = playback.play(playback.as_http(), timed_out)
        self._unread = memoryview(b"")

    def makefile(self, *_: Any, **__: Any) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def _ignore(self, *_: Any) -> None:
        pass

    # A connection closes its socket while the response still reads from it.
    sendall = settimeout = shutdown = close = _ignore
