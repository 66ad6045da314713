"""The modules of one version of the app, and of the eval's own folder."""

import ast
import posixpath
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

from scaffolder.check.code.bindings import Scope
from scaffolder.errors import ScaffoldError
from scaffolder.repo.arms import AppSource
from scaffolder.repo.layout import module_paths
from scaffolder.repo.tree import SYMLINK, Tree, parents

MAX_SOURCE_BYTES = 2 * 1024 * 1024
"""A larger module is left to the preflight."""

_COMPILED = (".so", ".pyd", ".pyx", ".pyi", ".pyc")


@lru_cache(maxsize=256)
def parse_source(source: bytes) -> ast.Module | None:
    """None if this interpreter cannot parse it, which the app's own may well do."""
    if len(source) > MAX_SOURCE_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@dataclass(eq=False)
class Module:
    """Without `syntax`, it exists and could hold anything."""

    name: str
    path: str
    syntax: ast.Module | None
    is_package: bool = False
    is_helper: bool = False
    """It lies in the eval's folder."""
    is_namespace: bool = False

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.syntax.body if self.syntax else [])

    def absolute(self, imported: ast.ImportFrom) -> str:
        """The full name of the module that one of its `from` statements reads."""
        if not imported.level:
            return imported.module or ""
        parts = self.name.split(".")
        kept = parts[: max(0, len(parts) + self.is_package - imported.level)]
        return ".".join([*kept, *filter(None, [imported.module])])


class Codebase:
    """Finds modules where a worker would: in the app's import roots, then beside the plan."""

    def __init__(self, source: AppSource, tree: Tree) -> None:
        self.source = source
        self.tree = tree
        self.roots = source.import_roots(tree)
        self._found: dict[tuple[str, bool], Module | None] = {}

    def module(self, name: str, *, helpers_first: bool = False) -> Module | None:
        if (name, helpers_first) not in self._found:
            if helpers_first:
                found = self._helper(name) or self.module(name)
            else:
                found = self._in_app(name) or self._outside_app(name)
            self._found[name, helpers_first] = found
        return self._found[name, helpers_first]

    def sources(self) -> Iterator[bytes]:
        for path in self.tree.files:
            if path.endswith(".py"):
                with suppress(ScaffoldError):
                    yield self.tree.read(path)

    def _in_app(self, name: str) -> Module | None:
        path = self.source.module_file(self.tree, name)
        if path is None:
            return None
        return Module(name, path, parse_source(self.tree.read(path)), path.endswith("/__init__.py"))

    def _outside_app(self, name: str) -> Module | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        # With the plan at an import root, a live file must not stand in for one that an arm lacks.
        is_shared = self.source.folder in [self.tree.root / root for root in self.roots]
        return (None if is_shared else self._helper(name)) or self._sourceless(name)

    def _helper(self, name: str) -> Module | None:
        for path in module_paths(".", name):
            with suppress(OSError):
                syntax = parse_source((self.source.folder / path).read_bytes())
                return Module(name, path, syntax, path.endswith("/__init__.py"), is_helper=True)
        return None

    def _sourceless(self, name: str) -> Module | None:
        """A namespace package, or a module that is compiled, linked from outside or generated."""
        for root in self.roots:
            stem = posixpath.normpath(f"{root}/{name.replace('.', '/')}")
            ways = {*parents(stem), stem, f"{stem}.py", f"{stem}/__init__.py"}
            if any(way in self._opaque for way in ways) or stem in self._compiled:
                return Module(name, stem, None, is_package=True)
            if stem in self._folders:
                return Module(name, stem, ast.Module([], []), is_package=True, is_namespace=True)
        return None

    @cached_property
    def _folders(self) -> set[str]:
        direct = {posixpath.dirname(path) for path in self._paths if path.endswith(".py")}
        return {folder for each in direct for folder in parents(f"{each}/")}

    @cached_property
    def _compiled(self) -> set[str]:
        named = (posixpath.split(path) for path in self._paths if path.endswith(_COMPILED))
        return {posixpath.join(folder, name.partition(".")[0]) for folder, name in named}

    @cached_property
    def _opaque(self) -> set[str]:
        links = (path for path, file in self.tree.files.items() if file.mode == SYMLINK)
        return {*links, *self.source.extras.links}

    @cached_property
    def _paths(self) -> list[str]:
        return [*self.tree.files, *self.source.extras.links]
