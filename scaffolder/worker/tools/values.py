"""A listed function's arguments, results and exceptions, as the bodies of an exchange.

A response holds `result`, as data for people and columns, or `raised`. If that is not exactly the
value, `pickle` has it too.
"""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, get_type_hints

from ..objects import NO_FORM, lineage_of, scalar_of
from ..outputs import MAX_DEPTH, to_json

_CONTEXTS = re.compile(
    r"RunContext|ToolContext|ToolRuntime|RunnableConfig|CallbackManager|InjectedToolCallId"
)
"""The types of what frameworks pass to a tool. It holds ids that are new in every call."""
_SNAPSHOT = json.dumps(os.getcwd())[1:-1]
"""The folder in which this process started. Each arm has its own, and may pass paths in it."""
_SCALARS = (str, int, float, bool, type(None))


class _Reader:
    """Converts values to data, without using one up or running its properties."""

    def __init__(self) -> None:
        self.is_whole = True
        """False once it has met a stream or a table, whose content cannot be looked at."""
        self.objects: list[Any] = []
        """The class and the plain attributes of each object that is no data."""

    def data(self, value: Any, depth: int = 0) -> Any:
        if type(value) in _SCALARS:
            return value
        if depth >= MAX_DEPTH:
            raise RecursionError
        if isinstance(value, Mapping):
            return {str(key): self.data(each, depth + 1) for key, each in value.items()}
        if isinstance(value, (list, tuple, set, frozenset)):
            items = [self.data(each, depth + 1) for each in value]
            return items if isinstance(value, (list, tuple)) else sorted(items, key=repr)
        if isinstance(value, (bytes, bytearray)):
            return f"<{len(value)} bytes, {hashlib.sha256(value).hexdigest()[:16]}>"
        if (data := _record_as_data(value)) is not NO_FORM:
            return data
        self.is_whole &= not (isinstance(value, Iterator) or hasattr(type(value), "__array__"))
        return self.object(value)

    def object(self, value: Any) -> str:
        name = value.__name__ if isinstance(value, type) else type(value).__name__
        own = {} if isinstance(value, type) else getattr(value, "__dict__", {})
        self.objects.append([name, {key: x for key, x in own.items() if type(x) in _SCALARS}])
        return f"<{name}>"

    def data_or_name(self, value: Any) -> Any:
        try:
            return self.data(value)
        except Exception:  # It holds itself, or changes as it is read.
            self.is_whole = False
            return f"<{type(value).__name__}>"


class Arguments:
    """One call's arguments, by the names of their parameters."""

    def __init__(self, bound: Any) -> None:
        reader, signature, given = _Reader(), bound.signature, bound.arguments
        self._given: dict[str, Any] = {}
        defaults = {}
        for name, parameter in signature.parameters.items():
            value = given.get(name, parameter.default)
            if _CONTEXTS.search(" ".join([str(parameter.annotation), *lineage_of(value)])):
                continue
            if name in ("self", "cls"):
                reader.object(value)
            elif name in given:
                is_spread = parameter.kind is parameter.VAR_KEYWORD
                self._given.update(value if is_spread else {name: value})
            elif type(value) in _SCALARS:
                defaults[name] = value
        self.text = self._written(reader)
        self.are_readable = reader.is_whole
        self.settings = _portable([defaults, reader.objects])
        """What else may shape the result: defaults, and the plain attributes of objects."""

    @property
    def have_changed(self) -> bool:
        return self._written(_Reader()) != self.text

    def _written(self, reader: _Reader) -> str:
        return _portable({name: reader.data_or_name(x) for name, x in self._given.items()})


def _portable(data: Any) -> str:
    return json.dumps(data).replace(_SNAPSHOT, ".")


def _record_as_data(value: Any) -> Any:
    """Convert what is data by its type, such as a date, an enum, a dataclass or a model."""
    with suppress(Exception):
        is_record = hasattr(type(value), "__dataclass_fields__") or isinstance(value, Enum)
        is_record = is_record or bool(lineage_of(value) & {"pydantic.BaseModel", "decimal.Decimal"})
        if is_record or scalar_of(value) is not NO_FORM:
            return json.loads(to_json(value))
    return NO_FORM


def shown(result: Any) -> dict[str, Any]:
    """Describe a result for the trace."""
    return {"result": _Reader().data_or_name(result)}


def kept(result: Any) -> dict[str, Any]:
    """Describe a result so that it can be given again. Raise if it cannot."""
    return shown(result) if _is_plain(result) else {**shown(result), "pickle": _pickled(result)}


def described(error: Exception, *, is_kept: bool) -> dict[str, Any]:
    """Describe an exception. Its class may not take its own `args`, so it is kept in parts."""
    facts = {"raised": f"{type(error).__name__}: {error}"}
    for attributes in (vars(error), {}) if is_kept else ():
        with suppress(Exception):
            return {**facts, "pickle": _pickled((type(error), error.args, attributes))}
    return facts


def restored(body: dict[str, Any]) -> tuple[Any, Exception | None]:
    """Return the result and the exception that a response holds."""
    exact: Any = pickle.loads(body["pickle"].encode("latin-1")) if "pickle" in body else None
    if "raised" not in body:
        return (exact if "pickle" in body else body["result"]), None
    if exact is None:
        return None, ConnectionError(body["raised"].partition(": ")[2])
    kind, args, attributes = exact
    error = kind.__new__(kind, *args)
    error.args = args
    vars(error).update(attributes)
    return None, error


def as_declared(value: Any, function: Any) -> Any:
    """Make the model or the dataclass that a function returns, from a mapping in the plan."""
    with suppress(Exception):
        kind = get_type_hints(function)["return"]
        if hasattr(kind, "model_validate"):
            return kind.model_validate(value)
        if hasattr(kind, "__dataclass_fields__"):
            return kind(**value)
    return value


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) is dict and all(type(key) is str for key in value):
        value = list(value.values())
    if type(value) is list:
        return depth < MAX_DEPTH and all(_is_plain(each, depth + 1) for each in value)
    return type(value) in _SCALARS


def _pickled(value: Any) -> str:
    # As Latin-1 its texts stay texts, so the host can find a key in them and remove it.
    return pickle.dumps(value, protocol=4).decode("latin-1")
