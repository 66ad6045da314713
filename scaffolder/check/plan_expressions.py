"""Every expression in a plan: where it stands, what it depends on, and its type."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

from scaffolder import experiment
from scaffolder.check.subject import Subject, shared
from scaffolder.errors import KeyPath
from scaffolder.experiment import BUILT_IN, Computed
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

Role = Literal["column", "value", "where", "flag", "expect"]

_FLAGS = ("control", "synthetic", "withheld")
_KNOWN_BEFORE_A_RUN = frozenset({"case", "control", "synthetic"})

_PARSERS: dict[Role, Callable[[str], Expression | str]] = {
    "column": parse,
    "value": lambda text: parse_value(text).expression,
    "where": parse,
    "flag": parse_flag,
    "expect": partial(parse_over, "output"),
}

Scale = Literal["rate", "quantity", "unknown"]
"""A share of cases; a count, a time or a cost; or something that may or may not be a fraction."""


@dataclass(frozen=True)
class Site:
    """One expression, and its place in the plan."""

    at: KeyPath
    role: Role
    text: str
    expression: Expression


def sites(subject: Subject) -> list[Site]:
    """The expressions that parse."""
    return _parsed(subject)[0]


def faults(subject: Subject) -> dict[KeyPath, ExpressionError]:
    """What is wrong with each expression that does not parse."""
    return _parsed(subject)[1]


@shared
def expressions(subject: Subject) -> dict[str, Expression]:
    """The columns that are expressions, by name."""
    return column_expressions(subject.plan.measure.columns)


def formula(number: NumberSpec) -> Formula:
    try:
        return parse_value(number.value)
    except ExpressionError as error:
        raise UnreadableError("value") from error


def row_filter(number: NumberSpec) -> Expression:
    """Its `where`, which selects every row if there is none."""
    try:
        return parse(number.where or "True")
    except ExpressionError as error:
        raise UnreadableError("where") from error


def wired(number: NumberSpec) -> experiment.Number:
    """Build the number as a run would have it."""
    try:
        return wire_number("number", number)
    except ExpressionError as error:
        raise UnreadableError("number") from error


def directed(subject: Subject, number: NumberSpec) -> experiment.Number:
    """Build the number, and find its direction through the plan's columns."""
    names, parsed = dependencies(subject, formula(number).expression), expressions(subject)
    return wired(number).over([Computed(n, parsed[n].function) for n in names if n in parsed])


def dependencies(subject: Subject, *readers: Expression) -> list[str]:
    """Every name that these read through any columns, each after those that it reads.

    Unreadable if one of them is unknown, broken or part of a cycle.
    """
    columns, parsed = subject.plan.measure.columns, expressions(subject)
    names = with_dependencies((name for reader in readers for name in reader.names), parsed)
    ready = {"case", "output", *BUILT_IN}
    for name in names:
        if name in parsed:
            sound = ready.issuperset(parsed[name].names)
        else:
            sound = name in ready or (name in columns and columns[name].expr is None)
        if not sound:
            raise UnreadableError(name)
        ready.add(name)
    return names


def with_its_columns(subject: Subject, reader: Expression) -> list[Expression]:
    """The expression, then those of the columns that it depends on."""
    parsed = expressions(subject)
    return [reader, *(parsed[name] for name in dependencies(subject, reader) if name in parsed)]


def needs_a_run(subject: Subject, reader: Expression) -> list[str]:
    """What it reads that only a run can give: the output, a scored column, a time or a cost."""
    known = _KNOWN_BEFORE_A_RUN | expressions(subject).keys()
    return [name for name in dependencies(subject, reader) if name not in known]


@shared
def _parsed(subject: Subject) -> tuple[list[Site], dict[KeyPath, ExpressionError]]:
    sound, broken = [], {}
    for at, role, text in _texts(subject):
        try:
            if text and isinstance(expression := _PARSERS[role](text), Expression):
                sound.append(Site(at, role, text, expression))
        except ExpressionError as error:
            broken[at] = error
    return sound, broken


def _texts(subject: Subject) -> Iterator[tuple[KeyPath, Role, str | None]]:
    plan = subject.plan
    with suppress(UnreadableError):
        for name, column in plan.measure.columns.items():
            yield ("measure", "columns", name, "expr"), "column", column.readable("expr")
    with suppress(UnreadableError):
        for at, number in plan.measure.numbers().items():
            yield (*at, "value"), "value", number.readable("value")
            yield (*at, "where"), "where", number.readable("where")
    with suppress(UnreadableError):
        for flag in _FLAGS:
            yield ("data", flag), "flag", plan.data.readable(flag)
    with suppress(UnreadableError):
        yield ("credentials", "expect"), "expect", plan.credentials.expect


def field_values(subject: Subject, field: str) -> list[Any]:
    """What the cases hold in this field, less the blanks. Empty if they cannot be read."""

    def collect() -> list[Any]:
        try:
            values = (case.get(field) for case in subject.cases.cases)
        except UnreadableError:
            return []
        return [value for value in values if value is not None and value != ""]

    found = subject.outcome(("values", field), collect)
    return found if isinstance(found, list) else []


@shared
def typing(subject: Subject) -> Typing:
    @cache
    def of_field(field: str) -> Inferred:
        types = set(map(type, field_values(subject, field)))
        if types == {int, float}:
            return float
        return types.pop() if len(types) == 1 and types <= {bool, int, float, str} else None

    return typing_of(subject.plan, of_field)


def scale(subject: Subject, number: NumberSpec) -> Scale:
    value, types = formula(number), typing(subject)
    dependencies(subject, value.expression)  # Raises if one of its columns is broken.
    kind = types.of(value.expression.tree)
    names = value.expression.names
    if value.kind == "rate" and kind not in (bool, None):
        raise UnreadableError("the rate is over something else")
    if value.kind == "rate" or (value.kind == "mean" and kind is bool):
        return "rate"
    if kind is int or any(BUILT_IN.get(name) in (int, float) for name in names):
        return "quantity"
    over_booleans = all(types.columns.get(name) is bool for name in names)
    return "rate" if over_booleans and is_plain_ratio(value) else "unknown"
