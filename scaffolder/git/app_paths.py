"""Which of a repository's paths are the app, and where its packages start."""

import json
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from fnmatch import translate

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import MANIFEST, STATE, App, script_of
from scaffolder.git.tree import parents

_PROJECT_FILES = ("/pyproject.toml", "/setup.py", "/setup.cfg")
_NOT_PRODUCTION = re.compile(
    r"(?:^|/)(?:\.[^/]+|benchmarks|build|dist|docs?|evals?|examples?|fixtures|node_modules|samples"
    r"|scripts|site-packages|templates?|testdata|tests?)(?:/|$)"
)
"""Folders whose Python files are seldom production's."""

_RUNNER = "run_eval.py"
_RECORDS = ("runs.jsonl", "rubrics.jsonl")
_GENERATED = (MANIFEST, _RUNNER, "plan.yaml", "experiment.py", "columns.py", *_RECORDS)
_MAY_BE_GENERATED = ("README.md", "pyproject.toml", "test_eval.py", ".gitignore", ".env.example")
"""An app may have its own file of such a name, so these go by the eval's manifest."""
_CACHE_FOLDER = re.compile(rf"(?:^|/)(?:__pycache__|{re.escape(STATE)})/")
_WILDCARD = re.compile(r"[*?[]")


class AmbiguousRootsError(ScaffoldError):
    """The entry point's module is in more than one place."""


def module_paths(root: str, module: str) -> list[str]:
    """List the files that could be `module` under `root`, in the order that Python tries."""
    stem = posixpath.normpath(f"{root}/{module.replace('.', '/')}")
    return [f"{stem}/__init__.py", f"{stem}.py"]


def locate_module(paths: Collection[str], module: str) -> dict[str, str]:
    """Map the likeliest import roots of `module` to its file there. Several mean a tie."""
    endings = tuple(f"/{path}" for path in module_paths(".", module))
    found = {
        f"/{path}".removesuffix(ending)[1:] or ".": path
        for path in paths
        if path.endswith(".py") and f"/{path}".endswith(endings)
        for ending in endings
        if f"/{path}".endswith(ending)
    }

    def penalty(root: str) -> tuple[bool, ...]:
        is_conventional = posixpath.basename(root) in (".", "src")
        is_package = not is_conventional and f"{root}/__init__.py" in paths
        return bool(_NOT_PRODUCTION.search(root)), is_package, "." in found and not is_conventional

    least = min(map(penalty, found), default=None)
    return {root: found[root] for root in sorted(found) if penalty(root) == least}


def find_import_roots(paths: Collection[str], module: str) -> list[str]:
    """List the import root of `module`, then those of the repository's other packages."""
    roots = list(locate_module(paths, module))
    if len(roots) > 1:
        raise AmbiguousRootsError(
            f"the module `{module}` is under more than one folder: {', '.join(roots)}",
            help=f"say which one production uses, such as `prompts.import_roots: [{roots[0]}]`",
        )
    sources = [path for path in paths if path.endswith(".py")]
    # The module may be generated or renamed: then its package, if any, shows the way.
    own = next(iter(roots or locate_module(paths, module.partition(".")[0])), ".")
    others = [
        root
        for root in sorted(_project_roots(paths, sources, own) - {own}, key=lambda r: (r == ".", r))
        if not module_paths(own, module)[0].startswith(f"{root}/") and _is_safe_root(root, paths)
    ]
    if not others:
        return [own]
    importable = _importable_names([own, *others], sources)
    counts = Counter(name for names in importable.values() for name in names)
    # A folder with nothing of its own could only shadow another, or be picked by chance.
    return [own, *(root for root in others if any(counts[name] == 1 for name in importable[root]))]


def package_roots(paths: Collection[str]) -> list[str]:
    """List the folders from which the repository's installable Python projects are imported."""
    if not (projects := _projects(paths)):
        return []
    roots = _project_roots(paths, [path for path in paths if path.endswith(".py")], ".")
    if "." not in projects or "src" in roots:
        roots.discard(".")
    return sorted(root for root in roots if _is_safe_root(root, paths))


def is_production(path: str) -> bool:
    return not _NOT_PRODUCTION.search(path)


def _projects(paths: Iterable[str]) -> set[str]:
    return {posixpath.dirname(x) or "." for x in paths if f"/{x}".endswith(_PROJECT_FILES)}


