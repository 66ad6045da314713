"""YAML, where `42` may be a number or a message. The field's other values decide."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Record
from scaffolder.cases.formats.records import (
    RecordFile,
    Records,
    add_records,
    apply_defaults,
    find_list,
)
from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location, ScaffoldError
from scaffolder.yaml_text import Entries, Items, YamlLimitError, native, parse_yaml


def read_yaml(file: RecordFile) -> Records:
    """Read a list of records, or a mapping with such a list."""
    text, path, spelling = file.read_text(), file.path, file.spelling
    records, root = Records(path), _parse(text, path)
    items = root
    if isinstance(root, Entries) and (key := find_list(root, path, spelling)) is not None:
        items = root[key]
    if isinstance(items, Items):
        found = zip(items.values_at, items, strict=True)
        add_records(records, ((at.line, item) for at, item in found if item is not None))
    elif items is not None:
        add_records(records, [(1, items)])
    if isinstance(root, Entries):
        apply_defaults(records, root)
    records.rows = _plain_rows(records.rows)
    return records


def _parse(text: str, path: Path) -> Any:
    try:
        parsed = parse_yaml(text, path)
    except ScaffoldError as error:
        rule = "case-too-large" if isinstance(error, YamlLimitError) else "case-file-unreadable"
        raise UnreadableFileError(error.message, help=error.help, at=error.at, rule=rule) from error
    if parsed.duplicates:
        twice = parsed.duplicates[0]
        at = twice.at if isinstance(twice.at, Location) else None
        raise UnreadableFileError(twice.message, help="keep one, or start a record with `-`", at=at)
    return parsed.root


def _plain_rows(rows: list[Record]) -> list[Record]:
    columns = defaultdict(list)
    for row in rows:
        for key, value in row.items():
            columns[key].append(value)
    plain = {key: iter(_plain_values(values)) for key, values in columns.items()}
    return [{key: next(plain[key]) for key in row} for row in rows]


def _plain_values(values: list[Any]) -> list[Any]:
    """Convert one field's values to numbers and booleans, if all are and none loses by it."""
    scalars = [value for value in values if isinstance(value, str)]
    convert = native if all(map(_is_exact, scalars)) else str
    mappings = [value for value in values if isinstance(value, dict)]
    listed = [item for value in values if isinstance(value, list) for item in value]
    rows, items = iter(_plain_rows(mappings)), iter(_plain_values(listed) if listed else [])

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [next(items) for _ in value]
        if isinstance(value, dict):
            return next(rows)
        return None if value is None else convert(value)

    return [plain(value) for value in values]


def _is_exact(scalar: str) -> bool:
    value = native(scalar)
    return not isinstance(value, str) and str(value).lower() == scalar.lower()
