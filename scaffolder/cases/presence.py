"""Whether the files have the fields that the plan names."""

from collections.abc import Sequence

from scaffolder.cases.fields import ABSENT, column, field_names
from scaffolder.cases.problems import Problems
from scaffolder.cases.records import Records
from scaffolder.cases.roles import Role, naming_roles, roles
from scaffolder.errors import Location, suggest
from scaffolder.experiment.data import Cases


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


def _check_rows(records: Records, field: str, problems: Problems, *, is_name: bool) -> None:
    """An input may be empty, which is a case worth testing. An id or a family may not."""
    for n, value in enumerate(column(records.rows, field, ABSENT)):
        if value is ABSENT or (is_name and value in ("", None)):
            message, help = f"this case has no `{field}`", "fill it in, or remove the case"
            problems.add("missing-field", message, records.at(n), help, cause=field)
        elif is_name and isinstance(value, dict | list):
            message, help = f"`{field}` holds several values", "give it one word or number"
            problems.add("bad-value", message, records.at(n), help, cause=field)
