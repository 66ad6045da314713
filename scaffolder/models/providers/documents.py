"""Look into a JSON document that may have any shape: a whole body, or one event of a stream."""

import json
from collections.abc import Container, Iterable
from typing import Any

import orjson

Document = dict[str, Any]

Facts = dict[str, Any]
"""Fields of `Request`, by name. One that is None is left as it was."""


def parse(text: bytes | str) -> Any:
    """Parse JSON, or raise ValueError."""
    try:
        return orjson.loads(text)
    except ValueError:  # Servers do send NaN and half of a surrogate pair, which orjson refuses.
        try:
            return json.loads(text)
        except RecursionError:
            raise ValueError("nested too deeply") from None


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def field(value: Any, *path: str) -> Any:
    """Get a nested field, or None if any step is missing or is no object."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def objects(value: Any, name: str) -> list[Document]:
    """Get the objects in a field that should hold a list."""
    items = field(value, name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def as_list(value: Any) -> list[Any]:
    """Read a field that holds one item or several."""
    return value if isinstance(value, list) else [] if value is None else [value]


def string(fields: Any, *names: str) -> str | None:
    """Find the first of these fields that holds some text."""
    for name in names:
        if isinstance(value := field(fields, name), str) and value:
            return value
    return None


def count(fields: Any, *names: str) -> int | None:
    """Find the first of these fields that holds a count. Cohere writes its counts as floats."""
    for name in names:
        if (value := amount(field(fields, name))) is not None:
            return int(value)
    return None


def amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def latest(documents: Iterable[Any], *path: str) -> Any:
    """Get a nested field from the last document in which it is not empty."""
    return next(filter(None, (field(each, *path) for each in reversed(list(documents)))), None)


def new_structures(fields: Document, known: Container[str]) -> list[str]:
    """Name the unknown fields that hold a list or an object, and so could hold a tool's call."""
    return [
        name
        for name, value in fields.items()
        if name not in known
        and isinstance(value, list | dict)
        and any(value.values() if isinstance(value, dict) else value)
    ]
