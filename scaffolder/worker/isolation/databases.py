"""Sees writes to databases that are files, which their libraries make in native code."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from ..patching import Original, around, when_imported
from ..paths import absolute, database_file
from ..running_call import CallStopped

# apps/node/native.mjs has the same two patterns.
_NOT_CODE = r"""(?s)'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
_WRITES = (
    r"(?i)\b(?:insert|update|delete|drop|alter|replace\s+into)\b"
    r"|\bcreate\b(?![\w\s]*\sif\s+not\s+exists\b)"
)
_OPENERS = {"duckdb": "connect", "libsql": "connect", "lmdb": "open"}
"""Other embedded databases, whose writes nothing shows."""


def watch_databases(
    shared_place: Callable[[str], str | None],
    before_write: Callable[[str], None],
    on_unwatched: Callable[[], object],
) -> None:
    """Watch the databases that have a `shared_place`, in each library that the app imports."""

    def watch_opening(module: Any) -> None:
        def opening(original: Original, /, *args: Any, **kw: Any) -> Any:
            path = absolute(args[0] if args else kw.get("database") or kw.get("path"))
            may_write = not (kw.get("read_only") or kw.get("readonly") or ":memory:" in str(path))
            if path and may_write and shared_place(path):
                on_unwatched()
            return original(*args, **kw)

        with suppress(AttributeError):  # The app's own module of that name.
            around(module, _OPENERS[module.__name__])(opening)

    for name in ("sqlite3.dbapi2", "pysqlite3.dbapi2"):
        when_imported(name, lambda sqlite: _watch_writes(sqlite, shared_place, before_write))
    for name in _OPENERS:
        when_imported(name, watch_opening)


def _watch_writes(
    sqlite: Any, shared_place: Callable[[str], str | None], before_write: Callable[[str], None]
) -> None:
    connect, not_code, writes = sqlite.connect, re.compile(_NOT_CODE), re.compile(_WRITES)

    class Watched:
        place: str | None = None

        def set_trace_callback(self: Any, trace_callback: Any) -> None:
            # A strong reference would keep a dropped connection open, and its file locked.
            place, connection = self.place, weakref.proxy(self)

            def trace(statement: str) -> None:
                try:
                    if writes.search(not_code.sub(" ", statement)):
                        before_write(place)
                except CallStopped:  # SQLite ignores what a callback raises.
                    connection.interrupt()
                if trace_callback:
                    trace_callback(statement)

            super().set_trace_callback(trace if place else trace_callback)  # type: ignore[misc]

    kinds: dict[type, type] = {}

    @wraps(connect)
    def watched(database: Any, *args: Any, **kw: Any) -> Any:
        path, writable = database_file(database)
        factory = kw.get("factory", sqlite.Connection)
        if not (path and writable and len(args) < 5 and isinstance(factory, type)):
            return connect(database, *args, **kw)
        if factory not in kinds:
            kinds[factory] = type(factory.__name__, (Watched, factory), {})
        connection = connect(database, *args, **{**kw, "factory": kinds[factory]})
        connection.place = shared_place(path)  # Connecting may have put a copy in place of a link.
        connection.set_trace_callback(None)
        return connection

    sqlite.connect = watched
