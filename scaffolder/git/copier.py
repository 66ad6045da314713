"""Brings the checkout's ignored files into a snapshot as real files, and keeps them current."""

import os
import posixpath
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scaffolder.git.ignored import TOOL_CACHES, is_in_packages, link_destination
from scaffolder.git.slots import remove

FOLDER_MODE = 0o755
EARLIEST = 500_000_000 * 10**6
"""The oldest time of a snapshot's own files, in microseconds: the year 1985."""
_BACKDATED_SPAN = 10**14  # The three years before that.


@dataclass(frozen=True)
class Copier:
    """Serves one snapshot."""

    root: Path
    packages: Path
    """The folder that stands in for `root` inside `node_modules`."""
    untouched_before: int
    """When, in nanoseconds, the snapshot was last handed to an app."""
    for_build: bool

    def is_untouched(self, status: os.stat_result) -> bool:
        return status.st_ctime_ns < self.untouched_before

    def is_copy(self, status: os.stat_result, original: str) -> bool:
        """Tell whether a copy is newer than its original's last change, and untouched since."""
        try:
            source = os.stat(original)
        except OSError:
            return False
        return (
            (status.st_mode, status.st_size) == (source.st_mode, source.st_size)
            and status.st_mtime_ns == self._time_of_copy(source)
            and source.st_ctime_ns < status.st_ctime_ns < self.untouched_before
        )

    def copy(self, original: str, place: str) -> None:
        try:
            source = os.stat(original)
        except FileNotFoundError:  # A database's journal comes and goes.
            return
        if stat.S_ISREG(source.st_mode) and os.access(original, os.R_OK):
            shutil.copyfile(original, place)
            os.chmod(place, stat.S_IMODE(source.st_mode))
            os.utime(place, ns=(source.st_atime_ns, self._time_of_copy(source)))

    def clone(self, path: str, place: str) -> None:
        """Make `place` match the checkout's folder `path`, with its links turned inwards."""
        try:
            os.mkdir(place)
            present = {}
        except FileExistsError:
            os.chmod(place, FOLDER_MODE)
            present = _entries(place)
        for name, original in _entries(f"{self._root_of(path)}/{path}").items():
            if name in TOOL_CACHES and path.endswith("node_modules"):
                continue
            inner, own = f"{path}/{name}", present.pop(name, None)
            if own and not self._is_clone(own, original, inner):
                remove(own.path)
                own = None
            if original.is_dir(follow_symlinks=False):
                self.clone(inner, f"{place}/{name}")
            elif own is None and original.is_symlink():
                os.symlink(self._link_text(inner), f"{place}/{name}")
            elif own is None:
                self._clone_file(inner, f"{place}/{name}")
        for stray in present.values():
            remove(stray.path)

    def _is_clone(self, own: os.DirEntry[str], original: os.DirEntry[str], path: str) -> bool:
        if original.is_symlink():
            return own.is_symlink() and os.readlink(own.path) == self._link_text(path)
        if original.is_dir():
            return own.is_dir(follow_symlinks=False)
        if own.inode() == original.inode():
            return self._may_share(path)
        return self.is_copy(own.stat(follow_symlinks=False), original.path)

    def _may_share(self, path: str) -> bool:
        """Tell whether a hard link, which takes no room, will do. Only builds write to packages."""
        return not self.for_build and is_in_packages(path)

    def _clone_file(self, path: str, place: str) -> None:
        original = f"{self._root_of(path)}/{path}"
        if self._may_share(path):
            with suppress(OSError):  # Not across file systems.
                return os.link(original, place)
        return self.copy(original, place)

    def _link_text(self, link: str) -> str:
        return as_seen_from(link, link_destination(self._root_of(link), link))

    def _root_of(self, path: str) -> Path:
        return self.packages if is_in_packages(path) else self.root

    def _time_of_copy(self, source: os.stat_result) -> int:
        """For a build, pick a time before every source's, so that `make` takes nothing as built."""
        if not self.for_build:
            return source.st_mtime_ns
        return (EARLIEST - 1 - (source.st_mtime_ns + source.st_ino) % _BACKDATED_SPAN) * 1000


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except PermissionError:
        return {}


def as_seen_from(link: str, target: str) -> str:
    if posixpath.isabs(target):
        return target
    return posixpath.relpath(f"/{target}", posixpath.dirname(f"/{link}"))
