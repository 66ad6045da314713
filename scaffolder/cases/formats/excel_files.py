"""Reading xlsx workbooks. A cell is the text that it stands for: 3 is `3`, never `3.0`."""

import datetime
import re
import zlib
from functools import reduce
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from scaffolder.cases.formats.records import (
    HEADER_SEARCH,
    RecordFile,
    Records,
    find_header,
    has_text,
    start_records,
)
from scaffolder.cases.formats.writing import unguard
from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_CELLS = 20_000_000

_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_FORMULA = rb"<f\b[^>]*(?:/>|>[^<]*</f>)"
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>' + _FORMULA + rb"(?:<v ?/>|<v></v>)?</c>"
)


def read_workbook(file: RecordFile) -> Records:
    """Read the visible sheet whose header names most of the plan's fields."""
    path, spelling = file.path, file.spelling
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
        check_workbook(path)
        with CalamineWorkbook.from_path(path) as book:
            return {
                sheet.name: _rows(book, sheet.name)
                for sheet in book.sheets_metadata
                if (sheet.visible, sheet.typ) == (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
            }
    except (CalamineError, BadZipFile, OSError, EOFError, RuntimeError, zlib.error) as error:
        raise UnreadableFileError(
            f"{path.name} is not an xlsx workbook that can be read: {error}",
            help="save it again as .xlsx with no password, or as CSV",
            at=Location(path),
        ) from error


def _rows(book: CalamineWorkbook, name: str) -> list[tuple[int, list[str]]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    top, left = sheet.start or (0, 0)
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(preserve_errors=True)]
    filled = [(line, cells) for line, cells in enumerate(rows, top + 1) if has_text(cells)]
    # A cell merged down several rows shows its value beside each, but stores it only in the first.
    for (first, column), (last, _) in sheet.merged_cell_ranges or []:
        if first >= top and 0 <= (at := column - left) < sheet.width:
            for cells in rows[first - top + 1 : last - top + 1]:
                cells[at] = rows[first - top][at]
    return filled


def _text(cell: object) -> str:
    match cell:
        case str():
            return unguard(cell)
        case CellError():
            return cell.value
        case bool():
            return str(cell).lower()
        case float():
            # A spreadsheet shows fifteen digits, which hides the noise in 0.1 + 0.2.
            return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else f"{cell:.15g}"
        case datetime.datetime() if cell.time() == datetime.time():
            return str(cell.date())
    return str(cell)


def check_workbook(path: Path) -> None:
    with ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _too_large(path, f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                _check_sheet(archive.read(name), path)


def _check_sheet(xml: bytes, path: Path) -> None:
    # The library fills in the whole rectangle, and one stray cell can make that billions.
    width = height = 0
    for cell in _FILLED.finditer(xml):
        width = max(width, reduce(lambda n, letter: n * 26 + letter - ord("@"), cell[1], 0))
        height = max(height, int(cell[2]))
        if width * height > MAX_CELLS:
            place = (cell[1] + cell[2]).decode()
            raise _too_large(path, f"spans more than {MAX_CELLS:,} cells, out to {place}")
    # The library reads such a formula as an empty cell, which would be a silent false.
    if formula := _UNCALCULATED.search(xml):
        raise UnreadableFileError(
            f"the formula in {(formula[1] + formula[2]).decode()} has never been calculated",
            help="open the file in a spreadsheet and save it, or write the value itself",
            at=Location(path, int(formula[2])),
        )


def _too_large(path: Path, said: str) -> UnreadableFileError:
    return UnreadableFileError(
        f"{path.name} {said}",
        help="remove what is not a case, or save the cases as CSV",
        at=Location(path),
        rule="case-too-large",
    )
