"""`runs.jsonl`: the eval's history, one JSON object on each line, meant to be committed."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text

VERSION = 3
"""Later versions only add keys, kinds and verdicts, so an older line is read as it stands."""
FILE = "runs.jsonl"
RESTORE = "restore it from git. After a merge, keep both sides' lines and no markers"

Record = dict[str, Any]


def new_stamp() -> tuple[str, str]:
    """Return a new id for a record, and the date and time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{os.urandom(2).hex()}", now.isoformat(timespec="seconds")


def append_record(folder: Path, record: Record) -> None:
    path = folder / FILE
    text = json.dumps({"version": VERSION, **record}, allow_nan=False, separators=(",", ":"))
    line = text.encode() + b"\n"
    try:
        with path.open("a+b") as file:
            # An editor may have dropped the last line's ending.
            file.seek(max(file.tell() - 1, 0))
            file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)
    except OSError as error:
        raise ScaffoldError(
            f"cannot write {path}: {error.strerror}", help="check its permissions"
        ) from error


def located_records(folder: Path) -> list[tuple[Location, Record]]:
    """Read the records, oldest first. A damaged line is an error: it may be a holdout look."""
    path = folder / FILE
    lines = read_text(path).split("\n") if path.exists() else []
    places = ((Location(path, n), line) for n, line in enumerate(lines, 1) if line.strip())
    return [(at, _parse(line, at)) for at, line in places]


def _parse(line: str, at: Location) -> Record:
    try:
        # `int` refuses NaN and Infinity, which are not JSON.
        record: Record = json.loads(line, parse_constant=int)
        newer = record["version"] > VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ScaffoldError("this line is not the record of a run", help=RESTORE, at=at) from None
    if newer:
        raise ScaffoldError("a newer release wrote this record", help="upgrade plan-to-eval", at=at)
    return record
