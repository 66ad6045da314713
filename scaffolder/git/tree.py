"""One version of the app as a list of files, and a variant's change to one of them."""

import hashlib
import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Edit, Replacement
from scaffolder.git.blobs import BlobSource, InMemory, blob_id, for_hashing
from scaffolder.git.command import Git

REGULAR, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"

_MOST_LINKS = 40


class File(NamedTuple):
    """A file's mode and blob id, as in git's index."""

    mode: str
    blob: str


class MissingFileError(ScaffoldError):
    """A path that leads to no file in this version of the app."""


class OldTextAbsentError(ScaffoldError):
    """An edit's `old` is not in the file."""


class OldTextRepeatedError(ScaffoldError):
    """An edit's `old` is in the file more than once."""


class EmptyEditError(ScaffoldError):
    """An edit's `old` equals its `new`."""


class MissingReplacementError(ScaffoldError):
    """The file that should take another's place cannot be read."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tree:
    """One version of the app's files, as git would commit them.

    Line endings and filters therefore never make two versions differ.

    Example:
        proposal = tree.with_file("prompts/triage.md", b"Be brief.")
        tree.changed(proposal)  # ["prompts/triage.md"]
    """

    root: Path
    """The live checkout."""
    commit: str
    """For the working tree, and for an edited tree, the commit that it started from."""
    dirty: bool = False
    files: Mapping[str, File] = field(repr=False)
    origins: Mapping[str, BlobSource] = field(repr=False)
    """By blob id."""

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of paths, modes and contents: equal for equal files, committed or not."""
        listed = sorted(f"{path}\0{mode}{blob}" for path, (mode, blob) in self.files.items())
        return hashlib.sha256(os.fsencode("\0".join(listed))).hexdigest()

    def changed(self, other: "Tree") -> list[str]:
        """List the paths that were added, removed or altered between the two."""
        return sorted({path for path, _ in self.files.items() ^ other.files.items()})

    def find(self, path: str) -> str | None:
        """Find the key in `files` of the regular file that `path` leads to, through symlinks."""
        followed = self.follow(path)[-1]
        return followed if followed in self.files and not self._is_link(followed) else None

    def follow(self, path: str) -> list[str]:
        """List the symlinks on the way to `path`, and last the place that they lead to."""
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
        """Return a symlink's target: from the root, or absolute if it leaves the app."""
        return destination(self.root, link, os.fsdecode(self.stored(link)))

    def read(self, path: str) -> bytes:
        """Read a file's content, through any symlinks that stay inside the app."""
        found = self.find(path)
        if found is None:
            raise self._missing(path)
        return self.stored(found)

    def stored(self, path: str) -> bytes:
        """Read the bytes of a key of `files`: for a symlink, its target."""
        blob = self.files[path].blob
        return self.origins[blob].read(blob, path)

    def with_file(self, path: str, data: bytes) -> "Tree":
        """Return a tree in which `path` holds `data`. An existing file keeps its mode."""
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
    """List the folders above `path`, outermost first and without the root."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def is_inside(path: str) -> bool:
    """Tell whether `path` stays below the root, and out of git's own folder."""
    return {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/"))


def destination(root: Path, link: str, target: str) -> str:
    """Work out where a symlink at `link` leads: from `root`, or absolute if elsewhere."""
    place = Path(os.path.normpath((root / link).parent / target))
    # The checkout may have other names. What is below it is the tree's to resolve, not the disk's.
    for folder in [root] if place.is_relative_to(root) else [*reversed(place.parents), place]:
        real = Path(os.path.realpath(folder))
        if real.is_relative_to(root):
            return (real.relative_to(root) / place.relative_to(folder)).as_posix()
    return str(place)


def edited(tree: Tree, edit: Edit) -> Tree:
    """Apply an edit. A line break in `old` matches either kind, and `new` gets the file's kind."""
    data = tree.read(edit.file)
    old, new = (text.replace("\r\n", "\n").encode() for text in (edit.old, edit.new))
    if old == new:
        raise EmptyEditError(
            f"`old` and `new` are the same, so {edit.file} would not change",
            help="put the text to try in `new`",
        )
    start, end = _only_match(data, old, edit.file)
    line = data[start : data.find(b"\n", end) + 1]
    if b"\r\n" in (line if b"\n" in line else data):
        new = new.replace(b"\n", b"\r\n")
    return tree.with_file(edit.file, data[:start] + new + data[end:])


def replaced(tree: Tree, replacement: Replacement, folder: Path) -> Tree:
    """Swap a file for another, with the line endings that git would commit in its place."""
    tree.read(replacement.file)
    source = folder / replacement.source
    try:
        data = source.read_bytes()
    except OSError as error:
        raise MissingReplacementError(
            f"cannot read {source}: {error.strerror}",
            help="give the replacement's path from the plan's folder",
        ) from error
    unix = data.replace(b"\r\n", b"\n")
    if unix != data:
        with TemporaryDirectory() as scratch:
            git = for_hashing(Git(tree.root), scratch)
            blob = git.run("hash-object", "--stdin", f"--path={replacement.file}", stdin=data).text
        if blob == blob_id(unix, like=blob):
            data = unix
    return tree.with_file(replacement.file, data)


def _only_match(data: bytes, old: bytes, file: str) -> tuple[int, int]:
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old.split(b"\n"))))
    first = pattern.search(data) if old else None
    if first is None:
        words = b" ".join(old.split())
        respaced = words and words in b" ".join(data.split())
        raise OldTextAbsentError(
            f"the text in `old` is not in {file}",
            help="it is there with other spaces or line breaks; copy those exactly too"
            if respaced
            else "copy it exactly from the candidate's version of the file",
        )
    if second := pattern.search(data, first.start() + 1):
        lines = [data.count(b"\n", 0, match.start()) + 1 for match in (first, second)]
        where = f"line {lines[0]}" if lines[0] == lines[1] else f"lines {lines[0]} and {lines[1]}"
        raise OldTextRepeatedError(
            f"the text in `old` is in {file} more than once, on {where}",
            help="add the words around it to `old` and `new`, so that only one place matches",
        )
    return first.span()
