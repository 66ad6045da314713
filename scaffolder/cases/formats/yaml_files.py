"""YAML, where `42` may be a number or a message. The field's other values decide."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Record, fold
from scaffolder.cases.formats.records import (
    RecordFile,
    Records,
    add_records,
    apply_defaults,
    are_odd_cells,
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
    records.rows = _Scalars(spelling.names, records.made_text).rows(records.rows)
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


class _Scalars:
    """Converts a field's values to numbers and booleans, if all are one and none loses by it.

    Only a field that is read by itself can lose its spelling. Inside a record that is read whole,
    such as a tool's arguments, `5.00` is the number that it is in JSON, and a stray word changes
    no other case.
    """

    def __init__(self, named: Iterable[str], made_text: set[str]) -> None:
        self._named = set(map(fold, named))
        self._made_text = made_text

    def rows(self, rows: list[Record], prefix: str = "") -> list[Record]:
        columns = defaultdict(list)
        for row in rows:
            for key, value in row.items():
                columns[key].append(value)
        plain = {key: iter(self._values(values, prefix + key)) for key, values in columns.items()}
        return [{key: next(plain[key]) for key in row} for row in rows]

    def _values(self, values: list[Any], field: str) -> list[Any]:
        scalars = [value for value in values if isinstance(value, str)]
        typed = [value for value in scalars if not isinstance(native(value), str)]
        if self._is_inside_a_whole(field):
            odd = [value for value in scalars if isinstance(native(value), str)]
            keeps_type = are_odd_cells(odd, among=len(scalars)) or not odd
        else:
            keeps_type = len(typed) == len(scalars) and all(map(_is_exact, scalars))
        if typed and not keeps_type:
            self._made_text.add(field)
        mappings = [value for value in values if isinstance(value, dict)]
        listed = [item for value in values if isinstance(value, list) for item in value]
        rows = iter(self.rows(mappings, f"{field}."))
        items = iter(self._values(listed, field) if listed else [])

        def plain(value: Any) -> Any:
            if isinstance(value, list):
                return [next(items) for _ in value]
            if isinstance(value, dict):
                return next(rows)
            return None if value is None else native(value) if keeps_type else str(value)

        return [plain(value) for value in values]

    def _is_inside_a_whole(self, field: str) -> bool:
        name = fold(field)
        is_inside = any(name.startswith(f"{whole}.") for whole in self._named)
        return is_inside and not any(f"{each}.".startswith(f"{name}.") for each in self._named)


def _is_exact(scalar: str) -> bool:
    return str(native(scalar)).lower() == scalar.lower()
