"""Turns what the app returns into JSON text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from enum import Enum
from io import IOBase
from typing import Any

from .decimals import ExactFloat, dumps
from .objects import NO_FORM, fields_of, scalar_of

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
