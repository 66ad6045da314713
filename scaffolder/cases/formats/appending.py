"""Adding records to a user's case file, and leaving those that it has as they were typed."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from scaffolder.cases.case import Record, Spelling, flatten
from scaffolder.cases.formats.csv_files import find_separator, is_aligned, is_spaced, spare_cells
from scaffolder.cases.formats.reading import is_table, read_records
from scaffolder.cases.formats.records import Header, has_text
from scaffolder.cases.formats.writing import guard, separator_for, to_cell, to_json
from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text

_APPENDABLE = (".csv", ".tsv", ".jsonl", ".ndjson")
_LINE_END = re.compile(r"\r\n|\r|\n")
_MARK = "\ufeff"
_LONGEST_HEADER = 64 * 1024


def is_unwritten(path: Path) -> bool:
    """Tell whether a case file is absent, or holds no record yet."""
    if not path.is_file():
        return not path.exists()
    try:
        return path.stat().st_size < _LONGEST_HEADER and not read_records(path, []).rows
    except ScaffoldError:
        return False


def require_appendable(path: Path) -> None:
    if path.suffix.lower() not in _APPENDABLE:
        raise ScaffoldError(
            f"cases cannot be added to {path.name}, which is the first case file",
            help=f"list a new .jsonl or .csv file first, as in `cases: [generated.jsonl, "
            f"{path.name}]`",
        )


def with_records(
    path: Path, rows: Sequence[Record], fields: Sequence[str], encoding: str | None
) -> bytes:
    """Return the file's content with these records at its end. A table gains any missing column.

    `fields` are those that the records have, by dotted name. Each is one column of a table.
    """
    encoding = encoding or "utf-8"
    text = read_text(path, encoding) if path.exists() else ""
    ending = found[0] if (found := _LINE_END.search(text)) else "\n"
    if text.strip(_MARK) and not text.endswith(("\r", "\n")):
        text += ending
    if not is_table(path):
        text += "".join(to_json(row) + ending for row in rows)
    else:
        # Without a byte-order mark, Excel misreads UTF-8.
        mark = _MARK if text.startswith(_MARK) or (not text and encoding == "utf-8") else ""
        cells = [flatten(row, fields) for row in rows]
        text = mark + _longer_table(path, text.removeprefix(_MARK), cells, fields, ending)
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ScaffoldError(
            f"the new cases have a character that {encoding} lacks: {text[error.start]!r}",
            help=f"save {path.name} as UTF-8, and remove `data.encoding`",
        ) from None


def _longer_table(
    path: Path, text: str, rows: Sequence[Record], fields: Sequence[str], ending: str
) -> str:
    spelling = Spelling(fields)
    separator, header = find_separator(text.encode(), path, spelling)
    if is_aligned(text.encode(), separator, header) and not is_unwritten(path):
        # With a row that is not lined up, the spaces would be read as part of every old cell.
        raise ScaffoldError(
            f"cases cannot be added to {path.name}, whose cells are padded with spaces",
            help="remove the spaces before each separator, and run this again",
            at=Location(path, header.line),
        )
    names = spelling.respell([cell.strip() for cell in header.cells])
    added = [field for field in fields if field not in names]
    out = io.StringIO()
    if names:
        out.writelines(_widened(text, separator, header, added))
    else:
        separator = separator_for(path) or separator
        csv.writer(out, delimiter=separator, lineterminator=ending).writerow(map(guard, added))
    spare = [""] * spare_cells(text.encode(), path, separator, header) if names else []
    for row in rows:
        # Text with a line break is quoted only if the break is part of the writer's line ending.
        line = io.StringIO()
        cells = [to_cell(row.get(name)) for name in names + added]
        csv.writer(line, delimiter=separator).writerow(cells + spare)
        out.write(line.getvalue().removesuffix("\r\n") + ending)
    return out.getvalue()


def _widened(text: str, separator: str, header: Header, added: Sequence[str]) -> list[str]:
    """Return the table's lines, with the added names in the header and empty cells below them."""
    lines = io.StringIO(text, newline="").readlines()
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    spaced, first = is_spaced(header), None
    reader = csv.reader(lines[header.line - 1 :], delimiter=separator, skipinitialspace=spaced)
    # The header decides whether the old cells' spaces are content, so it keeps its style.
    headings = [" " * spaced + guard(name) for name in added]
    for cells in reader if added else ():
        first = first or cells
        if has_text(cells):
            names = io.StringIO()
            missing = max(len(first) - len(cells), 0)  # The header may end in a separator.
            more = headings if cells is first else [""] * (missing + len(added))
            csv.writer(names, delimiter=separator, lineterminator="").writerow(["", *more])
            last = header.line + reader.line_num - 2
            body = lines[last].rstrip("\r\n")
            lines[last] = body + names.getvalue() + lines[last][len(body) :]
    return lines
