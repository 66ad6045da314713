"""One version of the app, as a listing whose contents are read on demand."""

import hashlib
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scaffolder.errors import ScaffoldError
from scaffolder.repo.blobs import InMemory, Origin, blob_id

REGULAR, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"

_MOST_LINKS = 40


class File(NamedTuple):
    mode: str
    blob: str


class MissingFileError(ScaffoldError):
    """A path that leads to no file in this version of the app."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tree:
    """Files as git would commit them, so that no two versions differ by checkout conversion."""

    root: Path
    """The live checkout."""
    commit: str
    """For the working tree, and for an edited tree, the commit that it started from."""
    dirty: bool = False
    files: Mapping[str, File] = field(repr=False)
    origins: Mapping[str, Origin] = field(repr=False)
    """By blob id."""

    @cached_property
    def fingerprint(self) -> str:
        """Of paths, modes and contents alone: equal for equal files, committed or not."""
        listed = sorted(f"{path}\0{mode}{blob}" for path, (mode, blob) in self.files.items())
        return hashlib.sha256(os.fsencode("\0".join(listed))).hexdigest()

    def changed(self, other: "Tree") -> list[str]:
        """The paths that were added, removed or altered between the two."""
        return sorted({path for path, _ in self.files.items() ^ other.files.items()})

    def find(self, path: str) -> str | None:
        """The key in `files` of the regular file that `path` leads to, through any symlinks."""
        followed = self.follow(path)[-1]
        return followed if followed in self.files and not self._is_link(followed) else None

    def follow(self, path: str) -> list[str]:
        """The symlinks on the way to `path`, and last the place that they lead to."""
        path = posixpath.normpath(path)
        links: list[str] = []
        while len(links) < _MOST_LINKS:
            link = next(filter(self._is_link, [*parents(path), path]), None)
            if link is None:
                break
            links.append(link)
            path = posixpath.normpath(self.link_target(link) + path.removeprefix(link))
        return [*links, path]

    def link_target(self, link: str) -> str:
        """Where a symlink leads: from the root, or an absolute path if it leaves the app."""
        return destination(self.root, link, os.fsdecode(self.stored(link)))

    def read(self, path: str) -> bytes:
        """A file's content, through any symlinks that stay inside the app."""
        found = self.find(path)
        if found is None:
            raise self._missing(path)
        return self.stored(found)

    def stored(self, path: str) -> bytes:
        """The bytes of a key of `files`: for a symlink, its target."""
        blob = self.files[path].blob
        return self.origins[blob].read(blob, path)

    def with_file(self, path: str, data: bytes) -> "Tree":
        """A tree in which reading `path` gives `data`. An existing file keeps its mode."""
        path = self.find(path) or posixpath.normpath(path)
        self._require_room(path)
        old = self.files.get(path)
        mode = old.mode if old and old.mode == EXECUTABLE else REGULAR
        new = File(mode, blob_id(data, like=self.commit))
        return replace(
            self,
            dirty=self.dirty or new != old,
            files={**self.files, path: new},
            origins={**self.origins, new.blob: InMemory(data)},
        )

    def _is_link(self, path: str) -> bool:
        return path in self.files and self.files[path].mode == SYMLINK

    def _require_room(self, path: str) -> None:
        if path in self.files:
            return
        if (
            not is_inside(path)
            or any(parent in self.files for parent in parents(path))
            or any(other.startswith(f"{path}/") for other in self.files)
        ):
            raise ScaffoldError(
                f"the app cannot have a file at {path}",
                help="give a file's path from the root of the app's repository",
            )

    def _missing(self, path: str) -> MissingFileError:
        *links, end = self.follow(path)
        if links:
            return MissingFileError(
                f"{links[0]} is a symlink, and {end} is no file of this version of the app",
                help="commit the file that it leads to in the app's repository",
            )
        return MissingFileError(
            f"this version of the app has no file {path}",
            help="give its path from the root of the app's repository; "
            "a file that git ignores belongs to no version",
        )


def parents(path: str) -> list[str]:
    """The folders above `path`, outermost first and without the root."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def is_inside(path: str) -> bool:
    """Whether `path` stays below the root, and out of git's own folder."""
    return {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/"))


def destination(root: Path, link: str, target: str) -> str:
    """Where a symlink at `link` leads: from `root`, or an absolute path if that is elsewhere."""
    place = Path(os.path.normpath((root / link).parent / target))
    # The checkout may have other names. What is below it is the tree's to resolve, not the disk's.
    for folder in [root] if place.is_relative_to(root) else [*reversed(place.parents), place]:
        real = Path(os.path.realpath(folder))
        if real.is_relative_to(root):
            return (real.relative_to(root) / place.relative_to(folder)).as_posix()
    return str(place)
