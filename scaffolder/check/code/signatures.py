"""What a function takes and what it returns, going by its declaration.

This mirrors what the worker makes of each kind of object: fields are data, properties are not.
"""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from scaffolder.check.code.modules import Module, parse_source
from scaffolder.check.code.resolver import (
    RECORD_DECORATORS,
    Class,
    External,
    Function,
    Instance,
    Resolver,
    Value,
)

Declared = tuple[ast.expr | None, Module]
"""An annotation, and the module whose names it uses."""

_PYDANTIC = {External("pydantic.BaseModel"), External("pydantic.v1.BaseModel")}
_TYPED_DICT, _NAMED_TUPLE = External("typing.TypedDict"), External("typing.NamedTuple")
_PLAIN = {"str", "int", "float", "bool", "list", "typing.List", "typing.Literal"}
_WRAPPERS = {"typing.Annotated", "typing.Required", "typing.NotRequired", "typing.Optional"}
_COLLECTION = re.compile(
    r"(typing\.|collections\.(abc\.)?)?(Mutable|Abstract|Frozen|Default|Ordered)?"
    r"(list|dict|set|tuple|deque|sequence|mapping|collection|iterable)",
    re.IGNORECASE,
)
_NO_FIELD = re.compile(r"""['"]?(\w+\.)?(ClassVar|InitVar|KW_ONLY)\b""")
_RESHAPES = re.compile(
    r"""extra'?(=|: | = )('allow'|\w+\.)|extra_items|serialize_by_alias|[sS]erializer"""
    r"|def (model_dump|dict)\(|__root__|model_config = (?!\{|(\w+\.)?ConfigDict\()"
)


@dataclass(frozen=True)
class Misfit:
    """How a call's arguments fail to fit a function's parameters."""

    unknown: tuple[str, ...] = ()
    """Keywords that no parameter takes."""
    unfilled: tuple[str, ...] = ()
    """Parameters that need a value and get none."""
    surplus: int = 0
    """Positional arguments beyond those that it takes."""


@dataclass(frozen=True)
class Parameters:
    """A function's parameters, without the `self` or `cls` of a bound method."""

    by_position: tuple[str, ...]
    by_keyword: tuple[str, ...]
    required: tuple[str, ...]
    takes_more_positions: bool
    takes_more_keywords: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.by_position, *self.by_keyword]))

    def misfit(self, positional: int, keywords: Collection[str]) -> Misfit | None:
        filled = self.by_position[:positional]
        named = [name for name in keywords if name in self.by_keyword and name not in filled]
        found = Misfit(
            tuple(
                name
                for name in keywords
                if name not in named and (name in self.by_keyword or not self.takes_more_keywords)
            ),
            tuple(name for name in self.required if name not in (*filled, *named)),
            0 if self.takes_more_positions else positional - len(filled),
        )
        return None if found == Misfit() else found


def called(resolver: Resolver, value: Value) -> Function | None:
    """Find the function that runs when `value` is called, if that can be told."""
    if isinstance(value, Instance):
        value = resolver.attribute(value, "__call__")
    elif isinstance(value, Class) and not resolver.defines(value, "__new__"):
        # A dataclass's own `__init__` would hide one that it inherits.
        is_generated = value.node.decorator_list and not value.scope.of("__init__")
        # A base that cannot be read may bring a metaclass.
        is_unknown = is_generated or None in resolver.lineage(value)
        value = None if is_unknown else resolver.attribute(Instance(value), "__init__")
    return value if isinstance(value, Function) else None


def parameters(function: Function) -> Parameters:
    """Read a function's parameters as they are written, ignoring decorators."""
    declared = function.node.args
    ordered = [each.arg for each in declared.posonlyargs + declared.args]
    named_only = dict(zip((a.arg for a in declared.kwonlyargs), declared.kw_defaults, strict=True))
    required = ordered[: len(ordered) - len(declared.defaults)]
    required += [name for name, default in named_only.items() if default is None]
    given = int(function.is_bound)
    return Parameters(
        by_position=tuple(ordered[given:]),
        by_keyword=(*ordered[max(given, len(declared.posonlyargs)) :], *named_only),
        required=tuple(name for name in required if name not in ordered[:given]),
        takes_more_positions=declared.vararg is not None,
        takes_more_keywords=declared.kwarg is not None,
    )


@dataclass(frozen=True)
class Shape:
    """A declared return type, and the fields that the worker stores of it."""

    name: str
    fields: dict[str, Declared] = field(default_factory=dict)
    others: frozenset[str] = frozenset()
    """Its attributes that are not data."""
    is_record: bool = False


@dataclass(frozen=True)
class AbsentField:
    name: str
    shapes: list[Shape]


def returned_fields(resolver: Resolver, function: Function) -> dict[str, Declared] | None:
    """Give the declared fields of a function's result, or None if they cannot be told."""
    shapes = _shapes(resolver, _returned(function))
    if shapes is None:
        return None
    return {name: declared for shape in shapes for name, declared in shape.fields.items()}


def absent_field(resolver: Resolver, function: Function, dotted: str) -> AbsentField | None:
    """Find the first part of `dotted` that the function's result certainly lacks."""
    declared = _returned(function)
    for name in dotted.split("."):
        shapes = _shapes(resolver, declared)
        if not shapes:
            return None
        holders = [shape.fields[name] for shape in shapes if name in shape.fields]
        if not holders:
            is_added = any(_a_subclass_may_add(resolver, shape, name) for shape in shapes)
            return None if is_added else AbsentField(name, shapes)
        if len(holders) > 1:
            return None
        declared = holders[0]
    return None


