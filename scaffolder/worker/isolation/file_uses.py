"""Reports the files that each call changes, and those that it then relies on.

Two calls that use one such file at the same time may each read what the other wrote.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from stat import S_ISREG

from ..channel import Channel
from ..paths import in_interpreter, in_system
from ..running_call import RunningCall
from ..traffic.ownership import owner

_TICK = 0.01
"""Seconds by which a file's time may lag behind the clock."""


class FileUses:
    """A call relies on a file that it or its child makes, and that it then reads or hands on."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def read(self, path: str) -> None:
        if call := owner():
            was_made = call.files.setdefault(path := os.path.normpath(path), False)
            if was_made or _changed_since(path, call.first_child_at):
                self._report(call, path, is_relied_on=True)

    def overwritten(self, path: str) -> None:
        if call := owner():
            call.files.setdefault(path := os.path.normpath(path), True)
            self._report(call, path, is_relied_on=False)

    def started_child(self, named: list[str]) -> None:
        """Note a child, and the paths in its command. It may read or write any of them."""
        if call := owner():
            call.first_child_at = call.first_child_at or time.time()
            for path in map(os.path.normpath, named):
                self._report(call, path, is_relied_on=call.files.get(path, False))

    def _report(self, call: RunningCall, path: str, *, is_relied_on: bool) -> None:
        if not (in_interpreter(path) or in_system(path) or "/__pycache__/" in path):
            self._channel.queue("files", (call.id, path, is_relied_on))
            self._channel.send_soon()


def _changed_since(path: str, moment: float | None) -> bool:
    if moment is not None:
        with suppress(OSError):
            status = os.lstat(path)
            return S_ISREG(status.st_mode) and status.st_ctime > moment - _TICK
    return False
