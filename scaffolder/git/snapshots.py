"""The folder in which one arm runs: a copy of its files, kept between runs.

There is no record to trust. Each file is given a modification time worked out from its blob id,
so one `stat` tells what it holds, and Python takes no other content's bytecode for it. Its change
time, which no program can set, tells whether it has been touched since.
"""

import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.git.app_source import AppSource
from scaffolder.git.copier import EARLIEST, FOLDER_MODE, Copier, as_seen_from
from scaffolder.git.git_folder import write_git_folder
from scaffolder.git.ignored import (
    IgnoredFiles,
    as_private_copies,
    for_a_build,
    is_in_packages,
    with_packages_of,
    with_real_packages,
)
from scaffolder.git.package_copies import find_package_copies, refresh_package_copies
from scaffolder.git.slots import hold_slot, remove
from scaffolder.git.tree import EXECUTABLE, SYMLINK, File, Tree, parents

_SPAN = 10**15  # Of its files' times, in microseconds: the years 1985 to 2017.
_MARKER = ".scaffold-seal"
"""Written when a snapshot is complete. Its time counts; its text only helps to pick a slot."""


@contextmanager
def snapshot(
    source: AppSource,
    tree: Tree,
    *,
    for_build: bool = False,
    most_copied: int = 0,
    real_packages: bool = False,
    packages: Path | None = None,
) -> Iterator[Path]:
    """Check a tree out into a folder that is the caller's alone until the block ends.

    The folder has the checkout's name, and is a git work tree at the tree's commit. Symlinks that
    lead into the checkout lead into the snapshot instead.

    Pass `for_build` if a build will run there. Ignored files are then copies and never links, and
    the output of earlier builds, such as `dist/`, is left out. Otherwise `most_copied` bytes of
    them are copies. `real_packages` puts the files of `node_modules` inside the folder, as hard
    links. `packages` is a folder to take them from, in place of the checkout.
    """
    extras = source.extras
    has_packages = packages or any(path.endswith("node_modules") for path in extras.outermost)
    copies = find_package_copies(tree, packages or tree.root) if has_packages else {}
    if real_packages or copies:
        extras = with_real_packages(extras, tree.root)
    if for_build:
        extras = for_a_build(extras, tree.root, source.app.files)
    elif most_copied:
        extras = as_private_copies(extras, tree.root, most_copied)
    if packages:
        extras = with_packages_of(extras, packages)
    ids = [tree.commit, tree.fingerprint]
    family = "\0".join([str(tree.root), *source.app.paths, *["\0build"] * for_build])
    # Two releases of a package may have files of the same size and time, so they share no slot.
    family += f"\0{packages}" if packages else ""
    with ExitStack() as held:
        try:
            slot = held.enter_context(hold_slot(family, lambda slot: _closeness(slot, ids)))
            folder, marker = slot / (tree.root.name or "app"), slot / _MARKER
            for stray in set(slot.iterdir()) - {folder, marker}:
                remove(stray)
            untouched_before = marker.stat().st_mtime_ns if marker.exists() else 0
            copier = Copier(tree.root, packages or tree.root, untouched_before, for_build)
            _mirror(folder, tree, extras, copier)
            refresh_package_copies(folder, copies)
            has_run_git = write_git_folder(folder, source, tree, untouched_before)
            _mark_unread(folder, [*(tree.files if has_run_git else ()), *_ignored(tree, extras)])
            _mark_complete(marker, ids)
        except OSError as error:
            raise ScaffoldError(
                f"cannot write a snapshot of the app: {error}",
                help="set SCAFFOLD_SNAPSHOTS to a folder with room that you can write to, or "
                "check out less with `prompts.paths`",
            ) from error
        yield folder


def files_read(folder: Path, tree: Tree, extras: IgnoredFiles) -> list[str] | None:
    """List the files of a snapshot that anything has read since they were written, even C code.

    Each was written with an access time equal to its modification time, and the first read moves
    that. Return None if this file system does not keep access times.
    """
    if not _keeps_access_times(folder.parent):
        return None
    read = []
    for path, file in tree.files.items():
        try:
            status = os.lstat(f"{folder}/{path}")
        except OSError:
            status = None
        is_intact = status is not None and file.mode != SYMLINK and _holds(status, file)
        if not (status and is_intact and status.st_atime_ns == status.st_mtime_ns):
            read.append(path)
    for path in _ignored(tree, extras):
        with suppress(OSError):
            status = os.lstat(f"{folder}/{path}")
            if status.st_atime_ns != status.st_mtime_ns and _stands_for(status, tree.root / path):
                read.append(path)
    return read


def _ignored(tree: Tree, extras: IgnoredFiles) -> list[str]:
    """List the ignored paths whose reading is told: all but installed packages."""
    return [path for path in extras.links if not is_in_packages(path) and _is_free(path, tree)]


