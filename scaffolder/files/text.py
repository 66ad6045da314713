"""Text in and out of files, with errors that name the file and the fix."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scaffolder.errors import Location, ScaffoldError


def read_text(path: Path, encoding: str = "utf-8-sig", *, fix: str = "save it as UTF-8") -> str:
    """The file's text, line endings untouched. `fix` is the help for undecodable bytes."""
    try:
        data = path.read_bytes()
        return data.decode(encoding)
    except OSError as error:
        raise ScaffoldError(
            f"cannot read {path}: {error.strerror}", help="check the path and its permissions"
        ) from error
    except UnicodeDecodeError as error:
        raise ScaffoldError(
            f"{path.name} is not {encoding.removesuffix('-sig').upper()} text: {error.reason}",
            help=fix,
            at=Location(path, data.count(b"\n", 0, error.start) + 1),
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block ends well, so no file is half written."""
    target = path.resolve()
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise ScaffoldError(
            f"cannot write {path}: {error.strerror}", help="check the path and its permissions"
        ) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    """Replace the file whole, as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode(errors="backslashreplace"))
