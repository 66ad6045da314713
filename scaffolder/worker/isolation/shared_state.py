"""Notices files that outlive the app's process, and so may carry state from arm to arm."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from ..paths import below, in_interpreter, in_system, is_within, spellings
from .databases import watch_databases

Report = Callable[[str, str], object]

_MOST_FILES = 20
_NOT_STATE = (".lock", ".log", ".pyc")


class SharedFiles:
    """Reports the files outside the snapshot that the app both writes and consults.

    A file that it makes before it ever looks for it is scratch, and so is one that is gone by the
    end of the call. One that it only appends to is a log, unless it also reads the content.
    """

    def __init__(self, snapshot: str, report: Report) -> None:
        self._snapshot = snapshot
        self._report = report
        self._uses: dict[str, set[str]] = {}
        self._scratch: set[str] = set()
        self._pending: set[str] = set()
        self._reported: set[str] = set()
        self._lock = threading.RLock()

    def install(self, before_database_write: Callable[[str], None]) -> None:
        def before_write(place: str) -> None:
            self._pending.add(place)
            self.report_new()  # Or after a kill, this write would look like somebody else's.
            before_database_write(place)

        watch_databases(self._outside, before_write, lambda: self._report("route", "database"))

    def made_temporary(self, path: str) -> None:
        self._scratch.add(spellings(path)[-1])

    def looked_for(self, path: str) -> None:
        self._add(path, "looked")

    def opened(self, path: str, flags: int) -> None:
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._add(path, "read")
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._add(path, "appended" if flags & os.O_APPEND else "written")

    def replaced(self, path: str) -> None:
        self._add(path, "written")

    def report_new(self) -> None:
        """Report the files that have become shared. Call it before each answer."""
        if not self._pending:
            return
        with self._lock:
            while self._pending and len(self._reported) < _MOST_FILES:
                if os.path.lexists(place := self._pending.pop()) and place not in self._reported:
                    self._report("written", place)
                    self._reported.add(place)

    def _add(self, path: str, use: str) -> None:
        if len(self._reported) >= _MOST_FILES or not (place := self._outside(path)):
            return
        if place not in self._uses and use == "written" and not os.path.lexists(place):
            self._scratch.add(place)
            return
        uses = self._uses.setdefault(place, set())
        uses.add(use)
        if uses >= {"looked", "written"} or ("read" in uses and uses & {"written", "appended"}):
            self._pending.add(place)

    def _outside(self, path: str) -> str | None:
        """Return the real path of a file that could be shared state."""
        place = spellings(path)[-1]
        if below(place, self._snapshot) is not None or in_interpreter(place) or in_system(place):
            return None
        if "/__pycache__/" in place or place.endswith(_NOT_STATE) or ".log." in place[-16:]:
            return None
        return None if is_within(place, self._scratch) else place
