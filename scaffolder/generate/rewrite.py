"""Changing a few values in a plan's text, and leaving every other character as it was typed."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import accumulate
from operator import getitem
from typing import Any

from scaffolder.errors import KeyPath, Location, ScaffoldError
from scaffolder.files.yaml import Entries, parse_yaml
from scaffolder.generate.quoting import quoted
from scaffolder.plan.document import Document, dotted


def rewrite(document: Document, values: Mapping[KeyPath, str]) -> tuple[str, Entries]:
    """The text with each value set, and that text parsed. A missing key is added."""
    text, root = document.text, document.root
    for path, value in values.items():
        expected = _plain(root)
        reduce(getitem, path[:-1], expected)[path[-1]] = value
        for attempt in _attempts(text, root, path, _scalar(value)):
            # Reading the result back is what makes editing by position safe.
            with suppress(ScaffoldError):
                if (parsed := parse_yaml(attempt, document.path).root) == expected:
                    text, root = attempt, parsed
                    break
        else:
            raise ScaffoldError(
                f"`{dotted(path)}` has to change for --out, and cannot be rewritten as it is typed",
                help="write it on one line, with no YAML anchor or merge",
                at=document.locate(path),
            )
    return text, root


def _attempts(text: str, root: Any, path: KeyPath, scalar: str) -> Iterator[str]:
    starts = [0, *accumulate(map(len, re.findall(r".*?(?:\r\n|\r|\n)", text)))]

    def offset(at: Location) -> int:
        return starts[at.line - 1] + at.column - 1

    *way, key = path
    parent: Any = reduce(getitem, way, root)
    if isinstance(key, int) or key in parent:
        at = parent.values_at[key]
        gap = "" if at.width else " "
        yield text[: offset(at)] + gap + scalar + text[offset(at) + at.width :]
        return
    first = next(iter(parent.keys_at.values()))
    heading = reduce(getitem, way[:-1], root).keys_at[way[-1]]
    if heading.line < first.line:
        below, newline = starts[heading.line], "\r\n" if "\r\n" in text else "\n"
        yield f"{text[:below]}{' ' * (first.column - 1)}{key}: {scalar}{newline}{text[below:]}"
    yield f"{text[: offset(first)]}{key}: {scalar}, {text[offset(first) :]}"


def _scalar(value: str) -> str:
    return value if re.fullmatch(r"[\w.]*/[\w./-]*", value) else quoted(value)


def _plain(value: Any) -> Any:
    """A copy in which no two places share a value, as they do behind an alias."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
