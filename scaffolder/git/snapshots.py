"""The folder in which one arm runs: a copy of its files, kept between runs.

There is no record to trust. Each file is given a modification time worked out from its blob id,
so one `stat` tells what it holds, and Python takes no other content's bytecode for it. Its change
time, which no program can set, tells whether it has been touched since.
"""

import fcntl
import hashlib
import itertools
import os
import posixpath
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.git.app_source import AppSource
from scaffolder.git.ignored import Extras
from scaffolder.git.tree import EXECUTABLE, SYMLINK, File, Tree, parents

MOST_KEPT = 16
DAYS_KEPT = 14

_FORMAT = 1
_MOVE_IT = "set SCAFFOLD_SNAPSHOTS to a folder of your own, outside any repository"

_FOLDER_MODE = 0o755
_ALIKE = ("mode", "size", "mtime_ns")
_EARLIEST, _SPAN = 500_000_000 * 10**6, 10**15  # In microseconds: the years 1985 to 2017.

_MARKER = ".scaffold-seal"
"""Written when a snapshot is complete. Its time counts; its text only helps to pick a slot."""


def store() -> Path:
    """The folder of all slots. Its name holds the format, so no other version's are touched."""
    name = f"v{_FORMAT}-{os.getuid()}"
    if stated := os.environ.get("SCAFFOLD_SNAPSHOTS"):
        return _private(Path(stated).expanduser().resolve() / name)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    try:
        return _private(cache.resolve() / "plan-to-eval" / "snapshots" / name)
    except (OSError, ScaffoldError):
        # In containers, home is often read-only or is the checkout itself.
        return _private(Path(tempfile.gettempdir()).resolve() / f"plan-to-eval-snapshots-{name}")


@contextmanager
def hold_slot(family: str, closeness: Callable[[Path], int]) -> Iterator[Path]:
    """The closest free slot of a family, or a new one. The hold ends when the process does."""
    folder = store()
    key = hashlib.sha256(os.fsencode(family)).hexdigest()[:12]
    known = [lock.with_suffix("") for lock in folder.glob(f"{key}-*.lock")]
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
    last_used = {slot: _last_used(slot) for slot in {at.with_suffix("") for at in folder.iterdir()}}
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


def mirror(folder: Path, tree: Tree, extras: Extras, untouched_before: int) -> None:
    """`untouched_before` is when, in nanoseconds, the folder was last handed to an app."""
    missing = _Missing(tree, extras)
    if folder.is_symlink() or folder.is_file():
        folder.unlink()
    folder.mkdir(exist_ok=True)
    folder.chmod(_FOLDER_MODE)
    missing.sweep(str(folder), "", untouched_before)
    for path in sorted(missing.folders):
        os.mkdir(f"{folder}/{path}")
        os.chmod(f"{folder}/{path}", _FOLDER_MODE)
    for path, file in missing.files.items():
        _write(f"{folder}/{path}", file, tree.stored(path))
    for path, target in missing.links.items():
        os.symlink(target, f"{folder}/{path}")
    for path, original in missing.copies.items():
        with suppress(FileNotFoundError):  # A journal comes and goes.
            shutil.copy2(original, f"{folder}/{path}")


class _Missing:
    """What the folder should hold, less what `sweep` finds there already."""

    def __init__(self, tree: Tree, extras: Extras) -> None:
        self.files = {path: file for path, file in tree.files.items() if file.mode != SYMLINK}
        links = {path: tree.link_target(path) for path in tree.files.keys() - self.files.keys()}
        self.folders = _with_parents({path.rpartition("/")[0] for path in tree.files})
        # What is ignored today may have been committed then, and the tree has the last word.
        links |= {
            path: target
            for path, target in extras.links.items()
            if path not in self.folders and _is_free(path, tree)
        }
        self.folders |= _with_parents(
            {path.rpartition("/")[0] for path in links}
            | {path for path in extras.folders if _is_free(path, tree)}
        )
        self.copies = {
            path: links.pop(path) for path in extras.copied & (links.keys() - tree.files.keys())
        }
        self.links = {path: _as_seen_from(path, target) for path, target in links.items()}

    def sweep(self, folder: str, prefix: str, untouched_before: int) -> None:
        """Delete whatever is not right as it stands."""
        with os.scandir(folder) as found:
            entries = list(found)
        intact, bytecode = set(), None
        for entry in entries:
            path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            if _holds(status, self.files.get(path)) and status.st_ctime_ns < untouched_before:
                del self.files[path]
                intact.add(entry.name)
            elif path in self.copies and _is_copy(status, self.copies[path], untouched_before):
                del self.copies[path]
            elif stat.S_ISDIR(status.st_mode) and path in self.folders:
                self.folders.remove(path)
                if stat.S_IMODE(status.st_mode) != _FOLDER_MODE:
                    os.chmod(entry.path, _FOLDER_MODE)
                self.sweep(entry.path, f"{path}/", untouched_before)
            elif stat.S_ISDIR(status.st_mode) and entry.name == "__pycache__":
                bytecode = entry.path
            elif stat.S_ISLNK(status.st_mode) and self.links.get(path) == os.readlink(entry.path):
                del self.links[path]
            else:
                remove(entry.path)
        if bytecode:
            _sweep_bytecode(bytecode, intact)


