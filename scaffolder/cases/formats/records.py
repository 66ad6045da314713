"""What the readers of all formats share: records from a grid of cells or from nested data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.cases.case import Record, Spelling, mappings_under, put_field
from scaffolder.cases.problems import Problems, UnreadableFileError
from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text
from scaffolder.phrases import excerpt

HEADER_SEARCH = 100
"""How many rows with text may stand above the header."""

FENCE = re.compile(r"^```+\w*[ \t\r]*$", re.MULTILINE)
FENCE_HELP = "remove the ``` lines, which belong to Markdown, and any words outside them"

_USUAL_KEYS = ("cases", "tests")
_PLAIN_SCALAR = re.compile(r"(?i)true|false|-?(0|[1-9]\d{0,17})(\.(0|\d*[1-9]))?")
_ENCODING_HELP = (
    "save it as UTF-8; or, for a case file, name its encoding in `data.encoding`, "
    "such as cp1252 or utf-16"
)


@dataclass(frozen=True)
class RecordFile:
    """What a format's reader is given. It raises `UnreadableFileError` if it finds no records."""

    path: Path
    spelling: Spelling
    """The plan's fields, by which a reader finds the header or the list of records."""
    encoding: str | None
    problems: Problems
    """Takes the faults of single records, which the reader leaves out."""

    def read_text(self) -> str:
        """Decode the file, without its byte-order mark."""
        encoding = self.encoding or "utf-8"
        try:
            text = read_text(self.path, encoding, fix=_ENCODING_HELP)
        except ScaffoldError as error:
            raise UnreadableFileError(error.message, help=error.help, at=error.at) from error
        if "\0" in text[:4]:
            raise UnreadableFileError(
                f"{self.path.name} is not {encoding.upper()} text: it has zero bytes",
                help=_ENCODING_HELP,
                at=Location(self.path),
            )
        return text.removeprefix("\ufeff")


@dataclass
class Records:
    """A file's records, nested, with the line (in xlsx, the row) on which each starts."""

    path: Path
    rows: list[Record] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    """A table's columns in the file's order, as the plan spells them. Empty for JSON and YAML."""
    header_line: int = 1
    numerals: dict[int, tuple[float, str]] = field(default_factory=dict)
    """By `id`, the numbers that were typed otherwise than Python prints them, such as `1.10`."""
    made_text: set[str] = field(default_factory=set)
    """The fields whose numbers or booleans were read as text, to match their other values."""

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        return zip(self.lines, self.rows, strict=True)

    def at(self, index: int) -> Location:
        return Location(self.path, self.lines[index])

    def keep(self, wanted: Sequence[bool]) -> None:
        self.rows = list(compress(self.rows, wanted))
        self.lines = list(compress(self.lines, wanted))

    def as_typed(self, value: Any) -> str:
        """Return one of the file's scalars as it was typed. Null is the empty text."""
        if isinstance(value, bool):
            return str(value).lower()
        if id(value) in self.numerals:
            return self.numerals[id(value)][1]
        return "" if value is None else str(value)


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
    """Find the first row that names most of the plan's fields, or else the first full row."""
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


def is_plain_scalar(text: str) -> bool:
    """Tell whether this is a number or a boolean, spelled as it would be printed."""
    return bool(_PLAIN_SCALAR.fullmatch(text))


def are_odd_cells(texts: Sequence[str], *, among: int) -> bool:
    """Tell whether these texts are strays in a field of numbers. `00420` shows a field of codes."""
    return 0 < len(texts) <= among / 4 and not any(re.match(r"0\d", text) for text in texts)


def start_records(path: Path, header: Header, spelling: Spelling) -> Records:
    """Start an empty table under this header. A column with no name is called by its number."""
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


def _clash(name: str, row: Record, at: Location) -> UnreadableFileError:
    parent = next((key for key in row if name.startswith(f"{key}.")), name.partition(".")[0])
    return UnreadableFileError(
        f"`{name}` cannot go under `{parent}`, which has a value of its own",
        help="rename one of them",
        at=at,
    )


def find_list(root: Record, path: Path, spelling: Spelling) -> str | None:
    """Find the key of the list of records in a mapping. None if it is itself one record."""
    if isinstance(tests := root.get("tests"), str) and (
        tests.startswith("file://") or root.keys() & {"prompts", "providers"}
    ):
        raise _kept_elsewhere(tests, Location(path))
    if isinstance(tests, list) and tests and str(tests[0]).startswith("file://"):
        return "tests"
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
        if isinstance(value, str) and value.startswith("file://"):
            raise _kept_elsewhere(value, Location(records.path, line))
        if not isinstance(value, dict):
            raise UnreadableFileError(
                "this is not a record with named fields",
                help='write each record as a mapping, such as {"message": "Hello"}',
                at=Location(records.path, line),
            )
        if value:
            records.rows.append(value)
            records.lines.append(line)


def _kept_elsewhere(address: str, at: Location) -> UnreadableFileError:
    name = excerpt(address.removeprefix("file://"))
    return UnreadableFileError(
        f"these promptfoo tests are kept in another file, {name}",
        help=f"list {name} in `data.cases`, by its path from the plan's folder",
        at=at,
    )


def apply_defaults(records: Records, root: Record) -> None:
    """Give every test the variables under `defaultTest`, as promptfoo does."""
    default = root.get("defaultTest")
    if isinstance(default, dict) and isinstance(shared := default.get("vars"), dict):
        for row in records.rows:
            if isinstance(own := row.get("vars") or {}, dict):
                row["vars"] = shared | own


def respell_keys(rows: list[Record], spelling: Spelling, prefix: str = "") -> None:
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
