"""`columns.py`: the plan's expressions as plain functions."""

import ast
import inspect
from dataclasses import dataclass, field
from typing import Any

from scaffolder.generate.layout import INDENT, Group, Item, escape, lay_out, literal
from scaffolder.generate.unparse import return_statement
from scaffolder.plan import comparisons
from scaffolder.plan.expressions import Expression
from scaffolder.plan.formulas import parse_value
from scaffolder.plan.inference import Inferred, Typing, typing_of
from scaffolder.plan.model import Plan

_TAKEN = frozenset({"Any", "TypeError", "dict", "isinstance", "list", "tuple"})
"""Names that `columns.py` needs, and that a plan allows for a column."""


@dataclass(frozen=True)
class Reference:
    """Stands in an experiment for a function of `columns.py`, so that it can be written out."""

    name: str

    def __call__(self, *values: Any) -> Any:
        raise TypeError(f"columns.{self.name} exists only in the generated project")


@dataclass
class Functions:
    """Collects the expressions that `wire` meets, each under a name of its own."""

    expressions: dict[str, Expression] = field(default_factory=dict)

    def link(self, name: str, expression: Expression) -> Reference:
        while name in self.expressions or name in _TAKEN:
            name += "_"
        self.expressions[name] = expression
        return Reference(name)

    def definitions(self, plan: Plan) -> list[str]:
        """Their source, then that of the helpers which they call."""
        formulas = (parse_value(number.value) for number in plan.measure.numbers().values())
        pooled = [formula.expression for formula in formulas if formula.kind == "pooled"]
        typing = typing_of(plan)
        own = [
            # A pooled formula is given arrays of sums, whatever the types of its columns.
            _define(name, each, None if each in pooled else typing)
            for name, each in self.expressions.items()
        ]
        return own + _helpers([each.python for each in self.expressions.values()])


def _define(name: str, expression: Expression, typing: Typing | None) -> str:
    columns, result = (typing.columns, typing.of(expression.tree)) if typing else ({}, None)
    parameters = [Item(f"{each}: {_annotation(columns.get(each))}") for each in expression.names]
    signature = Group(f"def {name}(", parameters, ")")
    header = lay_out(signature, after=f" -> {_annotation(result)}:")
    return "\n".join([*header, _docstring(expression.text), *return_statement(expression.python)])


def _annotation(inferred: Inferred) -> str:
    return inferred.__name__ if inferred else "Any"


def _docstring(text: str) -> str:
    lines = [escape(line.strip()).replace('"""', r"\"\"\"") for line in text.strip().split("\n")]
    return f'{INDENT}"""`' + f"\n{INDENT}".join(filter(None, lines)) + '`"""'


def _helpers(sources: list[str]) -> list[str]:
    """The definitions in `comparisons` that `sources` need, directly or through one another."""
    offered = {
        name: value for name, value in vars(comparisons).items() if not name.startswith("__")
    }
    needed: dict[str, str] = {}
    pending = list(sources)
    while pending:
        for node in ast.walk(ast.parse(pending.pop())):
            name = node.id if isinstance(node, ast.Name) else ""
            if name.startswith("_") and name not in needed:
                needed[name] = _source(name, offered[name])
                pending.append(needed[name])
    return [needed[name] for name in offered if name in needed]


def _source(name: str, value: Any) -> str:
    if isinstance(value, str):
        return f"{name} = {literal(value)}"
    return inspect.getsource(value).rstrip()
