"""The folders of built environments, which runs share. One that is in use is never deleted."""

import fcntl
import json
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from scaffolder.git.slots import DAYS_KEPT, private_folder, remove

MOST_KEPT = 8

_MARKER = "versions.json"
"""Written last, so that a build which was cut short has none. Each user holds a lock on it."""

Versions = dict[str, str]


def hold(key: str, build: Callable[[Path], Versions], held: ExitStack) -> tuple[Path, Versions]:
    """Return the environment with this key, built if need be. It lasts as long as `held`."""
    folder = private_folder("environments") / key
    while (marker := _open_marker(folder)) is None:
        with (folder.parent / "building.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / _MARKER).exists():
                _clean_up(folder.parent)
                _build(folder, build)
    held.enter_context(marker)
    os.utime(folder)
    return folder, json.load(marker)


def _open_marker(folder: Path) -> IO[bytes] | None:
    try:
        marker = (folder / _MARKER).open("rb")
    except FileNotFoundError:
        return None
    fcntl.flock(marker, fcntl.LOCK_SH)
    if os.fstat(marker.fileno()).st_nlink:
        return marker
    marker.close()  # It was deleted while we waited.
    return None


def _build(folder: Path, build: Callable[[Path], Versions]) -> None:
    """Build in place, as an environment's scripts hold its path."""
    folder.mkdir()
    try:
        draft = folder / f"{_MARKER}.new"
        draft.write_text(json.dumps(build(folder)), encoding="utf-8")
        draft.replace(folder / _MARKER)
    except BaseException:
        remove(folder)
        raise


def _clean_up(root: Path) -> None:
    """Delete what is unfinished or old, and make room for one more."""
    folders = sorted(filter(Path.is_dir, root.iterdir()), key=os.path.getmtime, reverse=True)
    oldest = time.time() - DAYS_KEPT * 86_400
    for rank, folder in enumerate(folders, 1):
        if not (folder / _MARKER).exists():
            remove(folder)
        elif rank >= MOST_KEPT or os.path.getmtime(folder) < oldest:
            with suppress(BlockingIOError), (folder / _MARKER).open("ab") as marker:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (folder / _MARKER).unlink()
                remove(folder)
