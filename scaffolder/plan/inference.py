"""How a plan's columns depend on one another, and the type of each."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from scaffolder.measures import BUILT_IN, ColumnType
from scaffolder.plan.expressions import Expression, ExpressionError, case_field, field_path, parse
from scaffolder.plan.measure_section import ColumnSpec
from scaffolder.plan.schema import Plan

TYPES: dict[str | None, ColumnType] = {
    "bool": bool,
    "int": int,
    "float": float,
    "text": str,
    "mapping": dict,
}

Inferred = ColumnType | None
FieldTypes = Callable[[str], Inferred]

_RETURNS: dict[str, ColumnType] = {
    **dict.fromkeys(("all", "any", "bool", "endswith", "isdigit", "startswith"), bool),
    **dict.fromkeys(("is_json", "matches"), bool),
    **dict.fromkeys(("count", "int", "len"), int),
    **dict.fromkeys(("casefold", "join", "lower", "lstrip", "removeprefix", "removesuffix"), str),
    **dict.fromkeys(("replace", "rstrip", "str", "strip", "upper"), str),
    "float": float,
}


def typing_of(plan: Plan, fields: FieldTypes | None = None) -> "Typing":
    """Infer the type of each of the plan's columns.

    `fields` gives the type of a case's field. By default only `data.types` is known.
    """
    typing = Typing(fields or (lambda name: TYPES.get(plan.data.types.get(name))), dict(BUILT_IN))
    expressions = column_expressions(plan.measure.columns)
    for name in in_dependency_order(plan.measure.columns):
        column = plan.measure.columns[name]
        stated = bool if column.readable("judge") else TYPES.get(column.readable("type"))
        stated = float if column.readable("compare") else stated
        inferred = typing.of(expressions[name].tree) if name in expressions else None
        typing.columns[name] = stated or inferred
    return typing


@dataclass(frozen=True)
class Typing:
    """Infers an expression's type. `columns` has each column's, built-in ones included."""

    fields: FieldTypes
    columns: dict[str, Inferred] = field(default_factory=dict)

    def of(self, node: ast.expr) -> Inferred:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return type(value)
            case ast.Name(id=name):
                return self.columns.get(name)
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return bool
            case ast.UnaryOp(operand=operand):
                return _widest([int, self.of(operand)])
            case ast.BoolOp(values=choices):
                return _common([self.of(choice) for choice in choices])
            case ast.IfExp(body=one, orelse=other):
                return _common([self.of(one), self.of(other)])
            case ast.BinOp():
                return self._of_arithmetic(node)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
                return self._of_call(name, arguments)
        return self._of_part(node)

    def hiding(self, names: set[str]) -> "Typing":
        """Return the types inside a loop, whose variables hide columns of the same names."""
        return Typing(self.fields, self.columns | dict.fromkeys(names)) if names else self

    def _of_part(self, node: ast.expr) -> Inferred:
        if name := case_field(node):
            return self.fields(name)
        if field_path(node) == ("trace", "steps") and "trace" not in self.columns:
            return int
        if field_path(node) == ("trace", "ended") and "trace" not in self.columns:
            return bool
        return str if isinstance(node, ast.Subscript) and self.of(node.value) is str else None

    def _of_arithmetic(self, node: ast.BinOp) -> Inferred:
        operands = [self.of(node.left), self.of(node.right)]
        if isinstance(node.op, ast.Div):
            return float
        if isinstance(node.op, ast.Add) and operands == [str, str]:
            return str
        return _widest(operands)

    def _of_call(self, name: str, arguments: list[ast.expr]) -> Inferred:
        match name, arguments:
            case "round", [_]:
                return int
            case "abs" | "round", [number, *_]:
                return _widest([self.of(number)])
            case "max" | "min", [_, _, *_]:
                return _common([self.of(argument) for argument in arguments])
            case "sum", [ast.GeneratorExp() | ast.ListComp() as loop]:
                return _widest([self.hiding(loop_names(loop)).of(loop.elt)])
        return _RETURNS.get(name)


def column_expressions(columns: Mapping[str, ColumnSpec]) -> dict[str, Expression]:
    """Parse the columns that are expressions, leaving out any that is invalid."""
    expressions = {}
    for name, column in columns.items():
        if text := column.readable("expr"):
            with suppress(ExpressionError):
                expressions[name] = parse(text)
    return expressions


def in_dependency_order(columns: Mapping[str, ColumnSpec]) -> list[str]:
    """List the columns in the plan's order, except that each follows those that it reads."""
    return [
        name for name in with_dependencies(columns, column_expressions(columns)) if name in columns
    ]


def with_dependencies(names: Iterable[str], expressions: Mapping[str, Expression]) -> list[str]:
    """List these names and all that they read through columns, each after what it reads.

    `case` and `output` count as names. A cycle is cut where it closes.
    """
    order: list[str] = []
    seen: set[str] = set()
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(names))]
    while stack:
        reader, unread = stack[-1]
        name = next((each for each in unread if each not in seen), None)
        if name is not None:
            seen.add(name)
            stack.append((name, iter(expressions[name].names if name in expressions else ())))
            continue
        stack.pop()
        if reader is not None:
            order.append(reader)
    return order


def loop_names(node: ast.AST) -> set[str]:
    """Collect the variables of every loop in the node."""
    loops = (each for each in ast.walk(node) if isinstance(each, ast.comprehension))
    return {ast.unparse(loop.target) for loop in loops}


def _widest(types: list[Inferred]) -> Inferred:
    """Return the type of arithmetic over values of these types."""
    if not set(types) <= {bool, int, float}:
        return None
    return float if float in types else int


def _common(types: list[Inferred]) -> Inferred:
    """Return the type of a choice among values of these types."""
    if len(set(types)) == 1:
        return types[0]
    return None if bool in types else _widest(types)
