"""Short hashes that say whether two runs saw the same cases, divided in the same way."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import orjson

from scaffolder.cases.case import Case
from scaffolder.cases.fields import Row, fold

_fold = lru_cache(maxsize=4096)(fold)


def dataset_fingerprint(cases: Iterable[Case]) -> str:
    """Changes with any case's content, but not with its split, its row or its file's format."""
    return _combine(
        orjson.dumps(
            (_cells(case.fields, case.split_field), case.control, case.synthetic, case.withheld),
            option=orjson.OPT_SORT_KEYS,
        )
        for case in cases
    )


def split_fingerprint(cases: Iterable[Case]) -> str:
    """Changes when a case joins or leaves a split."""
    return _combine(f"{case.split} {case.id}".encode() for case in cases)


def _cells(row: Row, left_out: str | None, prefix: str = "") -> dict[str, str]:
    """The row as a table would hold it, since a table cannot tell 3 from "3" or "" from null."""
    cells = {}
    for key, value in row.items():
        name = prefix + key
        if value is None or value == "" or name == left_out:
            continue
        if type(value) is dict:
            cells.update(_cells(value, left_out, f"{name}."))
        else:
            cells[_fold(name)] = value if type(value) is str else _text(value)
    return cells


def _text(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _combine(parts: Iterable[bytes]) -> str:
    digests = sorted(blake2b(part, digest_size=16).digest() for part in parts)
    return blake2b(b"".join(digests), digest_size=8).hexdigest()
