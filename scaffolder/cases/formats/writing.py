"""Writing records for people to open in a spreadsheet, where no cell may become a formula."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import orjson

from scaffolder.cases.case import get_field
from scaffolder.errors import ScaffoldError
from scaffolder.files import replacing
from scaffolder.worker.decimals import dumps

# A bare apostrophe is undone only where it cannot open a quotation, as it does in `'-v' fails`.
# Other text is marked with an invisible word joiner as well.
_MARK = "'\u2060"
_FORMULA = re.compile(r"\s*[=+\-@]")
_GUARDED = re.compile(r"'(?:\u2060|(?=\s*[=+\-@][^']*\Z))")
MAY_BE_GUARDED = re.compile(r"'(?:\u2060|\s*[=+\-@])")

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}


def guard(text: str) -> str:
    if _FORMULA.match(text) or _GUARDED.match(text):
        return (_MARK if "'" in text else "'") + text
    return text


def unguard(cell: str) -> str:
    match = _GUARDED.match(cell)
    return cell[match.end() :] if match else cell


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
    """Return the file's separator, or None for JSON Lines. Raises for any other format."""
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