def parameter_types(resolver: Resolver, function: Function) -> dict[str, tuple[str, str]]:
    """Find the parameters that cannot take text, each with its annotation and its `data.types`."""
    node = function.node
    found: dict[str, tuple[str, str]] = {}
    decorators = [ast.unparse(each) for each in getattr(node, "decorator_list", ())]
    if any("validate_call" in each or "validate_arguments" in each for each in decorators):
        return {}  # pydantic converts the arguments.
    for each in [*node.args.args, *node.args.kwonlyargs]:
        members = _members(resolver, each.annotation, function.module)
        needed = [_field_type(resolver, member) for member in members]
        if each.annotation and needed and all(needed):
            widest = next(kind for kind in ("json", "float", "int", "bool") if kind in needed)
            found[each.arg] = ast.unparse(each.annotation).strip("'"), widest
    return found


def _field_type(resolver: Resolver, value: Value) -> str | None:
    if isinstance(value, External):
        if value.name in ("int", "float", "bool"):
            return value.name
        return "json" if _COLLECTION.fullmatch(value.name) else None
    if not isinstance(value, Class):
        return None
    is_model = {*_PYDANTIC, _TYPED_DICT, _NAMED_TUPLE} & set(resolver.lineage(value))
    is_dataclass = resolver.decorators(value.node, value.module) & RECORD_DECORATORS
    return "json" if is_model or is_dataclass else None


def _returned(function: Function) -> Declared:
    node = function.node
    if function.is_wrapped or isinstance(node, ast.Lambda) or node.name == "__init__":
        return None, function.module
    streams = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
    return None if streams else node.returns, function.module


def _shapes(resolver: Resolver, declared: Declared) -> list[Shape] | None:
    """Give a shape for each member of a union, apart from None."""
    annotation, module = declared
    members = list(_members(resolver, annotation, module))
    shapes = [shape for each in members if (shape := _shape(resolver, each))]
    return shapes if len(shapes) == len(members) else None


def _members(resolver: Resolver, annotation: ast.expr | None, module: Module) -> Iterator[Value]:
    waiting = [annotation]
    while waiting:
        match node := waiting.pop():
            case ast.Constant(value=None):
                pass
            case ast.Constant(value=str(text)):
                parsed = parse_source(f"({text})".encode(errors="replace"))
                waiting.append(getattr(parsed.body[0], "value", None) if parsed else None)
            case ast.BinOp(left=left, op=ast.BitOr(), right=right):
                waiting += [right, left]
            case ast.Subscript(value=generic, slice=inner):
                value = resolver.evaluate(generic, module)
                name = value.name if isinstance(value, External) else None
                arguments = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                if name == "typing.Union" or name in _WRAPPERS:
                    waiting += arguments[:1] if name in _WRAPPERS else arguments
                else:
                    yield value
            case _:
                yield resolver.evaluate(node, module)


def _shape(resolver: Resolver, value: Value) -> Shape | None:
    if isinstance(value, External) and value.name in _PLAIN:
        return Shape(value.name.removeprefix("typing."))
    if not isinstance(value, Class):
        return None
    lineage = resolver.lineage(value)
    classes = [each for each in reversed(lineage) if isinstance(each, Class)]
    foreign = [each for each in lineage if not isinstance(each, Class)]
    is_pydantic = bool(foreign) and _PYDANTIC.issuperset(foreign)
    if is_pydantic or foreign == [_TYPED_DICT]:
        holders = [] if any(_RESHAPES.search(ast.unparse(c.node)) for c in classes) else classes
    elif foreign == [_NAMED_TUPLE]:
        holders = [each for each in classes if _NAMED_TUPLE in resolver.bases(each)]
    elif not foreign:
        holders = [c for c in classes if resolver.decorators(c.node, c.module) & RECORD_DECORATORS]
    else:
        return None
    if not holders:
        return None
    fields = {name: each for kind in holders for name, each in _fields(kind, is_pydantic)}
    others = frozenset(name for kind in classes for name in kind.scope.public_names)
    return Shape(value.node.name, fields, others, is_record=True)


def _fields(kind: Class, is_pydantic: bool) -> Iterator[tuple[str, Declared]]:
    waiting: list[ast.AST] = [*kind.node.body]
    for node in waiting:
        match node:
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation):
                is_hidden = name.startswith("_") or "exclude=True" in ast.unparse(node)
                if not (_NO_FIELD.match(ast.unparse(annotation)) or (is_pydantic and is_hidden)):
                    yield name, (annotation, kind.module)
            case ast.Assign(targets=[ast.Name(id=name)]) if is_pydantic and name != "model_config":
                yield name, (None, kind.module)  # Version 1 needs no annotation.
            case ast.FunctionDef(decorator_list=decorators) if is_pydantic:
                if any("computed_field" in ast.unparse(each) for each in decorators):
                    yield node.name, (node.returns, kind.module)
            case ast.If():
                waiting += node.body + node.orelse


def _a_subclass_may_add(resolver: Resolver, shape: Shape, name: str) -> bool:
    """Tell whether the function may return a subclass that has this field."""
    if not shape.is_record:
        return False
    subclass = re.compile(rf"class\s+\w+[^:(]{{0,80}}\([^):]{{0,400}}\b{shape.name}\b".encode())
    declares = re.compile(rf"\b{re.escape(name)}\s*:".encode(errors="replace"))
    return any(subclass.search(text) and declares.search(text) for text in resolver.code.sources())
