"""The cache of rows.

A generation holds the rows of one version of an arm, or of one judge with one question. It has an
identity, known before any call, and reads: what the process was seen to take from outside. It may
be reused only while both are unchanged. Rows are only ever added, and the newest counts.
"""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.cases.case import Case
from scaffolder.store.database import CACHE, MIGRATIONS, connect
from scaffolder.store.row import OnDisk, Row, RowError, TraceOnDisk, Usage
from scaffolder.store.traces import Traces

REMOVED = "[value of "
"""Opens the mark that a stored output has in place of a credential."""
UNNAMED_KEY = "unnamed key"
"""Follows it for a key that no variable holds, which only the run that saw it can put back."""

_LONGEST_IN_MEMORY = 256
_USAGE = "seconds, tokens, cost, snapshot, others, sent, finish"
_SELECT = f"""
    SELECT key, id, created, error, detail, length(output), instr(output, '{REMOVED}') > 0,
        iif(length(output) <= {_LONGEST_IN_MEMORY}, output, NULL), round, trace, stray, {_USAGE}
    FROM answers"""
_INSERT = f"""
    INSERT INTO answers (generation, key, created, error, detail, output, round, trace, stray,
        {_USAGE})
    VALUES ({", ".join("?" * (9 + len(Usage._fields)))})"""


@dataclass
class Generation:
    parts: dict[str, Any]
    """Its identity."""
    reads: dict[str, str] = field(default_factory=dict)
    id: int | None = None
    """None until it is stored."""
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    """Unlike `id`, unique across machines."""
    facts: set[tuple[str, str]] = field(default_factory=set)
    """What else its processes were seen to do, such as `("route", "socket")`."""


class Round(NamedTuple):
    """One pass of calls, in which some arms ran side by side."""

    generations: set[int | None]
    timed: bool
    """Whether its calls were live and warm, with no queue of ours, so that their time counts."""
    checked: bool
    """Whether its calls were found not to have disturbed each other."""


