"""Each row's trace: its exchanges in order, and what the app printed or logged.

Requests hold prompts and retrieved documents, so they have a file of their own, which never leaves
the machine. They are cut into pieces at places that their content decides, and each piece is stored
once. A system prompt that every row sends takes the room of one.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.models.exchange import Exchange, Response
from scaffolder.models.talk import Talk
from scaffolder.store.database import SharedFile
from scaffolder.store.effects import Effects
from scaffolder.store.responses import Responses

_SECTION = re.compile(
    rb'"(?:role|tools|system|instructions|input|messages|contents|url|image_url|data|file_data)":'
)
"""Where a message, or a file within one, begins."""
_SENTENCE_END = re.compile(rb"\\n|\. ")
_SHORTEST_PIECE = 200
_SHORTEST_TO_CUT = 2000
_PIECES_REMEMBERED = 2000
_SECTIONS_REMEMBERED = 10_000


Redact = Callable[[str], str]
Pieces = list[int | str]
"""A request's body as short texts, and the ids of longer pieces."""


class Trace(NamedTuple):
    """What one call of the app did on the way to its output."""

    exchanges: Sequence[Exchange] = ()
    log: str = ""
    talk: Talk | None = None
    """What was said, if the call was a conversation."""
    asides: Sequence[Exchange] = ()
    """The model requests of an adapter that drove the talk. Only a check reads them."""


class Traces(SharedFile):
    """Stores and reads traces. What is added lasts once `commit` is called."""

    FILE = "traces.sqlite"
    MIGRATIONS = (
        """
        CREATE TABLE traces (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
        CREATE TABLE pieces (id INTEGER PRIMARY KEY, body BLOB NOT NULL)
        """,
        "SELECT 'Exchanges gain their method and identity, and may be with any service.'",
        "SELECT 'A trace may go on with a conversation, and the requests of its adapter.'",
    )

    def __init__(self, folder: Path, redact: Redact = str, redact_url: Redact = str) -> None:
        super().__init__(folder)
        self.responses, self.effects = Responses(folder), Effects(folder)
        self._redact, self._redact_url = redact, redact_url
        self._sections: dict[bytes, Pieces] = {}
        """By digest. An agent sends all its earlier messages again at each step."""
        self._piece = lru_cache(_PIECES_REMEMBERED)(self._read_piece)

    def add(self, trace: Trace, bodies: Sequence[Pieces | None] | None = None) -> int:
        """Store a trace and return its id. `bodies` holds those that are stored already."""
        exchanges = [
            [
                self._redact_url(each.url),
                self.store_body(each.request) if pieces is None else pieces,
                *(each.model, each.task, each.key.hex(), each.response and each.response.created),
                *(each.replayed, each.error, each.method, each.identity),
            ]
            for each, pieces in zip_longest([*trace.exchanges, *trace.asides], bodies or ())
        ]
        own = len(trace.exchanges)
        stored: list[object] = [exchanges[:own], trace.log]
        if trace.talk:
            said = [x | {"content": self._redact(x["content"])} for x in trace.talk.messages]
            stored += [[said, trace.talk.ended], exchanges[own:]]
        # Random, because the cache that refers to it may come from another machine.
        id = int.from_bytes(os.urandom(8)) >> 1
        body = zlib.compress(json.dumps(stored).encode(), 1)
        with self._using() as database:
            database.execute("INSERT INTO traces VALUES (?, ?)", (id, body))
        return id

    def store_body(self, body: bytes) -> Pieces:
        """Store a request's body, without its secrets."""
        cuts = [0, *(match.start() for match in _SECTION.finditer(body)), len(body)]
        return [piece for a, b in pairwise(cuts) for piece in self._store_section(body[a:b])]

    def read(self, id: int, *, bodies: bool = True) -> Trace | None:
        """Return a trace, or None if this machine does not have it."""
        with self._using() as database:
            found = database.execute("SELECT body FROM traces WHERE id = ?", (id,)).fetchone()
            if found is None:
                return None
            exchanges, log, *more = json.loads(zlib.decompress(found[0]))
            trace = Trace([self._exchange(each, bodies) for each in exchanges], log)
            if not more:
                return trace
            asides = [self._exchange(each, bodies=False) for each in more[1]]
            return trace._replace(talk=Talk(*more[0]), asides=asides)

    def response_to(self, exchange: Exchange) -> Response | None:
        """Read the response of an exchange that was read without its bodies."""
        key, stub = exchange.key, exchange.response
        found = stub and self.responses.recorded_at(key, stub.created)
        if stub and not found and self.effects.path.exists():
            return self.effects.recorded_at(key, stub.created)
        return found

    def has(self, id: int) -> bool:
        with self._using() as database:
            return bool(database.execute("SELECT 1 FROM traces WHERE id = ?", (id,)).fetchone())

    def _exchange(self, stored: list[Any], bodies: bool) -> Exchange:
        url, pieces, model, task, key, created, replayed, error, *rest = stored
        stub = created and Response(0, created=created)
        exchange = Exchange(url, b"", model, task, bytes.fromhex(key), stub, replayed, error)
        exchange = exchange._replace(**dict(zip(("method", "identity"), rest, strict=False)))
        if not bodies:
            return exchange
        request = b"".join(
            self._piece(piece) if isinstance(piece, int) else _encoded(piece) for piece in pieces
        )
        return exchange._replace(request=request, response=self.response_to(exchange))

    def _store_section(self, section: bytes) -> Pieces:
        name = hashlib.blake2b(section, digest_size=16).digest()
        if (pieces := self._sections.get(name)) is None:
            text = self._redact(section.decode(errors="surrogateescape"))
            if len(section) < _SHORTEST_PIECE:
                pieces = [text]
            else:
                pieces = list(map(self._store_piece, cut_into_pieces(_encoded(text))))
            if len(self._sections) > _SECTIONS_REMEMBERED:
                self._sections.clear()
            self._sections[name] = pieces
        return pieces

    def _store_piece(self, piece: bytes) -> int:
        id = int.from_bytes(hashlib.blake2b(piece, digest_size=8).digest(), signed=True)
        with self._using() as database:
            if not database.execute("SELECT 1 FROM pieces WHERE id = ?", (id,)).fetchone():
                database.execute("INSERT INTO pieces VALUES (?, ?)", (id, zlib.compress(piece, 1)))
        return id

    def _read_piece(self, id: int) -> bytes:
        with self._using() as database:
            [(body,)] = database.execute("SELECT body FROM pieces WHERE id = ?", (id,))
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
