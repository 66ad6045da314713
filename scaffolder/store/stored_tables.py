"""Finished runs' tables. A table refers to its outputs in the cache, and does not copy them."""

import gc
import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.row_functions import USAGE
from scaffolder.store.cache import RowCache
from scaffolder.store.database import database_path, open_database
from scaffolder.store.row import RowError, Usage
from scaffolder.store.table import ArmRows, Calls, Label, RunFacts, Table
from scaffolder.store.traces import Traces

_CASE_FIELDS = (
    *("id", "key", "inputs", "fields", "unit", "split", "family"),
    *("control", "synthetic", "withheld"),
)


def save_table(database: sqlite3.Connection, table: Table) -> None:
    cases = _dump([_CASE_FIELDS, list(map(attrgetter(*_CASE_FIELDS), table.cases))])
    digest = hashlib.sha256(cases).hexdigest()
    arms = list(map(_by_column, table.arms.values()))
    body = _dump(vars(table) | {"cases": None, "arms": arms})
    with database:
        if not database.execute("SELECT 1 FROM case_lists WHERE digest = ?", (digest,)).fetchone():
            database.execute("INSERT INTO case_lists VALUES (?, ?)", (digest, _pack(cases)))
        run = (table.run.id, table.run.split, digest, _pack(body))
        database.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", run)


def stored_ids(folder: Path, split: str | None = None) -> list[str]:
    """List the runs whose tables are here, oldest first."""
    if not database_path(folder).exists():
        return []
    with open_database(folder) as database:
        query = "SELECT id FROM runs WHERE split = coalesce(?, split) ORDER BY rowid"
        return [id for (id,) in database.execute(query, (split,))]


def stored_tables(folder: Path, split: str | None = None) -> Iterator[Table]:
    """Yield every stored table, oldest first."""
    return (stored_table(folder, id) for id in stored_ids(folder, split))


def shown_keys(folder: Path) -> set[str]:
    """Return the keys of the cases that `try`, or any run but a holdout's, has shown."""
    if not database_path(folder).exists():
        return set()
    query = (
        "SELECT body FROM case_lists "
        "WHERE digest IN (SELECT cases FROM runs WHERE split != 'holdout')"
    )
    with open_database(folder) as database:
        keys = {key for (key,) in database.execute("SELECT key FROM shown")}
        for (packed,) in database.execute(query):
            names, cases = json.loads(zlib.decompress(packed))
            keys.update(map(itemgetter(names.index("key")), cases))
    return keys


def mark_shown(database: sqlite3.Connection, keys: Iterable[str]) -> None:
    """Remember that these cases were shown, although no stored table has them."""
    with database:
        database.executemany("INSERT OR IGNORE INTO shown VALUES (?)", [(key,) for key in keys])


def keep_only_answers(folder: Path) -> None:
    """Erase from the cache all that may quote a prompt, a request or a log.

    That is the runs' tables and the errors' details. Which cases were shown is remembered.
    """
    if not database_path(folder).exists():
        return
    with open_database(folder) as database:
        mark_shown(database, shown_keys(folder))
        # Deleted text stays in free pages and in the write-ahead log until those are rewritten.
        database.executescript(
            """
            DELETE FROM runs;
            DELETE FROM case_lists;
            UPDATE answers SET detail = NULL WHERE detail IS NOT NULL;
            VACUUM;
            PRAGMA wal_checkpoint(TRUNCATE)
            """
        )


def stored_table(folder: Path, run_id: str | None = None) -> Table:
    """Read the table of that run, or of the latest."""
    ids = stored_ids(folder)
    if not ids:
        raise ScaffoldError("no run is stored here yet", help="run `scaffold run` first")
    if run_id is not None and run_id not in ids:
        help = suggest(run_id, reversed(ids), "stored runs")
        raise ScaffoldError(f"no stored run has the id `{run_id}`", help=help)
    with open_database(folder) as database, _without_garbage_collection():
        query = "SELECT c.body, r.body FROM runs r JOIN case_lists c ON digest = cases WHERE id = ?"
        packed = database.execute(query, (run_id or ids[-1],)).fetchone()
        (names, cases), body = (json.loads(zlib.decompress(each)) for each in packed)
        cases = body["cases"] = [Case(**dict(zip(names, case, strict=True))) for case in cases]
        cache, repeats = RowCache(folder, database, Traces(folder)), body["repeats"]
        body["arms"] = {arm["name"]: _by_row(arm, cases, repeats, cache) for arm in body["arms"]}
    body["labels"] = [Label(**label) for label in body["labels"]]
    body["run"] = RunFacts(**body["run"] | {"calls": Calls(**body["run"]["calls"])})
    return Table(**body)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector. A table is many objects and no garbage, and it doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _by_column(arm: ArmRows) -> dict[str, Any]:
    """Return an arm as it is stored: column by column, with its outputs' ids in the cache."""
    return {each.name: getattr(arm, each.name) for each in fields(arm) if each.name != "rows"} | {
        "cells": arm.cells,
        "outputs": [row.id for row in arm.rows],
        "errors": list(arm.errors.items()),
        "reasons": arm.reasons,
        "redacted": arm.redacted,
    }


def _by_row(stored: dict[str, Any], cases: list[Case], repeats: int, cache: RowCache) -> ArmRows:
    cells, reasons, redacted = stored.pop("cells"), stored.pop("reasons"), stored.pop("redacted")
    used = zip(*(cells.pop(name) for name in USAGE), strict=True)
    errors = {n: tuple(RowError(**each) for each in own) for n, own in stored.pop("errors")}
    ids, redacted = enumerate(stored.pop("outputs")), set(redacted)
    cached = cache.rows_by_id(
        (id, cases[n // repeats], stored["name"], n % repeats) for n, id in ids
    )
    rows = [
        row._replace(
            usage=Usage._make((*usage, *row.usage[len(USAGE) :])),
            errors=errors.get(n, ()),
            redacted=n in redacted,
            cells={name: column[n] for name, column in cells.items()},
            reasons={name: own[n] for name, own in reasons.items()} if reasons else row.reasons,
        )
        for n, (row, usage) in enumerate(zip(cached, used, strict=True))
    ]
    return ArmRows(rows=rows, **stored)


def _dump(value: Any) -> bytes:
    return json.dumps(value, default=asdict, separators=(",", ":"), check_circular=False).encode()


def _pack(data: bytes) -> bytes:
    return zlib.compress(data, level=1)
