"""Recorded responses of models, from which a request that was seen before is answered.

This file is cached in CI, so it must hold no request text, and a response may repeat its prompt.
Each one is therefore masked with a key made from its request. Only that request can read it.
"""

import hashlib
import os
import sqlite3
import threading
import time
import zlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scaffolder.store.database import connect

FILE = "responses.sqlite"
_MIGRATIONS = [
    """
    CREATE TABLE responses (
        id INTEGER PRIMARY KEY, request BLOB NOT NULL, row TEXT NOT NULL, created REAL NOT NULL,
        seconds REAL NOT NULL, answered TEXT, status INTEGER NOT NULL, content_type TEXT NOT NULL,
        salt BLOB NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX responses_by_request ON responses (request);
    CREATE TABLE fresh_starts (time REAL NOT NULL)
    """
]
_SELECT = "SELECT created, seconds, answered, status, content_type, salt, body FROM responses"


class StoredResponse(NamedTuple):
    """A model's whole response to one request."""

    created: float
    """When it ended, in seconds since 1970."""
    seconds: float
    answered: str | None
    """The model that the response named."""
    status: int
    content_type: str
    body: bytes


def request_key(row: str, occurrence: int, url: str, body: bytes) -> bytes:
    """Return what makes two requests the same. The arm that sent them is no part of it."""
    return hashlib.sha256(b"%b\n%b" % (f"{row}\n{occurrence}\n{url}".encode(), body)).digest()


class Responses:
    """Looks up and stores recordings. Any thread may use it, and each one is kept at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.RLock()

    def find(self, key: bytes, since: float = 0) -> StoredResponse | None:
        """Return the newest recording of a request, unless it is from before `since` or --fresh."""
        with self._lock:
            query = f"{_SELECT} WHERE request = ? AND created >= ? ORDER BY id DESC LIMIT 1"
            return self._read(query, key, max(since, self._fresh_start))

    def recorded_at(self, key: bytes, created: float) -> StoredResponse | None:
        """Return the very recording that a trace refers to."""
        with self._lock:
            return self._read(f"{_SELECT} WHERE request = ? AND created = ?", key, created)

    def add(self, key: bytes, row: str, recording: StoredResponse) -> None:
        salt = os.urandom(8)
        body = _masked(zlib.compress(recording.body, 1), key + salt)
        with self._lock, self._database:
            self._database.execute(
                "INSERT INTO responses VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (_name(key), row, *recording[:-1], salt, body),
            )
            if "_rows" in vars(self):
                self._rows.add(row)

    def has_any(self, row: str) -> bool:
        """Tell whether any request of this row is recorded, so that calling it may be free."""
        with self._lock:
            return row in self._rows

    def set_aside(self) -> None:
        """Replay nothing that was recorded until now. Stored traces can still read it."""
        with self._lock, self._database:
            self._fresh_start, self._rows = time.time(), set()
            self._database.execute("INSERT INTO fresh_starts VALUES (?)", (self._fresh_start,))

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return connect(self._folder, FILE, _MIGRATIONS, owner=self)

    @cached_property
    def _fresh_start(self) -> float:
        return self._database.execute("SELECT max(time) FROM fresh_starts").fetchone()[0] or 0.0

    @cached_property
    def _rows(self) -> set[str]:
        query = "SELECT row FROM responses WHERE created >= ?"
        return {row for (row,) in self._database.execute(query, (self._fresh_start,))}

    def _read(self, query: str, key: bytes, created: float) -> StoredResponse | None:
        found = self._database.execute(query, (_name(key), created)).fetchone()
        if found is None:
            return None
        *facts, salt, body = found
        return StoredResponse._make((*facts, zlib.decompress(_masked(body, key + salt))))


def _name(key: bytes) -> bytes:
    """Return what a recording is filed under, from which its key cannot be worked out."""
    return hashlib.sha256(key).digest()[:16]


def _masked(data: bytes, secret: bytes) -> bytes:
    """Mask data with a stream of bytes drawn from a secret. Masking it again undoes that."""
    mask = hashlib.shake_256(secret).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))
