"""From a cell to the type that the plan declares for it."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from scaffolder.experiment.data import FieldType

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", ""), False),
}
_WHOLE = re.compile(r"([-+]?\d{1,20})(\.0{1,2})?")
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def parse_boolean(value: object) -> bool:
    """Read `TRUE`, `no`, `0` and their like. Nothing is false; anything else is a ValueError."""
    if value is None:
        return False
    if (found := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise ValueError("write true or false (or yes, no, 1, 0); an empty cell is false")
    return found


def _digits(value: object) -> str:
    return "" if value is None else str(value).strip().replace("\N{MINUS SIGN}", "-")


def _parse_int(value: object) -> int | None:
    if not (text := _digits(value)):
        return None
    # `3.0` is how a data frame saves a whole number; `3.000` may be three thousand.
    match = _WHOLE.fullmatch(text)
    if not match or not -(2**63) <= int(match[1]) < 2**64:
        if text.lstrip("+-").isdecimal():
            raise ValueError("it is over 64 bits: leave the field as text, and read it with int()")
        raise ValueError("write only digits, with no unit and no mark between thousands")
    return int(match[1])


def _parse_float(value: object) -> float | None:
    if not (text := _digits(value)):
        return None
    if not _DECIMAL.fullmatch(text) or math.isinf(float(text)):
        raise ValueError("write it like 1234.5: a decimal point, no unit, no thousands mark")
    return float(text)


def _parse_json(value: object) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value, parse_constant=lambda _: None) if value.strip() else None
    except (ValueError, RecursionError):
        raise ValueError('write JSON, with double quotes: ["a", "b"] or {"a": 1}') from None


PARSERS: dict[FieldType, tuple[str, Callable[[object], Any]]] = {
    "int": ("a whole number", _parse_int),
    "float": ("a number", _parse_float),
    "bool": ("true or false", parse_boolean),
    "json": ("JSON", _parse_json),
}
"""What each type is called, and its parser, whose ValueError says what to write."""
