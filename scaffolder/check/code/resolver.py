"""Following a name through imports, assignments and classes to what defines it."""

import ast
import builtins
from dataclasses import dataclass, replace
from functools import cached_property

from scaffolder.check.code.imports import Import
from scaffolder.check.code.modules import Binding, Codebase, Module, SymbolTable
from scaffolder.unknowns import agreed

MAX_STEPS = 40
"""A longer chain of imports, aliases or base classes is left to the preflight."""

RECORD_DECORATORS = {"dataclasses.dataclass", "pydantic.dataclasses.dataclass"}

_END = 10**9
_HARMLESS_DECORATORS = {
    *("staticmethod", "classmethod", "functools.cache", "functools.lru_cache"),
    *("typing.final", "typing.override", "functools.total_ordering", *RECORD_DECORATORS),
}


@dataclass(frozen=True)
class Absent:
    """A name that is certainly missing from `owner`, or a missing module if there is no owner."""

    name: str
    owner: str | None = None
    known: tuple[str, ...] = ()


@dataclass(frozen=True)
class External:
    """A built-in, or something of a library's: `str`, `pydantic.BaseModel`."""

    name: str


@dataclass(frozen=True)
class Literal:
    """Text, a number or a collection, written out."""


@dataclass(frozen=True)
class Class:
    node: ast.ClassDef
    module: Module

    @cached_property
    def scope(self) -> SymbolTable:
        return SymbolTable(self.node.body, self.module.package)


@dataclass(frozen=True)
class Instance:
    of: Class


