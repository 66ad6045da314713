"""Records of real use, read as cases. Their text is never taken for a fixture's path."""

from collections.abc import Iterable
from pathlib import Path

from scaffolder.cases.case import Case
from scaffolder.cases.fields import field_names
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.loader import cases_from
from scaffolder.cases.loading.roles import known_fields
from scaffolder.cases.problems import Problems, raise_first
from scaffolder.errors import Location, ScaffoldError, suggest
from scaffolder.experiment.data import Cases


def read_traces(path: Path, spec: Cases, needed: Iterable[str]) -> Records:
    records = read_records(path, known_fields(spec))
    if not records.rows:
        raise ScaffoldError(f"{path} holds no traces", help="give it a row or a record for each")
    fields = list(field_names(records.rows))
    if missing := [field for field in needed if field not in fields]:
        raise ScaffoldError(
            f"the traces have no field {', '.join(f'`{field}`' for field in missing)}",
            help=suggest(missing[0], fields, "fields"),
            at=Location(path, records.header_line),
        )
    return records


def as_cases(traces: Records, spec: Cases) -> list[Case]:
    found = cases_from([traces], spec, None, Problems())
    raise_first(found.problems + found.deferred)
    return found.cases
