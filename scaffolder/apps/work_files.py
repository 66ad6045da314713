"""Notices that an app's calls reuse a file in its folder, which all its processes share."""

import os
from contextlib import suppress
from pathlib import Path

from scaffolder.apps.messages import CALLS_TO_FIND_A_WORK_FILE

_NOT_SEARCHED = {".git", ".venv", "node_modules", "__pycache__"}

_State = dict[str, tuple[int, list[str]]]
"""For each file and folder, when it was last changed and the names in it."""


class WorkFiles:
    """Compares the folder before and after each of the first calls, which go one at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._state = folder, _state_of(folder)
        self._changes: list[set[str]] = []

    @property
    def is_undecided(self) -> bool:
        return len(self._changes) < CALLS_TO_FIND_A_WORK_FILE

    def found_after_a_call(self) -> bool:
        """Tell whether every one of those calls has now changed the same file."""
        before, self._state = self._state, _state_of(self._folder)
        # A folder that has changed, and has the same names, has held a file for a while.
        self._changes.append(
            {
                path
                for path, (changed, names) in self._state.items()
                if path not in before or (changed != before[path][0] and names == before[path][1])
            }
        )
        return not self.is_undecided and bool(set.intersection(*self._changes))


def _state_of(folder: Path) -> _State:
    state: _State = {}
    for root, folders, files in os.walk(folder):
        folders[:] = set(folders) - _NOT_SEARCHED
        for path in (root, *(f"{root}/{name}" for name in files if not name.endswith(".log"))):
            names = sorted([*folders, *files]) if path == root else []
            with suppress(OSError):
                state[path] = os.lstat(path).st_ctime_ns, names
    return state
