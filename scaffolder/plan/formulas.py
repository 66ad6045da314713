"""A number's `value`, and the settings that take either a field or an expression."""

import ast
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from scaffolder.plan.expressions import (
    RESERVED,
    Expression,
    ExpressionError,
    case_field,
    parse,
    syntax_tree,
)

_FORMS = "write a boolean column, `mean(column)`, or arithmetic over sums: `sum(a) / sum(b)`"


class NameNotAvailableError(ExpressionError):
    """The expression reads a name that does not exist where it is evaluated."""


@dataclass(frozen=True)
class Formula:
    """`expression` is over one row, except in a pooled number, where its names are sums."""

    kind: Literal["rate", "mean", "pooled"]
    expression: Expression


class _Arithmetic(Expression):
    """A formula over arrays of resampled sums, which need no guard against text."""

    @cached_property
    def python(self) -> str:
        return ast.unparse(self.tree)


@cache
def parse_value(text: str) -> Formula:
    tree = syntax_tree(text)
    match tree:
        case ast.Call(func=ast.Name(id="mean"), args=[argument], keywords=[]):
            return Formula("mean", parse(ast.unparse(argument)))
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.Name) and node.id == "mean" for node in nodes):
        raise ExpressionError("`mean(...)` must be the whole value", help=_FORMS, word="mean")
    if any(map(_summed_column, nodes)):
        return Formula("pooled", _Arithmetic(text, parse(ast.unparse(_over_sums(tree))).tree))
    return Formula("rate", parse(text))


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


def _summed_column(node: ast.AST) -> ast.Name | None:
    match node:
        case ast.Call(func=ast.Name(id="sum"), args=[ast.Name(id=name) as column], keywords=[]):
            return None if name in ("case", "output") else column
    return None


def _over_sums(node: ast.expr) -> ast.expr:
    if column := _summed_column(node):
        return column
    match node:
        case ast.Constant(value=int() | float()):
            return node
        case ast.UnaryOp(op=ast.USub()):
            return ast.UnaryOp(node.op, _over_sums(node.operand))
        case ast.BinOp(op=ast.Div(), right=ast.Constant(value=0)):
            raise ExpressionError("this divides by zero, so it never has a value", help=_FORMS)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
            return ast.BinOp(_over_sums(node.left), node.op, _over_sums(node.right))
    part = ast.unparse(node)
    raise ExpressionError(f"`{part:.60}` is not the sum of a column", help=_FORMS, word=part)


def is_plain_ratio(formula: Formula) -> bool:
    """Tell whether the formula is one sum over another."""
    match formula.expression.tree:
        case ast.BinOp(left=ast.Name(), op=ast.Div(), right=ast.Name()):
            return formula.kind == "pooled"
    return False
