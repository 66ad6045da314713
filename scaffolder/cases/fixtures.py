"""Values such as `@emails/long.txt`, which stand for a file's text, or for the file itself.

An image or a PDF is never held. Its field gets a reference, `scans/a.png#DIGEST`, so that cache
keys and fingerprints follow the content. The worker opens the file when the app is called.
"""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Record, get_field, map_text, put_field
from scaffolder.cases.formats.reading import refuse_lfs_pointer
from scaffolder.cases.named_fields import naming_fields
from scaffolder.cases.problems import Problems, UnreadableFileError
from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.files import read_text
from scaffolder.phrases import quoted
from scaffolder.worker.input_files import reference, referenced_name

MAX_CASE_BYTES = 16 * 2**20
MAX_FILE_BYTES = 128 * 2**20

_EXTENSION = r"\.[A-Za-z]\w{0,9}"
_PATH_SHAPE = re.compile(rf"[^\s/\\]*[/\\](\S*|.*{_EXTENSION})|\S*{_EXTENSION}")
_NOT_TEXT = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".heic")
_LITERAL = "for text that starts with @, write @@"


class Fixtures:
    """Reads each file once. Case text may come from strangers, so it cannot name just any file."""

    def __init__(self, spec: Cases, folder: Path, problems: Problems) -> None:
        self.used: set[Path] = set()
        self._folder = folder.resolve()
        self._problems = problems
        self._listed = [_real(folder / name) for name in spec.fixtures]
        self._case_files = [_real(folder / name) for name in spec.files]
        self._files = spec.file_fields
        self._names = naming_fields(spec) | self._files.keys()
        self._references: dict[str, str] = {}
        self._needed = (*spec.inputs.values(), *spec.reads, *spec.labels)
        self._texts: dict[tuple[str, Path], str | ScaffoldError] = {}
        for n, (name, path) in enumerate(zip(spec.fixtures, self._listed, strict=True)):
            if not os.path.exists(path):
                help = "a fixture's path starts at the plan's folder"
                problems.add(
                    "missing-fixture", f"there is no {name}", ("data", "fixtures", n), help
                )

    def resolve(self, row: Record, at: Location) -> None:
        """Put files' text into the row. Names, such as the id, stay as they are."""
        size = 0

        def resolved(value: str, field: str) -> str:
            nonlocal size
            # Past the limit the case is refused anyway, so it need not grow further.
            text = value if size > MAX_CASE_BYTES else self._value(value, field, at)
            size += len(text)
            return text

        row.update(map_text(row, resolved))

    def refer_to_files(self, row: Record, at: Location) -> None:
        """Put a reference in place of each `@file` in the fields typed `path` or `bytes`."""
        for field in self._files:
            if (value := get_field(row, field)) is None:
                continue
            try:
                if isinstance(value, list):
                    put_field(row, field, [self._reference(each, field) for each in value])
                else:
                    is_blank = isinstance(value, str) and not value.strip()
                    put_field(row, field, None if is_blank else self._reference(value, field))
            except ScaffoldError as error:
                rule = error.rule if isinstance(error, UnreadableFileError) else "missing-fixture"
                self._problems.add(rule, error.message, at, error.help, cause=field)

    def _reference(self, value: Any, field: str) -> str:
        typed = value.strip() if isinstance(value, str) else ""
        name = typed[1:].replace("\\", "/")
        if not (typed.startswith("@") and name and name.isprintable()):
            message = f"`{field}` must name a file, not {quoted(value)}"
            help = "write `@` and then its path from the plan's folder, as in `@scans/1.png`"
            raise UnreadableFileError(message, help=help, at=None, rule="bad-value")
        if name not in self._references:
            try:
                with self._locate(name, self._folder, MAX_FILE_BYTES).open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise _cannot_read(name, error) from error
            self._references[name] = reference(name, digest)
        return self._references[name]

    def _value(self, value: str, field: str, at: Location) -> str:
        if field in self._names:
            return value
        if value.startswith("@@"):
            return value[1:]
        # promptfoo's way to say the same.
        prefix = "file://" if field.startswith("vars.") and value.startswith("file://") else "@"
        name = value.removeprefix(prefix).rstrip()
        if not value.startswith(prefix) or not self._is_path(name):
            return value
        home = self._folder
        if prefix == "file://":
            name, home = self._beside(at.file, name)
        if isinstance(text := self._text(name, home), str):
            return text
        # In a field that nothing reads, `@ada.l` is more likely a handle than a lost file.
        if self._listed or any(f"{field}.".startswith(f"{each}.") for each in self._needed):
            rule = text.rule if isinstance(text, UnreadableFileError) else "missing-fixture"
            self._problems.add(rule, text.message, at, text.help)
        return value

    def _beside(self, case_file: Path, name: str) -> tuple[str, Path]:
        """Start a promptfoo path at its own file, unless only the plan's folder has such a file.

        Returns the path from the plan's folder, and a folder in which the case may read.
        """
        home = _real(case_file.parent)
        if not os.path.exists(home / name) and os.path.exists(self._folder / name):
            return name, self._folder
        repository = next((p for p in self._folder.parents if (p / ".git").exists()), self._folder)
        is_ours = home.is_relative_to(repository)
        return os.path.relpath(home / name, self._folder), home if is_ours else self._folder

    def _is_path(self, name: str) -> bool:
        if not name or len(name) > 1000 or not name.isprintable():
            return False
        return bool(_PATH_SHAPE.fullmatch(name)) or (
            bool(self._listed) and self._folder / name in self._listed
        )

    def _text(self, name: str, home: Path) -> str | ScaffoldError:
        if (key := (name, home)) not in self._texts:
            try:
                self._texts[key] = self._read(name, home)
            except ScaffoldError as error:
                self._texts[key] = error
            except OSError as error:
                self._texts[key] = _cannot_read(name, error)
        return self._texts[key]

    def _read(self, name: str, home: Path) -> str:
        path = self._locate(name, home, MAX_CASE_BYTES)
        if path.suffix.lower() in _NOT_TEXT:
            raise ScaffoldError(
                f"{quoted(name)} is not text",
                help="to hand the app the file, declare its field as `path` or `bytes` under "
                "`data.types`",
            )
        return read_text(path)

    def _locate(self, name: str, home: Path, most_bytes: int) -> Path:
        """Find a file that cases may read, and note it as used."""
        path = _real(self._folder / name.replace("\\", "/"))
        if not self._is_allowed(path, home):
            raise ScaffoldError(
                f"{quoted(name)} is a hidden file, a case file, or outside the plan's folder",
                help=f"if a case should read it, list it under `data.fixtures`; {_LITERAL}",
            )
        if not os.path.isfile(path):
            raise ScaffoldError(
                f"there is no fixture {quoted(name)}",
                help=f"that path starts at the plan's folder; {_LITERAL}",
            )
        self.used.add(path)
        refuse_lfs_pointer(path)
        if path.stat().st_size > most_bytes:
            message = f"{quoted(name)} is larger than {most_bytes >> 20} MiB"
            raise UnreadableFileError(message, help="shorten it", at=None, rule="case-too-large")
        return path

    def _is_allowed(self, path: Path, home: Path) -> bool:
        if path in self._listed:
            return True
        if path in self._case_files or path.suffix == ".env":
            return False
        return any(
            path.is_relative_to(root)
            and not any(part.startswith(".") for part in path.relative_to(root).parts)
            for root in (self._folder, home, *self._listed)
        )


def escape_fixtures(row: Record, spec: Cases) -> Record:
    """Return a copy of the record in which only its files would be read as fixtures."""
    names, files = naming_fields(spec), spec.file_fields

    def escaped(text: str, field: str) -> str:
        if field in files:
            return f"@{referenced_name(text)}"
        name = text[1:].rstrip()
        is_special = text[:1] == "@" and (name[:1] == "@" or _PATH_SHAPE.fullmatch(name[:1001]))
        return f"@{text}" if is_special and field not in names else text

    copy: Record = map_text(row, escaped)
    return copy


def unescape_fixtures(row: Record) -> Record:
    """Undo `escape_fixtures`, for a record that names no file."""
    copy: Record = map_text(row, lambda text, _: text[1:] if text.startswith("@@") else text)
    return copy


def _cannot_read(name: str, error: OSError) -> ScaffoldError:
    message = f"cannot read {quoted(name)}: {error.strerror}"
    return ScaffoldError(message, help="check its permissions")


def _real(path: Path) -> Path:
    """Follow links. Unlike `Path.resolve`, this does not raise on a loop of them."""
    return Path(os.path.realpath(path))
