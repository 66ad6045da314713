"""The cache of rows.

A generation holds the rows of one version of an arm, or of one judge with one question. It has an
identity, known before any call, and reads: the files and variables that it was seen to use. It may
be reused only while both are unchanged. Rows are only ever added, and the newest counts.
"""

import json
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.cases.case import Case
from scaffolder.store.database import CACHE, MIGRATIONS, connect, digest, identity_of
from scaffolder.store.row import OnDisk, Row, RowError, TraceOnDisk, Usage
from scaffolder.store.traces import Traces

__all__ = ["READS_KNOWN", "REMOVED", "UNNAMED_KEY", "Generation", "Round", "RowCache", "digest"]

REMOVED = "[value of "
"""Opens the mark that a stored output has in place of a credential."""
READS_KNOWN = ("reads", "complete")
"""The fact that a generation's reads hold every file of its own that it used."""
UNNAMED_KEY = "unnamed key"
"""Follows it for a key that no variable holds, which only the run that saw it can put back."""

_LONGEST_IN_MEMORY = 256
_MOST_TRIED = 50
_USAGE = """
    seconds, tokens, cost, snapshot, others, sent, finish, answered, tools, crowd, contact, wrote"""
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

    @property
    def written_files(self) -> list[str]:
        """Return the files outside its snapshot that it both reads and writes."""
        return sorted(name for kind, name in self.facts if kind == "written")

    @property
    def own_doing(self) -> set[str]:
        """Name the reads that it may change by itself, or through a child that is given a file."""
        # Without these routes, its children had all ended with the import.
        has_children = not self.facts.isdisjoint([("route", "child"), ("route", "helper")])
        kinds = ("changed", "handed") if has_children else ("changed",)
        return {name for kind, name in self.facts if kind in kinds}

    def reads_but(self, names: Collection[str]) -> dict[str, str]:
        return {name: then for name, then in self.reads.items() if name not in names}


class Round(NamedTuple):
    """One sitting, in which some arms ran side by side. An interrupted one can be resumed."""

    id: int
    token: str
    """Unlike `id`, unique across machines."""
    generations: set[int | None]
    purpose: str
    began: float
    timed: int
    """If its time counts, how many calls were in flight. Otherwise 0."""
    scoring: str | None
    """Once it is finished, a digest of what its rows were last scored with."""


