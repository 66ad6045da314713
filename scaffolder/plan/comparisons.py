"""Operators that refuse to treat text as a number or a boolean, where Python would stay silent.

Compiled expressions call these, and a generated `columns.py` gets a copy of those that it needs.
"""

from typing import Any

_FIX = "if a case's field is not text, declare it under `data.types`; or use int() or str()"


def _equal(left: Any, right: Any) -> bool:
    """`==`, except that text against a number, a boolean or a list is an error, not false."""
    if isinstance(left, str) != isinstance(right, str) and None not in (left, right):
        raise TypeError(f"cannot compare {left!r:.40} with {right!r:.40}: {_FIX}")
    return bool(left == right)


def _among(item: Any, group: Any) -> bool:
    """`in`, with the same care as `==`."""
    if item in group:
        return True
    if isinstance(group, str) or any(isinstance(x, str) == isinstance(item, str) for x in group):
        return False
    return any(_equal(item, each) for each in group)


def _number(value: Any) -> Any:
    """An operand of `*` or `%`, which would repeat or format text."""
    if not isinstance(value, int | float):
        raise TypeError(f"{value!r:.40} is not a number: {_FIX}")
    return value


def _flag(value: Any) -> Any:
    """A field used as a condition, where the text "false" would count as true."""
    if isinstance(value, str) and value.strip().lower() in {"false", "f", "no", "n", "off", "0"}:
        raise TypeError(f"the text {value!r} would count as true: compare it; {_FIX}")
    return value
