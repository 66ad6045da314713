"""One call's log, and the exceptions that nobody saw in the work that it started.

Output goes down the process's ordinary output pipe, marked with its call, and the host sorts it
(apps/output.py). So a call's log survives a crash, and the worker keeps none of it in memory.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from .failures import causes, describe

RETRIEVED = "_scaffold_retrieved"
"""Marks a future whose outcome the app has been given."""

_MOST_STRAYS = 10
_LARGEST_PIECE = (4096 if sys.platform == "linux" else 512) - 32  # PIPE_BUF, less the marks.
_MARKS = bytes.maketrans(b"\xfd\xfe\xff", b"???")  # UTF-8 never uses these bytes.


class CallLog:
    """Open until `close`. What is written after that belongs to no call."""

    pipe = 2

    def __init__(self, call: int) -> None:
        self._call: int | None = call
        self._uncaught: list[BaseException] = []
        self._futures: list[Any] = []
        self._prune_at = 100

    def write(self, data: bytes) -> None:
        """Send output in pieces that the system writes whole, so that calls never mix."""
        opening = b"\xff\xfe" if self._call is None else b"\xff%d\xfe" % self._call
        data, size = data.translate(_MARKS), _LARGEST_PIECE
        for start in range(0, len(data), size):
            os.write(self.pipe, opening + data[start : start + size] + b"\xfd")

    def add_stray(self, error: BaseException, place: str) -> None:
        if len(self._uncaught) < _MOST_STRAYS and not any(error is e for e in self._uncaught):
            self._uncaught.append(error)
            self.write(f"Uncaught exception in {place}:\n{describe(error)['detail']}\n".encode())

    def follow(self, future: object) -> None:
        """Remember a task or future, in case it fails and nobody asks for its result."""
        if self._call is None:
            return
        self._futures.append(future)
        if len(self._futures) > self._prune_at:
            for each in self._futures[:]:
                if is_done(each) and _unseen_error(each) is None:
                    with suppress(ValueError):
                        self._futures.remove(each)
            self._prune_at = 100 + 2 * len(self._futures)

    def close(self, raised: BaseException | None = None) -> list[dict[str, Any]]:
        """End the log and return its strays, less those that the call itself `raised`."""
        known = causes(raised) if raised is not None else []
        for future in self._futures:
            error = _unseen_error(future) if is_done(future) else None
            if error is not None and not any(error is each for each in known):
                self.add_stray(error, "a task or future whose result was never read")
            if error is not None and hasattr(future, "_log_traceback"):
                future.exception()  # Else asyncio logs it when it is collected, in any call.
        self._call, self._futures = None, []
        return [describe(e) for e in self._uncaught if not any(e is each for each in known)]


def is_done(future: Any) -> bool:
    return bool(future.done() if hasattr(future, "done") else future.ready())


def _unseen_error(future: Any) -> BaseException | None:
    """Return the exception of a finished future, unless the app has been given it."""
    if hasattr(future, "_log_traceback"):  # asyncio keeps track by itself.
        return future._exception if future._log_traceback else None
    if getattr(future, RETRIEVED, False) or getattr(future, "_error_callback", None):
        return None
    failed = not getattr(future, "_success", True)  # A result of `multiprocessing.pool`.
    return future._value if failed else getattr(future, "_exception", None)
