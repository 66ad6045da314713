"""Which of a repository's paths are the app: not the evals, and within `prompts.paths`."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import translate

from scaffolder.experiment.app import App
from scaffolder.experiment.experiment import MANIFEST, STATE
from scaffolder.repo.layout import locate_module, module_paths
from scaffolder.repo.tree import parents

_RUNNER = "run_eval.py"
_GENERATED = (MANIFEST, _RUNNER, "plan.yaml", "runs.jsonl", "experiment.py", "columns.py")
_LEFTOVER = re.compile(rf"(?:^|/)(?:__pycache__|{re.escape(STATE)})/")
_WILDCARD = re.compile(r"[*?[]")


def generated_folders(paths: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """The folders that hold a generated eval. The root is the empty string."""
    folders = set()
    for path in paths:
        if not path.endswith((MANIFEST, _RUNNER)):
            continue
        folder, name = posixpath.split(path)
        has_plan = posixpath.join(folder, "plan.yaml") in paths
        if name == MANIFEST or (name == _RUNNER and has_plan and b"scaffolder" in read(path)):
            folders.add(folder)
    return folders


def entry_module(app: App) -> str:
    return app.entry_point.partition(":")[0].strip()


class Scope:
    """The app's share of one version of the repository.

    An eval that shares its folder with the app loses only its generated files: the record of
    runs grows with each run, and must not make every answer stale.
    """

    def __init__(
        self, app: App, paths: Collection[str], generated: Collection[str], own: str | None
    ) -> None:
        folders = {*generated, own or ""} - {""}
        shared = _holding_entry_point(folders, app, paths)
        self._eval_folders = tuple(f"{folder}/" for folder in folders - shared)
        self._eval_files = {posixpath.join(at, name) for at in generated for name in _GENERATED}
        self._prompts = {posixpath.normpath(file) for file in app.files}
        self._narrowed = [posixpath.normpath(path) for path in app.paths if path[:1] != "!"]
        if "." in self._narrowed:
            self._narrowed = []
        self._within = _pattern(self._narrowed)
        excluded = [posixpath.normpath(path[1:]) for path in app.paths if path[:1] == "!"]
        self._excluded = _pattern(excluded) if excluded else None

    def keep(self, paths: Iterable[str]) -> None:
        """Treat `paths` like listed prompt files, which are never left out."""
        self._prompts.update(paths)

    def is_app(self, path: str) -> bool:
        """Whether a file is the app's, whatever `prompts.paths` says."""
        if path in self._prompts:
            return True
        if path.startswith(self._eval_folders) or path in self._eval_files:
            return False
        return not (("__pycache__" in path or STATE in path) and _LEFTOVER.search(path))

    def includes(self, path: str) -> bool:
        """Whether a file belongs in an arm."""
        return path in self._prompts or (
            bool(self._within.match(path)) and not self.excludes(path) and self.is_app(path)
        )

    def excludes(self, path: str) -> bool:
        """Whether an entry of `prompts.paths` that starts with `!` matches."""
        return bool(self._excluded and self._excluded.match(path))

    def reaches(self, folder: str) -> bool:
        """Whether anything in `folder` could belong in an arm."""
        if not folder or self.includes(f"{folder}/"):
            return True
        narrowed = [] if self.excludes(f"{folder}/") else self._narrowed
        starts = (_WILDCARD.split(path)[0] for path in [*narrowed, *self._prompts])
        return any(start.startswith(f"{folder}/") for start in starts)


def _pattern(paths: Iterable[str]) -> re.Pattern[str]:
    """Match these paths or globs, and all below them. With none, match everything."""
    return re.compile(
        "|".join(
            rf"{re.escape(path)}(?:/|\Z)|{translate(path)}|{translate(f'{path}/*')}"
            for path in paths
        )
    )


def _holding_entry_point(folders: set[str], app: App, paths: Collection[str]) -> set[str]:
    if not folders:
        return set()
    module = entry_module(app)
    stated = [path for root in app.import_roots for path in module_paths(root, module)]
    files = [path for path in stated if path in paths][:1] or locate_module(paths, module).values()
    holders = [folders.intersection(parents(file)) for file in files]
    # With the module also outside every eval, the one inside is a copy.
    return set().union(*holders) if all(holders) else set()
