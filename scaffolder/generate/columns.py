"""`columns.py`: the plan's expressions as plain functions."""

import ast
import builtins
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from scaffolder.generate.layout import INDENT, Group, Item, escape, lay_out, literal
from scaffolder.generate.unparse import return_statement
from scaffolder.plan import comparisons
from scaffolder.plan.expressions import Expression

_TAKEN = frozenset({"Any", "isinstance", "TypeError"} | set(dir(builtins)))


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

    def definitions(self, types: Mapping[str, str]) -> list[str]:
        """Their source, then that of the helpers which they call."""
        own = [_define(name, each, types) for name, each in self.expressions.items()]
        return own + _helpers([each.python for each in self.expressions.values()])


def _define(name: str, expression: Expression, types: Mapping[str, str]) -> str:
    parameters = [Item(f"{each}: {types.get(each, 'Any')}") for each in expression.names]
    signature = Group(f"def {name}(", parameters, ")")
    header = lay_out(signature, after=f" -> {types.get(name, 'Any')}:")
    return "\n".join([*header, _docstring(expression.text), *return_statement(expression.python)])


def _docstring(text: str) -> str:
    lines = [escape(line.strip()).replace('"""', r"\"\"\"") for line in text.strip().split("\n")]
    return f'{INDENT}"""`' + f"\n{INDENT}".join(filter(None, lines)) + '`"""'


def _helpers(sources: list[str]) -> list[str]:
    """The definitions in `comparisons` that `sources` need, at first or second hand."""
    offered = {name: value for name, value in vars(comparisons).items() if name[:2] != "__"}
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
    # The original is formatted for longer lines than a project's default.
    return f"# fmt: off\n{inspect.getsource(value)}# fmt: on"
