"""Every expression in a plan: where it stands, what it is for, and what it depends on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from scaffolder.check.subject import Subject, shared
from scaffolder.errors import KeyPath
from scaffolder.experiment import measure
from scaffolder.experiment.columns import BUILT_IN, Computed
from scaffolder.plan.columns import column_expressions, reached
from scaffolder.plan.expressions import Expression, ExpressionError, parse
from scaffolder.plan.formulas import Formula, parse_flag, parse_over, parse_value
from scaffolder.plan.part import UnreadableError
from scaffolder.plan.sections.measure import Number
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


def formula(number: Number) -> Formula:
    try:
        return parse_value(number.value)
    except ExpressionError as error:
        raise UnreadableError("value") from error


def row_filter(number: Number) -> Expression:
    """Its `where`, which selects every row if there is none."""
    try:
        return parse(number.where or "True")
    except ExpressionError as error:
        raise UnreadableError("where") from error


def wired(number: Number) -> measure.Number:
    """Build the number as a run would have it."""
    try:
        return wire_number("number", number)
    except ExpressionError as error:
        raise UnreadableError("number") from error


def directed(subject: Subject, number: Number) -> measure.Number:
    """Build the number, and find its direction through the plan's columns."""
    names, parsed = dependencies(subject, formula(number).expression), expressions(subject)
    return wired(number).over([Computed(n, parsed[n].function) for n in names if n in parsed])


def dependencies(subject: Subject, *readers: Expression) -> list[str]:
    """Every name that these read through any columns, each after those that it reads.

    Unreadable if one of them is unknown, broken or part of a cycle.
    """
    columns, parsed = subject.plan.measure.columns, expressions(subject)
    names = reached((name for reader in readers for name in reader.names), parsed)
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
