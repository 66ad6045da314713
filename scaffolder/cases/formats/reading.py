"""Reading any file of records: cases, traces or a sheet of labels.

To add a format, write a function from `RecordFile` to `Records` in a module beside this one, as in
`json_files.py`, and list it in `FORMATS`. Then add its row to the table in docs/cases.md.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name

from scaffolder.cases.case import Spelling
from scaffolder.cases.formats.records import RecordFile, Records, nest, respell_keys
from scaffolder.cases.problems import Problems, UnreadableFileError, raise_first
from scaffolder.errors import Location

_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class FileFormat:
    endings: tuple[str, ...]
    reader: str
    """`module:function` in this package. It is imported only when such a file is read."""
    max_mebibytes: int
    is_table: bool = False
    """Its values are cells, which have no type of their own."""
    is_text: bool = True


FORMATS = (
    FileFormat((".csv", ".tsv", ".tab", ".txt"), "csv_files:read_delimited", 1024, is_table=True),
    FileFormat((".jsonl", ".ndjson", ".json"), "json_files:read_json", 1024),
    FileFormat((".yaml", ".yml"), "yaml_files:read_yaml", 16),
    FileFormat((".xlsx", ".xlsm"), "excel_files:read_workbook", 128, is_table=True, is_text=False),
)


def read_records(
    path: Path,
    known_fields: Iterable[str],
    encoding: str | None = None,
    problems: Problems | None = None,
) -> Records:
    """Read a file, or raise a ScaffoldError. Iterating the result gives `(line, record)`.

    `known_fields` find the header, the separator and the sheet, and fix the spelling of names; the
    file need not have them all. Given `problems`, ragged rows are left out and reported there.
    """
    spelling, ragged = Spelling(known_fields), problems or Problems()
    _refuse_unfit(path)
    read = resolve_name(f"{__package__}.{format_of(path).reader}")
    records: Records = read(RecordFile(path, spelling, encoding, ragged))
    if problems is None:
        raise_first(ragged.listed())
    if not records.header:
        respell_keys(records.rows, spelling)
    if any("." in name for name in records.header or set(chain.from_iterable(records.rows))):
        nest(records, spelling)
    return records


def format_of(path: Path) -> FileFormat:
    """Find a file's format by the ending of its name."""
    for each in FORMATS:
        if path.suffix.lower() in each.endings:
            return each
    *usual, last = (each.endings[0] for each in FORMATS)
    raise UnreadableFileError(
        f"{path.name} is not in a format that can be read",
        help=f"save it as {', '.join(usual)} or {last}",
        at=None,
    )


def is_table(path: Path) -> bool:
    return format_of(path).is_table


def _refuse_unfit(path: Path) -> None:
    try:
        if not path.is_file():
            raise UnreadableFileError(
                f"there is no file {path}", help="check the path", at=None, rule="case-file-missing"
            )
        refuse_lfs_pointer(path)
        size = path.stat().st_size
    except OSError as error:
        raise UnreadableFileError(
            f"cannot read {path}: {error.strerror}", help="check its permissions", at=None
        ) from error
    if size > (limit := format_of(path).max_mebibytes) * 2**20:
        raise UnreadableFileError(
            f"{path.name} is larger than {limit:,} MiB, the limit for its format",
            help="use CSV or JSON Lines, in several files if need be",
            at=None,
            rule="case-too-large",
        )


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UnreadableFileError(
                f"{path.name} is a Git LFS pointer, not the file itself",
                help="run `git lfs pull`",
                at=Location(path),
                rule="lfs-pointer",
            )
