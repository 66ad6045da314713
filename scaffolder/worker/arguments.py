"""Builds the arguments of the app's function from a case, as its annotations ask.

Text where a list or a number is declared is refused: the app would count its letters or repeat it,
and give a believable wrong answer.
"""

from __future__ import annotations

from collections import abc
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

Inputs = dict[str, Any]

_COLLECTIONS = (list, tuple, set, frozenset, abc.Collection)


class InputTypeError(TypeError):
    """An input is not what its parameter declares."""


def argument_builder(function: Any, names: Sequence[str]) -> Callable[[Inputs], Inputs]:
    """Return the step from a case's inputs to this function's keyword arguments."""
    hints = {name: hint for name, hint in _hints(function, names).items() if hint is not str}
    if not hints:
        return lambda inputs: inputs
    return lambda inputs: {
        name: _argument(name, hints[name], value) if name in hints else value
        for name, value in inputs.items()
    }


def declares_text(function: Any, name: str) -> bool:
    """Tell whether a parameter is annotated as `str`, alone or in a list or a union."""

    def holds_text(hint: Any) -> bool:
        return hint is str or any(map(holds_text, get_args(hint)))

    return holds_text(_hints(function, [name]).get(name))


def _hints(function: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Resolve annotations one by one, since some name what only a type checker imports."""
    function = _declaring(function)
    hints = {}
    for name, annotation in getattr(function, "__annotations__", {}).items():
        if names is None or name in names:
            with suppress(Exception):
                alone: Any = SimpleNamespace(__annotations__={name: annotation})
                hints.update(get_type_hints(alone, function.__globals__))
    return hints


def _declaring(function: Any) -> Any:
    """Find the plain function behind decorators, methods and classes, or None."""
    for _ in range(20):
        if isinstance(function, type):
            function = function.__init__  # type: ignore[misc]
        elif isinstance(function, MethodType):
            function = function.__func__
        elif isinstance(function, partial):
            function = function.func
        elif "raw_function" in (own := getattr(function, "__dict__", {})):
            break  # pydantic's `validate_call` converts the arguments itself.
        elif "__wrapped__" in own:
            function = own["__wrapped__"]
        elif isinstance(function, FunctionType):
            return function
        elif isinstance(call := type(function).__call__, FunctionType):
            function = call
        else:
            break
    return None


def _argument(name: str, hint: Any, value: Any) -> Any:
    needed = [_type_to_declare(each) for each in _members(hint)]
    if isinstance(value, str) and needed and all(needed):
        raise InputTypeError(
            f"the parameter `{name}` is not declared as text, and the case gives the text"
            f" {value!r:.40}: declare its field as `{needed[0]}` under `data.types`"
        )
    try:
        return _built(hint, value)
    except Exception as error:
        raise InputTypeError(
            f"the case's {value!r:.40} does not fit the parameter `{name}`: {error}"
        ) from None


def _members(hint: Any) -> list[Any]:
    """List the types that a hint allows, other than None."""
    origin = get_origin(hint)
    if origin is Union or getattr(origin, "__name__", "") == "UnionType":
        return [member for each in get_args(hint) for member in _members(each)]
    if origin is Literal:
        return [type(each) for each in get_args(hint) if each is not None]
    if origin is None and not isinstance(hint, type):
        for target in ("__supertype__", "__value__"):  # A NewType, or a `type` statement.
            if hasattr(hint, target):
                return _members(getattr(hint, target))
    return [] if hint is type(None) else [hint]


def _type_to_declare(hint: Any) -> str | None:
    """Name the entry of `data.types` that gives this type. None if text will do, or may."""
    kind = get_origin(hint) or hint
    if kind in (int, float, bool):
        return str(kind.__name__)
    if not isinstance(kind, type) or issubclass(kind, (str, bytes, bytearray, Enum)):
        return None
    is_data = kind is abc.Iterable or issubclass(kind, _COLLECTIONS) or _is_record(kind)
    return "json" if is_data else None


def _is_record(kind: type) -> bool:
    return hasattr(kind, "__dataclass_fields__") or _validator(kind) is not None


def _validator(kind: type) -> Any:
    return getattr(kind, "model_validate", None) or getattr(kind, "parse_obj", None)


def _built(hint: Any, value: Any) -> Any:
    """Make what JSON has no form for: models, dataclasses, enums, decimals, dates and sets."""
    members = _members(hint)
    if value is None or len(members) != 1:
        return value
    kind, inner = get_origin(members[0]) or members[0], get_args(members[0])
    if not isinstance(kind, type):
        return value
    if validate := _validator(kind):
        return validate(value)
    if isinstance(value, dict):
        if hasattr(kind, "__dataclass_fields__"):
            hints = _field_hints(kind)
            return kind(**{key: _built(hints.get(key), item) for key, item in value.items()})
        return {k: _built(inner[1], v) for k, v in value.items()} if len(inner) == 2 else value
    if isinstance(value, list):
        items = [_built(inner[0], item) for item in value] if len(inner) == 1 else value
        return kind(items) if kind in (tuple, set, frozenset) else items
    return _scalar(kind, value)


def _field_hints(kind: type) -> dict[str, Any]:
    try:
        return get_type_hints(kind)
    except Exception:
        return {}


def _scalar(kind: Any, value: Any) -> Any:
    if issubclass(kind, Enum):
        named = [each for each in kind if str(value) in (str(each.value), each.name)]
        return named[0] if len(named) == 1 else kind(value)
    if kind is Decimal:
        return Decimal(str(value)) if value != "" else None
    if kind.__module__ == "datetime" and hasattr(kind, "fromisoformat") and isinstance(value, str):
        return kind.fromisoformat(value.replace("Z", "+00:00")) if value else None
    return value
