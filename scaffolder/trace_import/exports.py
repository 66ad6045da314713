"""Reading an export one record at a time, so that its size does not matter."""

import csv
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, cast

import ijson

from scaffolder.cases.case import Spelling
from scaffolder.cases.formats.csv_files import find_separator
from scaffolder.cases.formats.reading import refuse_lfs_pointer
from scaffolder.cases.formats.writing import to_json
from scaffolder.errors import Location, ScaffoldError
from scaffolder.phrases import counted
from scaffolder.trace_import.span import parse_json

DAMAGED: Any = object()
"""Stands for a line or a row that cannot be parsed."""

LISTS = {
    "resourceSpans": ("scopeSpans", "spans"),
    "batches": ("scopeSpans", "spans"),
    "resourceLogs": ("scopeLogs", "logRecords"),
    **dict.fromkeys(("data", "traces", "runs", "spans"), ()),
}
"""The keys under which a document lists its records, each with the lists inside that one."""

_OF_A_RECORD = frozenset({"id", "messages", "input", "inputs"})
"""A document with one of these keys is a record itself, whatever lists it holds."""

Numbered = tuple[int, Any]
"""A record, and the line on which it or its document starts."""

_LONGEST_WHOLE = 4 * 2**20
"""Parsed JSON takes up to ten times its size, so a longer line is read piece by piece."""
_LONGEST_CELL = 64 * 2**20
_EVENTS_TO_FIND_LIST = 1000
_RECORDS_PER_REPORT = 500
_USUAL_COLUMNS = Spelling(["id", "input", "inputs", "output", "outputs", "messages", "trace_id"])


def read_export(path: Path, advance: Callable[[int], None]) -> Iterator[Numbered]:
    """Yield a file's records. `advance` is told how many of its bytes have been read."""
    try:
        if path.is_file():
            refuse_lfs_pointer(path)
        with path.open("rb") as raw:
            for n, record in enumerate(_records(raw, path)):
                if not n % _RECORDS_PER_REPORT and raw.seekable():
                    advance(raw.tell())
                yield record
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        message = f"{path.name} is a damaged gzip file: {error}"
        raise ScaffoldError(message, help="download it again") from error
    except OSError as error:
        message = f"cannot read {path}: {error.strerror or error}"
        raise ScaffoldError(message, help="check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise _not_utf8(path) from error


def listed_in(document: Any) -> Iterator[Any]:
    """Yield the records that a whole document lists, or else the document."""
    if type(document) is list and not _is_conversation(document):
        for item in document:
            yield from listed_in(item) if type(item) is dict else [item]
        return
    is_wrapper = type(document) is dict and _OF_A_RECORD.isdisjoint(document)
    keys = LISTS.keys() & document.keys() if is_wrapper else ()
    lists = [key for key in sorted(keys) if type(document[key]) is list]
    for key in lists:
        items = document[key]
        for inner in LISTS[key]:
            items = [x for item in items if type(item) is dict for x in _list(item.get(inner))]
        yield from items
    if not lists:
        yield document


def _list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def _is_conversation(items: list[Any]) -> bool:
    return bool(items) and type(items[0]) is dict and "role" in items[0]


def _records(raw: io.BufferedReader, path: Path) -> Iterator[Numbered]:
    file = raw
    if raw.peek(2).startswith(b"\x1f\x8b"):
        file = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=raw)))
    start = file.peek(4)
    if start.startswith(b"PAR1"):
        return _parquet_rows(raw, path)
    if start.startswith(b"\xef\xbb\xbf"):
        file.read(3)
    if b"\0" in start[:4] or start.startswith(b"PK\x03\x04"):
        raise _not_utf8(path)
    if {".csv", ".tsv"} & set(map(str.lower, path.suffixes[-2:])):
        return _table_rows(file, path)
    return _json_records(file, path)


def _not_utf8(path: Path) -> ScaffoldError:
    return ScaffoldError(
        f"{path.name} is not UTF-8 text",
        help="export it as JSON, JSON Lines or CSV in UTF-8, and unpack it if it is a zip archive",
    )