def _project_roots(paths: Iterable[str], sources: Sequence[str], own: str) -> set[str]:
    """Find packaged folders, and those beside the entry point's, as in `packages/*/src`."""
    with_code = {f for each in {posixpath.dirname(p) for p in sources} for f in parents(f"{each}/")}
    projects = _projects(paths)
    if own.endswith("/src"):
        parent = own.split("/")[:-2]
        projects |= {
            posixpath.dirname(folder)
            for folder in with_code
            if folder.endswith("/src") and folder.split("/")[:-2] == parent
        }
    roots = {"."}
    for project in projects:
        inner = posixpath.normpath(f"{project}/src")
        roots.add(inner if inner in with_code else project)
    return {root for root in roots if not _NOT_PRODUCTION.search(root)}


def _is_safe_root(root: str, paths: Collection[str]) -> bool:
    """Tell whether `root` is no package itself and hides no standard library module."""
    hidden = (path for name in sys.stdlib_module_names for path in module_paths(root, name))
    return not any(path in paths for path in [f"{root}/__init__.py", *hidden])


def _importable_names(roots: Sequence[str], sources: Sequence[str]) -> dict[str, set[str]]:
    """Find what each root makes importable. Outside `src`, a loose file counts as a script."""
    known = set(sources)
    importable: dict[str, set[str]] = {root: set() for root in roots}
    for path in sources:
        is_package = path.endswith("/__init__.py")
        folders = [".", *parents(path)]
        depth = max((at for at, folder in enumerate(folders) if folder in importable), default=None)
        if depth is None or not (is_package or posixpath.basename(folders[depth]) == "src"):
            continue
        # Roots share a namespace package, so the name that counts is the first regular one.
        name = next((f for f in folders[depth + 1 :] if f"{f}/__init__.py" in known), path)
        name = name.removeprefix(f"{folders[depth]}/")
        if not _NOT_PRODUCTION.search(name):
            importable[folders[depth]].add(name)
    return importable


def generated_folders(paths: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """Find the folders that hold a generated eval. The root is the empty string."""
    folders = set()
    for path in paths:
        if not path.endswith((MANIFEST, _RUNNER)):
            continue
        folder, name = posixpath.split(path)
        has_plan = posixpath.join(folder, "plan.yaml") in paths
        if name == MANIFEST or (name == _RUNNER and has_plan and b"scaffolder" in read(path)):
            folders.add(folder)
    return folders


def generated_beside(folders: Iterable[str], read: Callable[[str], bytes]) -> set[str]:
    """List the files with everyday names, such as README.md, that were generated in `folders`."""
    found: set[str] = set()
    for folder in folders:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            listed = json.loads(read(posixpath.join(folder, MANIFEST)))["files"]
            found.update(posixpath.join(folder, x) for x in _MAY_BE_GENERATED if x in listed)
    return found


def entry_module(app: App) -> str:
    """Return the Python module of the entry point. It is empty for other kinds of app."""
    return (app.python_entry_point or "").partition(":")[0].strip()


def named_paths(app: App) -> list[str]:
    """List the words of the app's script or command, any of which may be one of its files."""
    line = app.shell_line or ""
    words = [script] if (script := script_of(app.entry_point)) else re.split(r"""[\s"'=]+""", line)
    return [posixpath.normpath(word) for word in words if word]


class Scope:
    """Decides which files of one version of the repository belong to the app.

    Eval folders are left out. An eval that shares its folder with the app loses only its generated
    files: the record of runs grows with each run, and must not make every answer stale.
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

    def leave_out(self, paths: Iterable[str]) -> None:
        """Treat `paths` as an eval's generated files."""
        self._eval_files.update(paths)

    def is_app(self, path: str) -> bool:
        """Tell whether a file is the app's, whatever `prompts.paths` says."""
        if path in self._prompts:
            return True
        if path.startswith(self._eval_folders) or path in self._eval_files:
            return False
        return not (("__pycache__" in path or STATE in path) and _CACHE_FOLDER.search(path))

    def includes(self, path: str) -> bool:
        """Tell whether a file belongs in an arm."""
        return path in self._prompts or (
            bool(self._within.match(path)) and not self.excludes(path) and self.is_app(path)
        )

    def excludes(self, path: str) -> bool:
        """Tell whether an entry of `prompts.paths` that starts with `!` matches."""
        return bool(self._excluded and self._excluded.match(path))

    def overlaps(self, folder: str) -> bool:
        """Tell whether anything in `folder` could belong in an arm."""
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
    """Find the eval folders that also hold the app's entry point."""
    if not folders:
        return set()
    module = entry_module(app)
    stated = [path for root in app.import_roots for path in module_paths(root, module)]
    files = [path for path in stated if path in paths][:1] or locate_module(paths, module).values()
    if not module:
        files = [path for path in named_paths(app) if path in paths]
    holders = [folders.intersection(parents(file)) for file in files]
    # With the module also outside every eval, the one inside is a copy.
    return set().union(*holders) if all(holders) else set()