def _sweep_bytecode(folder: str, intact: set[str]) -> None:
    os.chmod(folder, _FOLDER_MODE)
    for name in os.listdir(folder):
        if not (name.endswith(".pyc") and f"{name.partition('.')[0]}.py" in intact):
            remove(f"{folder}/{name}")


def _with_parents(folders: set[str]) -> set[str]:
    return {parent for folder in folders if folder for parent in parents(f"{folder}/")}


def _is_free(path: str, tree: Tree) -> bool:
    return tree.files.keys().isdisjoint(parents(f"{path}/"))


def _as_seen_from(link: str, target: str) -> str:
    if posixpath.isabs(target):
        return target
    return posixpath.relpath(f"/{target}", posixpath.dirname(f"/{link}"))


def _permissions(file: File) -> int:
    return 0o755 if file.mode == EXECUTABLE else 0o644


def _stamp(file: File, size: int) -> int:
    return (_EARLIEST + (int(file.blob[:15], 16) + size) % _SPAN) * 1000


def _holds(status: os.stat_result, file: File | None) -> bool:
    return (
        file is not None
        and status.st_mode == stat.S_IFREG | _permissions(file)
        and status.st_mtime_ns == _stamp(file, status.st_size)
    )


def _is_copy(status: os.stat_result, original: str, untouched_before: int) -> bool:
    """Whether it was made after the original last changed, and has not been touched since."""
    try:
        source = os.stat(original)
    except OSError:
        return False
    same = all(getattr(status, f"st_{of}") == getattr(source, f"st_{of}") for of in _ALIKE)
    return same and source.st_ctime_ns < status.st_ctime_ns < untouched_before


def _write(path: str, file: File, data: bytes) -> None:
    with open(path, "xb") as out:
        out.write(data)
        out.flush()
        os.fchmod(out.fileno(), _permissions(file))
        stamp = _stamp(file, len(data))
        os.utime(out.fileno(), ns=(stamp, stamp))


@contextmanager
def snapshot(source: AppSource, tree: Tree) -> Iterator[Path]:
    """A folder with the tree's bytes and modes, which is the caller's alone until the block ends.

    It has the checkout's name. Symlinks that lead into the checkout lead into the snapshot instead.
    """
    ids = [tree.commit, tree.fingerprint]
    family = "\0".join([str(tree.root), *source.app.paths])
    with ExitStack() as held:
        try:
            slot = held.enter_context(hold_slot(family, lambda slot: _closeness(slot, ids)))
            folder, marker = slot / (tree.root.name or "app"), slot / _MARKER
            for stray in set(slot.iterdir()) - {folder, marker}:
                remove(stray)
            mirror(folder, tree, source.extras, marker.stat().st_mtime_ns if marker.exists() else 0)
            _mark_complete(marker, ids)
        except OSError as error:
            raise ScaffoldError(
                f"cannot write a snapshot of the app: {error}",
                help="set SCAFFOLD_SNAPSHOTS to a folder with room that you can write to, or "
                "check out less with `prompts.paths`",
            ) from error
        yield folder


def _closeness(slot: Path, ids: list[str]) -> int:
    try:
        held = (slot / _MARKER).read_bytes()
    except OSError:
        return 0
    return sum(weight for weight, id in enumerate(ids, 1) if id.encode() in held)


def _mark_complete(marker: Path, ids: list[str]) -> None:
    marker.write_text(" ".join(ids), encoding="utf-8")
    # File times advance in ticks. Files of the marker's own tick could not be told from the app's
    # edits, and would be written again next time.
    written = marker.stat().st_mtime_ns
    for _ in range(20):
        marker.touch()
        if marker.stat().st_mtime_ns > written:
            return
        time.sleep(0.001)
