"""The fields that a plan names, by the part that each plays."""

from collections.abc import Iterator
from typing import NamedTuple

from scaffolder.errors import KeyPath
from scaffolder.experiment.data import Cases, Flag, Splits


class Role(NamedTuple):
    field: str
    at: KeyPath
    in_every_case: bool = False


def roles(spec: Cases) -> Iterator[Role]:
    """Every field that the files must have, with the key that asks for it."""
    for parameter, field in spec.inputs.items():
        yield Role(field, ("data", "inputs", parameter), in_every_case=True)
    yield from naming_roles(spec)
    for key, fields in (("labels", spec.labels), ("slices", spec.slices)):
        yield from (Role(field, ("data", key, n)) for n, field in enumerate(fields))
    for name in ("control", "synthetic", "withheld"):
        if isinstance(flag := getattr(spec, name), str):
            yield Role(flag, ("data", name))
    yield from (Role(field, ("data", "types", field, "[key]")) for field in spec.types)


def naming_roles(spec: Cases) -> list[Role]:
    """The fields whose values are names, and so are text whatever they look like."""
    splits = spec.splits or Splits()
    named: list[tuple[str | None, KeyPath, bool]] = [
        (spec.id, ("data", "id"), True),
        (splits.by, ("data", "splits", "by"), True),
        (splits.field, ("data", "splits", "field"), True),
        (None if spec.resample == "case" else spec.resample, ("measure", "resample"), True),
        (spec.category, ("data", "category"), False),
    ]
    return [Role(field, at, always) for field, at, always in named if field]


def naming_fields(spec: Cases) -> set[str]:
    """Those of them that the app does not see, so that they may be tidied."""
    return {role.field for role in naming_roles(spec)} - set(spec.inputs.values())


def flags(spec: Cases) -> dict[str, Flag | None]:
    return {
        "control": spec.control,
        "synthetic": spec.synthetic or "synthetic",
        "withheld": spec.withheld or "withheld",
    }


def known_fields(spec: Cases) -> list[str]:
    """Every field that the plan may read."""
    booleans = [flag for flag in flags(spec).values() if isinstance(flag, str)]
    return list(dict.fromkeys([*(role.field for role in roles(spec)), *spec.reads, *booleans]))
