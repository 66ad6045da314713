"""Writing records for people to open in a spreadsheet, and for `read_records` to read back."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import orjson

from scaffolder.cases.fields import get_field
from scaffolder.cases.formats.formula_guard import guard
from scaffolder.errors import ScaffoldError
from scaffolder.files.text import replacing
from scaffolder.worker.values.decimals import dumps

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}


def write_records(path: Path, fields: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Replace a CSV, TSV or JSON Lines file, a row at a time. Rows may be flat or nested.

    A table starts with a byte-order mark, without which Excel misreads UTF-8.
    """
    separator = separator_for(path)
    encoding = "utf-8-sig" if separator else "utf-8"
    values = ([row[f] if f in row else get_field(dict(row), f) for f in fields] for row in rows)
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if separator:
            _write_table(file, separator, fields, values)
        else:
            file.writelines(to_json(dict(zip(fields, row, strict=True))) + "\n" for row in values)


def separator_for(path: Path) -> str | None:
    """None for JSON Lines. A format that cannot be written is a ScaffoldError."""
    if path.suffix.lower() not in _SEPARATORS:
        raise ScaffoldError(
            f"cannot write {path.name} in that format", help="end its name in .csv, .tsv or .jsonl"
        )
    return _SEPARATORS[path.suffix.lower()]


def to_cell(value: Any) -> str:
    if isinstance(value, str):
        return guard(value)
    text = to_json(value)
    return "" if text == "null" else text


def to_json(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        # Decimals, integers beyond 64 bits, and halves of characters.
        text = dumps(value, spell=str)
        return text.encode(errors="backslashreplace").decode()


def _write_table(
    file: TextIO, separator: str, fields: Sequence[str], rows: Iterable[list[Any]]
) -> None:
    writer = csv.writer(file, delimiter=separator)
    writer.writerow(map(guard, fields))
    writer.writerows(map(to_cell, row) for row in rows)
