"""The columns of a sheet that `label` writes, and the stamp by which its rows are known again."""

import json
import re
from collections.abc import Mapping
from hashlib import blake2b

from scaffolder.cases.fields import fold

VERSION = 1
CASE_ID, COLUMN, STAMP, QUESTION = "case_id", "column", "stamp", "criterion"
OUTPUT, LABEL, REASON = "output", "label", "reason"

_OURS = {fold(name) for name in (CASE_ID, COLUMN, STAMP, QUESTION, OUTPUT, LABEL, REASON, "case")}
_STAMP = re.compile(r"sheet-v(\d{1,9})-[0-9a-f]{8}")


def heading(field: str) -> str:
    """The column for one of a case's fields: its name, unless the sheet needs that itself."""
    return f"case.{field}" if fold(field.partition(".")[0]) in _OURS else field


def stamp(seen: Mapping[str, str]) -> str:
    """Says that a row was drawn at random, and what its case held at the time."""
    digest = blake2b(json.dumps(seen, sort_keys=True).encode(), digest_size=4).hexdigest()
    return f"sheet-v{VERSION}-{digest}"


def stamp_version(cell: str) -> int | None:
    match = _STAMP.fullmatch(cell)
    return int(match[1]) if match else None
