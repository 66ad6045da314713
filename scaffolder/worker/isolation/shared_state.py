"""Notices files that outlive the app's process, and so may carry state from arm to arm."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any
from weakref import WeakSet

from ..patching import when_imported
from ..paths import below, database_file, in_interpreter, in_system, spellings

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
        self._connections: WeakSet[Any] = WeakSet()
        self._has_database = False
        self._lock = threading.RLock()

    def install(self) -> None:
        when_imported("sqlite3.dbapi2", self._watch_databases)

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
        if not (self._pending or self._connections):
            return
        with self._lock:
            for connection in list(self._connections):
                connection.note_changes()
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
        folder = place
        while folder and self._scratch:
            if folder in self._scratch:
                return None
            folder = folder.rpartition("/")[0]
        return place

    def _watch_databases(self, module: Any) -> None:
        """Ask connections whether they changed a row: SQLite opens every file for writing."""
        connect = module.connect

        def changed(place: str) -> None:
            if not self._has_database:
                self._has_database = True
                self._report("route", "database")
            self._pending.add(place)

        class Watched:
            place = ""

            def note_changes(self: Any) -> None:
                with suppress(module.Error):  # It is closed.
                    if self.place and self.total_changes:
                        changed(self.place)

            def close(self: Any) -> None:
                self.note_changes()
                super().close()  # type: ignore[misc]

            __del__ = note_changes

        kinds: dict[type, type] = {}

        @wraps(connect)
        def watched(database: Any, *args: Any, **kw: Any) -> Any:
            path, writable = database_file(database)
            factory = kw.get("factory", module.Connection)
            if not (path and writable and len(args) < 5 and isinstance(factory, type)):
                return connect(database, *args, **kw)
            if factory not in kinds:
                kinds[factory] = type(factory.__name__, (Watched, factory), {})
            connection = connect(database, *args, **{**kw, "factory": kinds[factory]})
            if place := self._outside(path):  # Connecting may have put a copy in place of a link.
                connection.place = place
                with self._lock:
                    self._connections.add(connection)
            return connection

        module.connect = watched
