"""The one way from a plan's case files to cases, for the checker and for runs alike."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.fields import ABSENT, column, put_field
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.loading.fixtures import Fixtures
from scaffolder.cases.loading.identity import identify
from scaffolder.cases.loading.preparing import prepare
from scaffolder.cases.loading.presence import check_presence, drop_remarks
from scaffolder.cases.loading.roles import flags, known_fields
from scaffolder.cases.problems import Problems, UnreadableFileError, raise_first
from scaffolder.cases.splits import assign_splits
from scaffolder.cases.unicode import composing
from scaffolder.errors import Problem, suggest
from scaffolder.experiment.data import Cases
from scaffolder.phrases import quoted


@dataclass(frozen=True)
class CaseSet:
    """With `problems`, cases may be missing or hold stand-in values: do not draw conclusions."""

    cases: list[Case]
    """Sorted by id. Every split is here, and the withheld cases too."""
    fields: list[str]
    """Every dotted field that any case has, parents included."""
    problems: list[Problem]
    fixtures_used: set[Path]
    """The files that cases read, as absolute paths with links followed."""
    deferred: list[Problem]
    """Tests that need a field that no file has. The checker reports that at the expression."""


def load_cases(spec: Cases, folder: Path) -> list[Case]:
    """The cases, or a ScaffoldError for the first thing that is wrong with them."""
    found = read_cases(spec, folder)
    raise_first(found.problems + found.deferred)
    return found.cases


def read_cases(spec: Cases, folder: Path) -> CaseSet:
    """Read the cases, whatever is in the files. Faults are collected, never raised."""
    problems = Problems()
    files = list(_read_files(spec, folder, problems))
    return cases_from(files, spec, folder, problems)


def cases_from(
    files: list[Records], spec: Cases, folder: Path | None, problems: Problems
) -> CaseSet:
    """Turn records into cases, in place. With no `folder`, no value names a fixture.

    `problems` holds what went wrong in reading the records.
    """
    for records in files:
        drop_remarks(records, spec, problems)
    all_read = not problems.count
    fixtures = Fixtures(spec, folder, problems) if folder else None
    for records in files:
        prepare(records, spec, fixtures, problems)
    files = [records for records in files if records.rows]
    fields = check_presence(files, spec, problems, complete=all_read)
    cases = [case for records in files for case in _cases(records, spec)]
    unseen, deferred = set(spec.reads) - set(fields), Problems()
    for name, flag in flags(spec).items():
        if callable(flag):
            lacks_field = bool(cases) and _needs_one_of(unseen, flag, cases[0])
            _apply_test(cases, name, flag, deferred if lacks_field else problems)
        elif flag in fields:
            _apply_field(cases, name, flag)
    if spec.generated:
        for case in cases:
            case.synthetic = True
    if spec.splits:
        complete = all_read and all(case.family for case in cases)
        assign_splits(cases, spec.splits, problems, complete=complete)
    identify(cases, problems)
    used = fixtures.used if fixtures else set()
    return CaseSet(cases, fields, problems.listed(), used, deferred.listed())


def _read_files(spec: Cases, folder: Path, problems: Problems) -> Iterator[Records]:
    seen = set()
    for n, name in enumerate(spec.files):
        path, at, before = folder / name, ("data", "cases", n), problems.count
        if "\0" in name or not os.path.isfile(path):
            help = _where_files_are(path)
            problems.add("case-file-missing", f"there is no case file {name}", at, help, cause=n)
            continue
        if (real := path.resolve()) in seen:
            problems.add("duplicate-id", f"{name} is listed twice", at, "list it once", cause=n)
            continue
        seen.add(real)
        try:
            records = read_records(path, known_fields(spec), spec.encoding, problems)
        except UnreadableFileError as error:
            problems.add(error.rule, error.message, error.at or at, error.help, cause=n)
            continue
        if not records.rows and problems.count == before:
            help = "add cases: a row under the header, or a record, for each"
            problems.add("case-file-empty", f"{name} holds no cases", at, help, cause=n)
        yield records


def _where_files_are(path: Path) -> str:
    usual = "the path starts at the plan's folder"
    try:
        beside = sorted(each.name for each in path.parent.iterdir() if each.is_file())
    except (OSError, ValueError):
        return usual
    return f"{usual}; {suggest(path.name, beside, 'files there')}"


def _cases(records: Records, spec: Cases) -> Iterator[Case]:
    def names(field: str | None) -> list[str]:
        values = column(records.rows, field) if field else [""] * len(records.rows)
        return [value if type(value) is str else records.as_typed(value) for value in values]

    by = spec.splits.by if spec.splits else None
    unit = None if spec.resample == "case" else spec.resample or by
    inputs: list[dict[str, Any]] = [{} for _ in records.rows]
    for parameter, field in spec.inputs.items():
        for each, value in zip(inputs, column(records.rows, field), strict=True):
            each[parameter] = value
    named = zip(records, inputs, names(spec.id), names(by), names(unit), strict=True)
    for position, ((line, row), given, id, family, together) in enumerate(named):
        yield Case(
            id=id,
            key="",
            inputs=given,
            fields=row,
            unit=together,
            family=family or None,
            file=records.path,
            line=line,
            position=position,
        )


def _apply_field(cases: list[Case], name: str, field: str) -> None:
    for case, value in zip(cases, column([c.fields for c in cases], field, ABSENT), strict=True):
        if value is ABSENT:
            put_field(case.fields, field, False)
        elif value:
            setattr(case, name, True)


def _apply_test(
    cases: list[Case], name: str, test: Callable[[Any], object], found: Problems
) -> None:
    test = composing(test)
    for case in cases:
        try:
            value = test(case.fields)
        except Exception as error:
            said = f"it has no field {error}" if isinstance(error, KeyError) else str(error)
            help = 'correct the case or the test; `case.get("x")` allows a field to be absent'
            message = f"`data.{name}` fails on this case: {said}"
            found.add("bad-value", message, case.location, help, cause=name)
            continue
        if not isinstance(value, bool):
            message = f"`data.{name}` gives {quoted(value)} for this case, not true or false"
            found.add("bad-value", message, case.location, "make it a comparison", cause=name)
        setattr(case, name, value is True)


def _needs_one_of(fields: set[str], test: Callable[[Any], object], case: Case) -> bool:
    try:
        test(case.fields)
    except Exception as error:
        keys = {key for field in fields for key in field.split(".")}
        return isinstance(error, KeyError) and any(str(key) in keys for key in error.args)
    return False
