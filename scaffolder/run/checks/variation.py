"""Saying where two sendings of one request differ, and which line of the plan would allow that."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from scaffolder.phrases import excerpt

VARIES = "The app's requests vary by themselves, so they are paid for again."

_WORDS_BEFORE = 3
_WORD = re.compile(r"\S+")


def texts_in(body: str) -> list[str]:
    """List the texts and numbers of a request's body. One that is not JSON is a single text."""
    with suppress(ValueError, RecursionError):
        return list(texts_of(json.loads(body)))
    return [body]


def why_it_varies(then: str, now: str) -> str:
    """Write the note for a request that differs although nothing has changed."""
    pairs = zip_longest(texts_in(then), texts_in(now), fillvalue="")
    lines = (
        pair
        for old, new in pairs
        for pair in zip_longest(old.splitlines(), new.splitlines(), fillvalue="")
    )
    old, new = next(((one, other) for one, other in lines if one != other), ("", ""))
    if old == new:
        return f"{VARIES} A header differs. Add a pattern for `name: value` to `prompts.volatile`."
    shown, pattern = _difference(old, new)
    advice = f" If that cannot change the answer, add `volatile: [{pattern}]` under `prompts`."
    return f"{VARIES} Its trace says: {shown}.{advice if pattern else ''}"


def _difference(old: str, new: str) -> tuple[str, str | None]:
    """Quote two lines where they part, and write a pattern in YAML for just that place."""
    ones, others = list(_WORD.finditer(old)), list(_WORD.finditer(new))
    pairs = enumerate(zip_longest((x[0] for x in ones), (x[0] for x in others)))
    differing = [n for n, (one, other) in pairs if one != other] or [0]
    first = differing[0]
    start = ones[max(first - _WORDS_BEFORE, 0)].start() if first < len(ones) else 0
    shown = f"`{excerpt(old[start:], 80)}` became `{excerpt(new[start:], 80)}`"
    if not 0 < first < len(ones) == len(others):
        return shown, None
    anchor = re.sub(r"([\\.^$*+?()\[\]{}|])", r"\\\1", old[start : ones[first].start()])
    count = next((n for n, place in enumerate(differing) if place != first + n), len(differing))
    pattern = anchor + " ".join([r"\S+"] * count)
    return shown, "'" + pattern.replace("'", "''") + "'"


def texts_of(value: Any) -> Iterator[str]:
    """Yield the texts and numbers in data."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_of(item)
    else:
        yield value if isinstance(value, str) else json.dumps(value, default=str)
