"""Reading each arm's files from a commit or from the working tree."""

import os
import posixpath
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm, Edit, Replacement
from scaffolder.git.app_paths import (
    Scope,
    entry_module,
    find_import_roots,
    generated_beside,
    generated_folders,
    module_paths,
)
from scaffolder.git.baseline import Baseline, find_baseline
from scaffolder.git.ignored import IgnoredFiles, find_ignored_files
from scaffolder.git.listing import Checkout, FileListing, list_commit
from scaffolder.git.repository import Ref, Repository
from scaffolder.git.tree import SUBMODULE, Tree, edited, replaced


class MissingSubmoduleError(ScaffoldError):
    """An arm needs a submodule's commit that this clone does not have."""


class AppSource:
    """The versions of one app. Each ref, and the working tree, is read only once.

    `arms` starts with the baseline and the candidate. Without them, every ref is exact.

    Example:
        source = AppSource(experiment.app, experiment.folder, experiment.arms)
        source.tree(experiment.arms[0]).read("prompts/triage.md")
    """

    def __init__(self, app: App, folder: Path, arms: Sequence[Arm] = ()) -> None:
        self.app = app
        self._arms = arms
        self.folder = folder.resolve()
        self.repository = Repository.find(self.folder / os.path.expanduser(app.repo))
        self._by_ref: dict[str | None, Tree] = {}
        self._by_commit: dict[str, Tree] = {}
        self._committed_paths: set[str] = set()
        self._roots: dict[frozenset[str], list[str]] = {}

    def tree(self, arm: Arm) -> Tree:
        """Return an arm's files, with its variant's change applied."""
        ref = arm.ref
        if self._arms and arm == self._arms[0] and self.baseline:
            tree = self._committed_tree(self.baseline.commit)
        elif ref in self._by_ref:
            tree = self._by_ref[ref]
        else:
            tree = self._by_ref[ref] = (
                self._working_tree()
                if ref is None
                else self._committed_tree(self.repository.resolve(ref))
            )
        match arm.change:
            case Edit():
                return edited(tree, arm.change)
            case Replacement():
                return replaced(tree, arm.change, self.folder)
            case None:
                return tree

    @cached_property
    def baseline(self) -> Baseline | None:
        """Return the baseline's commit and how it was chosen, if the baseline is a ref."""
        match self._arms:
            case [Arm(ref=str(ref)), candidate, *_]:
                return find_baseline(self.repository, ref, candidate.ref)
        return None

    def committed(self, tree: Tree) -> Tree:
        """Return the files of the commit that `tree` started from, if this clone has them all."""
        try:
            if tree.dirty:
                return self._committed_tree(tree.commit)
        except MissingSubmoduleError:
            pass
        return tree

    @cached_property
    def refs(self) -> tuple[dict[str, Ref], str | None]:
        """Read the refs and the current branch once, so that all arms see the same."""
        return self.repository.refs(), self.repository.current_branch()

    def import_roots(self, tree: Tree) -> list[str]:
        """List the folders that Python searches, in order. The repository's root is `.`."""
        if self.app.import_roots:
            return [posixpath.normpath(root) for root in self.app.import_roots]
        paths = frozenset(tree.files)
        if paths not in self._roots:
            self._roots[paths] = find_import_roots(paths, entry_module(self.app))
        return list(self._roots[paths])

    def module_file(self, tree: Tree, dotted_module: str) -> str | None:
        """Find the source file of one of the app's modules. A namespace package has none."""
        roots = self.import_roots(tree)
        paths = (path for root in roots for path in module_paths(root, dotted_module))
        return next(filter(None, map(tree.find, paths)), None)

    @cached_property
    def python(self) -> Path:
        """Find the app's interpreter. Resolving its symlink would leave the environment."""
        root, stated = self.repository.root, self.app.python
        if stated is None:
            own = root / ".venv" / "bin" / "python"
            return _interpreter(own) if os.path.lexists(own) else Path(sys.executable)
        path = root / os.path.expanduser(stated)
        if "/" not in stated and not path.exists():
            path = Path(shutil.which(stated) or path)
        return _interpreter(path / "bin" / "python" if path.is_dir() else path)

    @property
    def app_files(self) -> frozenset[str]:
        """List the app's paths in the live checkout and in every tree so far, unnarrowed."""
        return frozenset(self._committed_paths.union(filter(self._scope.is_app, self._live_paths)))

    @cached_property
    def extras(self) -> IgnoredFiles:
        """Return the ignored files that every arm gets."""
        ignored = self._checkout.ignored_paths()
        return find_ignored_files(self.repository.root, ignored, self._scope, self.app.files)

    @cached_property
    def _checkout(self) -> Checkout:
        return Checkout(self.repository, keep=[*map(posixpath.normpath, self.app.files)])

    @cached_property
    def _live_paths(self) -> set[str]:
        return self._checkout.paths

    def _read_live(self, path: str) -> bytes:
        file = self.repository.root / path
        return file.read_bytes() if file.is_file() else b""

    @cached_property
    def _live_evals(self) -> set[str]:
        return generated_folders(self._live_paths, self._read_live)

    @cached_property
    def _scope(self) -> Scope:
        return self._scope_of(self._live_paths, self._live_evals)

    def _scope_of(self, paths: Collection[str], evals: set[str]) -> Scope:
        scope = Scope(self.app, paths, evals, self._own_folder)
        scope.leave_out(generated_beside(self._live_evals, self._read_live))
        return scope

    @property
    def _own_folder(self) -> str | None:
        root = self.repository.root
        return self.folder.relative_to(root).as_posix() if root in self.folder.parents else None

    def _committed_tree(self, commit: str) -> Tree:
        if commit not in self._by_commit:
            whole = self._whole(list_commit(self.repository, commit), commit)
            evals = self._live_evals | generated_folders(whole.files, whole.stored)
            scope = self._scope_of(whole.files, evals)
            self._committed_paths.update(filter(scope.is_app, whole.files))
            self._by_commit[commit] = self._narrow(whole, scope)
        return self._by_commit[commit]

    def _working_tree(self) -> Tree:
        root, head = self.repository.root, self.repository.head
        # A prompt may be a symlink to a file that would otherwise not be hashed.
        prompts = [root / file for file in self.app.files if os.path.exists(root / file)]
        self._scope.keep(os.path.relpath(prompt.resolve(), root) for prompt in prompts)
        tree = self._narrow(
            self._whole(self._checkout.listing(self._scope.includes), head), self._scope
        )
        try:
            committed = self._committed_tree(head)
        except MissingSubmoduleError:
            return replace(tree, dirty=True)
        return replace(tree, dirty=tree.files != committed.files)

    def _whole(self, listing: FileListing, commit: str) -> Tree:
        root = self.repository.root
        return Tree(root=root, commit=commit, files=listing.files, origins=listing.origins)

    def _narrow(self, whole: Tree, scope: Scope) -> Tree:
        """Keep only the files that belong in an arm."""
        for prompt in self.app.files:
            scope.keep(whole.follow(prompt))
        for path, file in whole.files.items():
            if file.mode == SUBMODULE and scope.overlaps(path):
                raise MissingSubmoduleError(
                    f"the submodule {path} is needed at {file.blob[:12]}, which is not here",
                    help=f"run `git submodule update --init --recursive` and `git fetch` in {path}"
                    f'; or, if the app does not use it, add "!{path}" to `prompts.paths`',
                )
        files = {
            path: file
            for path, file in whole.files.items()
            if scope.includes(path) and file.mode != SUBMODULE
        }
        return replace(whole, files=files)


def _interpreter(path: Path) -> Path:
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise ScaffoldError(
            f"there is no Python interpreter at {path}",
            help="create the app's environment, or set `prompts.python` to its interpreter, "
            "from the root of the app's repository",
        )
    return Path(os.path.abspath(path))
