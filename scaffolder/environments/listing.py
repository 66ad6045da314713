"""What every ecosystem shares: the file that lists an arm's libraries, and how it is installed."""

import hashlib
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from scaffolder.environments.installer import Installer
from scaffolder.errors import ScaffoldError
from scaffolder.git.tree import Tree, parents

SHARED = "to run every arm on the installed libraries, set `environment: shared` under `prompts`"


class Pin(NamedTuple):
    """What a listing asks of one library. Unless it is exact, many versions would do."""

    text: str
    is_exact: bool = True


@dataclass(frozen=True, eq=False)
class Listing(ABC):
    """A lock file, or failing that a manifest, in one version of the app."""

    tree: Tree
    path: str

    ecosystem: ClassVar[str]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    @abstractmethod
    def files(self) -> list[str]:
        """List the files that the pins come from. It is quick, as every run asks."""

    @property
    @abstractmethod
    def pins(self) -> dict[str, Pin]:
        """Read the libraries that production gets, by name."""

    @property
    @abstractmethod
    def direct(self) -> set[str]:
        """Name the libraries that the app itself asks for."""

    @abstractmethod
    def why_stale(self, other: "Listing") -> str | None:
        """Say so if the manifest has changed since `other`, and this listing has not followed."""

    @abstractmethod
    def key(self, installer: Installer) -> object:
        """Return all that decides what `install` makes."""

    @abstractmethod
    def install(self, installer: Installer, copy: Path, target: Path) -> dict[str, str]:
        """Make the environment from a `copy` of the tree in `target`. Return its versions."""

    def beside(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def text(self, path: str) -> str:
        """Read a file of the tree. One that is absent is empty."""
        data = self.tree.read(path) if self.tree.find(path) else b""
        # PowerShell saves the output of `pip freeze` as UTF-16.
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")

    def blobs(self, paths: Iterable[str]) -> dict[str, str]:
        found = ((path, self.tree.find(path)) for path in sorted(paths))
        return {path: self.tree.files[real].blob for path, real in found if real}


def unreadable(path: str, error: Exception) -> ScaffoldError:
    return ScaffoldError(f"{path} cannot be read: {error}", help=f"correct it; or, {SHARED}")


def nearest(tree: Tree, starts: Sequence[str], names: Iterable[str]) -> Iterable[str]:
    """List the files with these names in the folders around each start, innermost first."""
    names = list(names)
    folders = [folder for start in starts for folder in reversed(parents(start))]
    paths = (posixpath.join(each, name) for each in dict.fromkeys([*folders, ""]) for name in names)
    return filter(tree.find, paths)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:16]
