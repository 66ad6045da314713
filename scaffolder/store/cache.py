"""The cache of answers.

A generation is the answers of one version of an arm, or of one judge with one question. It has an
identity, known before any call, and reads: what the process was seen to take from outside. It may
be reused only while both are unchanged. Answers are only ever added, and the newest counts.
"""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, overload

from scaffolder.store.database import open_database
from scaffolder.worker import decimals

REMOVED = "[value of "
"""Opens the mark that a stored output has in place of a credential."""
UNNAMED_KEY = "unnamed key"
"""Follows it for a key that no variable holds, which only the run that saw it can put back."""
_CHUNK = 100


class Stored(NamedTuple):
    """An answer without its output."""

    id: int | None
    created: float
    seconds: float | None = None
    tokens: int | None = None
    cost: float | None = None
    snapshot: str | None = None
    """The name under which the arm's own model answered."""
    others: str | None = None
    """The other models that answered, one on each line."""
    sent: str | None = None
    """A digest of the requests."""
    error: str | None = None
    detail: str | None = None
    finish: str | None = None
    """`stop`, `length` or `refusal`. None with no request, and in answers from version 1."""


@dataclass
class Generation:
    parts: dict[str, Any]
    """Its identity."""
    reads: dict[str, str] = field(default_factory=dict)
    id: int | None = None
    """None until it is stored."""
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    """Unlike `id`, unique across machines."""


def digest(value: Any) -> str:
    """A short hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class AnswerCache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._seen: defaultdict[str, set[str]] = defaultdict(set)

    def generations(self, parts: Mapping[str, Any]) -> list[Generation]:
        """Those with this identity, the newest first."""
        return self._select("identity = ? AND NOT retired ORDER BY id DESC", digest(parts))

    def last_used(self, arm: str) -> Generation | None:
        found = self._select("id = (SELECT generation FROM last_used WHERE arm = ?)", arm)
        return found[0] if found else None

    def use(self, arm: str, generation: Generation) -> None:
        """Store the generation if it is new, and remember that this arm had it last."""
        with self._database:
            if generation.id is None:
                generation.id = self._database.execute(
                    "INSERT INTO generations (token, identity, parts) VALUES (?, ?, ?)",
                    (generation.token, digest(generation.parts), json.dumps(generation.parts)),
                ).lastrowid
            self._database.execute("REPLACE INTO last_used VALUES (?, ?)", (arm, generation.id))

    def retire(self, generation: Generation | None = None) -> None:
        """Never reuse this generation, or any so far. Stored tables can still read its outputs."""
        with self._database:
            self._database.execute(
                "UPDATE generations SET retired = 1 WHERE id = coalesce(?, id)",
                (generation.id if generation else None,),
            )

    def add_reads(self, generation: Generation, reads: Mapping[str, str]) -> None:
        generation.reads.update(reads)
        self._database.executemany(
            "INSERT INTO reads VALUES (?, ?, ?)", [(generation.id, *read) for read in reads.items()]
        )

    def add(self, generation: Generation, rows: Iterable[tuple[str, Stored, str | None]]) -> None:
        """Add `(key, answer, output)` rows. They last once `commit` is called."""
        columns = ("generation", "key", *Stored._fields[1:], "output")
        self._database.executemany(
            f"INSERT INTO answers ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
            [(generation.id, key, *answer[1:], output) for key, answer, output in rows],
        )

    def commit(self) -> None:
        self._database.commit()

    def answers(self, generation: Generation) -> dict[str, Stored]:
        columns = ", ".join(Stored._fields)
        query = f"SELECT key, {columns} FROM answers WHERE generation = ? ORDER BY id"
        rows = self._database.execute(query, (generation.id,))
        return {row[0]: Stored._make(row[1:]) for row in rows}

    def redacted(self, generation: Generation, mark: str = REMOVED) -> set[int]:
        """The ids of the answers whose outputs held a credential."""
        query = "SELECT id FROM answers WHERE generation = ? AND instr(output, ?)"
        return {id for (id,) in self._database.execute(query, (generation.id, mark))}

    def snapshots(self, model: str) -> list[str]:
        """The names under which this id answered, when it last did."""
        query = "SELECT snapshots FROM sightings WHERE model = ?"
        row = self._database.execute(query, (model,)).fetchone()
        return json.loads(row[0]) if row else []

    def saw(self, model: str, snapshot: str) -> None:
        """The names seen since the cache was opened replace those seen before."""
        if snapshot not in self._seen[model]:
            self._seen[model].add(snapshot)
            names = json.dumps(sorted(self._seen[model]))
            self._database.execute("REPLACE INTO sightings VALUES (?, ?)", (model, names))

    def _select(self, condition: str, value: str) -> list[Generation]:
        query = f"SELECT id, token, parts FROM generations WHERE {condition}"
        reads = "SELECT name, digest FROM reads WHERE generation = ?"
        return [
            Generation(json.loads(parts), dict(self._database.execute(reads, (id,))), id, token)
            for id, token, parts in self._database.execute(query, (value,)).fetchall()
        ]


class Outputs(Sequence[Any]):
    """Answers' outputs by row, read a few at a time so that memory stays flat."""

    def __init__(self, folder: Path, ids: Sequence[int | None]) -> None:
        self.folder = folder
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "Outputs": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Outputs(self.folder, self.ids[index])
        [output] = self.pick([index])
        return output

    def pick(self, rows: Iterable[int]) -> "Outputs":
        """Just these rows. Iterating over them is far quicker than indexing one by one."""
        return Outputs(self.folder, [self.ids[row] for row in rows])

    def __iter__(self) -> Iterator[Any]:
        with open_database(self.folder) as database:
            for start in range(0, len(self.ids), _CHUNK):
                ids = self.ids[start : start + _CHUNK]
                query = f"SELECT id, output FROM answers WHERE id IN ({','.join('?' * len(ids))})"
                texts = dict(database.execute(query, ids))
                yield from decimals.loads(f"[{','.join([texts.get(id) or 'null' for id in ids])}]")
