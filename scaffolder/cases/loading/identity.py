"""Each case's id, cache key and resampling unit. None depends on the order of the rows."""

import re
from collections import defaultdict
from hashlib import blake2b

import orjson

from scaffolder.cases.case import Case
from scaffolder.cases.problems import Problems
from scaffolder.phrases import quoted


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
    """Whether `identify` gave this id, which then means nothing to a reader."""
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