def digest(value: Any) -> str:
    """Return a short hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class RowCache:
    """Looks up and stores rows. What is added lasts once `commit` is called."""

    def __init__(self, folder: Path, database: sqlite3.Connection, traces: Traces) -> None:
        self._database, self._read_trace = database, traces.read
        self._read_output = _OutputReader(folder).read
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._entries: dict[int | None, dict[str, Any]] = {}
        """By generation, the newest entry of `answers` for each key."""

    def generations(self, parts: Mapping[str, Any]) -> list[Generation]:
        """Return those with this identity, the newest first."""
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

    def add_facts(self, generation: Generation, facts: Iterable[tuple[str, str]]) -> None:
        new = set(facts) - generation.facts
        generation.facts |= new
        insert = "INSERT OR IGNORE INTO facts VALUES (?, ?, ?)"
        self._database.executemany(insert, [(generation.id, *fact) for fact in new])

    def begin_round(self, generations: Iterable[Generation], *, timed: bool) -> int | None:
        with self._database:
            ids = json.dumps([generation.id for generation in generations])
            insert = "INSERT INTO rounds (generations, timed) VALUES (?, ?)"
            return self._database.execute(insert, (ids, timed)).lastrowid

    def rounds(self) -> dict[int | None, Round]:
        found = self._database.execute("SELECT id, generations, timed, checked FROM rounds")
        return {
            id: Round(set(json.loads(ids)), timed, checked) for id, ids, timed, checked in found
        }

    def mark_checked(self, rounds: Iterable[int | None]) -> None:
        with self._database:
            update = "UPDATE rounds SET checked = 1 WHERE id = ?"
            self._database.executemany(update, [(id,) for id in rounds])

    def forget_rounds(self, rounds: Iterable[int | None]) -> None:
        """Never reuse the rows of these rounds."""
        with self._database:
            self._database.executemany("DELETE FROM rounds WHERE id = ?", [(id,) for id in rounds])

    def safe_concurrency(self) -> int | None:
        """Return the limit that was set when calls were found to disturb each other, if any."""
        most: int | None = self._database.execute("SELECT min(most) FROM concurrency").fetchone()[0]
        return most

    def set_safe_concurrency(self, most: int | None) -> None:
        with self._database:
            self._database.execute("DELETE FROM concurrency")
            if most:
                self._database.execute("INSERT INTO concurrency VALUES (?)", (most,))

    def find(self, generation: Generation, case: Case, arm: str, repeat: int) -> Row:
        """Return the newest row for a case and repeat, or a pending one if there is none."""
        entry = self._entries_of(generation).get(f"{case.key}/{repeat}")
        return self._row(entry, case, arm, repeat) if entry else Row(case, arm, repeat)

    def rows_by_id(self, wanted: Iterable[tuple[int | None, Case, str, int]]) -> list[Row]:
        """Return the rows with these ids, each for the given case, arm and repeat."""
        wanted = list(wanted)
        query = f"{_SELECT} WHERE id IN (SELECT value FROM json_each(?))"
        ids = json.dumps([id for id, *_ in wanted])
        entries = {entry[1]: entry for entry in self._database.execute(query, (ids,))}
        return [
            self._row(entries[id], case, arm, repeat) if id in entries else Row(case, arm, repeat)
            for id, case, arm, repeat in wanted
        ]

    def add(self, generation: Generation, row: Row) -> Row:
        """Store a row that has just been answered, and return it as the cache holds it."""
        key, error, text = row.key, row.error, row.output_json
        message, detail = (error.message, error.detail) if error else (None, None)
        rest = (row.round, row.stored_trace and row.stored_trace.id, row.stray, *row.usage)
        values = (generation.id, key, row.created, message, detail, text, *rest)
        id, size = self._database.execute(_INSERT, values).lastrowid, row.output_size
        short = text if size <= _LONGEST_IN_MEMORY else None
        entry = (key, id, row.created, message, detail, size, row.redacted, short, *rest)
        self._entries_of(generation)[key] = entry
        return self._row(entry, row.case, row.arm, row.repeat)

    def commit(self) -> None:
        self._database.commit()

    def has_an_output(self, generation: Generation) -> bool:
        """Tell whether any call of this generation has worked."""
        return any(entry[3] is None for entry in self._entries_of(generation).values())

    def mean_cost(self, generation: Generation) -> float | None:
        query = "SELECT avg(cost) FROM answers WHERE generation = ?"
        cost: float | None = self._database.execute(query, (generation.id,)).fetchone()[0]
        return cost

    def model_versions(self, model: str) -> list[str]:
        """Return the names under which this id answered, when it last did."""
        query = "SELECT snapshots FROM sightings WHERE model = ?"
        row = self._database.execute(query, (model,)).fetchone()
        return json.loads(row[0]) if row else []

    def saw(self, model: str, version: str) -> None:
        """Note a name under which this id answered. Those from before this run are forgotten."""
        if version not in self._seen[model]:
            self._seen[model].add(version)
            names = json.dumps(sorted(self._seen[model]))
            self._database.execute("REPLACE INTO sightings VALUES (?, ?)", (model, names))

    def _entries_of(self, generation: Generation) -> dict[str, Any]:
        if generation.id not in self._entries:
            query = f"{_SELECT} WHERE generation = ? ORDER BY id"
            found = self._database.execute(query, (generation.id,))
            self._entries[generation.id] = {entry[0]: entry for entry in found}
        return self._entries[generation.id]

    def _row(self, entry: tuple[Any, ...], case: Case, arm: str, repeat: int) -> Row:
        _, id, created, error, detail, size, redacted, text, round, trace, stray, *usage = entry
        output = OnDisk(self._read_output, id, size) if size and text is None else text
        errors = () if error is None else (RowError("app", error, detail=detail or ""),)
        trace = trace and TraceOnDisk(self._read_trace, trace)
        stored = (id, created, bool(redacted), round, trace)
        return Row(case, arm, repeat, output, Usage(*usage), errors, *stored, stray)

    def _select(self, condition: str, value: str) -> list[Generation]:
        query = f"SELECT id, token, parts FROM generations WHERE {condition}"
        reads = "SELECT name, digest FROM reads WHERE generation = ?"
        facts, ask = "SELECT kind, name FROM facts WHERE generation = ?", self._database.execute
        return [
            Generation(
                json.loads(parts), dict(ask(reads, (id,))), id, token, set(ask(facts, (id,)))
            )
            for id, token, parts in ask(query, (value,)).fetchall()
        ]


class _OutputReader:
    """Reads long outputs on a connection of its own, which lasts as long as any row needs it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return connect(self._folder, CACHE, MIGRATIONS, owner=self)

    def read(self, id: int) -> str:
        [(text,)] = self._database.execute("SELECT output FROM answers WHERE id = ?", (id,))
        return str(text)
