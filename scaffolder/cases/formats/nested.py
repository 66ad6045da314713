"""What JSON and YAML files share: finding the list of records, and spelling its keys."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from scaffolder.cases.fields import Row, Spelling, mappings_under
from scaffolder.cases.formats.records import Records
from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location

_USUAL_KEYS = ("cases", "tests")


def find_list(root: Row, path: Path, spelling: Spelling) -> str | None:
    """The key of the list of records in a file that is one mapping. None if it is one record."""
    scores = {
        key: spelling.count(value[0])
        for key, value in root.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    most = max(scores.values(), default=0)
    if spelling.count(root.keys() - _USUAL_KEYS) > most:
        return None
    best = [key for key, score in scores.items() if score == most]
    usual = [key for key in _USUAL_KEYS if key in best or root.get(key) == []]
    if len(chosen := usual or best) == 1:
        return chosen[0]
    is_flat = not any(isinstance(value, dict | list) for value in root.values())
    if not chosen and (is_flat or path.suffix.lower() in (".jsonl", ".ndjson")):
        return None
    raise UnreadableFileError(
        f"`{chosen[0]}` and `{chosen[1]}` could both be the list of records"
        if chosen
        else f"{path.name} holds no list of records with named fields",
        help="keep one list of mappings, at the top of the file or under `cases`",
        at=Location(path),
    )


def add_records(records: Records, found: Iterable[tuple[int, Any]]) -> None:
    for line, value in found:
        if not isinstance(value, dict):
            raise UnreadableFileError(
                "this is not a record with named fields",
                help='write each record as a mapping, such as {"message": "Hello"}',
                at=Location(records.path, line),
            )
        if value:
            records.rows.append(value)
            records.lines.append(line)


def apply_defaults(records: Records, root: Row) -> None:
    """promptfoo gives every test the variables under `defaultTest`."""
    default = root.get("defaultTest")
    if isinstance(default, dict) and isinstance(shared := default.get("vars"), dict):
        for row in records.rows:
            if isinstance(own := row.get("vars") or {}, dict):
                row["vars"] = shared | own


def respell_keys(rows: list[Row], spelling: Spelling, prefix: str = "") -> None:
    """Rename keys in place, but only on the way to a field that the plan names."""
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    renamed = {key: new for key in keys if (new := spelling.respell([key], prefix)[0]) != key}
    if renamed:
        for row in rows:
            for key in list(row):
                if key in renamed and renamed[key] not in row:
                    row[renamed[key]] = row.pop(key)
    parents = {name.rpartition(".")[0] for name in spelling.names}
    if any(parent.startswith(prefix) for parent in parents if parent):
        for key, children in mappings_under(rows).items():
            if prefix + key in parents:
                respell_keys(children, spelling, f"{prefix}{key}.")
