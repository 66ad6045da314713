"""Reading any file of records: cases, traces or a sheet of labels."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from scaffolder.cases.case import Spelling
from scaffolder.cases.formats.csv_files import read_delimited
from scaffolder.cases.formats.json_files import read_json
from scaffolder.cases.formats.records import Records, nest, respell_keys
from scaffolder.cases.problems import Problems, UnreadableFileError, raise_first
from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
}
MAX_MEBIBYTES = {"delimited": 1024, "json": 1024, "yaml": 16, "workbook": 128}

_LFS_POINTER = b"version https://git-lfs"
_ENCODING_HELP = (
    "save it as UTF-8; or, for a case file, name its encoding in `data.encoding`, "
    "such as cp1252 or utf-16"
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
    records = _read(path, spelling, encoding, ragged)
    if problems is None:
        raise_first(ragged.listed())
    if not records.header:
        respell_keys(records.rows, spelling)
    if any("." in name for name in records.header or set(chain.from_iterable(records.rows))):
        nest(records, spelling)
    return records


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise UnreadableFileError(
            f"{path.name} is not in a format that can be read",
            help="save it as .csv, .tsv, .jsonl, .json, .yaml or .xlsx",
            at=None,
        )
    return _FORMATS[path.suffix.lower()]


def is_table(path: Path) -> bool:
    """Whether its values are cells, which have no type of their own."""
    return format_of(path) in ("delimited", "workbook")


def _read(path: Path, spelling: Spelling, encoding: str | None, problems: Problems) -> Records:
    _refuse_unfit(path)
    kind = format_of(path)
    if kind == "workbook":
        from scaffolder.cases.formats.excel_files import read_workbook

        return read_workbook(path, spelling)
    text = _text(path, encoding)
    if kind == "yaml":
        from scaffolder.cases.formats.yaml_files import read_yaml

        return read_yaml(text, path, spelling)
    if kind == "json":
        return read_json(text, path, spelling)
    return read_delimited(text, path, spelling, problems)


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
    if size > (limit := MAX_MEBIBYTES[format_of(path)]) * 2**20:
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


def _text(path: Path, encoding: str | None) -> str:
    try:
        text = read_text(path, encoding or "utf-8", fix=_ENCODING_HELP)
    except ScaffoldError as error:
        raise UnreadableFileError(error.message, help=error.help, at=error.at) from error
    if "\0" in text[:4]:
        raise UnreadableFileError(
            f"{path.name} is not {(encoding or 'utf-8').upper()} text: it has zero bytes",
            help=_ENCODING_HELP,
            at=Location(path),
        )
    return text.removeprefix("\ufeff")
