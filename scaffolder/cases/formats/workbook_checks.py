"""What the workbook library would misread or choke on, found in the workbook's XML first."""

import re
from functools import reduce
from pathlib import Path
from zipfile import ZipFile

from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_CELLS = 20_000_000

_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_FORMULA = rb"<f\b[^>]*(?:/>|>[^<]*</f>)"
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>' + _FORMULA + rb"(?:<v ?/>|<v></v>)?</c>"
)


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