def _stands_for(status: os.stat_result, original: Path) -> bool:
    """Tell whether a file is a link or a copy, and not one that the app has written anew."""
    return stat.S_ISLNK(status.st_mode) or status.st_mtime_ns <= original.stat().st_mtime_ns


def _keeps_access_times(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"x")
            os.utime(probe.fileno(), ns=(0, 0))
            os.pread(probe.fileno(), 1, 0)
            return os.fstat(probe.fileno()).st_atime_ns > 0
    except OSError:
        return False


def _mark_unread(folder: Path, paths: Iterable[str]) -> None:
    """Undo the marks that earlier runs and our own git commands have left for `files_read`."""
    for path in paths:
        with suppress(FileNotFoundError):  # A database's journal comes and goes.
            status = os.lstat(place := f"{folder}/{path}")
            if status.st_atime_ns != status.st_mtime_ns:
                os.utime(place, ns=(status.st_mtime_ns,) * 2, follow_symlinks=False)


def _closeness(slot: Path, ids: list[str]) -> int:
    """Score a slot by whether it last held the same commit and the same files."""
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


def _mirror(folder: Path, tree: Tree, extras: IgnoredFiles, copier: Copier) -> None:
    """Make `folder` hold the tree and the ignored files, rewriting only what is wrong."""
    missing = _Missing(tree, extras)
    if folder.is_symlink() or folder.is_file():
        folder.unlink()
    folder.mkdir(exist_ok=True)
    folder.chmod(FOLDER_MODE)
    missing.sweep(str(folder), "", copier)
    for path in sorted(missing.folders):
        os.mkdir(f"{folder}/{path}")
        os.chmod(f"{folder}/{path}", FOLDER_MODE)
    for path, file in missing.files.items():
        _write(f"{folder}/{path}", file, tree.stored(path))
    for path, target in missing.links.items():
        os.symlink(target, f"{folder}/{path}")
    for path, original in missing.copies.items():
        copier.copy(original, f"{folder}/{path}")
    for path in missing.clones:
        copier.clone(path, f"{folder}/{path}")


class _Missing:
    """What the folder should hold, less what `sweep` finds there already."""

    def __init__(self, tree: Tree, extras: IgnoredFiles) -> None:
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
        self.clones = extras.cloned & (links.keys() - tree.files.keys())
        links = {path: target for path, target in links.items() if path not in self.clones}
        self.links = {path: as_seen_from(path, target) for path, target in links.items()}

    def sweep(self, folder: str, prefix: str, copier: Copier) -> None:
        """Delete whatever is not right as it stands."""
        with os.scandir(folder) as found:
            entries = list(found)
        intact, bytecode = set(), None
        for entry in entries:
            path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            if path == ".git" or (path in self.clones and stat.S_ISDIR(status.st_mode)):
                continue  # These are brought up to date afterwards.
            if _holds(status, self.files.get(path)) and copier.is_untouched(status):
                del self.files[path]
                intact.add(entry.name)
            elif path in self.copies and copier.is_copy(status, self.copies[path]):
                del self.copies[path]
            elif stat.S_ISDIR(status.st_mode) and path in self.folders:
                self.folders.remove(path)
                if stat.S_IMODE(status.st_mode) != FOLDER_MODE:
                    os.chmod(entry.path, FOLDER_MODE)
                self.sweep(entry.path, f"{path}/", copier)
            elif stat.S_ISDIR(status.st_mode) and entry.name == "__pycache__":
                bytecode = entry.path
            elif stat.S_ISLNK(status.st_mode) and self.links.get(path) == os.readlink(entry.path):
                del self.links[path]
            else:
                remove(entry.path)
        if bytecode:
            _sweep_bytecode(bytecode, intact)


def _sweep_bytecode(folder: str, intact: set[str]) -> None:
    os.chmod(folder, FOLDER_MODE)
    for name in os.listdir(folder):
        if not (name.endswith(".pyc") and f"{name.partition('.')[0]}.py" in intact):
            remove(f"{folder}/{name}")


def _with_parents(folders: set[str]) -> set[str]:
    return {parent for folder in folders if folder for parent in parents(f"{folder}/")}


def _is_free(path: str, tree: Tree) -> bool:
    return tree.files.keys().isdisjoint(parents(f"{path}/"))


def _permissions(file: File) -> int:
    return 0o755 if file.mode == EXECUTABLE else 0o644


def _stamp(file: File, size: int) -> int:
    return (EARLIEST + (int(file.blob[:15], 16) + size) % _SPAN) * 1000


def _holds(status: os.stat_result, file: File | None) -> bool:
    return (
        file is not None
        and status.st_mode == stat.S_IFREG | _permissions(file)
        and status.st_mtime_ns == _stamp(file, status.st_size)
    )


def _write(path: str, file: File, data: bytes) -> None:
    with open(path, "xb") as out:
        out.write(data)
        out.flush()
        os.fchmod(out.fileno(), _permissions(file))
        stamp = _stamp(file, len(data))
        os.utime(out.fileno(), ns=(stamp, stamp))
