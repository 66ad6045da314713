"""The types of a plan's expressions, given its cases, and the scale that each number is on."""

from functools import cache
from typing import Any, Literal

from scaffolder.check.sites import dependencies, formula
from scaffolder.check.subject import Subject, shared
from scaffolder.experiment.columns import BUILT_IN
from scaffolder.plan.formulas import is_plain_ratio
from scaffolder.plan.inference import Inferred, Typing, typing_of
from scaffolder.plan.part import UnreadableError
from scaffolder.plan.sections.measure import Number

Scale = Literal["rate", "quantity", "unknown"]
"""A share of cases; a count, a time or a cost; or something that may or may not be a fraction."""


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


def scale(subject: Subject, number: Number) -> Scale:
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
