"""Reads a listed function's source, and that of the app's code which it reaches by name.

A replayed result stands for all of that code, so arms in which any of it differs must not share it.
"""

from __future__ import annotations

import ast
import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import PathFinder
from types import FunctionType
from typing import Any, NamedTuple

from ..paths import below, real

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*DEFINITIONS, ast.ClassDef)
_SNAPSHOT = real(os.getcwd())


class _Place(NamedTuple):
    """Where a name is looked up."""

    package: str
    scopes: tuple[ast.AST, ...]
    """The module, and then the classes and functions around the name."""


def file_of(module: str) -> str | None:
    """Find a module's source without importing its packages."""
    path, spec = None, None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, path) if path != [] else None
        if spec is None:
            return None
        path = list(spec.submodule_search_locations or ())
    return spec.origin if spec else None


def members(scope: ast.AST, name: str) -> list[Any]:
    """List each `def` and `class` of this name in a scope."""
    return [x for x in _statements(scope) if isinstance(x, _SCOPES) and x.name == name]


def fingerprint(function: FunctionType) -> str:
    """Hash what a function does. Docstrings are prompts, and may differ between arms."""
    package = function.__globals__.get("__package__") or ""
    return _fingerprint(function.__code__.co_filename, package, function.__qualname__)


@cache
def _fingerprint(file: str, package: str, qualified: str) -> str:
    *around, name = (each for each in qualified.split(".") if each != "<locals>")
    scopes: list[Any] = [_parsed(file)]
    for each in around:
        scopes += members(scopes[-1], each)[-1:]
    own = members(scopes[-1], name)
    reached = [(x, _Place(package, (*scopes, node))) for node in own for x in node.body]
    seen, asked = {id(node) for node in own}, set[Any]()
    for statement, place in reached:
        for names in _references(statement):
            for found, where in _bindings(place, names, asked):
                if id(found) not in seen:
                    seen.add(id(found))
                    inner = (found,) if isinstance(found, _SCOPES) else ()
                    reached.append((found, where._replace(scopes=where.scopes + inner)))
    text = "\n".join(ast.unparse(statement) for statement, _ in reached)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@cache
def _parsed(file: str) -> ast.Module:
    try:
        with open(file, "rb") as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(node, _SCOPES) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return tree


@cache
def _statements(scope: ast.AST) -> list[ast.AST]:
    """List a scope's statements, with those under `if`, `try` and `with`."""
    found: list[ast.AST] = []
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, ast.expr):
            found += [node] if isinstance(node, _SCOPES) else [node, *_statements(node)]
    return found


def _references(code: ast.AST) -> Iterator[tuple[str, ...]]:
    """Yield each name that some code reads, with its attributes: `a.b` gives `a`, and `a`, `b`."""
    for node in ast.walk(code):
        names: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            names, node = (node.attr, *names), node.value
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id, *names


def _bindings(
    place: _Place, names: Sequence[str], asked: set[Any]
) -> Iterator[tuple[ast.AST, _Place]]:
    """Yield the statements that give a dotted name its meaning, through the app's own imports."""
    name, *rest = names[1:] if names[0] in ("self", "cls") and names[1:] else names
    for depth, scope in enumerate(place.scopes, 1):
        if (question := (id(scope), name, *rest)) in asked:  # Imports may form a circle.
            continue
        asked.add(question)
        for node in _statements(scope):
            for target in _imported(node, name, place.package):
                yield from _in_the_app([*target, *rest], asked)
            if _binds(node, name):
                yield node, place._replace(scopes=place.scopes[:depth])


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return any(getattr(x, "id", None) == name for each in targets for x in ast.walk(each))
    return isinstance(node, _SCOPES) and node.name == name


def _imported(node: ast.AST, name: str, package: str) -> list[list[str]]:
    """List what an import makes a name stand for."""
    if isinstance(node, ast.Import):
        given = [x.name.split(".") for x in node.names if x.asname == name]
        return given + [[name] for x in node.names if not x.asname and x.name.split(".")[0] == name]
    if not isinstance(node, ast.ImportFrom):
        return []
    parts = package.split(".")
    start = parts[: len(parts) + 1 - node.level] if node.level else []
    start += node.module.split(".") if node.module else []
    meant = (x for x in node.names if (x.asname or x.name) in (name, "*"))
    return [[*start, name if x.name == "*" else x.name] for x in meant]


def _in_the_app(names: list[str], asked: set[Any]) -> Iterator[tuple[ast.AST, _Place]]:
    for end in range(len(names) - 1, 0, -1):
        file = file_of(".".join(names[:end]))
        if file and file.endswith(".py") and below(real(file), _SNAPSHOT):
            package = names[:end] if file.endswith("/__init__.py") else names[: end - 1]
            yield from _bindings(_Place(".".join(package), (_parsed(file),)), names[end:], asked)
            return
