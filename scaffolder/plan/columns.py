"""How a plan's columns depend on one another. Columns that cannot be read are passed over."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from scaffolder.experiment.columns import ColumnType
from scaffolder.plan.expressions import Expression, ExpressionError, parse
from scaffolder.plan.sections.measure import Column

TYPES: dict[str | None, ColumnType] = {"bool": bool, "int": int, "float": float, "text": str}


def column_expressions(columns: Mapping[str, Column]) -> dict[str, Expression]:
    """The columns that are sound expressions."""
    expressions = {}
    for name, column in columns.items():
        if text := column.readable("expr"):
            with suppress(ExpressionError):
                expressions[name] = parse(text)
    return expressions


def in_reading_order(columns: Mapping[str, Column]) -> list[str]:
    """In the plan's order, except that a column follows those that it reads."""
    return [name for name in reached(columns, column_expressions(columns)) if name in columns]


def reached(names: Iterable[str], expressions: Mapping[str, Expression]) -> list[str]:
    """These names and all that they read through any number of columns, each after what it reads.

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
