"""How many processes of one arm this machine has room for."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

from scaffolder.apps.app_processes import AppProcess

_SHARE_OF_MEMORY = 0.25
"""Of what is free, for each arm."""
_SMALLEST_PROCESS = 32 * 2**20
_FILES_PER_PROCESS = 16
"""Pipes and sockets, for a process of this arm and one of another."""
_OPEN_FILES_WANTED = 10_240
_MOST_IF_STARTING_COSTS = 4
"""Processes, for an app that sends model requests as it starts. Each may pay for them."""


class Capacity:
    """Starts at what memory and open files allow, and only falls."""

    def __init__(self) -> None:
        self._most = min(_free_memory() // _SMALLEST_PROCESS, _open_files() // _FILES_PER_PROCESS)
        self._is_weighed = False

    @property
    def processes(self) -> int:
        return max(self._most, 1)

    def lower_to(self, processes: int) -> None:
        self._most = min(self._most, processes)

    def note_request_at_start(self) -> None:
        self.lower_to(_MOST_IF_STARTING_COSTS)

    def weigh(self, process: AppProcess) -> None:
        """Go by the size of the first process that has one."""
        if not self._is_weighed and (size := process.memory()):
            self._is_weighed = True
            self.lower_to(_free_memory() // size)


def _free_memory() -> int:
    """Return the bytes that one arm's processes may take, also inside a container."""
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return int(free * _SHARE_OF_MEMORY)


def _open_files() -> int:
    """Raise the limit on open files, which is 256 on macOS, and return it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES_WANTED if hard < 0 else min(_OPEN_FILES_WANTED, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
