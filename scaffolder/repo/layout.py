"""Where the app's packages start, read from a list of its files."""

import posixpath
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from scaffolder.errors import ScaffoldError
from scaffolder.repo.tree import parents

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ASIDE = re.compile(
    r"(?:^|/)(?:\.[^/]+|benchmarks|build|dist|docs?|evals?|examples?|fixtures|node_modules|samples"
    r"|scripts|site-packages|templates?|testdata|tests?)(?:/|$)"
)
"""Folders whose Python files are seldom production's."""


class AmbiguousRootsError(ScaffoldError):
    """The entry point's module is in more than one place."""


def module_paths(root: str, module: str) -> list[str]:
    """The files that could be `module` under `root`, in the order that Python tries them."""
    stem = posixpath.normpath(f"{root}/{module.replace('.', '/')}")
    return [f"{stem}/__init__.py", f"{stem}.py"]


def locate_module(paths: Collection[str], module: str) -> dict[str, str]:
    """The likeliest roots of `module`, each with its file there. More than one is a tie."""
    endings = tuple(f"/{path}" for path in module_paths(".", module))
    found = {
        f"/{path}".removesuffix(ending)[1:] or ".": path
        for path in paths
        if path.endswith(".py") and f"/{path}".endswith(endings)
        for ending in endings
        if f"/{path}".endswith(ending)
    }

    def doubt(root: str) -> tuple[bool, ...]:
        is_conventional = posixpath.basename(root) in (".", "src")
        is_package = not is_conventional and f"{root}/__init__.py" in paths
        return bool(_ASIDE.search(root)), is_package, "." in found and not is_conventional

    least = min(map(doubt, found), default=None)
    return {root: found[root] for root in sorted(found) if doubt(root) == least}


def find_import_roots(paths: Collection[str], module: str) -> list[str]:
    """The root of `module`, then those of the repository's other packages."""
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
    offered = _offered([own, *others], sources)
    offers = Counter(name for names in offered.values() for name in names)
    # A folder with nothing of its own could only shadow another, or be picked by chance.
    return [own, *(root for root in others if any(offers[name] == 1 for name in offered[root]))]


def _project_roots(paths: Iterable[str], sources: Sequence[str], own: str) -> set[str]:
    """Folders that are packaged, or that lie beside the entry point's as `packages/*/src` do."""
    with_code = {f for each in {posixpath.dirname(p) for p in sources} for f in parents(f"{each}/")}
    projects = {
        posixpath.dirname(path) or "."
        for path in paths
        if path.endswith(_PROJECT_FILES) and posixpath.basename(path) in _PROJECT_FILES
    }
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
    return {root for root in roots if not _ASIDE.search(root)}


def _is_safe_root(root: str, paths: Collection[str]) -> bool:
    """Not if it is imported as a package, or would hide a module of the standard library."""
    hidden = (path for name in sys.stdlib_module_names for path in module_paths(root, name))
    return not any(path in paths for path in [f"{root}/__init__.py", *hidden])


def _offered(roots: Sequence[str], sources: Sequence[str]) -> dict[str, set[str]]:
    """What each root makes importable. Outside `src`, a loose file is taken for a script."""
    known = set(sources)
    offered: dict[str, set[str]] = {root: set() for root in roots}
    for path in sources:
        is_package = path.endswith("/__init__.py")
        folders = [".", *parents(path)]
        depth = max((at for at, folder in enumerate(folders) if folder in offered), default=None)
        if depth is None or not (is_package or posixpath.basename(folders[depth]) == "src"):
            continue
        # Roots share a namespace package, so the name that counts is the first regular one.
        name = next((f for f in folders[depth + 1 :] if f"{f}/__init__.py" in known), path)
        name = name.removeprefix(f"{folders[depth]}/")
        if not _ASIDE.search(name):
            offered[folders[depth]].add(name)
    return offered
