"""The worker's pipes: calls and replies from the host, and frames to it, as lines of JSON."""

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


def _arrivals(pipe: int) -> Iterator[list[Any]]:
    """Yield the messages that have arrived together, until the host hangs up."""
    unread = bytearray()
    while data := os.read(pipe, 1 << 16):
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            yield json.loads(b"[" + unread + lines.replace(b"\n", b",") + b"]")
            unread.clear()
        unread += rest
    os._exit(0)


class Channel:
    """Receives the host's messages, and sends rows back in batches called frames.

    Replies have a pipe of their own, so that none waits behind calls that have not been read.
    """

    def __init__(self, calls: int, replies: int, frames: int) -> None:
        for pipe in (calls, replies, frames):
            os.set_inheritable(pipe, False)
        self._calls = calls
        self._replies = replies
        self._frames = frames
        # Taken in this order: what came before an answer or a question is then in its frame too.
        self._queues: dict[str, deque[tuple[Any, ...]]] = {
            key: deque() for key in ("answers", "asks", "ended", "acts", "files", "reads")
        }
        self.lock = threading.RLock()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._wakeup_pending = False
        self.before_answers: Callable[[], None] = lambda: None
        """Reports the last reads that a frame's answers depend on."""
        self.forked = False
        os.register_at_fork(after_in_child=self._after_fork)
        in_background(self._write_forever)

    def receive(self) -> Iterator[list[Any]]:
        return _arrivals(self._calls)

    def replies(self) -> Iterator[list[Any]]:
        return _arrivals(self._replies)

    def queue(self, key: str, row: tuple[Any, ...]) -> None:
        """Add a row to the next frame."""
        self._queues[key].append(row)

    def report_read(self, kind: str, name: str) -> None:
        """Queue something that the app read, so that it arrives no later than any answer."""
        self.queue("reads", (kind, name))
        if self.forked:
            self.send()

    def send_soon(self) -> None:
        if not self._wakeup_pending:
            self._wakeup_pending = True
            self._wakeups.put(None)

    def send(self, **frame: object) -> None:
        """Write a frame now, with every row that is waiting."""
        with self.lock:
            for key, waiting in self._queues.items():
                if waiting:
                    frame[key] = [waiting.popleft() for _ in range(len(waiting))]
                    if key == "answers":
                        self.before_answers()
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
        self.forked = True
        self.lock = threading.RLock()
        for waiting in self._queues.values():
            waiting.clear()