@dataclass(frozen=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    module: Module
    is_wrapped: bool = False
    """A decorator may have changed what it takes and returns."""
    is_bound: bool = False
    """Its first parameter is supplied."""
    needs_instance: Class | None = None


Value = Absent | External | Literal | Module | Class | Instance | Function | None
_EMPTY_BASES = {External(name) for name in ("object", "abc.ABC", "typing.Generic")}
_LITERALS = (ast.Constant, ast.JoinedStr, ast.Dict, ast.List, ast.Tuple, ast.Set)


class Resolver:
    """Finds what a name refers to, without importing anything.

        Resolver(codebase).find("router.triage:route")   # Function(node, module)

    It gives `Absent` only when it is sure, and None wherever running the code could differ.
    """

    def __init__(self, code: Codebase) -> None:
        self.code = code
        self._following: list[object] = []
        self._named: dict[tuple[Module, str, int], Value] = {}

    def find(self, reference: str, *, helpers_first: bool = False) -> Value:
        """Resolve `module:name.attribute`."""
        module, _, attributes = reference.partition(":")
        value = self._import(module, helpers_first=helpers_first)
        for name in attributes.split("."):
            value = self.attribute(value, name)
        return value

    def evaluate(self, node: ast.AST | None, module: Module, before: int = _END) -> Value:
        """Resolve an expression at the top level of `module`, as it is just above line `before`."""
        match node:
            case ast.Name(id=name):
                is_own = bool(module.scope.of(name))
                if not is_own and hasattr(builtins, name):
                    return External(name)
                value = self._name(module, name, before)
                return None if isinstance(value, Absent) and not is_own else value
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self.evaluate(owner, module, before), name)
            case ast.Call(func=called):
                made = self.evaluate(called, module, before)
                is_plain = isinstance(made, Class) and not self.defines(made, "__new__")
                return Instance(made) if isinstance(made, Class) and is_plain else None
            case ast.Lambda():
                return Function(node, module)
        # None is what a name holds until something else sets it.
        is_none = isinstance(node, ast.Constant) and node.value is None
        return Literal() if isinstance(node, _LITERALS) and not is_none else None

    def attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case Absent():
                return owner
            case External():
                return External(f"{owner.name}.{name}".replace("typing_extensions", "typing"))
            case Module():
                value = self._name(owner, name, _END)
                if owner.is_package and isinstance(value, Absent):
                    inner = self.code.module(f"{owner.name}.{name}", helpers_first=owner.is_helper)
                    return inner or value
                return value
            case Class():
                return self._member(owner, name, on_instance=False)
            case Instance():
                return self._member(owner.of, name, on_instance=True)
        return None

    def lineage(self, kind: Class) -> list[Value]:
        """List the class and its ancestors, without those that add no names."""
        found: list[Value] = [kind]
        for each in found:
            if len(found) > MAX_STEPS:
                return [kind, None]
            if isinstance(each, Class):
                at = found.index(each) + 1
                found[at:at] = [base for base in self.bases(each) if base not in found]
        return found

    def bases(self, kind: Class) -> list[Value]:
        named = (
            base.value if isinstance(base, ast.Subscript) else base for base in kind.node.bases
        )
        bases = [self.evaluate(base, kind.module, kind.node.lineno) for base in named]
        return [base for base in bases if base not in _EMPTY_BASES]

    def defines(self, kind: Class, name: str) -> bool:
        return any(isinstance(each, Class) and each.scope.of(name) for each in self.lineage(kind))

    def decorators(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, module: Module
    ) -> set[str]:
        """Give the full names of a definition's decorators. One of the app's own is `?`."""
        named = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
        values = (self.evaluate(each, module, node.lineno) for each in named)
        return {value.name if isinstance(value, External) else "?" for value in values}

    def _import(self, name: str, *, helpers_first: bool = False) -> Value:
        if module := self.code.module(name, helpers_first=helpers_first):
            return module
        above = name
        while above := above.rpartition(".")[0]:
            # The rest of a namespace package may be installed.
            if (package := self.code.module(above)) and not package.is_namespace:
                return None if package.syntax is None or package.scope.is_open else Absent(name)
        return External(name)

    def _name(self, module: Module, name: str, before: int) -> Value:
        key = (module, name, before)
        if key in self._following:
            # `from . import triage` in a package's `__init__`, or star imports in a ring.
            return Absent(name, module.path)
        if module.syntax is None or len(self._following) > MAX_STEPS:
            return None
        if key not in self._named:
            self._following.append(key)
            self._named[key] = self._latest(module, name, before)
            self._following.pop()
        return self._named[key]

    def _latest(self, module: Module, name: str, before: int) -> Value:
        scope = module.scope
        if name in scope.rebound:
            return None
        possible = []
        for binding in sorted(scope.of(name) + scope.of("*"), key=lambda each: -each.line):
            if binding.line >= before:
                continue
            is_star = binding.name == "*"
            value = (
                self._starred(binding, module, name) if is_star else self._bound(binding, module)
            )
            if is_star and isinstance(value, Absent):
                continue
            possible.append(value if binding.is_certain or not isinstance(value, Absent) else None)
            if binding.is_certain:
                break
        if possible:
            return agreed(possible)
        return None if scope.is_open else Absent(name, module.path, tuple(scope.public_names))

    def _starred(self, binding: Binding, module: Module, name: str) -> Value:
        if not isinstance(binding.origin, Import):
            return None
        other = self._import(binding.origin.module, helpers_first=module.is_helper)
        if not isinstance(other, Module):
            return None
        value, exports = self.attribute(other, name), other.scope.exports(name)
        if exports is False:
            return Absent(name, other.path)
        return value if exports or isinstance(value, Absent) else None

    def _bound(self, binding: Binding, module: Module) -> Value:
        match node := binding.origin:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return Function(node, module, self._is_wrapped(node, module))
            case ast.ClassDef():
                has_metaclass = any(each.arg == "metaclass" for each in node.keywords)
                is_remade = has_metaclass or self._is_wrapped(node, module)
                return None if is_remade else Class(node, module)
            case Import(module=source, attribute=str(attribute)):
                # A helper's package may share its name with one of the app's.
                is_own = (
                    module.is_helper
                    and source.partition(".")[0] == module.package.partition(".")[0]
                )
                return self.attribute(self._import(source, helpers_first=is_own), attribute)
            case Import(target=target):
                return self._import(target)
        return self.evaluate(node, module, binding.line)

    def _is_wrapped(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, module: Module
    ) -> bool:
        return not self.decorators(node, module) <= _HARMLESS_DECORATORS

    def _member(self, kind: Class, name: str, *, on_instance: bool) -> Value:
        lineage = self.lineage(kind)
        classes = [each for each in lineage if isinstance(each, Class)]
        if any(name in each.module.scope.attributes_set for each in classes):
            return None
        for each in lineage:
            if not isinstance(each, Class):
                return None
            if bindings := each.scope.of(name):
                # With several bases, Python may search them in another order than `lineage`.
                rivals = sum(bool(other.scope.of(name)) for other in classes[1:])
                forks = any(len(self.bases(other)) > 1 for other in classes)
                if not bindings[-1].is_certain or (each != kind and forks and rivals > 1):
                    return None
                return self._method(bindings[-1], each.module, None if on_instance else kind)
        if any(each.scope.is_open or _declares(each, name) for each in classes):
            return None
        known = tuple(name for each in classes for name in each.scope.public_names)
        return Absent(name, f"the class `{kind.node.name}`", known)

    def _method(self, binding: Binding, module: Module, through: Class | None) -> Value:
        """Resolve a method taken from the class `through`, or from an instance if that is None."""
        if not isinstance(binding.origin, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return None
        value, decorators = self._bound(binding, module), self.decorators(binding.origin, module)
        if not isinstance(value, Function) or "staticmethod" in decorators:
            return value
        needs_instance = None if "classmethod" in decorators else through
        return replace(value, is_bound=True, needs_instance=needs_instance)


def _declares(kind: Class, name: str) -> bool:
    """Tell whether the name is a field, or a special method that a dataclass may be given."""
    is_made = name.startswith("__") and name != "__call__"
    return is_made or any(
        isinstance(each, ast.AnnAssign) and ast.unparse(each.target) == name
        for each in kind.node.body
    )
