"""Turns what the app returns into JSON text."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from io import IOBase
from types import ModuleType
from typing import Any

from .decimals import ExactFloat, dumps, holds
from .frameworks import reader_for

NO_FORM = object()

_AS_TEXT = {
    "collections.UserString",
    "ipaddress._IPAddressBase",
    "pathlib.PurePath",
    "pydantic._BaseMultiHostUrl",
    "pydantic._BaseUrl",
    "pydantic._SecretBase",
    "pydantic.SecretStr",
    "pydantic_core.Url",
    "uuid.UUID",
}
_MORE_THAN_ATTRIBUTES = (
    "__iter__",
    "__aiter__",
    "__getitem__",
    "__call__",
    "__await__",
    "__enter__",
)
_TIMES = {"datetime.date", "datetime.time", "datetime.timedelta"}
_lineages: dict[type, set[str]] = {}

MAX_SIZE = 16_000_000
"""Characters of JSON in one output."""
MAX_VALUES = 1_000_000
MAX_DEPTH = 100

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
_INFINITY = float("inf")


class UnusableOutputError(Exception):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"the output {problem}; use an adapter (`prompts.adapter`) that returns the part you"
            " need as plain data"
        )


class Score:
    """A scorer's result. Its NaN or infinity is kept, so that the error can name it."""

    def __init__(self, value: object) -> None:
        self.value = value


def to_json(output: object) -> str:
    converter = _Converter(keeps_nan=type(output) is Score)
    data = converter.data(output.value if type(output) is Score else output, 0)
    return _text(data, converter)


def _text(data: object, converter: _Converter) -> str:
    text = dumps(data) if converter.met_decimal else _encode(data)
    if len(text) > MAX_SIZE:
        raise _too_large()
    # Half of a surrogate pair could be neither stored nor printed.
    return text if text.isascii() else text.encode(errors="replace").decode()


def _too_large() -> UnusableOutputError:
    return UnusableOutputError(f"has over {MAX_SIZE:,} characters or {MAX_VALUES:,} values")


class Stream:
    """Joins chunks of text and lists others, converting each before the app can reuse it."""

    def __init__(self, converter: _Converter | None = None, depth: int = 0) -> None:
        self._converter = converter or _Converter()
        self._depth = depth
        self._chunks: list[Any] = []

    def add(self, chunk: object) -> None:
        if isinstance(chunk, bytes):  # A character may span two chunks.
            self._converter.spend(len(chunk))
            self._chunks.append(chunk)
        else:
            self._chunks.append(self._converter.data(chunk, self._depth + 1))

    def data(self, *, joins_text: bool = True) -> object:
        # The SDKs' text deltas are None at the start and the end of a reply.
        present = [chunk for chunk in self._chunks if chunk is not None]
        kinds = set(map(type, present))
        if joins_text and kinds <= {str}:
            return "".join(present)
        if kinds == {bytes}:
            return _decoded(b"".join(present))
        return [_decoded(chunk) if isinstance(chunk, bytes) else chunk for chunk in self._chunks]

    def json(self) -> str:
        return _text(self.data(), self._converter)


