"""Sorts what a worker process prints into a log for each call, and keeps its last prints."""

import os
import re
from collections.abc import Container
from pathlib import Path

LOG_KEPT = 32_000
PRINTS_KEPT = 4000

# The worker marks each piece that a call writes: 0xFF, the call's id, 0xFE, the text, 0xFD.
_PIECE = re.compile(rb"\xff(\d{0,20})\xfe([^\xfd-\xff]*)\xfd")
_UNFINISHED_PIECE = re.compile(rb"\xff\d{0,20}(\xfe[^\xfd-\xff]{0,4096})?\Z")
_WORD = bytes(set(range(256)) - set(b" \t\r\n"))


class Log:
    """The head and the tail of some output.

    It is cut between words only, because half of a credential would slip past redaction.
    """

    def __init__(self, head: int, tail: int) -> None:
        self._head, self._tail = head, tail
        self._kept = bytearray()
        self._left_out = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._head - self._tail) > 0:
            del self._kept[self._head : self._head + excess]
            self._left_out += excess

    def text(self) -> str:
        if not self._left_out:
            return self._kept.decode(errors="replace")
        head = self._kept[: self._head].rstrip(_WORD)
        tail = self._kept[self._head :].lstrip(_WORD)
        left_out = self._left_out + len(self._kept) - len(head) - len(tail)
        gap = b"\n[... %d bytes left out ...]\n" % left_out if self._head else b""
        return (head + gap + tail).decode(errors="replace")


class Output:
    """Everything that one process writes to stdout and stderr.

    Child processes and C code write without marks. Their text goes to a call's log only while
    that call has had the process to itself, since otherwise nobody can say whose it is.
    """

    def __init__(self, folder: Path, running: Container[int]) -> None:
        self.alone: int | None = None
        """The call that has had the process to itself since it was sent."""
        self._folder = os.path.join(os.path.realpath(folder), "")
        self._running = running
        self._logs: dict[int, Log] = {}
        self._last = Log(0, PRINTS_KEPT)
        self._unfinished = b""
        self._unmarked_word = b""

    def add(self, data: bytes) -> None:
        data = self._unfinished + data
        unfinished = _UNFINISHED_PIECE.match(data, max(0, data.rfind(b"\xff")))
        end = unfinished.start() if unfinished else len(data)
        self._unfinished = data[end:]
        first, *rest = _PIECE.split(data[:end])
        self._add_unmarked(first)
        for call, text, unmarked in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            self._last.add(text)
            self._add_to(int(call) if call else None, text)
            self._add_unmarked(unmarked)

    def begin(self, alone: int | None) -> None:
        """Note that calls were sent: one that is `alone`, or else several."""
        self.alone, self._unmarked_word = alone, b""

    def take_log(self, call: int) -> str:
        """Return the log of a call that has ended, and forget it."""
        log = self._logs.pop(call, None)
        text = log.text() if log else ""
        if call == self.alone:
            text += self._unmarked_word.decode(errors="replace")
            self.begin(None)
        return self.from_root(text)

    def last_prints(self) -> str:
        return self.from_root(self._last.text()).strip()

    def from_root(self, text: str) -> str:
        """Show paths from the app's root, since its snapshot's folder means nothing to users."""
        return text.replace(self._folder, "")

    def _add_unmarked(self, text: bytes) -> None:
        self._last.add(text)
        if text and self.alone is not None:
            # A last word waits for its end, which is lost if another call is sent first.
            text = self._unmarked_word + text
            whole = text.rstrip(_WORD) if len(text) < LOG_KEPT else text
            self._unmarked_word = text[len(whole) :]
            self._add_to(self.alone, whole)

    def _add_to(self, call: int | None, text: bytes) -> None:
        if call is not None and call in self._running:
            if call not in self._logs:
                self._logs[call] = Log(LOG_KEPT // 2, LOG_KEPT // 2)
            self._logs[call].add(text)
