"""Keeping a plan's secrets out of everything that `check` says.

A plan with a secret is parsed again with the secret overwritten, so no rule ever sees it and no
message can repeat it, whole or in part.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from scaffolder.errors import Location
from scaffolder.plan.document import Document, parse_plan, read_plan
from scaffolder.secret_detection import looks_random, secret_spans

_BLANK = "x"
_LONG_WORD = re.compile(r"[A-Za-z\d+]{20,}")
_COMMIT_ID = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class Secret:
    """Where a secret was found, and what kind it is. Its value is not kept."""

    what: str
    at: Location


def read_concealed(path: Path) -> tuple[Document, list[Secret]]:
    """Read a plan with its secrets overwritten in place, and list where they were."""
    document = read_plan(path)
    spans = _apart(secret_spans(document.text))
    if not spans:
        return document, []
    starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n|\r|\n)", document.text)))]
    secrets = []
    for start, end, what in spans:
        line = bisect_right(starts, start)
        secrets.append(
            Secret(what, Location(path, line, start - starts[line - 1] + 1, end - start))
        )
    return parse_plan(_overwrite(document.text, spans), path), secrets


def conceal(text: str) -> str:
    """Mask secrets, and long words that might be, in text to be shown. Keep its length."""
    text = _overwrite(text, _apart(secret_spans(text)))
    return _LONG_WORD.sub(_unless_harmless, text)


def blanked(text: str) -> str:
    return re.sub(r"\S", _BLANK, text)


def _unless_harmless(match: re.Match[str]) -> str:
    word = match[0]
    return blanked(word) if looks_random(word) and not _COMMIT_ID.fullmatch(word) else word


def _apart(spans: Iterable[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Join overlapping spans."""
    joined: list[tuple[int, int, str]] = []
    for start, end, what in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1]), joined[-1][2]
        else:
            joined.append((start, end, what))
    return joined


def _overwrite(text: str, spans: list[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, _ in spans:
        pieces += [text[done:start], blanked(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])
