"""Sends a function's calls elsewhere by changing its code.

It stays the same object, so this holds for every import, registry and decorator that has it.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

_MARK = "the handler"
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
_FORMS = {
    0: ("def", "return CALL"),
    _GENERATOR: ("def", "yield from CALL"),
    _COROUTINE: ("async def", "return await CALL"),
    _ASYNC_GENERATOR: ("async def", "async for item in CALL: yield item"),
}


def is_async(function: FunctionType) -> bool:
    return bool(function.__code__.co_flags & (_COROUTINE | _ASYNC_GENERATOR))


def is_generator(function: FunctionType) -> bool:
    return bool(function.__code__.co_flags & (_GENERATOR | _ASYNC_GENERATOR))


def copy_of(function: FunctionType) -> FunctionType:
    code, defaults = function.__code__, function.__defaults__
    copy = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__"):
        setattr(copy, name, getattr(function, name))
    try:
        copy.__annotations__ = function.__annotations__
    except NameError:  # Since Python 3.14 they are worked out when they are first read.
        copy.__annotate__ = function.__annotate__  # type: ignore[attr-defined]
    vars(copy).update(vars(function))
    return copy


def divert(function: FunctionType, original: FunctionType, handler: Callable[..., Any]) -> None:
    """Have `function` pass each call to `handler`. `original`, its copy, gives its signature."""
    code = function.__code__
    keyword, body = _FORMS[code.co_flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR)]
    # New code must have as many free variables as the function has cells, and can reach the
    # handler only as a constant, since its globals are the app's.
    cells = ", ".join(code.co_freevars)
    source = (
        f"def outer({cells}):\n"
        f" {keyword} diverted(*args_, **keywords_):\n"
        f"  {f'nonlocal {cells}' if cells else 'pass'}\n"
        f"  {body.replace('CALL', f'{_MARK!r}.__call__(*args_, **keywords_)')}\n"
        " return diverted"
    )
    names: dict[str, Any] = {}
    exec(compile(source, "<prompts.tools>", "exec"), names)
    made = names["outer"](*code.co_freevars).__code__
    constants = tuple(handler if each == _MARK else each for each in made.co_consts)
    function.__code__ = made.replace(co_consts=constants, co_name=code.co_name)
    function.__wrapped__ = original  # type: ignore[attr-defined]
