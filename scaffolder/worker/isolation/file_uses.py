"""Reports the files that each call changes, and those that it then relies on.

Two calls that use one such file at the same time may each read what the other wrote.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ..channel import Channel
from ..paths import in_interpreter, in_system
from ..running_call import RunningCall
from ..traffic.ownership import owner

_UNREAD = (".lock", ".log")
_TICK = 0.01
"""Seconds by which a file's time may lag behind the clock."""


class WorkFiles:
    """A call relies on a file that it makes, or has a child make, and then reads.

    A child's reads cannot be seen, so a call that starts one relies on all that it has made.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def read(self, path: str) -> None:
        if call := owner():
            was_made = call.files.setdefault(path, False)
            if was_made or _changed_since(path, call.first_child_at):
                self._report(call, [path], is_relied_on=True)

    def overwritten(self, path: str) -> None:
        if call := owner():
            call.files.setdefault(path, True)
            self._report(call, [path], is_relied_on=False)

    def started_child(self, named: list[str]) -> None:
        """Note a child, and the paths in its command. It may write to any of them."""
        if call := owner():
            call.first_child_at = call.first_child_at or time.time()
            made = [path for path, was_made in list(call.files.items()) if was_made]
            self._report(call, named, is_relied_on=False)
            self._report(call, [x for x in made if not x.endswith(_UNREAD)], is_relied_on=True)

    def _report(self, call: RunningCall, paths: list[str], *, is_relied_on: bool) -> None:
        for path in map(os.path.normpath, paths):
            if not (in_interpreter(path) or in_system(path) or "/__pycache__/" in path):
                self._channel.queue("files", (call.id, path, is_relied_on))
        self._channel.send()


def _changed_since(path: str, moment: float | None) -> bool:
    with suppress(OSError):
        return moment is not None and os.lstat(path).st_ctime > moment - _TICK
    return False
