"""Reads what a command prints, or what a service or a route handler replies, as an output."""

import json
from contextlib import suppress

from scaffolder.apps.messages import Failure

LARGEST_OUTPUT = 64 * 2**20
TOO_LARGE = Failure("raised", f"the output is larger than {LARGEST_OUTPUT >> 20} MB")


def output_from(printed: bytes) -> str:
    """Return an output as JSON: data if it is a JSON object or list, and otherwise its text."""
    text = printed.decode("utf-8-sig", errors="replace").strip()
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)
            return data.encode(errors="replace").decode()
    return json.dumps(text, ensure_ascii=False)
