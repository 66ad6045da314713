"""The app's Python modules, read without importing them, and the names that each binds."""

import ast
import os
import posixpath
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from scaffolder.check.code.imports import Import, imports_of, imports_under
from scaffolder.errors import ScaffoldError
from scaffolder.git.app_paths import module_paths
from scaffolder.git.app_source import AppSource
from scaffolder.git.tree import SYMLINK, Tree, parents

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REFLECTION = {"globals", "exec", "setattr"}
_REFLECTIVE_ATTRIBUTES = {"modules", "__dict__", "__path__"}

MAX_SOURCE_BYTES = 2 * 1024 * 1024
"""A larger module is left to the preflight."""

_COMPILED = (".so", ".pyd", ".pyx", ".pyi", ".pyc")


@dataclass(eq=False)
class Module:
    """A Python module. With no `syntax` it could not be read, so it may define anything."""

    name: str
    path: str
    syntax: ast.Module | None
    is_package: bool = False
    is_helper: bool = False
    """It lies in the eval's folder."""
    is_namespace: bool = False

    @cached_property
    def scope(self) -> "SymbolTable":
        return SymbolTable(self.syntax.body if self.syntax else [], self.package)

    @property
    def package(self) -> str:
        """Return the package at which its relative imports start."""
        return self.name if self.is_package else self.name.rpartition(".")[0]

    @property
    def imports(self) -> list[Import]:
        return list(imports_under(self.syntax, self.package)) if self.syntax else []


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
        """Find a namespace package, or a module that is compiled, linked or generated."""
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


@lru_cache(maxsize=256)
def parse_source(source: bytes) -> ast.Module | None:
    """Parse Python source. Give None if it is too large, or invalid in this version of Python."""
    if len(source) > MAX_SOURCE_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@dataclass(frozen=True)
class Binding:
    """A statement that sets a name, to a definition, an import, a value or, with None, unknown."""

    name: str
    line: int
    origin: ast.AST | Import | None
    is_certain: bool
    """It is not under an `if`, a `try` or a loop."""


class SymbolTable:
    """The names that the body of a module or of a class binds."""

    def __init__(self, body: list[ast.stmt], package: str) -> None:
        self._body = body
        self._bindings: dict[str, list[Binding]] = defaultdict(list)
        for statement in body:
            for binding in _bindings(statement, package, is_certain=True):
                self._bindings[binding.name].append(binding)

    def of(self, name: str) -> list[Binding]:
        """List a name's bindings in source order. Star imports are under `*`."""
        return self._bindings.get(name, [])

    @property
    def public_names(self) -> list[str]:
        """Return the names without a leading underscore, functions and classes first."""
        names = [name for name in self._bindings if not name.startswith(("_", "*"))]
        return sorted(
            names, key=lambda name: not isinstance(self.of(name)[-1].origin, _DEFINITIONS)
        )

    @cached_property
    def rebound(self) -> set[str]:
        """Return the names that a function sets through `global`."""
        statements = (node for node in self._nodes if isinstance(node, ast.Global))
        return {name for statement in statements for name in statement.names}

    @cached_property
    def attributes_set(self) -> set[str]:
        """Return the attributes that it assigns, on any object."""
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        return {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}

    @cached_property
    def is_open(self) -> bool:
        """Tell whether it may have names that its text does not spell out."""
        return bool(self.of("__getattr__") or self.of("__path__")) or any(
            (isinstance(node, ast.Name) and node.id in _REFLECTION)
            or (isinstance(node, ast.Attribute) and node.attr in _REFLECTIVE_ATTRIBUTES)
            or (isinstance(node, ast.Call) and _asks_for_namespace(node))
            for node in self._nodes
        )

    def exports(self, name: str) -> bool | None:
        """Tell whether `import *` would take this name. Give None if that cannot be told."""
        if not self.of("__all__"):
            return not name.startswith("_")
        listed = self.of("__all__")[0].origin
        uses = sum(isinstance(node, ast.Name) and node.id == "__all__" for node in self._nodes)
        if uses > 1 or not isinstance(listed, ast.List | ast.Tuple):
            return None
        names = [each.value for each in listed.elts if isinstance(each, ast.Constant)]
        return name in names if len(names) == len(listed.elts) else None

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for statement in self._body for node in ast.walk(statement)]


def _asks_for_namespace(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id in ("vars", "locals") and not call.args


def _bindings(node: ast.AST, package: str, *, is_certain: bool) -> Iterator[Binding]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield Binding(node.name, node.lineno, node, is_certain)
        case ast.Import() | ast.ImportFrom():
            imports = {each.name: each for each in imports_of(node, package)}
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                yield Binding(name, node.lineno, imports.get(name), is_certain)
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            if node.value:
                yield Binding(name, node.lineno, node.value, is_certain)
        case ast.expr():
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
                    yield Binding(each.id, each.lineno, None, is_certain)
        case _:
            for child in _run_on_import(node):
                yield from _bindings(child, package, is_certain=False)


def _run_on_import(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.If(
            test=ast.Compare(ast.Name(id="__name__"), [ast.Eq()], [ast.Constant(value="__main__")])
        ):
            return [*node.orelse]
    return list(ast.iter_child_nodes(node))


def may_be_installed(python: Path, package: str) -> bool:
    """Tell whether the interpreter may have this package. In doubt, say that it may."""
    prefix = python.parent.parent
    folders = list(prefix.glob("lib/python*/site-packages"))
    if package in sys.stdlib_module_names or not folders:
        return True
    folders += [place for folder in folders for place in _added_to_path(folder)]
    # The name may be in a folder's, a module's, or that of an editable install's record.
    return any(
        package.lower() in re.split(r"[-.]", entry.lower())
        for folder in folders
        for entry in os.listdir(folder)
    )


def _added_to_path(folder: Path) -> list[Path]:
    texts = [file.read_text(errors="replace") for file in folder.glob("*.pth")]
    lines = [line for text in texts for line in text.splitlines() if line]
    return [folder / line for line in lines if os.path.isdir(folder / line)]
