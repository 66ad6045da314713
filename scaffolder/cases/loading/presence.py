"""Whether the files have the fields that the plan names."""

import re
from collections.abc import Sequence

from scaffolder.cases.fields import ABSENT, column, field_names, flatten, get_field
from scaffolder.cases.formats.records import Records
from scaffolder.cases.loading.roles import Role, naming_roles, roles
from scaffolder.cases.problems import Problems
from scaffolder.errors import Location, suggest
from scaffolder.experiment.data import Cases

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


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
    """An input may be empty. An id or a family may not."""
    for n, value in enumerate(column(records.rows, field, ABSENT)):
        if value is ABSENT or (is_name and value in ("", None)):
            message, help = f"this case has no `{field}`", "fill it in, or remove the case"
            problems.add("missing-field", message, records.at(n), help, cause=field)
        elif is_name and isinstance(value, dict | list):
            message, help = f"`{field}` holds several values", "give it one word or number"
            problems.add("bad-value", message, records.at(n), help, cause=field)
