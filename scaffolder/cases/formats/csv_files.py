"""CSV and TSV, with whichever separator puts the plan's fields in the header."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Spelling
from scaffolder.cases.formats.records import (
    FENCE,
    FENCE_HELP,
    HEADER_SEARCH,
    Header,
    RecordFile,
    Records,
    find_header,
    has_text,
    start_records,
)
from scaffolder.cases.formats.writing import MAY_BE_GUARDED, unguard
from scaffolder.cases.problems import Problems, UnreadableFileError
from scaffolder.errors import Location
from scaffolder.phrases import counted

_QUOTING = 'put "double quotes" around a cell that holds {}, and write a quote inside it twice'
_SEPARATORS = {",": "a comma", "\t": "a tab", ";": "a semicolon", "|": "a `|`"}
_RULE = re.compile(r"\s*:?-{3,}:?\s*")

Numbered = tuple[int, list[str]]


def read_delimited(file: RecordFile) -> Records:
    """Read a header and its rows, with the separator that finds most of the plan's fields."""
    text, path, spelling, problems = file.read_text(), file.path, file.spelling, file.problems
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    data = text.encode(errors="replace")
    separator, header = find_separator(data, path, spelling)
    records = start_records(path, header, spelling)
    rows = _body(data, path, separator, header)
    _refuse_markdown(rows, path)
    if MAY_BE_GUARDED.search(text):
        rows = [(line, [unguard(cell) for cell in cells]) for line, cells in rows]
    names, width = records.header, len(records.header)
    # A spare empty cell is harmless only if the header, or every row, has one too.
    lengths = {len(cells) for _, cells in rows}
    padded = lengths.pop() if len(lengths) == 1 < len(rows) else len(header.cells)
    for line, cells in rows:
        if len(cells) == width or (width < len(cells) <= padded and not has_text(cells[width:])):
            records.rows.append(dict(zip(names, cells, strict=False)))
            records.lines.append(line)
        else:
            _report_ragged(len(cells), width, separator, Location(path, line), problems)
    return records


def find_separator(data: bytes, path: Path, spelling: Spelling) -> tuple[str, Header]:
    usual = "," if path.suffix.lower() == ".csv" else "\t"
    headers = {
        separator: find_header(
            list(islice(_rows(data, path, 1, delimiter=separator), HEADER_SEARCH)), spelling
        )
        for separator in dict.fromkeys([usual, *_SEPARATORS])
    }
    return max(headers.items(), key=lambda found: found[1].rank)


def spare_cells(data: bytes, path: Path, separator: str, header: Header) -> int:
    """Count the cells that every row has beyond the header's, as when each ends in a separator."""
    lengths = (len(cells) for _, cells in _body(data, path, separator, header))
    return max(min(lengths, default=0) - len(header.cells), 0)


def _body(data: bytes, path: Path, separator: str, header: Header) -> list[Numbered]:
    """Read the rows under the header, less any copy of it that joining two files left."""
    dialect = {"delimiter": separator, "skipinitialspace": is_spaced(header), "strict": True}
    try:
        rows = list(_rows(data, path, header.line, **dialect))
    except UnreadableFileError:
        if separator != "\t" or b'""' in data:
            raise
        # Many programs write tab-separated text with no quoting, so a quote is only a character.
        rows = list(_rows(data, path, header.line, quoting=csv.QUOTE_NONE, **dialect))
    if is_aligned(data, separator, header):
        rows = [(line, [cell.strip() for cell in cells]) for line, cells in rows]
    return [row for row in rows[1:] if len(row[1]) == 1 or row[1] != rows[0][1]]


def _refuse_markdown(rows: list[Numbered], path: Path) -> None:
    """Refuse what was pasted from a chat. Its fence or its rule could pass for a case."""
    first = list(filter(str.strip, rows[0][1])) if rows else []
    if len(first) > 1 and all(map(_RULE.fullmatch, first)):
        help = "remove this line, and the `|` at each end of the others"
        at = Location(path, rows[0][0])
        raise UnreadableFileError("this is a table in Markdown", help=help, at=at)
    for line, cells in rows:
        if cells[0].startswith("```") and FENCE.fullmatch(cells[0]) and not has_text(cells[1:]):
            message = "the table is inside a Markdown code fence"
            raise UnreadableFileError(message, help=FENCE_HELP, at=Location(path, line))


def is_spaced(header: Header) -> bool:
    """Tell whether a space follows each separator, and so is no content."""
    return len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])


def is_aligned(data: bytes, separator: str, header: Header) -> bool:
    """Tell whether spaces only line the columns up or pad separators, and so are no content."""
    if not any(cell.endswith(" ") for cell in header.cells[:-1]):
        return False
    lines = [line for line in data.decode().splitlines()[header.line - 1 :] if line.strip()]
    is_lined_up = len({line.find(separator) for line in lines}) == 1
    return is_lined_up or all(f" {separator} " in line for line in lines)


def _rows(data: bytes, path: Path, first_line: int, **dialect: Any) -> Iterator[Numbered]:
    """Yield the rows that have text, each with the line on which it starts."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(islice(lines, first_line - 1, None), **dialect)
    line = first_line
    try:
        for cells in reader:
            if cells and (cells[0].strip() or has_text(cells)):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        fault = "is never closed" if "end of data" in str(error) else "closes before its cell ends"
        raise UnreadableFileError(
            f"a quote in this row {fault}", help=_QUOTING.format("a quote"), at=Location(path, line)
        ) from error


def _report_ragged(count: int, width: int, separator: str, at: Location, found: Problems) -> None:
    help = _QUOTING.format(_SEPARATORS[separator])
    if count < width:
        help = "give every column a cell, even an empty one; " + _QUOTING.format("a line break")
    message = f"this row has {counted(count, 'cell')}, but the header has {width}"
    found.add("ragged-row", message, at, help, cause=at.file)
