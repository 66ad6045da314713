"""Where a project sits: in the app's repository, or in another one beside it."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import MANIFEST
from scaffolder.git.repository import Repository
from scaffolder.plan.document import Document


@dataclass(frozen=True)
class ProjectFolders:
    """A project's folder, the root of its repository (None if it has none) and the app's root."""

    project: Path
    root: Path | None
    app_root: Path

    @classmethod
    def for_plan(cls, document: Document, out: Path | None = None) -> "ProjectFolders":
        """Place a plan's project: in `out`, or else beside the plan."""
        app_root = Repository.find(document.folder / (document.plan.prompts.repo or ".")).root
        if out is None:
            # The app's root is no place for another README.md and pyproject.toml.
            is_loose = document.folder == app_root and not (app_root / MANIFEST).exists()
            out = app_root / "evals" / document.plan.name if is_loose else document.folder
        folder = out.resolve()
        if folder == document.folder and not document.plan.prompts.repo:
            return cls(folder, app_root, app_root)
        existing = next(each for each in (folder, *folder.parents) if each.is_dir())
        try:
            return cls(folder, Repository.find(existing).root, app_root)
        except ScaffoldError:
            return cls(folder, None, app_root)

    @property
    def is_in_app(self) -> bool:
        return self.root == self.app_root

    @property
    def to_app(self) -> str:
        return relative(self.app_root, self.project)

    def checkouts(self) -> tuple[str, str]:
        """Choose where CI checks out this repository and the app's, so `prompts.repo` holds."""
        route = relative(self.app_root, self.root or self.project)
        own = "/".join([".eval"] * route.split("/").count("..")) or "."
        return own, posixpath.normpath(posixpath.join(own, route))


def relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()
