"""Loading a plan's case files: each case gets its id, its key and its split."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, get_args

import orjson

from scaffolder.cases.case import ABSENT, Case, column, fold, put_field
from scaffolder.cases.field_types import prepare
from scaffolder.cases.fixtures import Fixtures
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.named_fields import (
    check_presence,
    drop_remarks,
    flags,
    known_fields,
    naming_fields,
)
from scaffolder.cases.problems import Problems, UnreadableFileError, raise_first
from scaffolder.cases.reviews import apply_reviews
from scaffolder.cases.unicode import composing
from scaffolder.errors import KeyPath, Problem, suggest
from scaffolder.experiment import Cases, Split, Splits
from scaffolder.phrases import quoted

SPLITS: tuple[Split, ...] = get_args(Split)
_SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("holdout", "heldout", "test", "testing"), "holdout"),
}
_KEEP_WHOLE = "keep a family in one split, or what is learned from it leaks into the score"


@dataclass(frozen=True)
class CaseSet:
    """What the case files hold. With `problems`, cases may be missing or hold stand-in values."""

    cases: list[Case]
    """Sorted by id. Every split is here, and the withheld cases too."""
    fields: list[str]
    """Every dotted field that any case has, parents included."""
    problems: list[Problem]
    fixtures_used: set[Path]
    """The files that cases read, as absolute paths with links followed."""
    deferred: list[Problem]
    """Tests that need a field that no file has. The checker reports that at the expression."""
    made_text: frozenset[str] = frozenset()
    """The fields, names aside, whose numbers were read as text to match their other values."""


def load_cases(spec: Cases, folder: Path) -> list[Case]:
    """Load the cases. Raises a ScaffoldError for the first thing that is wrong with them."""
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
    if spec.reviews and folder:
        corrected = apply_reviews(cases, fields, spec, folder / spec.reviews, problems)
        _test_again(corrected, spec, deferred)
    used = fixtures.used if fixtures else set()
    made_text = frozenset(name for each in files for name in each.made_text) - naming_fields(spec)
    return CaseSet(cases, fields, problems.listed(), used, deferred.listed(), made_text)


def _read_files(spec: Cases, folder: Path, problems: Problems) -> Iterator[Records]:
    seen = set()
    for n, name in enumerate(spec.files):
        path, at, before = folder / name, ("data", "cases", n), problems.count
        if "\0" in name or not os.path.isfile(path):
            help = _where_files_are(path)
            if spec.generated and not n:
                help = f"run `scaffold cases generate` to write it; {help}"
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


def _test_again(cases: list[Case], spec: Cases, found: Problems) -> None:
    """Follow a corrected answer, which may have made a case a control."""
    for name, flag in flags(spec).items():
        if callable(flag):
            _apply_test(cases, name, flag, found)


def _needs_one_of(fields: set[str], test: Callable[[Any], object], case: Case) -> bool:
    try:
        test(case.fields)
    except Exception as error:
        keys = {key for field in fields for key in field.split(".")}
        return isinstance(error, KeyError) and any(str(key) in keys for key in error.args)
    return False


def identify(cases: list[Case], problems: Problems) -> None:
    """Set every key, and the ids and units that are still empty. Sorts the cases by id."""
    first: dict[str, Case] = {}
    equals: dict[str, list[Case]] = defaultdict(list)
    parameters = sorted(cases[0].inputs) if cases else []
    for case in cases:
        # The order of a mapping's keys can reach the prompt, so it is part of the key alone.
        exact = orjson.dumps({name: case.inputs[name] for name in parameters})
        ordered = orjson.dumps(case.inputs, option=orjson.OPT_SORT_KEYS)
        case.key = _hash(exact)
        digest = case.key if exact == ordered else _hash(ordered)
        if first.setdefault(digest, case) is not case:
            equals[digest].append(case)
    for digest, case in first.items():
        # A letter first, or a spreadsheet would take `12e45` for a number.
        name = f"c{digest[:14]}"
        if digest in equals:
            _number([case, *equals[digest]], name)
        else:
            case.id = case.id or name
            case.unit = case.unit or case.id
    cases.sort(key=lambda case: case.id)
    _report_duplicates(cases, problems)


def is_made_up(id: str) -> bool:
    """Tell whether `identify` gave this id, which then means nothing to a reader."""
    return bool(re.fullmatch(r"c[0-9a-f]{14}(-\d+)?", id))


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _number(cases: list[Case], name: str) -> None:
    """Tell apart cases with equal inputs, in an order that their content decides."""
    cases.sort(
        key=lambda case: case.id or orjson.dumps(case.fields, option=orjson.OPT_SORT_KEYS).decode()
    )
    for n, case in enumerate(cases, 1):
        suffix = f"-{n}" if n > 1 else ""
        case.key += suffix
        case.id = case.id or name + suffix
        case.unit = case.unit or cases[0].id


def _report_duplicates(cases: list[Case], problems: Problems) -> None:
    first = None
    for case in cases:
        if first is None or first.id != case.id:
            first = case
            continue
        problems.add(
            "duplicate-id",
            f"the id {quoted(case.id)} is used twice",
            case.location,
            "give each case its own id, or leave out `data.id`",
            related={first.location: "first used here"},
        )


def assign_splits(cases: list[Case], splits: Splits, problems: Problems, *, complete: bool) -> None:
    """Give each case its split. If no case was lost (`complete`), report unused families."""
    if splits.field:
        _from_field(cases, splits.field, problems)
        return
    listed = _listed(splits, problems)
    unlisted: dict[str, Case] = {}
    for case in cases:
        if case.family in listed:
            case.split = listed[case.family][0]
        elif case.family:
            unlisted.setdefault(case.family, case)
    families = dict.fromkeys(case.family for case in cases if case.family)
    for family, (_, at) in listed.items():
        if complete and family not in families:
            shown = not problems.is_full("unknown-split")
            help = suggest(family, unlisted or families, "families") if shown else ""
            problems.add("unknown-split", f"no case is of the family {quoted(family)}", at, help)
    for family, case in unlisted.items():
        help = "list it under `data.splits`, or run `scaffold cases split`"
        message = f"the family {quoted(family)} is in no split"
        problems.add("family-in-no-split", message, case.location, help)


def _listed(splits: Splits, problems: Problems) -> dict[str, tuple[Split, KeyPath]]:
    listed: dict[str, tuple[Split, KeyPath]] = {}
    for split in SPLITS:
        for n, family in enumerate(getattr(splits, split)):
            at = ("data", "splits", split, n)
            first, first_at = listed.setdefault(family.strip(), (split, at))
            if first != split:
                message = f"the family {quoted(family)} is in both {first} and {split}"
                related = {first_at: f"listed in {first} here"}
                problems.add("family-in-two-splits", message, at, _KEEP_WHOLE, related=related)
    return listed


def split_named(name: object) -> Split | None:
    """Read a split's name as data sets write it: a validation set is dev, a test set is sealed."""
    return _SPLIT_NAMES.get(fold(str(name)))


def _from_field(cases: list[Case], field: str, problems: Problems) -> None:
    first: dict[str, Case] = {}
    torn = set()
    for case in cases:
        case.split_field = field
        if not (value := case.get(field)):
            continue
        if (split := split_named(value)) is None:
            help = "write train, dev (or validation) or holdout (or test)"
            problems.add("unknown-split", f"{quoted(value)} is not a split", case.location, help)
            continue
        case.split = split
        other = first.setdefault(case.family, case) if case.family else case
        if other.split != split and case.family not in torn:
            torn.add(case.family)
            message = f"the family {quoted(case.family)} is in both {other.split} and {split}"
            related = {other.location: f"in {other.split} here"}
            problems.add(
                "family-in-two-splits", message, case.location, _KEEP_WHOLE, related=related
            )
