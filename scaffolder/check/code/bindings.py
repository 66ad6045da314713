"""The names that the body of a module or a class binds."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REFLECTION = {"globals", "exec", "setattr"}
_REFLECTIVE_ATTRIBUTES = {"modules", "__dict__", "__path__"}


@dataclass(frozen=True)
class Binding:
    """`origin` is a definition, an import or the value assigned; None if it cannot be told."""

    name: str
    line: int
    origin: ast.AST | None
    is_certain: bool
    """It is not under an `if`, a `try` or a loop."""
    imported: str = ""
    """For an import: the name on the other side."""


class Scope:
    def __init__(self, body: list[ast.stmt]) -> None:
        self._body = body
        self._bindings: dict[str, list[Binding]] = defaultdict(list)
        for statement in body:
            for binding in _bindings(statement, is_certain=True):
                self._bindings[binding.name].append(binding)

    def of(self, name: str) -> list[Binding]:
        """In the order of the source. Star imports are under `*`."""
        return self._bindings.get(name, [])

    @property
    def public_names(self) -> list[str]:
        """Functions and classes first."""
        names = [name for name in self._bindings if not name.startswith(("_", "*"))]
        return sorted(
            names, key=lambda name: not isinstance(self.of(name)[-1].origin, _DEFINITIONS)
        )

    @cached_property
    def rebound(self) -> set[str]:
        """The names that a function sets through `global`."""
        statements = (node for node in self._nodes if isinstance(node, ast.Global))
        return {name for statement in statements for name in statement.names}

    @cached_property
    def attributes_set(self) -> set[str]:
        """The attributes that it assigns, on any object."""
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        return {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}

    @cached_property
    def is_open(self) -> bool:
        """Whether it may have names that its text does not spell out."""
        return bool(self.of("__getattr__") or self.of("__path__")) or any(
            (isinstance(node, ast.Name) and node.id in _REFLECTION)
            or (isinstance(node, ast.Attribute) and node.attr in _REFLECTIVE_ATTRIBUTES)
            or (isinstance(node, ast.Call) and _asks_for_namespace(node))
            for node in self._nodes
        )

    def exports(self, name: str) -> bool | None:
        """Whether `import *` takes this name, if it exists. None if that cannot be told."""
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


def _bindings(node: ast.AST, *, is_certain: bool) -> Iterator[Binding]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield Binding(node.name, node.lineno, node, is_certain)
        case ast.Import() | ast.ImportFrom():
            for alias in node.names:
                imported = alias.name if alias.asname else alias.name.partition(".")[0]
                yield Binding(alias.asname or imported, node.lineno, node, is_certain, imported)
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            if node.value:
                yield Binding(name, node.lineno, node.value, is_certain)
        case ast.expr():
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
                    yield Binding(each.id, each.lineno, None, is_certain)
        case _:
            for child in _run_on_import(node):
                yield from _bindings(child, is_certain=False)


def _run_on_import(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.If(
            test=ast.Compare(ast.Name(id="__name__"), [ast.Eq()], [ast.Constant(value="__main__")])
        ):
            return [*node.orelse]
    return list(ast.iter_child_nodes(node))
