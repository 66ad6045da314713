"""Whether a function can be called as the plan will call it."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from . import lazy

_ASYNC_FLAGS = 0x80 | 0x200  # CO_COROUTINE and CO_ASYNC_GENERATOR


def is_async(function: object) -> bool:
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & _ASYNC_FLAGS)


def misfit(function: Any, positional: int, keywords: Sequence[str]) -> str | None:
    """Why the call would fail, with the function's parameters. None if it fits, or may."""
    if _plainly_fits(function, positional, keywords):
        return None
    inspect = lazy.inspect
    try:
        outer = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    checks = [(outer, outer.bind, keywords)]
    passes_on = any(each.kind is each.VAR_KEYWORD for each in outer.parameters.values())
    if passes_on and hasattr(function, "__wrapped__"):
        # A decorator may supply arguments of its own, so only unknown names count against it.
        inner = inspect.signature(function)
        passed = [name for name in keywords if name not in outer.parameters]
        checks.append((inner, inner.bind_partial, passed))
    for signature, bind, names in checks:
        try:
            bind(*[None] * positional, **dict.fromkeys(names))
        except TypeError as error:
            return f"{error} (its parameters: {', '.join(signature.parameters) or 'none'})"
    return None


def _plainly_fits(function: Any, positional: int, keywords: Sequence[str]) -> bool:
    """Settles the usual case without importing inspect, which takes a quarter of the start-up."""
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    if code.co_kwonlyargcount or code.co_posonlyargcount or len(names) < positional:
        return False
    required = names[positional : len(names) - len(function.__defaults__ or ())]
    return set(required) <= set(keywords) <= set(names[positional:]) and not vars(function)
