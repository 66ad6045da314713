"""Outputs and fields as the text that a judge or a person is shown."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from scaffolder.cases.fields import Row, get_field
from scaffolder.cases.formats.formula_guard import unguard
from scaffolder.cases.unicode import composed
from scaffolder.worker.values.decimals import dumps

_SPACED = json.JSONEncoder(ensure_ascii=False)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, _SPACED, str)


def seen_fields(fields: Row, sees: Sequence[str]) -> dict[str, str]:
    values = {name: get_field(fields, name) for name in sees}
    return {name: "" if value is None else as_text(value) for name, value in values.items()}


def normalised(text: str) -> str:
    """What is left of a text whatever a spreadsheet or a JSON printer has done to it."""
    text = unguard(composed(text).strip()).removeprefix("\N{WORD JOINER}").strip()
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(text), sort_keys=True)
    if len(text) <= len("false") and text.lower() in ("true", "false"):
        return text.lower()
    return text.replace("\r\n", "\n").replace("\r", "\n")
