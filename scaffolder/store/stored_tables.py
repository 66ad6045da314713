"""Finished runs' tables. A table refers to its outputs in the cache, and does not copy them."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.store.cache import Outputs
from scaffolder.store.database import database_path, open_database
from scaffolder.store.table import ArmRows, Calls, Label, RowError, RunFacts, Table

_CASE_FIELDS = (
    *("id", "key", "inputs", "fields", "unit", "split", "family"),
    *("control", "synthetic", "withheld"),
)


def save_table(database: sqlite3.Connection, table: Table) -> None:
    cases = _dump([_CASE_FIELDS, list(map(attrgetter(*_CASE_FIELDS), table.cases))])
    digest = hashlib.sha256(cases).hexdigest()
    arms = [vars(arm) | {"errors": list(arm.errors.items())} for arm in table.arms.values()]
    body = _dump(vars(table) | {"cases": None, "arms": arms})
    with database:
        if not database.execute("SELECT 1 FROM case_lists WHERE digest = ?", (digest,)).fetchone():
            database.execute("INSERT INTO case_lists VALUES (?, ?)", (digest, _pack(cases)))
        run = (table.run.id, table.run.split, digest, _pack(body))
        database.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", run)


def stored_ids(folder: Path, split: str | None = None) -> list[str]:
    """The runs whose tables are here, oldest first."""
    if not database_path(folder).exists():
        return []
    with open_database(folder) as database:
        query = "SELECT id FROM runs WHERE split = coalesce(?, split) ORDER BY rowid"
        return [id for (id,) in database.execute(query, (split,))]


def stored_tables(folder: Path, split: str | None = None) -> Iterator[Table]:
    """Every stored table, oldest first."""
    return (stored_table(folder, id) for id in stored_ids(folder, split))


def shown_keys(folder: Path) -> set[str]:
    """The keys of the cases that a stored run has shown: those of every run that is not sealed."""
    query = (
        "SELECT body FROM case_lists "
        "WHERE digest IN (SELECT cases FROM runs WHERE split != 'holdout')"
    )
    keys: set[str] = set()
    with open_database(folder) as database:
        for (packed,) in database.execute(query):
            names, cases = json.loads(zlib.decompress(packed))
            keys.update(map(itemgetter(names.index("key")), cases))
    return keys


def stored_table(folder: Path, run_id: str | None = None) -> Table:
    """The table of that run, or of the latest."""
    ids = stored_ids(folder)
    if not ids:
        raise ScaffoldError("no run is stored here yet", help="run `python run_eval.py` first")
    if run_id is not None and run_id not in ids:
        help = suggest(run_id, reversed(ids), "stored runs")
        raise ScaffoldError(f"no stored run has the id `{run_id}`", help=help)
    with open_database(folder) as database:
        query = "SELECT c.body, r.body FROM runs r JOIN case_lists c ON digest = cases WHERE id = ?"
        packed = database.execute(query, (run_id or ids[-1],)).fetchone()
    (names, cases), body = (json.loads(zlib.decompress(each)) for each in packed)
    body["cases"] = [Case(**dict(zip(names, case, strict=True))) for case in cases]
    body["arms"] = {arm["name"]: _arm(arm, folder) for arm in body["arms"]}
    body["labels"] = [Label(**label) for label in body["labels"]]
    body["run"] = RunFacts(**body["run"] | {"calls": Calls(**body["run"]["calls"])})
    return Table(**body)


def _arm(stored: dict[str, Any], folder: Path) -> ArmRows:
    errors = {row: [RowError(**each) for each in listed] for row, listed in stored["errors"]}
    stored.update(errors=errors, outputs=Outputs(folder, stored["outputs"]))
    return ArmRows(**stored)


def _dump(value: Any) -> bytes:
    def plain(part: Any) -> Any:
        return part.ids if isinstance(part, Outputs) else asdict(part)

    return json.dumps(value, default=plain, separators=(",", ":"), check_circular=False).encode()


def _pack(data: bytes) -> bytes:
    return zlib.compress(data, level=1)
