"""Reads the objects of other libraries, such as a model or an array, without importing any."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property, partial
from types import ModuleType
from typing import Any

from .decimals import holds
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