def _json_records(file: IO[bytes], path: Path) -> Iterator[Numbered]:
    """Read JSON Lines, or one document of any size, or documents that follow one another."""
    is_first = True
    for number in count(1):
        if not (line := file.readline(_LONGEST_WHOLE)):
            return
        if line.isspace():
            continue
        is_cut = len(line) == _LONGEST_WHOLE and not line.endswith(b"\n")
        # No line of JSON Lines ends like this, so the document goes on.
        spans_lines = is_first and not is_cut and line.rstrip().endswith((b"{", b"[", b","))
        is_first = False
        if is_cut or spans_lines:
            rest = _Rest(line, file, to_end=spans_lines)
            yield from ((number, record) for record in _streamed(rest, Location(path, number)))
            continue
        try:
            document = parse_json(line)
        except ValueError:
            yield number, DAMAGED
        else:
            yield from ((number, record) for record in listed_in(document))


class _Rest:
    """What has been read of a line, and then the rest of that line, or of the file."""

    def __init__(self, start: bytes, file: IO[bytes], *, to_end: bool) -> None:
        self.start = start + file.read(_LONGEST_WHOLE) if to_end else start
        self._unread, self._file, self._to_end = io.BytesIO(self.start), file, to_end
        self._has_ended = False

    def read(self, size: int) -> bytes:
        if (data := self._unread.read(size)) or self._has_ended:
            return data
        if self._to_end:
            return self._file.read(size)
        data = self._file.readline(size)
        self._has_ended = data.endswith(b"\n")
        return data


def _streamed(rest: _Rest, at: Location) -> Iterator[Any]:
    """Yield a document's records. Damage is an error, since nobody could say how much it hides."""
    # A short document is read whole, since the next one may list its records under another key.
    path, read = "" if _ends_early(rest.start) else _path_of_records(rest.start), 0
    try:
        for item in ijson.items(rest, path, multiple_values=True, use_float=True):
            read += 1
            yield from listed_in(item)
    except (ijson.JSONError, UnicodeDecodeError) as error:
        why = str(error).partition("\n")[0].strip()
        raise ScaffoldError(
            f"the JSON that starts here breaks off after {counted(read, 'record')}: {why}",
            help="export or download it again",
            at=at,
        ) from None


def _ends_early(start: bytes) -> bool:
    with suppress(ijson.JSONError, UnicodeDecodeError):
        return any(True for _ in ijson.items(start, "", multiple_values=True))
    return False


def _path_of_records(start: bytes) -> str:
    """Find where a document lists its records, from how it starts."""
    with suppress(ijson.JSONError, UnicodeDecodeError):
        for path, event, value in islice(ijson.parse(start, buf_size=256), _EVENTS_TO_FIND_LIST):
            if (path, event, value) == ("item", "map_key", "role"):
                return ""  # The list is one conversation.
            if path == "item" and event in ("end_map", "start_array"):
                break
            if event == "start_array" and path in LISTS:
                return ".item.".join([path, *LISTS[path]]) + ".item"
    return "item" if start.lstrip().startswith(b"[") else ""


def _table_rows(file: io.BufferedReader, path: Path) -> Iterator[Numbered]:
    start = file.peek(1).decode(errors="ignore").encode()
    separator, header = find_separator(start, path, _USUAL_COLUMNS)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    reader = csv.reader(islice(text, header.line - 1, None), delimiter=separator)
    line = header.line
    try:
        names = [name.strip() for name in next(reader, [])]
        line = header.line + reader.line_num
        for cells in reader:
            if any(cells) and len(cells) != len(names):
                yield line, DAMAGED
            elif any(cells):
                yield line, {x: cell or None for x, cell in zip(names, cells, strict=True)}
            line = header.line + reader.line_num
    except csv.Error as error:
        help = "close its quotes, or export the traces as JSON"
        raise ScaffoldError(
            f"this row cannot be read: {error}", help=help, at=Location(path, line)
        ) from error
    finally:
        text.detach()


def _parquet_rows(file: IO[bytes], path: Path) -> Iterator[Numbered]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise ScaffoldError(
            f"{path.name} is a Parquet file, and the library that reads those is not installed",
            help="run `pip install pyarrow`, or export the traces as JSON Lines",
        ) from None
    try:
        batches = parquet.ParquetFile(file).iter_batches(batch_size=256)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        # Through JSON, so that dates and decimals are as in any other export.
        yield from enumerate((parse_json(to_json(row)) for row in rows), 1)
    except ArrowException as error:
        message = f"{path.name} is a damaged Parquet file: {error}"
        raise ScaffoldError(message, help="download it again") from error
