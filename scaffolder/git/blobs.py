"""Where a file's bytes come from: git's objects, Git LFS, memory or the live checkout."""

import hashlib
import os
import re
import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from scaffolder.errors import ScaffoldError
from scaffolder.git.command import Git

_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize \d+\r?\n"
)
_LARGEST_REMEMBERED = 1_000_000


class BlobSource(Protocol):
    """Somewhere that a file's bytes can be read from."""

    def read(self, blob: str, path: str) -> bytes:
        """Return the content with this id. `path` starts at the app's root and is for messages."""


def blob_id(data: bytes, *, like: str) -> str:
    """Compute the id that git gives `data`, with the hash function that made the id `like`."""
    digest = hashlib.sha1() if len(like) == 40 else hashlib.sha256()
    digest.update(b"blob %d\0" % len(data))
    digest.update(data)
    return digest.hexdigest()


def for_hashing(git: Git, scratch: str) -> Git:
    """Configure git to convert files as for a commit, with Git LFS storing into `scratch`."""
    return git.using("core.safecrlf=false", f"lfs.storage={scratch}/lfs")


@dataclass(frozen=True)
class InMemory:
    """The bytes of a file that a variant changed."""

    data: bytes

    def read(self, blob: str, path: str) -> bytes:
        return self.data


class ObjectStore:
    """Reads committed bytes through one long-lived git process. An LFS pointer gives its content.

    GitPython's `get_object_data` does the same, but cannot parse the header of a SHA-256 object.
    """

    def __init__(self, git: Git, folder: Path) -> None:
        self._git = git
        self.folder = folder
        self._process: Any = None
        self._lock = threading.Lock()

    def read(self, blob: str, path: str) -> bytes:
        with self._lock:
            data = self._ask(blob)
        if data is None:
            raise ScaffoldError(
                f"this clone lacks the content of {path}: it is a partial clone, or damaged",
                help="run `git fetch --refetch --no-filter`, or leave the file out with "
                "`prompts.paths`",
            )
        pointer = _LFS_POINTER.fullmatch(data)
        return self._large_file(pointer[1].decode(), path) if pointer else data

    def _ask(self, blob: str) -> bytes | None:
        # Kept only after a whole reply: an interrupted one would be taken for the next blob.
        process, self._process = self._process or self._git.start("cat-file", "--batch"), None
        pipes = process.proc
        pipes.stdin.write(f"{blob}\n".encode())
        pipes.stdin.flush()
        header = pipes.stdout.readline().split()
        if len(header) != 3:
            return None
        data: bytes = pipes.stdout.read(int(header[2]))
        if pipes.stdout.read(1) != b"\n":
            return None
        self._process = process
        return data

    @cached_property
    def _large_files(self) -> Path:
        return self.folder / (self._git.attempt("config", "lfs.storage").text or "lfs") / "objects"

    def _large_file(self, digest: str, path: str) -> bytes:
        stored = self._large_files / digest[:2] / digest[2:4] / digest
        for place in (stored, self._git.folder / path):
            if place.is_file() and hashlib.sha256(data := place.read_bytes()).hexdigest() == digest:
                return data
        raise ScaffoldError(
            f"{path} is kept in Git LFS, and this version of it has not been downloaded",
            help="run `git lfs fetch --all`, or leave the file out with `prompts.paths`",
        )


@dataclass(frozen=True)
class LiveFile:
    """An uncommitted file. It gives the bytes that were listed or an error, never newer ones."""

    git: Git
    name: str
    size: int
    """When it was listed. A file that `tee` is adding to still starts with those bytes."""
    _remembered: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, git: Git, name: str) -> "LiveFile":
        try:
            return cls(git, name, (git.folder / name).lstat().st_size)
        except OSError:  # Reading it says what has happened.
            return cls(git, name, 0)

    def read(self, blob: str, path: str) -> bytes:
        data = self._remembered.get(blob)
        if data is None:
            data = self._as_listed(blob)
        if data is None:
            raise ScaffoldError(
                f"{path} changed while the working tree was being read",
                help="let the edit or the build finish, then run again",
            )
        if len(data) <= _LARGEST_REMEMBERED:
            self._remembered[blob] = data
        return data

    def _as_listed(self, blob: str) -> bytes | None:
        file = self.git.folder / self.name
        try:
            data = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
        except OSError:
            return None
        data = data[: self.size]
        if blob_id(data, like=blob) == blob:
            return data
        if blob_id(unix := data.replace(b"\r\n", b"\n"), like=blob) == blob:
            return unix
        return self._filtered(data, blob)

    def _filtered(self, data: bytes, blob: str) -> bytes | None:
        """Return `data` after the user's clean filter, if that is what was listed."""
        with TemporaryDirectory() as scratch:
            git = for_hashing(self.git, scratch).using(GIT_OBJECT_DIRECTORY=scratch)
            stored = git.run("hash-object", "-w", "--stdin", f"--path={self.name}", stdin=data)
            if stored.text != blob:
                return None
            cleaned = git.run("cat-file", "blob", blob).output
        return data if _LFS_POINTER.fullmatch(cleaned) else cleaned
