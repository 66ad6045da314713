"""The fields that a plan names, and whether the case files have them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scaffolder.cases.case import ABSENT, column, field_names, flatten, get_field
from scaffolder.cases.formats.records import Records
from scaffolder.cases.problems import Problems
from scaffolder.errors import KeyPath, Location, suggest
from scaffolder.experiment import Cases, Flag, Splits

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


class Role(NamedTuple):
    field: str
    at: KeyPath
    in_every_case: bool = False


def roles(spec: Cases) -> Iterator[Role]:
    """List every field that the files must have, with the key that asks for it."""
    for parameter, field in spec.inputs.items():
        at = ("prompts", "conversation") if field == spec.goal else ("data", "inputs", parameter)
        yield Role(field, at, in_every_case=True)
    yield from naming_roles(spec)
    for key, fields in (("labels", spec.labels), ("slices", spec.slices)):
        yield from (Role(field, ("data", key, n)) for n, field in enumerate(fields))
    for name in ("control", "synthetic", "withheld"):
        if isinstance(flag := getattr(spec, name), str):
            yield Role(flag, ("data", name))
    yield from (Role(field, ("data", "types", field, "[key]")) for field in spec.types)


def naming_roles(spec: Cases) -> list[Role]:
    """List the fields whose values are names, and so are text whatever they look like."""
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
    """List the naming fields that the app does not see, and that may therefore be tidied."""
    return {role.field for role in naming_roles(spec)} - set(spec.inputs.values())


def flags(spec: Cases) -> dict[str, Flag | None]:
    return {
        "control": spec.control,
        "synthetic": spec.synthetic or "synthetic",
        "withheld": spec.withheld or "withheld",
    }


def known_fields(spec: Cases) -> list[str]:
    """List every field that the plan may read."""
    booleans = [flag for flag in flags(spec).values() if isinstance(flag, str)]
    return list(dict.fromkeys([*(role.field for role in roles(spec)), *spec.reads, *booleans]))


def check_presence(
    files: Sequence[Records], spec: Cases, problems: Problems, *, complete: bool
) -> list[str]:
    """Report what is missing, and return every field that there is.

    Unless the files are `complete`, a field that none has may be in one that could not be read.
    """
    names = [dict.fromkeys(field_names(records.rows)) for records in files]
    seen = {name: None for each in names for name in each}
    naming = {role.field for role in naming_roles(spec) if role.in_every_case}
    first_roles: dict[str, Role] = {}
    for role in roles(spec):
        first_roles.setdefault(role.field, role)
    for field, role in first_roles.items():
        if field not in seen:
            if files and (complete or role.in_every_case):
                message = f"no case has the field `{field}`"
                help = suggest(field, seen, "fields")
                problems.add("missing-field", message, role.at, help, cause=field)
        elif role.in_every_case:
            for records, own in zip(files, names, strict=True):
                if field in own:
                    _check_rows(records, field, problems, is_name=field in naming)
                else:
                    message = f"{records.path.name} has no field `{field}`"
                    at = Location(records.path, records.header_line)
                    help = suggest(field, own, "fields")
                    problems.add("missing-field", message, at, help, cause=field)
    return list(seen)


def drop_remarks(records: Records, spec: Cases, problems: Problems) -> None:
    """Report a table's rows that are notes or totals, which would otherwise be scored as cases.

    An empty input is a case worth testing, if its row says what should come of it, or
    has an id where the plan reads no answer.
    """
    inputs = [field for field in spec.inputs.values() if field in records.header]
    if not inputs or not records.rows:
        return
    named = [*spec.labels, *spec.reads, spec.control]
    answers = [field for field in records.header if field in named and field not in inputs]
    kept = [any(cells) for cells in zip(*(column(records.rows, f) for f in inputs), strict=True)]
    if not any(kept):
        help = "fill it in, or name another field under `data.inputs`"
        at = Location(records.path, records.header_line)
        problems.add("missing-field", f"`{inputs[0]}` is empty in every row", at, help, cause=at)
        return
    for n, row in enumerate(records.rows):
        kept[n] = kept[n] or any(get_field(row, field) for field in answers or [spec.id or ""])
    cells = list(flatten(records.rows[-1]).values())
    if not all(cells) and _TOTAL.fullmatch(next(filter(None, cells), "").strip()):
        kept[-1] = False
    for n in (n for n, is_case in enumerate(kept) if not is_case):
        message = "this row looks like a note or a total, not a case"
        help = f"remove it, or fill in `{(answers or inputs)[0]}` and its other cells"
        problems.add("missing-field", message, records.at(n), help)
    records.keep(kept)


def _check_rows(records: Records, field: str, problems: Problems, *, is_name: bool) -> None:
    """Report the cases that lack a field. An input may be empty; an id or a family may not."""
    for n, value in enumerate(column(records.rows, field, ABSENT)):
        if value is ABSENT or (is_name and value in ("", None)):
            message, help = f"this case has no `{field}`", "fill it in, or remove the case"
            problems.add("missing-field", message, records.at(n), help, cause=field)
        elif is_name and isinstance(value, dict | list):
            message, help = (
                f"`{field}` holds several values",
                "write one word or number in this field",
            )
            problems.add("bad-value", message, records.at(n), help, cause=field)
