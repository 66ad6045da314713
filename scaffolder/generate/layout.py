"""Python source laid out as `ruff format` would leave it, without needing ruff.

A group that does not fit on its line gets one item per line and a trailing comma. The formatter
never undoes that, so its other ways to break a line need no copy here.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

LINE = 88
INDENT = "    "


@dataclass(frozen=True)
class Text:
    """A string literal, which may be split over several lines."""

    value: str


@dataclass(frozen=True)
class Item:
    """An element or an argument. `label` is what comes before it, such as `name=`."""

    value: "Source"
    label: str = ""
    comment: str | None = None


@dataclass(frozen=True)
class Group:
    """A call or a collection. With `spread`, it takes several lines even if one would do."""

    opening: str
    items: Sequence[Item]
    closing: str
    spread: bool = False


Source = str | Text | Group


def lay_out(source: Source, before: str = "", after: str = "", indent: str = "") -> list[str]:
    """The lines of `source`, with `before` and `after` around it."""
    line = f"{indent}{before}{flat(source)}{after}"
    if isinstance(source, str) or (fits(line) and not _is_spread(source)):
        return [line]
    inner = indent + INDENT
    if isinstance(source, Text):
        parts = [inner + literal(part) for part in _split(source.value, inner)]
        return [f"{indent}{before}(", *parts, f"{indent}){after}"]
    lines = [f"{indent}{before}{source.opening}"]
    for item in source.items:
        if item.comment:
            lines.append(f"{inner}# {item.comment}")
        lines += lay_out(item.value, item.label, ",", inner)
    return [*lines, f"{indent}{source.closing}{after}"]


def flat(source: Source) -> str:
    if isinstance(source, Group):
        items = ", ".join(item.label + flat(item.value) for item in source.items)
        return f"{source.opening}{items}{source.closing}"
    return literal(source.value) if isinstance(source, Text) else source


def fits(line: str) -> bool:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in line)
    marks = sum(unicodedata.category(character) in ("Mn", "Me") for character in line)
    return len(line) + wide - marks <= LINE


def literal(text: str) -> str:
    """In double quotes, unless that takes more escapes."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + escape(text).replace(quote, f"\\{quote}") + quote


def escape(text: str) -> str:
    """Backslashes and unprintable characters as Python writes them. Quotes are left alone."""
    return "".join(repr(character)[1:-1] for character in text)


def _is_spread(source: Source) -> bool:
    if not isinstance(source, Group):
        return False
    return source.spread or any(item.comment or _is_spread(item.value) for item in source.items)


def _split(text: str, indent: str) -> list[str]:
    parts = [""]
    for word in re.findall(r"\S+\s*|\s+", text):
        if parts[-1] and not fits(indent + literal(parts[-1] + word)):
            parts.append("")
        parts[-1] += word
    return parts
