"""The code that a name depends on, in a form that ignores layout, comments and annotations.

Stored runs hold digests of these outlines. A change to their form or order would stop old runs
from being compared with new ones.
"""

import ast
from collections.abc import Callable, Iterator, Mapping

from scaffolder.check.code.imports import imports_of, imports_under
from scaffolder.check.code.modules import Module

_IGNORED_FIELDS = frozenset({"annotation", "returns", "type_comment", "kind", "ctx"})


def definitions(
    module: Module, names: set[str], find: Callable[[str], Module | None]
) -> list[object]:
    """Outline the statements that these names depend on, in every module that `find` knows.

    The rest of a module is left out, so a scorer may share its file with the prompt.
    """
    seen: set[tuple[str, str]] = set()
    found: list[object] = []
    pending = [(module, name) for name in sorted(names)]
    for owner, dotted in pending:
        if (owner.name, dotted) in seen or owner.syntax is None:
            continue
        seen.add((owner.name, dotted))
        for statement in owner.syntax.body:
            for target in _imported(statement, owner, dotted):
                pending += _locate(target, find)
            if _defines(statement, dotted.partition(".")[0]):
                if (shape := outline(statement, {})) not in found:
                    found.append(shape)
                pending += [(owner, name) for name in sorted(mentions(statement))]
                # What a function imports in its body is not among the module's names.
                for name in sorted(mentions(statement)):
                    for target in _imported(statement, owner, name, nested=True):
                        pending += _locate(target, find)
    return found


def outline(node: object, renamed: Mapping[str, str]) -> object:
    """Turn syntax into plain data, without docstrings and annotations.

    Empty fields are dropped too, since new versions of Python add such fields.
    """
    match node:
        case ast.Name(id=name):
            return renamed.get(name, name)
        case ast.Constant(value=value):
            return [ascii(value)]
        case ast.AST():
            parts = {
                field: outline(part, renamed)
                for field, part in ast.iter_fields(node)
                if field not in _IGNORED_FIELDS and part not in (None, [])
            }
            return [type(node).__name__, parts]
        case list():
            return [outline(part, renamed) for part in node if not _is_bare_constant(part)]
    return node


def _is_bare_constant(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def mentions(node: object) -> set[str]:
    """Collect the longest dotted names that the code reads, such as `rules.LIMIT`."""
    match node:
        case ast.Name() | ast.Attribute() if name := _dotted(node):
            return {name}
        case ast.AST():
            return mentions(
                [part for field, part in ast.iter_fields(node) if field not in _IGNORED_FIELDS]
            )
        case list():
            return {name for part in node for name in mentions(part)}
    return set()


def _dotted(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=owner, attr=name) if start := _dotted(owner):
            return f"{start}.{name}"
    return None


def _defines(statement: ast.stmt, name: str) -> bool:
    """Tell whether a statement binds the name or may alter it, as `TABLE.update(...)` does."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return statement.name == name
        case ast.Assign(targets=targets):
            changed = mentions(targets)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            changed = mentions(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=target))):
            changed = mentions(target)
        case ast.If() | ast.For() | ast.While() | ast.With() | ast.Try():
            inner = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.stmt))
            return any(_defines(each, name) for each in inner)
        case _:
            return False
    return any(each.partition(".")[0] == name for each in changed)


def _imported(
    statement: ast.stmt, owner: Module, dotted: str, *, nested: bool = False
) -> Iterator[str]:
    """Yield the full names that an import in this statement gives to `dotted`."""
    read = imports_under if nested or isinstance(statement, ast.If | ast.Try) else imports_of
    return filter(None, (each.expand(dotted) for each in read(statement, owner.package)))


def _locate(dotted: str, find: Callable[[str], Module | None]) -> list[tuple[Module, str]]:
    """Split a full name into its module and the rest. Give nothing for a library's."""
    parts = dotted.split(".")
    for end in range(len(parts) - 1, 0, -1):
        if module := find(".".join(parts[:end])):
            return [(module, ".".join(parts[end:]))]
    return []