class _Converter:
    """Converts values to plain data, and counts them so that an endless output stops early."""

    __slots__ = ("_keeps_nan", "_size", "_values", "met_decimal")

    def __init__(self, *, keeps_nan: bool = False) -> None:
        self._keeps_nan = keeps_nan
        self.met_decimal = False
        self._size = self._values = 0

    def spend(self, characters: int) -> None:
        self._size += characters
        self._values += 1
        if self._size > MAX_SIZE or self._values > MAX_VALUES:
            raise _too_large()

    def data(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self.spend(len(value) if kind is str else 0)
        if kind is str or kind is int or kind is bool or value is None:
            return value
        if kind is float:
            return value if -_INFINITY < value < _INFINITY or self._keeps_nan else None
        if depth >= MAX_DEPTH:
            raise UnusableOutputError(f"contains itself, or is nested over {MAX_DEPTH} deep")
        if kind is dict:
            return self._mapping(value, depth + 1)
        if kind is list or kind is tuple:
            return [self.data(item, depth + 1) for item in value]
        return self._other(value, depth)

    def _mapping(self, mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        data = {
            key if type(key) is str else self._key(key, depth): self.data(item, depth)
            for key, item in mapping.items()
        }
        if len(data) < len(mapping):
            raise UnusableOutputError('has keys that are the same as text, such as 1 and "1"')
        return data

    def _key(self, key: object, depth: int) -> str:
        data = self.data(key, depth)
        if isinstance(data, (dict, list)):
            raise UnusableOutputError(f"has a {type(key).__name__} as a key")
        return data if isinstance(data, str) else dumps(data, spell=str)

    def _decimal(self, value: Decimal, depth: int) -> Any:
        if not value.is_finite():
            return self.data(float("nan" if value.is_nan() else value), depth)
        self.met_decimal = True
        return ExactFloat(value)

    def _other(self, value: Any, depth: int) -> Any:
        if isinstance(value, Enum):
            return self.data(value.value, depth)
        if isinstance(value, Decimal):
            return self._decimal(value, depth)
        if isinstance(value, (bytes, bytearray)):
            return self.data(_decoded(value), depth)
        if (simpler := _simplified(value)) is not NO_FORM:
            return self.data(simpler, depth)
        if isinstance(value, Mapping):
            return self._mapping(value, depth + 1)
        if isinstance(value, Set):
            return _sorted([self.data(item, depth + 1) for item in value])
        if isinstance(value, (Sequence, ValuesView)):
            return [self.data(item, depth + 1) for item in value]
        if _is_stream(value):
            is_text = isinstance(value, IOBase) or (depth == 0 and not _is_lazy_list(value))
            stream = Stream(self, depth)
            for chunk in value:
                stream.add(chunk)
            return stream.data(joins_text=is_text)
        kind = type(value)
        raise UnusableOutputError(
            f"holds a {kind.__module__}.{kind.__qualname__}, which has no form as data"
        )


def _simplified(value: object) -> object:
    try:
        scalar = scalar_of(value)
        return fields_of(value) if scalar is NO_FORM else scalar
    except Exception as error:
        kind = type(value).__name__
        raise UnusableOutputError(f"holds a {kind} whose fields cannot be read") from error


def _is_stream(value: object) -> bool:
    """Tell whether to read a value chunk by chunk. One with a length, like a data frame, is not."""
    kind = type(value)
    if hasattr(kind, "__await__"):
        return False
    return isinstance(value, Iterator) or (
        hasattr(kind, "__iter__") and not hasattr(kind, "__len__")
    )


def _is_lazy_list(value: Any) -> bool:
    """Tell `map(str.strip, tags)`, over items already in memory, from a reply that is arriving."""
    if type(value) in (map, filter):
        sources = value.__reduce__()[1][1:]
        return all(hasattr(each, "__length_hint__") or _is_lazy_list(each) for each in sources)
    # `iter(["Sorry."])` is how an app that streams gives a fixed reply.
    is_plain = type(value).__name__ in ("list_iterator", "tuple_iterator")
    return hasattr(value, "__length_hint__") and not is_plain


def _sorted(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=_encode)


def _decoded(raw: bytes | bytearray) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise UnusableOutputError("holds bytes that are not UTF-8 text") from None


def lineage_of(value: object) -> set[str]:
    """Name a value's classes as `package.Name`, which survives a move between private modules."""
    kind = type(value)
    if kind not in _lineages:
        if len(_lineages) > 1000:  # Some apps make a class for every call.
            _lineages.clear()
        _lineages[kind] = {
            f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__
        }
    return _lineages.get(kind) or lineage_of(value)


def scalar_of(value: Any) -> object:
    """Convert a number, an array, a date or a kind of text to built-in data; else NO_FORM."""
    lineage = lineage_of(value)
    if lineage & {"numpy.ndarray", "numpy.generic"}:
        return _from_numpy(value)
    for kind, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, kind):
            return exact(value)  # type: ignore[arg-type]
    if lineage & {"datetime.date", "datetime.time"}:
        return value.isoformat()
    if "datetime.timedelta" in lineage:
        return value.total_seconds()
    return str(value) if lineage & _AS_TEXT else NO_FORM


def _from_numpy(value: Any) -> object:
    if value.dtype.kind in "mM":  # In nanoseconds these would become bare integers.
        return value.astype(str).tolist()
    if value.dtype.kind != "f":
        return value.tolist()
    # By way of its digits, or a float32's 0.7 would widen to 0.699999988.
    return (value.astype(str) if value.dtype.itemsize < 8 else value).astype(float).tolist()


def _from_pydantic(dump: Callable[..., Any]) -> object:
    """Dump a model in pydantic's JSON form, which is what the app's own clients are sent."""
    native = dump()
    try:
        # A second dump would use up an iterator.
        written = NO_FORM if holds(native, Iterator) else dump(mode="json")
    except Exception:  # It holds something that pydantic cannot write, such as an array.
        written = NO_FORM
    return _merged(native, written)


def _merged(native: Any, written: Any = NO_FORM) -> Any:
    """Prefer the written form, but keep decimals as numbers and sets to be sorted."""
    if written is NO_FORM:
        if isinstance(native, dict):
            return {key: _merged(item) for key, item in native.items()}
        if type(native) in (list, tuple, set, frozenset):
            return type(native)(map(_merged, native))
        if isinstance(native, Iterator):
            return map(_merged, native)
        is_time = lineage_of(native) & _TIMES
        return sys.modules["pydantic_core"].to_jsonable_python(native) if is_time else native
    if isinstance(written, (dict, list)) and hasattr(native, "__len__"):
        if len(native) != len(written):
            return written
        if isinstance(native, dict) and isinstance(written, dict):
            return dict(zip(written, map(_merged, native.values(), written.values())))
        if isinstance(native, (list, tuple)) and isinstance(written, list):
            return list(map(_merged, native, written))
        if isinstance(native, (set, frozenset)):
            return _merged(native)
    return native if isinstance(native, Decimal) and written == str(native) else written


def fields_of(value: Any) -> object:
    """Return the fields of a record-like object; else NO_FORM."""
    kind, lineage = type(value), lineage_of(value)
    if read := reader_for(lineage):
        return read(value)
    if "pydantic.BaseModel" in lineage:
        return _model_fields(value)
    if hasattr(kind, "__pydantic_serializer__"):  # One of its dataclasses.
        return _from_pydantic(partial(kind.__pydantic_serializer__.to_python, value))
    if "dspy.Example" in lineage:
        return dict(value._store)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value))
    if hasattr(kind, "__dataclass_fields__"):
        declared = kind.__dataclass_fields__.values()
        names = [field.name for field in declared if field._field_type.name == "_FIELD"]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif not (names := _public_attributes(value)):
        return NO_FORM
    fields = {name: getattr(value, name, NO_FORM) for name in names}
    return {name: field for name, field in fields.items() if field is not NO_FORM}


def _model_fields(model: Any) -> object:
    if _holds_messages(model):
        return dict(model)
    if hasattr(type(model), "model_dump"):
        return _from_pydantic(model.model_dump)
    fields = model.dict()
    return fields.get("__root__", fields)


def _holds_messages(model: object) -> bool:
    """Tell whether a model is a graph's state, whose messages pydantic would dump with ids."""
    lists = (field for field in vars(model).values() if type(field) is list and field)
    return any(reader_for(lineage_of(field[-1])) for field in lists)


def _public_attributes(value: object) -> list[str]:
    kind = type(value)
    if isinstance(value, (BaseException, ModuleType)):
        return []
    if any(name in vars(base) for base in kind.__mro__ for name in _MORE_THAN_ATTRIBUTES):
        return []
    names = list(getattr(value, "__dict__", ()))
    for base in kind.__mro__:
        slots = vars(base).get("__slots__", ())
        names += [slots] if isinstance(slots, str) else slots
        names += [
            name
            for name, item in vars(base).items()
            if isinstance(item, (property, cached_property))
        ]
    return [name for name in names if not name.startswith("_")]
