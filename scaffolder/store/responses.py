"""Recorded responses of models, from which a request that was seen before is answered.

This file is cached in CI, so it must hold no request text, and a response may repeat its prompt.
Each one is therefore masked with a key made from its request. Only that request can read it.
"""

import hashlib
import os
import time
import zlib
from functools import cached_property
from typing import Any

import orjson

from scaffolder.models.exchange import Response
from scaffolder.store.database import SharedFile

TABLES = """
    CREATE TABLE responses (
        id INTEGER PRIMARY KEY, request BLOB NOT NULL, row TEXT NOT NULL, created REAL NOT NULL,
        seconds REAL NOT NULL, answered TEXT, status INTEGER NOT NULL, content_type TEXT NOT NULL,
        salt BLOB NOT NULL, body BLOB NOT NULL
    );
    CREATE INDEX responses_by_request ON responses (request);
    CREATE TABLE fresh_starts (time REAL NOT NULL)
    """
DETAILS = """
    ALTER TABLE responses ADD COLUMN details BLOB;
    ALTER TABLE responses ADD COLUMN is_reusable INTEGER NOT NULL DEFAULT 0
    """
"""Version 1 kept no header of the request, so its responses are shown and never replayed."""

_DETAILS = ("headers", "waited", "arrivals", "is_whole", "timeout")
_SELECT = """
    SELECT created, seconds, answered, status, content_type, salt, body, details FROM responses"""


def request_key(row: str, occurrence: int, identity: str) -> bytes:
    """Return what a response is recorded under."""
    return hashlib.sha256(f"{row}\n{occurrence}\n{identity}".encode()).digest()


class Responses(SharedFile):
    """Looks up and stores recordings. Any thread may use it, and each one is kept at once."""

    FILE = "responses.sqlite"
    MIGRATIONS: tuple[str, ...] = (TABLES, DETAILS)

    def find(self, key: bytes, since: float = 0) -> Response | None:
        """Return the newest recording that may be replayed, unless it is from before `since`."""
        query = f"{_SELECT} WHERE request = ? AND created >= ? AND is_reusable ORDER BY id DESC"
        return self._read(query, key, max(since, self._fresh_start))

    def recorded_at(self, key: bytes, created: float) -> Response | None:
        """Return the very recording that a trace refers to."""
        return self._read(f"{_SELECT} WHERE request = ? AND created = ?", key, created)

    def add(self, key: bytes, row: str, response: Response, *, is_reusable: bool = True) -> None:
        salt = os.urandom(8)
        body = _masked(zlib.compress(response.body, 1), key + salt)
        details = orjson.dumps([getattr(response, name) for name in _DETAILS])
        facts = response.created, response.seconds, response.answered, response.status
        with self._using() as database, database:
            database.execute(
                "INSERT INTO responses VALUES (NULL, ?, ?, ?, ?, ?, ?, '', ?, ?, ?, ?)",
                (_name(key), row, *facts, salt, body, _masked(details, salt + key), is_reusable),
            )
            if is_reusable and "_rows" in vars(self):
                self._rows.add(row)

    def retire(self, key: bytes) -> None:
        """Replay no more what is recorded under a key."""
        with self._using() as database, database:
            query = "UPDATE responses SET is_reusable = 0 WHERE request = ?"
            database.execute(query, (_name(key),))

    def has_any(self, row: str) -> bool:
        """Tell whether any request of this row is recorded, so that calling it may be free."""
        return row in self._rows

    def set_aside(self) -> None:
        """Replay nothing that was recorded until now. Stored traces can still read it."""
        with self._using() as database, database:
            self._fresh_start, self._rows = time.time(), set()
            database.execute("INSERT INTO fresh_starts VALUES (?)", (self._fresh_start,))

    @cached_property
    def _fresh_start(self) -> float:
        with self._using() as database:
            return database.execute("SELECT max(time) FROM fresh_starts").fetchone()[0] or 0.0

    @cached_property
    def _rows(self) -> set[str]:
        with self._using() as database:
            query = "SELECT row FROM responses WHERE created >= ? AND is_reusable"
            return {row for (row,) in database.execute(query, (self._fresh_start,))}

    def _read(self, query: str, key: bytes, created: float) -> Response | None:
        with self._using() as database:
            found = database.execute(f"{query} LIMIT 1", (_name(key), created)).fetchone()
            if found is None:
                return None
            created, seconds, answered, status, content_type, salt, body, masked = found
            details: dict[str, Any] = {"headers": [("Content-Type", content_type)]}
            if masked:
                details = dict(
                    zip(_DETAILS, orjson.loads(_masked(masked, salt + key)), strict=True)
                )
            body = zlib.decompress(_masked(body, key + salt))
        for name in details.keys() & {"headers", "arrivals"}:
            details[name] = list(map(tuple, details[name]))
        return Response(
            status, body=body, seconds=seconds, created=created, answered=answered, **details
        )


def _name(key: bytes) -> bytes:
    """Return what a recording is filed under, from which its key cannot be worked out."""
    return hashlib.sha256(key).digest()[:16]


def _masked(data: bytes, secret: bytes) -> bytes:
    """Mask data with a stream of bytes drawn from a secret. Masking it again undoes that."""
    mask = hashlib.shake_256(secret).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))
