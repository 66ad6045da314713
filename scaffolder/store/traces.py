"""Each row's trace: its model requests in order, and what the app printed or logged.

Requests hold prompts and retrieved documents, so they have a file of their own, which never leaves
the machine. They are cut into pieces at places that their content decides, and each piece is stored
once. A system prompt that every row sends takes the room of one.
"""

import hashlib
import json
import os
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.store.database import connect
from scaffolder.store.responses import Responses, StoredResponse

FILE = "traces.sqlite"
_MIGRATIONS = [
    """
    CREATE TABLE traces (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE pieces (id INTEGER PRIMARY KEY, body BLOB NOT NULL)
    """
]
_SECTION = re.compile(rb'"(?:role|tools|system|instructions|input|messages|contents)":')
_SENTENCE_END = re.compile(rb"\\n|\. ")
_SHORTEST_PIECE = 200
_SHORTEST_TO_CUT = 2000
_PIECES_REMEMBERED = 2000


class TracedExchange(NamedTuple):
    """One request to a model, and how it ended."""

    url: str
    request: bytes
    """The request's body. No header is ever kept."""
    model: str | None
    task: str
    """`generation`, `embedding`, `rerank` or `unknown`."""
    key: bytes
    """What its response is recorded under."""
    response: StoredResponse | None = None
    """None if it failed, or if the app did not read it to its end."""
    replayed: bool = False
    error: str | None = None


class Trace(NamedTuple):
    """What one call of the app did on the way to its output."""

    exchanges: Sequence[TracedExchange] = ()
    log: str = ""


class Traces:
    """Stores and reads traces. What is added lasts once `commit` is called."""

    def __init__(self, folder: Path, redact: Callable[[str], str] = str) -> None:
        self.responses = Responses(folder)
        self._folder, self._redact = folder, redact
        self._store_section = lru_cache(_PIECES_REMEMBERED // 10)(self._store_section_anew)
        self._piece = lru_cache(_PIECES_REMEMBERED)(self._read_piece)

    def add(self, trace: Trace) -> int:
        """Store a trace without the secrets in its requests, and return its id."""
        exchanges = [
            [
                *(self._redact(each.url), self._store_body(each.request), each.model, each.task),
                *(each.key.hex(), each.response and each.response.created),
                *(each.replayed, each.error),
            ]
            for each in trace.exchanges
        ]
        # Random, because the cache that refers to it may come from another machine.
        id = int.from_bytes(os.urandom(8)) >> 1
        body = zlib.compress(json.dumps([exchanges, trace.log]).encode(), 1)
        self._database.execute("INSERT INTO traces VALUES (?, ?)", (id, body))
        return id

    def commit(self) -> None:
        if "_database" in vars(self):
            self._database.commit()

    def read(self, id: int) -> Trace | None:
        """Return a trace, or None if this machine does not have it."""
        found = self._database.execute("SELECT body FROM traces WHERE id = ?", (id,)).fetchone()
        if found is None:
            return None
        exchanges, log = json.loads(zlib.decompress(found[0]))
        return Trace(list(map(self._exchange, exchanges)), log)

    def has(self, id: int) -> bool:
        return bool(self._database.execute("SELECT 1 FROM traces WHERE id = ?", (id,)).fetchone())

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return connect(self._folder, FILE, _MIGRATIONS, owner=self)

    def _exchange(self, stored: list[Any]) -> TracedExchange:
        url, pieces, model, task, key, created, replayed, error = stored
        key = bytes.fromhex(key)
        request = b"".join(
            self._piece(piece) if isinstance(piece, int) else _encoded(piece) for piece in pieces
        )
        response = created and self.responses.recorded_at(key, created)
        return TracedExchange(url, request, model, task, key, response, replayed, error)

    def _store_body(self, body: bytes) -> list[int | str]:
        """Return a body as short texts, and the ids of longer pieces."""
        cuts = [0, *(match.start() for match in _SECTION.finditer(body)), len(body)]
        return [piece for a, b in pairwise(cuts) for piece in self._store_section(body[a:b])]

    def _store_section_anew(self, section: bytes) -> list[int | str]:
        text = self._redact(section.decode(errors="surrogateescape"))
        if len(section) < _SHORTEST_PIECE:
            return [text]
        return list(map(self._store_piece, cut_into_pieces(_encoded(text))))

    def _store_piece(self, piece: bytes) -> int:
        id = int.from_bytes(hashlib.blake2b(piece, digest_size=8).digest(), signed=True)
        if not self._database.execute("SELECT 1 FROM pieces WHERE id = ?", (id,)).fetchone():
            self._database.execute(
                "INSERT INTO pieces VALUES (?, ?)", (id, zlib.compress(piece, 1))
            )
        return id

    def _read_piece(self, id: int) -> bytes:
        [(body,)] = self._database.execute("SELECT body FROM pieces WHERE id = ?", (id,))
        return zlib.decompress(body)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def cut_into_pieces(text: bytes) -> Iterator[bytes]:
    """Cut a long text after one sentence in sixteen, picked by its hash.

    A template with a case's text in the middle then gives the same pieces before and after it.
    """
    start = sentence = 0
    for match in _SENTENCE_END.finditer(text) if len(text) >= _SHORTEST_TO_CUT else ():
        end = match.end()
        is_picked = zlib.crc32(text[sentence:end]) % 16 == 0
        if end - start >= (_SHORTEST_PIECE if is_picked else 2 * _SHORTEST_TO_CUT):
            yield text[start:end]
            start = end
        sentence = end
    yield text[start:]