class RowCache:
    """Looks up and stores rows. What is added lasts once `commit` is called."""

    def __init__(self, folder: Path, database: sqlite3.Connection, traces: Traces) -> None:
        self._database, self._read_trace = database, traces.read
        self._read_output = _OutputReader(folder).read
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._entries: dict[int | None, dict[str, Any]] = {}
        """By generation, the newest entry of `answers` for each key."""

    def generations(
        self, parts: Mapping[str, Any], first: Generation | None = None
    ) -> Iterator[Generation]:
        """Yield those with this identity: `first`, those of this very code, then the newest."""
        order = (
            f"id IS ? DESC, json_extract(parts, '$.code') IS ? DESC, id DESC LIMIT {_MOST_TRIED}"
        )
        condition = f"identity = ? AND NOT retired ORDER BY {order}"
        return self._select(condition, identity_of(parts), first and first.id, parts.get("code"))

    def last_used(self, arm: str) -> Generation | None:
        found = self._select("id = (SELECT generation FROM last_used WHERE arm = ?)", arm)
        return next(found, None)

    def use(self, arm: str, generation: Generation) -> None:
        """Store the generation if it is new, and remember that this arm had it last."""
        with self._database:
            if generation.id is None:
                generation.id = self._database.execute(
                    "INSERT INTO generations (token, identity, parts) VALUES (?, ?, ?)",
                    (generation.token, identity_of(generation.parts), json.dumps(generation.parts)),
                ).lastrowid
            self._database.execute("REPLACE INTO last_used VALUES (?, ?)", (arm, generation.id))

    def begin_reading(self, generation: Generation, parts: dict[str, Any]) -> None:
        """Note that a process starts on this code. What it reads is known only once it ends."""
        with self._database:
            if generation.parts != parts:
                generation.parts = parts
                update = "UPDATE generations SET parts = ? WHERE id = ?"
                self._database.execute(update, (json.dumps(parts), generation.id))
            self.drop_facts(generation, [READS_KNOWN])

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
            "REPLACE INTO reads VALUES (?, ?, ?)",
            [(generation.id, *read) for read in reads.items()],
        )

    def add_facts(self, generation: Generation, facts: Iterable[tuple[str, str]]) -> None:
        new = set(facts) - generation.facts
        generation.facts |= new
        insert = "INSERT OR IGNORE INTO facts VALUES (?, ?, ?)"
        self._database.executemany(insert, [(generation.id, *fact) for fact in new])

    def drop_facts(self, generation: Generation, facts: Iterable[tuple[str, str]]) -> None:
        known = generation.facts.intersection(facts)
        generation.facts -= known
        delete = "DELETE FROM facts WHERE generation = ? AND kind = ? AND name = ?"
        self._database.executemany(delete, [(generation.id, *fact) for fact in known])

    def begin_round(self, generations: Iterable[Generation], purpose: str, timed: int) -> Round:
        ids, token, began = [each.id for each in generations], os.urandom(8).hex(), time.time()
        with self._database:
            id = self._database.execute(
                "INSERT INTO rounds (generations, timed, token, purpose, began) "
                "VALUES (?, ?, ?, ?, ?)",
                (json.dumps(ids), timed, token, purpose, began),
            ).lastrowid
        return Round(id or 0, token, set(ids), purpose, began, timed, None)

    def rounds(self) -> list[Round]:
        """List every round, the newest first."""
        query = "SELECT id, token, generations, purpose, began, timed, scoring FROM rounds"
        found = self._database.execute(f"{query} ORDER BY id DESC")
        return [Round(id, token, set(json.loads(ids)), *rest) for id, token, ids, *rest in found]

    def facts_beside(self, generation: Generation, kind: str) -> list[str]:
        """List the facts of every arm in the generation's last round, if that was cut short."""
        query = """
            SELECT name FROM facts, json_each((
                SELECT iif(scoring IS NULL, generations, '[]') FROM rounds, json_each(generations)
                WHERE value = ? ORDER BY rounds.id DESC LIMIT 1
            )) WHERE generation = value AND kind = ?"""
        return [name for (name,) in self._database.execute(query, (generation.id, kind))]

    def finish_round(self, round: Round, scoring: str) -> None:
        with self._database:
            update = "UPDATE rounds SET scoring = ? WHERE id = ?"
            self._database.execute(update, (scoring, round.id))

    def withdraw_crowded(self, generation: Generation) -> None:
        """Never reuse this generation's rows that ran beside others. Stored tables keep them."""
        with self._database:
            update = "UPDATE answers SET key = 'withdrawn' WHERE generation = ? AND crowd > 1"
            self._database.execute(update, (generation.id,))
        self._entries.pop(generation.id, None)

    def finding(self, subject: str) -> Any:
        """Return what a check has found out about a subject, or None."""
        query = "SELECT body FROM findings WHERE subject = ?"
        found = self._database.execute(query, (subject,)).fetchone()
        return json.loads(found[0]) if found else None

    def keep_finding(self, subject: str, body: Any) -> None:
        """Store JSON data that quotes no prompt, since CI caches this file."""
        with self._database:
            insert = "REPLACE INTO findings VALUES (?, ?)"
            self._database.execute(insert, (subject, json.dumps(body)))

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
        _, id, created, error, detail, size, redacted, text, round, trace, stray = entry[:11]
        output = OnDisk(self._read_output, id, size) if size and text is None else text
        errors = () if error is None else (RowError("app", error, detail=detail or ""),)
        trace = trace and TraceOnDisk(self._read_trace, trace)
        usage, redacted = Usage._make(entry[11:]), bool(redacted)
        return Row(
            case, arm, repeat, output, usage, errors, id, created, redacted, round, trace, stray
        )

    def _select(self, condition: str, *values: object) -> Iterator[Generation]:
        query = f"SELECT id, token, parts FROM generations WHERE {condition}"
        reads = "SELECT name, digest FROM reads WHERE generation = ?"
        facts, ask = "SELECT kind, name FROM facts WHERE generation = ?", self._database.execute
        for id, token, parts in ask(query, values).fetchall():
            yield Generation(
                json.loads(parts), dict(ask(reads, (id,))), id, token, set(ask(facts, (id,)))
            )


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
