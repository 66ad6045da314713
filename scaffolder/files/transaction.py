"""Writing several files so that a failure leaves the folder as it was."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path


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
