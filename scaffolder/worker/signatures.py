"""What the user's functions take, found before any of them is called."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from . import lazy
from .paths import SCRATCH

_ASYNC_FLAGS = 0x80 | 0x200  # CO_COROUTINE and CO_ASYNC_GENERATOR


def is_async(function: object) -> bool:
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & _ASYNC_FLAGS)


def misfit(function: Any, positional: int, keywords: Sequence[str]) -> str | None:
    """Explain why a function cannot take these arguments. Return None if it can, or may."""
    if not callable(function):
        return "it is not a function"
    if _plainly_fits(function, positional, keywords):
        return None
    outer = signature_of(function, follow_wrapped=False)
    if outer and (problem := _refusal(outer, outer.bind, positional, keywords)):
        return problem
    own = outer.parameters if outer else {}
    passes_on = not outer or any(each.kind is each.VAR_KEYWORD for each in own.values())
    if passes_on and (inner := signature_of(function, follow_wrapped=True)):
        # A decorator may supply arguments of its own, so only unknown names count against it.
        passed = [name for name in keywords if name not in own]
        return _refusal(inner, inner.bind_partial, positional, passed)
    return None


def signature_of(function: Any, *, follow_wrapped: bool) -> Any:
    try:
        return lazy.inspect.signature(function, follow_wrapped=follow_wrapped)
    except (TypeError, ValueError):  # Some functions written in C have none.
        return None


def _refusal(signature: Any, bind: Any, positional: int, keywords: Sequence[str]) -> str | None:
    try:
        bind(*[None] * positional, **dict.fromkeys(keywords))
    except TypeError as error:
        return f"{error} (its parameters: {', '.join(signature.parameters) or 'none'})"
    return None


def _plainly_fits(function: Any, positional: int, keywords: Sequence[str]) -> bool:
    """Check the usual case without importing inspect, which takes a quarter of the start-up."""
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    if code.co_kwonlyargcount or code.co_posonlyargcount or len(names) < positional:
        return False
    required = names[positional : len(names) - len(function.__defaults__ or ())]
    return set(required) <= set(keywords) <= set(names[positional:]) and not vars(function)


def scratch_parameter(function: Any) -> list[str]:
    signature = signature_of(function, follow_wrapped=True)
    return [SCRATCH] if signature and SCRATCH in signature.parameters else []


def takes_trace(function: Any) -> bool:
    """Tell whether a scorer needs `trace` after its case and its output.

    One with a default is left alone: a DSPy metric's `trace=None` means something else.
    """
    signature = signature_of(function, follow_wrapped=True)
    later = list(signature.parameters.values())[2:] if signature else []
    return any(each.name == "trace" and each.default is each.empty for each in later)
