"""Read the rest of a response that the app has stopped reading, so that it can be recorded.

The app never waits for this. When it closes the response, or its client, the closing is put off
until the rest has been read in the background.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import Any

from .. import lazy

LIMIT = 10.0
"""Seconds to read on for. A longer response is dropped, since the provider bills what it writes."""


class Drain:
    """Reads an iterator of bytes to its end, on a thread, or on `loop` if the iterator is async.

    `on_end` gets the bytes, or None if they did not all come.
    """

    def __init__(self, chunks: Any, loop: Any, on_end: Callable[[bytes | None], None]) -> None:
        self._loop = loop
        self._on_end = on_end
        self._deadline = monotonic() + LIMIT
        self._ended = threading.Event()
        self._lock = threading.RLock()
        self._closers: list[Callable[[], Any]] | None = []
        self._chunks = chunks
        self._task: object = None

    def start(self) -> None:
        """Start outside the call's context, so that nothing here counts as the app's doing."""
        if self._loop is None:
            Context().run(threading.Thread(target=self._read, daemon=True).start)
        else:
            submit = lazy.asyncio.run_coroutine_threadsafe
            self._task = Context().run(submit, self._read_async(), self._loop)

    def put_off(self, close: Callable[[], Any]) -> bool:
        """Have `close` called after the reading. Return False if that is over already."""
        with self._lock:
            if self._closers is None:
                return False
            self._closers.append(close)
            return True

    def wait(self, deadline: float) -> None:
        """Block until the reading is over, or its loop has stopped, or `deadline` has passed."""
        while monotonic() < min(deadline, self._deadline):
            if (self._loop and not self._loop.is_running()) or self._ended.wait(0.02):
                return

    def _read(self) -> None:
        rest = None
        with suppress(Exception):
            parts = []
            for chunk in self._chunks:
                if monotonic() > self._deadline:
                    raise TimeoutError
                parts.append(chunk)
            rest = b"".join(parts)
        for close in self._finish(rest):
            with suppress(Exception):
                close()

    async def _read_async(self) -> None:
        async def read() -> bytes:
            return b"".join([chunk async for chunk in self._chunks])

        rest = None
        try:
            with suppress(Exception):
                rest = await lazy.asyncio.wait_for(read(), LIMIT)
        finally:  # The app may end its loop, which cancels this.
            for close in self._finish(rest):
                with suppress(Exception):
                    if (closing := close()) is not None:
                        await closing

    def _finish(self, rest: bytes | None) -> list[Callable[[], Any]]:
        self._on_end(rest)
        self._ended.set()
        with self._lock:
            closers, self._closers, self._chunks = self._closers, None, None
        return closers or []
