"""Where a project sits: in the app's repository, or in another one beside it."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.git.repository import Repository


@dataclass(frozen=True)
class Site:
    """A project's folder, the root of its repository (None if it has none) and the app's root."""

    folder: Path
    root: Path | None
    app_root: Path

    @classmethod
    def of(cls, folder: Path, app_root: Path) -> "Site":
        existing = next(each for each in (folder, *folder.parents) if each.is_dir())
        try:
            return cls(folder, Repository.find(existing).root, app_root)
        except ScaffoldError:
            return cls(folder, None, app_root)

    @property
    def is_in_app(self) -> bool:
        return self.root == self.app_root

    @property
    def from_root(self) -> str:
        """The project's folder, from the root of its repository."""
        return relative(self.folder, self.root or self.folder)

    @property
    def to_app(self) -> str:
        return relative(self.app_root, self.folder)

    def checkouts(self) -> tuple[str, str]:
        """Where CI puts this repository and the app's, so that `prompts.repo` holds there too."""
        route = relative(self.app_root, self.root or self.folder)
        own = "/".join([".eval"] * route.split("/").count("..")) or "."
        return own, posixpath.normpath(posixpath.join(own, route))


def relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()
