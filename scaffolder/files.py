"""Reading and writing files, with errors that name the file and the fix."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scaffolder.errors import Location, ScaffoldError


def read_text(path: Path, encoding: str = "utf-8-sig", *, fix: str = "save it as UTF-8") -> str:
    """Read a file, keeping its line endings. `fix` is the help for undecodable bytes."""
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


def read_dotenv(path: Path) -> dict[str, str]:
    return dotenv_variables(read_text(path))


def dotenv_variables(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` on success, so no file is left half written."""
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


@contextmanager
def writing(folder: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """Put `files` in place, and take them back if that or the block fails.

    They are staged first, so a full disk shows before any file is replaced, and taking them back
    needs only renames.
    """
    with ExitStack() as undo:
        _make_folders(folder, undo)
        stage = Path(tempfile.mkdtemp(prefix=".staging-", dir=folder))
        undo.callback(shutil.rmtree, stage)
        for number, content in enumerate(files.values()):
            (stage / f"{number}.new").write_bytes(content)
        for number, name in enumerate(files):
            new, old, path = stage / f"{number}.new", stage / f"{number}.old", folder / name
            _make_folders(path.parent, undo)
            if path.exists():
                shutil.copymode(path, new)
                shutil.copy2(path, old)
                undo.callback(old.replace, path)
            else:
                undo.callback(path.unlink, missing_ok=True)
            new.replace(path)
        yield
        undo.pop_all()
    shutil.rmtree(stage)


def _make_folders(folder: Path, undo: ExitStack) -> None:
    for each in reversed((folder, *folder.parents)):
        if not each.is_dir():
            each.mkdir()
            undo.callback(each.rmdir)
