"""Operators that refuse to treat text as a number or a boolean, where Python would stay silent.

Compiled expressions call these, and a generated `columns.py` gets a copy of those that it needs,
or an import for the stock checks.
Functions keep to 88 columns, where a formatter with default settings leaves them alone.
"""

from typing import Any

from scaffolder.plan import text_checks

# No column's name starts with `_`, so a column called `matches` can stand beside the function.
_is_json = text_checks.is_json
_json = text_checks.parse_json
_matches = text_checks.matches

_FIX = "if a case's field is not text, declare it under `data.types`; or use int() or str()"


def _equal(left: Any, right: Any) -> bool:
    """Compare as `==` does, but raise where the types alone would make it false."""
    if left == right or None in (left, right):
        return bool(left == right)
    unlike = any(isinstance(left, t) != isinstance(right, t) for t in (str, set))
    if unlike or _spelled(left) == _spelled(right):
        raise TypeError(f"cannot compare {left!r:.40} with {right!r:.40}: {_FIX}")
    return False


def _spelled(value: Any) -> Any:
    """Turn numbers and booleans into text, which makes `[1]` and `["1"]` alike."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    if isinstance(value, set):
        return {str(_spelled(item)) for item in value}
    return str(value).lower() if isinstance(value, int | float) else value


def _among(item: Any, group: Any) -> bool:
    """Test as `in` does, with the same care as `_equal`."""
    if item in group:
        return True
    is_text = isinstance(item, str)
    if isinstance(group, str) or any(isinstance(x, str) == is_text for x in group):
        return False
    return any(_equal(item, each) for each in group)


def _items(value: Any) -> Any:
    """Refuse the text of a list, which would be searched letter by letter."""
    if isinstance(value, str) and value[:1] + value[-1:] == "[]":
        first = value[1:].lstrip()[0]
        if first in "\"']" or not value.strip("[]0123456789,.- "):
            raise TypeError(f"{value!r:.40} is text, not a list: {_FIX}")
    return value


def _members(value: Any) -> Any:
    """Refuse text as the members of a set, which would be its letters."""
    if isinstance(value, str):
        raise TypeError(f"{value!r:.40} is text, not a list: split() it; {_FIX}")
    return value


def _intersection(left: Any, right: Any) -> set[Any]:
    """Compute `&`, but raise where only their types keep two members apart."""
    left, right = set(left), set(right)
    if alike := _spelled(left - right) & _spelled(right - left):
        raise TypeError(f"{min(alike):.40} is text in only one of the sets: {_FIX}")
    return {each for each in left if each in right}


def _union(left: Any, right: Any) -> set[Any]:
    """Compute `|`, with the same care as `_intersection`."""
    _intersection(left, right)
    return {*left, *right}


def _number(value: Any) -> Any:
    """Refuse text as an operand of `*` or `%`, which would repeat or format it."""
    if not isinstance(value, int | float):
        raise TypeError(f"{value!r:.40} is not a number: {_FIX}")
    return value


def _flag(value: Any) -> Any:
    """Refuse text such as "false" as a condition, where it would count as true."""
    denials = {"false", "f", "no", "n", "off", "0"}
    if isinstance(value, str) and value.strip().lower() in denials:
        raise TypeError(f"the text {value!r} would count as true: compare it; {_FIX}")
    return value
