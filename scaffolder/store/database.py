"""The SQLite files in an eval's state folder."""

import fcntl
import hashlib
import json
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import STATE

CACHE = "cache.sqlite"
MIGRATIONS = [
    """
    CREATE TABLE generations (
        id INTEGER PRIMARY KEY, token TEXT NOT NULL, identity TEXT NOT NULL, parts TEXT NOT NULL,
        retired INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX generations_by_identity ON generations (identity);
    CREATE TABLE reads (
        generation INTEGER NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL,
        PRIMARY KEY (generation, name)
    );
    CREATE TABLE last_used (arm TEXT PRIMARY KEY, generation INTEGER NOT NULL);
    CREATE TABLE sightings (model TEXT PRIMARY KEY, snapshots TEXT NOT NULL);
    CREATE TABLE answers (
        id INTEGER PRIMARY KEY, generation INTEGER NOT NULL, key TEXT NOT NULL,
        created REAL NOT NULL, seconds REAL, tokens INTEGER, cost REAL, snapshot TEXT, others TEXT,
        sent TEXT, error TEXT, detail TEXT, output TEXT
    );
    CREATE INDEX answers_by_generation ON answers (generation);
    CREATE TABLE case_lists (digest TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, split TEXT NOT NULL, cases TEXT NOT NULL, body BLOB NOT NULL
    )
    """,
    # Stored runs gain optional facts too, which a reader of version 1 would stumble on.
    """
    ALTER TABLE answers ADD COLUMN finish TEXT;
    ALTER TABLE answers ADD COLUMN stray TEXT;
    ALTER TABLE answers ADD COLUMN trace INTEGER;
    ALTER TABLE answers ADD COLUMN round INTEGER;
    CREATE TABLE rounds (
        id INTEGER PRIMARY KEY, generations TEXT NOT NULL, timed INTEGER NOT NULL,
        checked INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE facts (
        generation INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
        PRIMARY KEY (generation, kind, name)
    );
    CREATE TABLE concurrency (most INTEGER NOT NULL);
    CREATE TABLE shown (key TEXT PRIMARY KEY) WITHOUT ROWID
    """,
    # Nothing is known of what earlier rows reached, so they are compared only with each other, and
    # those of an arm that had any way out are called again. Rows of no round were never to be used.
    """
    ALTER TABLE answers ADD COLUMN answered INTEGER;
    ALTER TABLE answers ADD COLUMN tools TEXT;
    ALTER TABLE answers ADD COLUMN crowd INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE answers ADD COLUMN contact TEXT;
    ALTER TABLE answers ADD COLUMN wrote TEXT;
    ALTER TABLE rounds ADD COLUMN token TEXT NOT NULL DEFAULT '';
    ALTER TABLE rounds ADD COLUMN purpose TEXT NOT NULL DEFAULT '';
    ALTER TABLE rounds ADD COLUMN began REAL NOT NULL DEFAULT 0;
    ALTER TABLE rounds ADD COLUMN scoring TEXT;
    CREATE TABLE findings (subject TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
    UPDATE answers SET key = 'withdrawn' WHERE round NOT IN (SELECT id FROM rounds WHERE checked)
        AND round IS NOT NULL;
    UPDATE answers SET answered = sent IS NOT NULL, contact = iif(
        sent IS NOT NULL AND generation IN (SELECT generation FROM facts WHERE kind = 'route'),
        'live', 'unknown'
    );
    UPDATE answers SET trace = -1 WHERE round IS NULL AND sent IS NOT NULL;
    UPDATE rounds SET timed = 0;
    ALTER TABLE rounds DROP COLUMN checked;
    DELETE FROM concurrency;
    DELETE FROM facts WHERE kind = 'watched';
    UPDATE generations SET identity = identity_of(parts)
    """,
]
"""Step `n` turns version `n` of the file into version `n + 1`. A released step never changes."""


def digest(value: Any) -> str:
    """Return a short hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def identity_of(parts: Mapping[str, Any]) -> str:
    """Return what a generation is found by. Of its files, only those that it read count."""
    return digest({name: part for name, part in parts.items() if name not in ("code", "file")})


def database_path(folder: Path) -> Path:
    return folder / STATE / CACHE


@contextmanager
def open_database(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open the eval's cache, made or migrated if need be. Commits are the caller's to make."""
    path = database_path(folder)
    with _reporting_faults(path), closing(_connect(path, MIGRATIONS)) as database:
        yield database


def connect(
    folder: Path, name: str, migrations: Sequence[str], owner: object
) -> sqlite3.Connection:
    """Open one of the eval's databases for as long as `owner` lives."""
    path = folder / STATE / name
    with _reporting_faults(path):
        database = _connect(path, migrations)
    weakref.finalize(owner, database.close)
    return database


class SharedFile:
    """One of the eval's databases, which is opened on first use and which any thread may use."""

    FILE: str
    MIGRATIONS: Sequence[str]

    def __init__(self, folder: Path) -> None:
        self.path = folder / STATE / self.FILE
        self._folder, self._lock = folder, threading.RLock()

    def commit(self) -> None:
        if "_database" in vars(self):
            with self._using() as database:
                database.commit()

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock, _reporting_faults(self.path):
            yield self._database

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return connect(self._folder, self.FILE, self.MIGRATIONS, owner=self)


def _connect(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    _make_state_folder(path.parent)
    with ExitStack() as on_failure:
        database = sqlite3.connect(path, timeout=60, check_same_thread=False)
        on_failure.callback(database.close)
        # With a write-ahead log, a commit survives `kill -9` without waiting for the disk.
        database.execute("PRAGMA synchronous = NORMAL")
        if _version(database, path, migrations) < len(migrations):
            _migrate(database, path, migrations)
        on_failure.pop_all()
    return database


@contextmanager
def _reporting_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, zlib.error) as error:
        help = "it is damaged, so move it away: what it held will be asked for again"
        if isinstance(error, sqlite3.OperationalError):
            help = "check that the disk has room, and the file's permissions"
        raise ScaffoldError(f"cannot use {path}: {error}", help=help) from error


@contextmanager
def sole_run(folder: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Make runs of one eval take turns, so that the second reuses what the first has paid for."""
    _make_state_folder(folder / STATE)
    with (folder / STATE / "run.lock").open("wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _make_state_folder(state: Path) -> None:
    try:
        state.mkdir(exist_ok=True)
        # Outputs must stay out of git even where the eval's own .gitignore is the user's.
        if not (state / ".gitignore").exists():
            (state / ".gitignore").write_bytes(b"*\n")
    except OSError as error:
        raise ScaffoldError(
            f"cannot write to {state}: {error.strerror}", help="check the folder's permissions"
        ) from error


def _version(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise ScaffoldError(f"{path} was written by a newer release", help="upgrade plan-to-eval")
    return version


def _migrate(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> None:
    with path.with_name("migration.lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        database.execute("PRAGMA journal_mode = WAL")
        database.create_function("identity_of", 1, lambda parts: identity_of(json.loads(parts)))
        for version in range(_version(database, path, migrations), len(migrations)):
            step = migrations[version]
            database.executescript(f"BEGIN; {step}; PRAGMA user_version = {version + 1}; COMMIT")
