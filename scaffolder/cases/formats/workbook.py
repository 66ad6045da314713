"""xlsx. A cell is the text that it stands for: 3 is `3`, never `3.0`."""

import datetime
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from scaffolder.cases.fields import Spelling
from scaffolder.cases.formats.found import Records
from scaffolder.cases.formats.grid import HEADER_SEARCH, find_header, has_text, start_records
from scaffolder.cases.formulas import unguard
from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location

MAX_UNPACKED_BYTES = 512 * 2**20


def read_workbook(path: Path, spelling: Spelling) -> Records:
    """The visible sheet whose header names most of the plan's fields."""
    sheets = _sheets(path)
    headers = {
        name: find_header(list(islice(rows, HEADER_SEARCH)), spelling)
        for name, rows in sheets.items()
        if rows
    }
    if not headers:
        return Records(path)
    most = max(header.known for header in headers.values())
    name, *rivals = (name for name, header in headers.items() if header.known == most)
    if rivals and most:
        raise UnreadableFileError(
            f"the sheets `{name}` and `{rivals[0]}` both have the fields that are needed",
            help="hide or remove all but one of them, or save each as a file of its own",
            at=Location(path),
        )
    header = headers[name]
    records = start_records(path, header, spelling)
    for line, cells in sheets[name]:
        if line > header.line and cells != header.cells and has_text(cells[: len(records.header)]):
            records.rows.append(dict(zip(records.header, cells, strict=False)))
            records.lines.append(line)
    return records


def _sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    try:
        _refuse_huge(path)
        with CalamineWorkbook.from_path(path) as book:
            return {
                sheet.name: _rows(book, sheet.name)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, BadZipFile, OSError) as error:
        raise UnreadableFileError(
            f"{path.name} is not an xlsx workbook that can be read: {error}",
            help="save it again as .xlsx with no password, or as CSV",
            at=Location(path),
        ) from error


def _refuse_huge(path: Path) -> None:
    with ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UnreadableFileError(
                f"{path.name} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB",
                help="save it as CSV",
                at=Location(path),
                rule="case-too-large",
            )


def _rows(book: CalamineWorkbook, name: str) -> list[tuple[int, list[str]]]:
    sheet = book.get_sheet_by_name(name)
    first = sheet.start[0] + 1 if sheet.start else 1
    rows = enumerate(([_text(cell) for cell in row] for row in sheet.to_python()), first)
    return [(line, cells) for line, cells in rows if has_text(cells)]


def _text(cell: object) -> str:
    match cell:
        case str():
            return unguard(cell)
        case bool():
            return str(cell).lower()
        case float():
            # A spreadsheet shows fifteen digits, which hides the noise in 0.1 + 0.2.
            return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else f"{cell:.15g}"
        case datetime.datetime() if cell.time() == datetime.time():
            return str(cell.date())
    return str(cell)
