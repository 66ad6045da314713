"""The worker's two pipes to the host. Each carries lines of JSON."""

from __future__ import annotations

import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, NoReturn

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def in_background(function: Callable[[], object]) -> None:
    threading.Thread(target=function, daemon=True).start()


class Channel:
    """Whatever is finished by the time the writing thread gets its turn shares one frame."""

    def __init__(self, calls: int, frames: int) -> None:
        for pipe in (calls, frames):
            os.set_inheritable(pipe, False)
        self._calls = calls
        self._frames = frames
        self._answers: deque[tuple[Any, ...]] = deque()
        self._reads: deque[tuple[str, str]] = deque()
        self.lock = threading.RLock()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._wakeup_pending = False
        self._forked = False
        os.register_at_fork(after_in_child=self._after_fork)
        in_background(self._write_forever)

    def receive(self) -> Iterator[list[Any]]:
        """Yield the messages that have arrived together, until the host hangs up."""
        unread = bytearray()
        while data := os.read(self._calls, 1 << 16):
            lines, newline, rest = data.rpartition(b"\n")
            if newline:
                yield json.loads(b"[" + unread + lines.replace(b"\n", b",") + b"]")
                unread.clear()
            unread += rest
        os._exit(0)

    def answer(self, row: tuple[Any, ...]) -> None:
        self._answers.append(row)

    def report_read(self, kind: str, name: str) -> None:
        """It leaves with the next frame, so never after an answer that depends on it."""
        self._reads.append((kind, name))
        if self._forked:
            self.send()

    def send_soon(self) -> None:
        if not self._wakeup_pending:
            self._wakeup_pending = True
            self._wakeups.put(None)

    def send(self, **frame: object) -> None:
        """Write a frame now, with every answer and read that is waiting."""
        with self.lock:
            # Answers are taken first: a read made before any of them is then in this frame too.
            for key, waiting in (("answers", self._answers), ("reads", self._reads)):
                if waiting:
                    frame[key] = [waiting.popleft() for _ in range(len(waiting))]
            if frame:
                unsent = memoryview(f"{_encode(frame)}\n".encode())
                while unsent:
                    unsent = unsent[os.write(self._frames, unsent) :]

    def quit(self, **frame: object) -> NoReturn:
        """Send a last frame and exit, which no `except` in the app can prevent."""
        with self.lock:
            self.send(**frame)
            os._exit(1)

    def _write_forever(self) -> None:
        while True:
            self._wakeups.get()
            self._wakeup_pending = False
            self.send()

    def _after_fork(self) -> None:
        self._forked = True
        self.lock = threading.RLock()
        self._answers.clear()
        self._reads.clear()
