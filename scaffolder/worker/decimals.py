"""Decimals in outputs, kept exact from the app to the columns.

In JSON a decimal is a number with a capital E, such as `0.30E0`. Python never writes a float that
way, so the two can be told apart, and any other reader of JSON still finds the right number.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)


class ExactFloat(float):
    """A decimal as expressions get it: a float to all other code, with a decimal's arithmetic."""

    __slots__ = ("exact",)
    exact: Decimal

    def __new__(cls, number: str | Decimal) -> ExactFloat:
        self = super().__new__(cls, number)
        self.exact = Decimal(number)
        return self

    def __getnewargs__(self) -> tuple[Any]:
        return (self.exact,)

    def __repr__(self) -> str:
        return str(self.exact)

    def __format__(self, spec: str) -> str:
        return format(self.exact, spec)

    def __int__(self) -> int:
        return int(self.exact)


class ScorerDecimal(Decimal):
    """A decimal as scorers get it. Unlike a plain one, it equals `0.1` and can be added to it."""

    __slots__ = ()


def _exact(number: Any) -> Any:
    """Take a float as the digits that were typed for it, not as its binary value."""
    if isinstance(number, ExactFloat):
        return number.exact
    return Decimal(float.__repr__(number) if isinstance(number, float) else number)


def _method(kind: type, operation: Callable[..., Any], *, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        if not all(isinstance(each, (int, float, Decimal)) for each in operands):
            return NotImplemented
        result = operation(*map(_exact, reversed(operands) if reflected else operands))
        return kind(result) if isinstance(result, Decimal) else result

    return method


def _hash(number: Any) -> int:
    """Hash as the int or float that it equals, so that sets of them match."""
    exact = _exact(number)
    return hash(exact if exact == exact.to_integral_value() else float(exact))


def _add_arithmetic(kind: Any) -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        setattr(kind, f"__{name}__", _method(kind, getattr(operator, name)))
        setattr(kind, f"__r{name}__", _method(kind, getattr(operator, name), reflected=True))
    for name in ("eq", "ne", "lt", "le", "gt", "ge", "abs", "neg", "pos"):
        setattr(kind, f"__{name}__", _method(kind, getattr(operator, name)))
    kind.__round__ = _method(kind, lambda number, *places: round(number, *map(int, places)))
    kind.__hash__ = _hash


_add_arithmetic(ExactFloat)
_add_arithmetic(ScorerDecimal)


def loads(text: str, decimal: Callable[[str], object] = ExactFloat) -> Any:
    """Read JSON that `dumps` wrote."""
    # Most outputs are plain text.
    if text.count('"') == 2 and text[0] == text[-1] == '"' and "\\" not in text:
        return text[1:-1]
    if "E" not in text:
        return json.loads(text)
    return json.loads(text, parse_float=lambda x: decimal(x) if "E" in x else float(x))


def _marked(number: ExactFloat) -> str:
    text = str(number).upper()
    return text if "E" in text else f"{text}E0"


def dumps(
    data: Any, encoder: json.JSONEncoder = _COMPACT, spell: Callable[[ExactFloat], str] = _marked
) -> str:
    """Write JSON with every digit of its decimals. `spell=str` writes them for people to read."""

    def write(value: Any) -> str:
        if isinstance(value, dict):
            items = (encoder.encode(k) + encoder.key_separator + write(v) for k, v in value.items())
            return "{" + encoder.item_separator.join(items) + "}"
        if isinstance(value, (list, tuple)):
            return "[" + encoder.item_separator.join(map(write, value)) + "]"
        return spell(value) if isinstance(value, ExactFloat) else encoder.encode(value)

    return write(data) if holds(data, ExactFloat) else encoder.encode(data)


def holds(data: Any, kind: type) -> bool:
    """Tell whether a value of this kind is anywhere in nested dicts, lists and tuples."""
    waiting = [data]
    for value in waiting:
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, (list, tuple)):
            waiting += value
        elif isinstance(value, kind):
            return True
    return False
