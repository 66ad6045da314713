"""Rows of cells under a header, from a text file or a spreadsheet."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from scaffolder.cases.fields import Row, Spelling, put_field
from scaffolder.cases.formats.records import Records
from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location

HEADER_SEARCH = 100
"""How many rows with text may stand above the header."""


class Header(NamedTuple):
    """A row that may be the header. `known` counts the plan's fields in it."""

    known: int
    width: int
    line: int
    cells: list[str]

    @property
    def rank(self) -> tuple[int, int]:
        return self.known, self.width


def find_header(rows: Sequence[tuple[int, list[str]]], spelling: Spelling) -> Header:
    """The first row that names most of the plan's fields; failing that, the first full row."""
    headers = [
        Header(spelling.count(cells), sum(1 for cell in cells if cell.strip()), line, cells)
        for line, cells in rows
    ]
    best = max(headers, key=lambda header: header.rank, default=Header(0, 0, 1, []))
    if best.known or not headers:
        return best
    usual = Counter(header.width for header in headers).most_common(1)[0][0]
    return next(header for header in headers if header.width >= usual)


def has_text(cells: Iterable[str]) -> bool:
    return any(map(str.strip, cells))


def start_records(path: Path, header: Header, spelling: Spelling) -> Records:
    """No rows yet, under the header's names. A column with no name is called by its number."""
    typed = [cell.strip() for cell in header.cells]
    while typed and not typed[-1]:
        typed.pop()
    names = spelling.respell([name or f"column {n}" for n, name in enumerate(typed, 1)])
    seen = Counter[str]()
    for n, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1 and name in spelling.names:
            raise UnreadableFileError(
                f"columns {names.index(name) + 1} and {n + 1} are both called `{name}`",
                help="rename or remove one of them",
                at=Location(path, header.line),
            )
        if seen[name] > 1:
            names[n] = f"{name} {seen[name]}"
    return Records(path, header=names, header_line=header.line)


def nest(records: Records, spelling: Spelling) -> None:
    """Move each top-level `a.b` under `a`. One that clashes stays, unless the plan names it."""
    for n, row in enumerate(records.rows):
        for name in [name for name in row if "." in name]:
            if put_field(row, name, row[name]):
                del row[name]
            elif name in spelling.names:
                raise _clash(name, row, records.at(n))


def _clash(name: str, row: Row, at: Location) -> UnreadableFileError:
    parent = next((key for key in row if name.startswith(f"{key}.")), name.partition(".")[0])
    return UnreadableFileError(
        f"`{name}` cannot go under `{parent}`, which has a value of its own",
        help="rename one of them",
        at=at,
    )
