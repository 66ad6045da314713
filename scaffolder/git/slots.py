"""The cache of folders that hold snapshots. A run locks a slot, and old slots are deleted."""

import fcntl
import hashlib
import itertools
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scaffolder.errors import ScaffoldError

MOST_KEPT = 16
DAYS_KEPT = 14
SCRATCH = "scratch"
"""The one folder beside the slots, for those that adapters ask for."""

_FORMAT = 1
_APP_ROOT = re.compile(r"""/[^\s"']{0,300}?v\d+-\d+/[0-9a-f]{12}-\d+/[^/\n]+/""")
_MOVE_IT = "set SCAFFOLD_SNAPSHOTS to a folder of your own, outside any repository"


def store() -> Path:
    """Return the folder of all slots. Each format has its own, so releases do not collide."""
    return private_folder("snapshots", f"v{_FORMAT}")


def scratch_root(eval_folder: Path) -> Path:
    """Return where an eval's scratch folders go: always the same place, as prompts may hold it."""
    return store() / SCRATCH / hashlib.sha256(os.fsencode(eval_folder)).hexdigest()[:12]


def private_folder(kind: str, version: str = "v1") -> Path:
    """Return a folder in the user's cache that nobody else can read."""
    name = f"{version}-{os.getuid()}"
    if stated := os.environ.get("SCAFFOLD_SNAPSHOTS"):
        own = name if kind == "snapshots" else f"{kind}-{name}"
        return _private(Path(stated).expanduser().resolve() / own)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    try:
        return _private(cache.resolve() / "plan-to-eval" / kind / name)
    except (OSError, ScaffoldError):
        # In containers, home is often read-only or is the checkout itself.
        return _private(Path(tempfile.gettempdir()).resolve() / f"plan-to-eval-{kind}-{name}")


def with_short_paths(text: str) -> str:
    """Write each path into a snapshot from the app's root, as it is in the user's checkout."""
    return _APP_ROOT.sub("", text)


@contextmanager
def hold_slot(family: str, closeness: Callable[[Path], int]) -> Iterator[Path]:
    """Lock the closest free slot of a family, or a new one. A killed process frees its slot."""
    folder = store()
    key = hashlib.sha256(os.fsencode(family)).hexdigest()[:12]
    # Ties go the same way every time. A prompt may hold the path, and would then be paid for again.
    known = sorted(lock.with_suffix("") for lock in folder.glob(f"{key}-*.lock"))
    known.sort(key=closeness, reverse=True)
    for slot in itertools.chain(known, (folder / f"{key}-{n}" for n in itertools.count())):
        with _lock(slot) as held:
            if held:
                slot.mkdir(exist_ok=True)
                os.utime(slot)
                _clean_up(folder)
                yield slot
                return


def remove(path: str | Path) -> None:
    """Delete a file, a symlink or a folder, even one that the app made read-only."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    os.chmod(path, 0o700)
    for folder, inner, _ in os.walk(path):
        for each in (os.path.join(folder, name) for name in inner):
            if not os.path.islink(each):
                os.chmod(each, 0o700)
    shutil.rmtree(path)


def _private(folder: Path) -> Path:
    """Create a folder that only this user can read, outside any repository."""
    # Git, run by the app, would answer for that repository.
    if repository := next((at for at in folder.parents if (at / ".git").exists()), None):
        raise ScaffoldError(f"snapshots would be inside the repository {repository}", help=_MOVE_IT)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise ScaffoldError(f"{folder} is not a folder that you own", help=_MOVE_IT)
    folder.chmod(0o700)
    return folder


@contextmanager
def _lock(slot: Path) -> Iterator[bool]:
    lock = slot.with_suffix(".lock")
    # Open for writing, or NFS refuses the lock.
    with lock.open("ab") as handle:
        yield _take(handle.fileno(), lock)


def _take(handle: int, lock: Path) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Another process may have cleaned it up between our opening and our locking it.
        return os.path.samestat(os.fstat(handle), lock.stat())
    except (BlockingIOError, FileNotFoundError):
        return False


def _clean_up(folder: Path) -> None:
    slots = {at.with_suffix("") for at in folder.iterdir() if at.name != SCRATCH}
    last_used = {slot: _last_used(slot) for slot in slots}
    oldest = time.time() - DAYS_KEPT * 86_400
    for rank, slot in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True)):
        if rank >= MOST_KEPT or last_used[slot] < oldest:
            with suppress(OSError), _lock(slot) as held:
                if held:
                    _discard(slot)


def _last_used(slot: Path) -> float:
    try:
        return slot.stat().st_mtime
    except FileNotFoundError:
        return 0


def _discard(slot: Path) -> None:
    with suppress(FileNotFoundError):
        remove(slot)
    slot.with_suffix(".lock").unlink()
