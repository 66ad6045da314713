"""Every expression in a plan: where it stands, what it depends on, and its type."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

from scaffolder import measures
from scaffolder.cases.labels import split_sees
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.errors import KeyPath
from scaffolder.measures import BUILT_IN, Computed
from scaffolder.plan.expressions import Expression, ExpressionError, parse
from scaffolder.plan.formulas import Formula, is_plain_ratio, parse_flag, parse_over, parse_value
from scaffolder.plan.inference import (
    Inferred,
    Typing,
    column_expressions,
    typing_of,
    with_dependencies,
)
from scaffolder.plan.measure_section import NumberSpec
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire_number
from scaffolder.row_functions import GIVEN, OF_THE_CASE

Role = Literal["column", "value", "where", "pin", "flag", "expect"]

_FLAGS = ("control", "synthetic", "withheld")
_KNOWN_BEFORE_A_RUN = frozenset(OF_THE_CASE)

_PARSERS: dict[Role, Callable[[str], Expression | str]] = {
    "column": parse,
    "value": lambda text: parse_value(text).expression,
    "where": parse,
    "pin": parse,
    "flag": parse_flag,
    "expect": partial(parse_over, "output"),
}

Scale = Literal["rate", "quantity", "unknown"]
"""A share of cases; a count, a time or a cost; or something that may or may not be a fraction."""


@dataclass(frozen=True)
class PlanExpression:
    """One expression, and its place in the plan."""

    at: KeyPath
    role: Role
    text: str
    expression: Expression


def all_expressions(context: CheckContext) -> list[PlanExpression]:
    """List every expression in the plan that parses."""
    return _parsed(context)[0]


def faults(context: CheckContext) -> dict[KeyPath, ExpressionError]:
    """Give the error of each expression that does not parse, by its place."""
    return _parsed(context)[1]


@once_per_check
def expressions(context: CheckContext) -> dict[str, Expression]:
    """Give the columns that are expressions, by name."""
    return column_expressions(context.plan.measure.columns)


def formula(number: NumberSpec) -> Formula:
    """Parse a number's `value`."""
    try:
        return parse_value(number.value)
    except ExpressionError as error:
        raise UnreadableError("value") from error


def row_filter(number: NumberSpec) -> Expression:
    """Parse a number's `where`. Without one, every row is selected."""
    try:
        return parse(number.where or "True")
    except ExpressionError as error:
        raise UnreadableError("where") from error


def wired(number: NumberSpec) -> measures.Number:
    """Build the number as a run would have it."""
    try:
        return wire_number("number", number)
    except ExpressionError as error:
        raise UnreadableError("number") from error


def directed(context: CheckContext, number: NumberSpec) -> measures.Number:
    """Build the number, and find its direction through the plan's columns."""
    names, parsed = dependencies(context, formula(number).expression), expressions(context)
    return wired(number).over([Computed(n, parsed[n].function) for n in names if n in parsed])


def dependencies(context: CheckContext, *readers: Expression) -> list[str]:
    """List every name that these expressions read, directly or through columns.

    Each comes after those that it reads. Raise `UnreadableError` for an unknown or broken column,
    or a cycle.
    """
    columns, parsed = context.plan.measure.columns, expressions(context)
    names = with_dependencies((name for reader in readers for name in reader.names), parsed)
    ready = set(GIVEN) - columns.keys()
    for name in names:
        if name in parsed:
            sound = ready.issuperset(parsed[name].names)
        else:
            sound = name in ready or (name in columns and columns[name].expr is None)
        if not sound:
            raise UnreadableError(name)
        ready.add(name)
    return names


def with_its_columns(context: CheckContext, reader: Expression) -> list[Expression]:
    """List the expression, then the expressions of the columns that it depends on."""
    parsed = expressions(context)
    return [reader, *(parsed[name] for name in dependencies(context, reader) if name in parsed)]


