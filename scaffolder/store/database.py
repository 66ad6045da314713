"""The SQLite files in an eval's state folder."""

import fcntl
import sqlite3
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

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
]
"""Step `n` turns version `n` of the file into version `n + 1`. A released step never changes."""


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
    except sqlite3.DatabaseError as error:
        raise ScaffoldError(
            f"cannot use {path}: {error}",
            help="check the disk and the permissions. If the file is damaged, move it away: "
            "its answers will be asked for again",
        ) from error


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
        for version in range(_version(database, path, migrations), len(migrations)):
            step = migrations[version]
            database.executescript(f"BEGIN; {step}; PRAGMA user_version = {version + 1}; COMMIT")
