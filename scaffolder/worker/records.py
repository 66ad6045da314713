"""What a scorer is given for a case, an output or a trace: dicts whose keys are attributes too."""

from __future__ import annotations

from functools import cache
from typing import Any


class Record(dict):  # type: ignore[type-arg]
    """A dict whose keys are attributes too. A key wins over a method of the same name."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__"):
            return dict.__getattribute__(self, name)
        if name in self:
            value = self[name]
            return _also_method(value, self, name) if hasattr(dict, name) else value
        if hasattr(dict, name):
            return dict.__getattribute__(self, name)
        raise AttributeError(_no_such_field(self, name))

    def __missing__(self, key: object) -> Any:
        raise KeyError(_no_such_field(self, key))


class CaseRecord(Record):
    """A record whose fields are found in any letter case, like a case file's headers."""

    __slots__ = ()

    def __missing__(self, key: object) -> Any:
        known = _respelt(self, key)
        return Record.__missing__(self, key) if known is None else self[known]

    def __contains__(self, key: object) -> bool:
        return dict.__contains__(self, key) or _respelt(self, key) is not None

    def get(self, key: object, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def watched(fields: Record, read: set[object]) -> Record:
    """Make a record that adds the name of each field that is asked for to `read`."""

    class Watched(Record):
        __slots__ = ()

        def __getitem__(self, key: object) -> Any:
            read.add(key)
            return dict.__getitem__(self, key)

        def get(self, key: object, default: Any = None) -> Any:
            read.add(key)
            return dict.get(self, key, default)

        def __reduce__(self) -> Any:
            return Record, (dict(self),)  # A local class cannot be pickled.

    return Watched(fields)


def partial_trace(fields: Record, why: str) -> Record:
    """Make a trace that raises for a field which it lacks, even through `get`."""

    class PartialTrace(Record):
        __slots__ = ()

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"`trace.{name}` is unknown: {why}")

        def __missing__(self, key: object) -> Any:
            raise LookupError(f"`trace.{key}` is unknown: {why}")

        def get(self, key: object, default: Any = None) -> Any:
            return self[key]

    return PartialTrace(fields)


def wrap(value: Any, kind: type[Record]) -> Any:
    if type(value) is dict:
        return kind({key: wrap(item, kind) for key, item in value.items()})
    if type(value) is list:
        return [wrap(item, kind) for item in value]
    return value


def _respelt(record: Record, key: object) -> str | None:
    matches = [known for known in record if str(known).casefold() == str(key).casefold()]
    return matches[0] if len(matches) == 1 else None


def _no_such_field(record: Record, key: object) -> str:
    return f"no field `{key}`; the fields are: {', '.join(map(str, record)) or 'none'}"


def _also_method(value: Any, record: Record, name: str) -> Any:
    """Make a value callable too: `json.dumps` calls `record.items()`, even beside that key."""
    if value is None or isinstance(value, bool):
        return value
    kind: type = type(value)
    both = _callable_kind(kind)(dict.items(value) if isinstance(value, dict) else value)
    both.__method__ = dict.__getattribute__(record, name)
    return both


@cache
def _callable_kind(kind: type) -> Any:
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.__method__(*arguments, **keywords)

    return type(kind.__name__, (kind,), {"__call__": call})
