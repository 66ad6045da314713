"""Text in composed form (NFC), so that `é` is one letter however a file or a model spelled it.

Only what expressions and scorers are given is composed. Cases, outputs and source code stay as
they were written, and so do the cache keys and fingerprints that are made from them.
"""

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any
from unicodedata import normalize

import orjson


def composed(value: Any) -> Any:
    """Compose the text in a value, at any depth. What needs no change is not copied."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else normalize("NFC", value)
    if kind in (dict, list) and _is_ascii(value):
        return value
    if kind is dict:
        copy: Any = {composed(key): composed(item) for key, item in value.items()}
    elif kind in (list, tuple, frozenset):
        copy = kind(map(composed, value))
    elif kind is CodeType:
        copy = value.replace(co_consts=composed(value.co_consts))
    else:
        return value
    return value if copy == value else copy


def _is_ascii(data: Any) -> bool:
    """Settle the usual case without a walk in Python."""
    try:
        return orjson.dumps(data).isascii()
    except TypeError:
        return False


def composing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a row function that composes its arguments, as well as its own text."""
    inner = with_composed_literals(function)
    return lambda *arguments: inner(*map(composed, arguments))


def with_composed_literals(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a row function whose own text, as in `output == "é"`, matches composed values."""
    if not isinstance(function, FunctionType):
        return function
    if (code := composed(function.__code__)) is function.__code__:
        return function
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
