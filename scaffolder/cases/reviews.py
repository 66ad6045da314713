"""Laying people's reviews over the cases, so that no case file is ever rewritten.

A row of the file `sets` some fields of one case, and says what each `was`. If the case file has
been edited since, that edit is the later word, and it stands.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case, Record, put_field
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.problems import Problems
from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment import Cases

VERSION = 1
PIN = "must_pass"
LABELLED_BY = "labelled_by"
"""It says `model` in a generated case, until a review makes it `person`."""
FIELDS = ("version", "case_id", "sets", "was")


def require_version(row: Record, path: Path) -> None:
    if (version := row.get("version")) != VERSION:
        raise ScaffoldError(
            f"{path.name} has a row of version {version}, and this release reads {VERSION}",
            help="upgrade plan-to-eval, or name the file that `scaffold review` wrote",
            at=Location(path),
        )


def apply_reviews(
    cases: list[Case], fields: list[str], spec: Cases, path: Path, problems: Problems
) -> list[Case]:
    """Correct, pin and leave out cases, and extend their `fields`. Return those that changed."""
    try:
        changes, left_out = _read(path, {case.id: case for case in cases})
    except ScaffoldError as error:
        at = error.at or ("data", "reviews")
        problems.add("case-file-unreadable", error.message, at, error.help, cause=path)
        return []
    # Only a few cases are pinned, or none yet, and a test of the field must work on all of them.
    added = [name for own in changes.values() for name in own if name != PIN]
    for name in dict.fromkeys([*added, *([PIN] if PIN in spec.reads else [])]):
        if name not in fields:
            fields.append(name)
            for case in cases:
                put_field(case.fields, name, False if name == PIN else None)
    cases[:] = [case for case in cases if case.id not in left_out]
    changed = [case for case in cases if case.id in changes]
    for case in changed:
        for name, value in changes[case.id].items():
            put_field(case.fields, name, value)
    return changed


def _read(path: Path, cases: Mapping[str, Case]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    changes: dict[str, dict[str, Any]] = {}
    left_out = set()
    for line, row in read_records(path, FIELDS):
        require_version(row, path)
        sets, was = row.get("sets"), row.get("was")
        if not (isinstance(sets, dict) and isinstance(was, dict)):
            message, help = "this review lacks `sets` or `was`", "delete the row, and answer again"
            raise ScaffoldError(message, help=help, at=Location(path, line))
        case = cases.get(str(row.get("case_id")))
        if case is None or case.inputs_hash != row.get("inputs_hash"):
            continue
        edited = {name for name, value in was.items() if case.get(name) != value}
        changes.setdefault(case.id, {}).update({x: sets[x] for x in sets if x not in edited})
        if row.get("left_out") and not edited:
            left_out.add(case.id)
    return changes, left_out
