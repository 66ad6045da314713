"""A number's `value`, and the settings that take either a field or an expression."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal

from scaffolder.plan.expressions import (
    RESERVED,
    SUMMARIES,
    Expression,
    ExpressionError,
    case_field,
    field_path,
    parse,
    syntax_tree,
)

_FORMS = (
    "write a boolean column, `mean(column)`, or arithmetic over sums: `sum(a) / sum(b)`. "
    "`median`, `p95` and `always` are written like `mean`"
)
_QUANTILES = {"median": 0.5, "p95": 0.95}


class NameNotAvailableError(ExpressionError):
    """The expression reads a name that does not exist where it is evaluated."""


@dataclass(frozen=True)
class Formula:
    """A number's value. `expression` is over one row, except in a pooled number: there, over sums.

    `median(seconds)` has the kind `quantile`, the expression `seconds` and the `share` 0.5.
    """

    kind: Literal["rate", "mean", "quantile", "pooled"]
    expression: Expression
    share: float = 0.0
    always: bool = False
    """The rate counts the cases that pass on every repeat."""
    summed_fields: dict[str, Expression] = field(default_factory=dict)
    """A column for each mapping's field that is summed: `grade__hits` for `sum(grade.hits)`."""


class SumExpression(Expression):
    """A formula over arrays of resampled sums, which need no guard against text."""

    @cached_property
    def python(self) -> str:
        return ast.unparse(self.tree)


@cache
def parse_value(text: str) -> Formula:
    """Parse a number's `value`."""
    tree = syntax_tree(text)
    match tree:
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in SUMMARIES:
            inner = parse(ast.unparse(argument))
            if name in _QUANTILES:
                return Formula("quantile", inner, _QUANTILES[name])
            return Formula("mean", inner) if name == "mean" else Formula("rate", inner, always=True)
    nodes = list(ast.walk(tree))
    for node in nodes:
        match node:
            case ast.Name(id="mean" as name) | ast.Call(func=ast.Name(id=name)) if (
                name in SUMMARIES
            ):
                said = f"`{name}(...)` must be the whole value"
                raise ExpressionError(said, help=_FORMS, word=name)
    if not (summed := list(filter(None, map(_summed_column, nodes)))):
        return Formula("rate", parse(text))
    fields = {
        _column_for(each): parse(ast.unparse(each))
        for each in summed
        if not isinstance(each, ast.Name)
    }
    over_sums = parse(ast.unparse(_over_sums(tree, lambda column: column))).tree
    return Formula("pooled", SumExpression(text, over_sums), summed_fields=fields)


def sum_expression(formula: Formula) -> SumExpression:
    """Return a pooled number's arithmetic, with a column in place of each summed field."""
    text = formula.expression.text
    return SumExpression(text, _over_sums(syntax_tree(text), lambda x: ast.Name(_column_for(x))))


def parse_flag(text: str) -> str | Expression:
    """Parse `data.control` and its like: the name of a boolean field, or a test."""
    if not re.search(r"\bcase\s*[.\[]|[=<>]", text):
        return text
    expression = parse_over("case", text)
    return case_field(expression.tree) or expression


def parse_over(root: str, text: str) -> Expression:
    """Parse an expression that may read only `root`: `case`, or `output`."""
    expression = parse(text)
    for name in expression.names:
        if name != root:
            example = f"{root}.{'name' if name in RESERVED else name}"
            raise NameNotAvailableError(
                f"`{name}` cannot be read here: only `{root}` can",
                help=f"write a field as `{example}`, and put quotes around text",
                word=name,
            )
    if not expression.names:
        raise NameNotAvailableError(
            f"this does not read `{root}`", help=f"test a field of `{root}`"
        )
    return expression


def _summed_column(node: ast.AST) -> ast.expr | None:
    """Return the column, or the field of a column, in `sum(column)` or `sum(column.field)`."""
    match node:
        case ast.Call(func=ast.Name(id="sum"), args=[summed], keywords=[]):
            path = field_path(summed)
            return summed if path and path[0] not in ("case", "output") else None
    return None


def _column_for(summed: ast.expr) -> str:
    steps = field_path(summed) or ()
    return re.sub(r"[^A-Za-z0-9_]", lambda other: f"_{ord(other[0]):x}_", "__".join(steps))


def _over_sums(node: ast.expr, written: Callable[[ast.expr], ast.expr]) -> ast.expr:
    """Put `written(x)` in place of each `sum(x)`, and refuse all else but arithmetic."""
    if column := _summed_column(node):
        return written(column)
    match node:
        case ast.Constant(value=int() | float()):
            return node
        case ast.UnaryOp(op=ast.USub()):
            return ast.UnaryOp(node.op, _over_sums(node.operand, written))
        case ast.BinOp(op=ast.Div(), right=ast.Constant(value=0)):
            raise ExpressionError("this divides by zero, so it never has a value", help=_FORMS)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
            return ast.BinOp(
                _over_sums(node.left, written), node.op, _over_sums(node.right, written)
            )
    part = ast.unparse(node)
    raise ExpressionError(f"`{part:.60}` is not the sum of a column", help=_FORMS, word=part)


def is_plain_ratio(formula: Formula) -> bool:
    """Tell whether the formula is one sum over another."""
    match formula.expression.tree:
        case ast.BinOp(left=ast.Name(), op=ast.Div(), right=ast.Name()):
            return formula.kind == "pooled"
    return False