def needs_a_run(context: CheckContext, reader: Expression) -> list[str]:
    """List what it reads that only a run gives: the output, a scored column, time or cost."""
    known = _KNOWN_BEFORE_A_RUN | expressions(context).keys()
    return [name for name in dependencies(context, reader) if name not in known]


@once_per_check
def _parsed(context: CheckContext) -> tuple[list[PlanExpression], dict[KeyPath, ExpressionError]]:
    sound, broken = [], {}
    for at, role, text in _texts(context):
        try:
            if text and isinstance(expression := _PARSERS[role](text), Expression):
                sound.append(PlanExpression(at, role, text, expression))
        except ExpressionError as error:
            broken[at] = error
    return sound, broken


def _texts(context: CheckContext) -> Iterator[tuple[KeyPath, Role, str | None]]:
    plan = context.plan
    with suppress(UnreadableError):
        for name, column in plan.measure.columns.items():
            yield ("measure", "columns", name, "expr"), "column", column.readable("expr")
    with suppress(UnreadableError):
        for at, number in plan.measure.numbers().items():
            yield (*at, "value"), "value", number.readable("value")
            yield (*at, "where"), "where", number.readable("where")
    with suppress(UnreadableError):
        if must_pass := plan.measure.must_pass:
            yield ("measure", "must_pass", "value"), "where", must_pass.readable("value")
            yield ("measure", "must_pass", "where"), "pin", must_pass.readable("where")
    with suppress(UnreadableError):
        for flag in _FLAGS:
            yield ("data", flag), "flag", plan.data.readable(flag)
    with suppress(UnreadableError):
        yield ("credentials", "expect"), "expect", plan.credentials.expect


def row_values_seen(context: CheckContext) -> list[tuple[KeyPath, str]]:
    """List the names in `sees` that are a part of the output or of the trace, with their places."""
    found: list[tuple[KeyPath, str]] = []
    with suppress(UnreadableError):
        for name, column in context.plan.measure.columns.items():
            sees = column.readable("sees", [])
            of_row = split_sees(sees, context.cases.cases)[1] if sees else []
            at = ("measure", "columns", name, "sees")
            found += [((*at, n), each) for n, each in enumerate(sees) if each in of_row]
    return found


def field_values(context: CheckContext, field: str) -> list[Any]:
    """List the cases' values of this field, without blanks. Give none if they cannot be read."""

    def collect() -> list[Any]:
        try:
            values = (case.get(field) for case in context.cases.cases)
        except UnreadableError:
            return []
        return [value for value in values if value is not None and value != ""]

    found = context.outcome(("values", field), collect)
    return found if isinstance(found, list) else []


@once_per_check
def typing(context: CheckContext) -> Typing:
    """Infer the types of the plan's columns and of the cases' fields."""

    @cache
    def of_field(field: str) -> Inferred:
        types = set(map(type, field_values(context, field)))
        if types == {int, float}:
            return float
        return types.pop() if len(types) == 1 and types <= {bool, int, float, str} else None

    return typing_of(context.plan, of_field)


def scale(context: CheckContext, number: NumberSpec) -> Scale:
    """Tell whether a number is a rate or a quantity, which decides how thresholds are read."""
    value, types = formula(number), typing(context)
    dependencies(context, value.expression)  # Raises if one of its columns is broken.
    kind = types.of(value.expression.tree)
    names = value.expression.names
    if value.kind == "rate" and kind not in (bool, None):
        raise UnreadableError("the rate is over something else")
    column = context.plan.measure.columns.get(value.expression.python)
    is_share = kind is bool or (column and column.readable("compare"))
    if value.kind == "rate" or (value.kind == "mean" and is_share):
        return "rate"
    if kind is int or any(BUILT_IN.get(name) in (int, float) for name in names):
        return "quantity"
    over_booleans = all(types.columns.get(name) is bool for name in names)
    return "rate" if over_booleans and is_plain_ratio(value) else "unknown"
