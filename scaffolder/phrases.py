"""Bits of English that messages share, and users' text made safe to put in them."""

import re
import shlex
from collections.abc import Iterable, Mapping
from unicodedata import combining, east_asian_width

Line = tuple[str, str | None]
"""A line for a terminal: its text, and the name of its style."""

_STYLES = {"heading": "1", "good": "1;32", "bad": "1;31", "unsure": "1;33"}
_MOST_LISTED, _MOST_COUNTED = 5, 6
JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"

# What a terminal obeys: control codes, and the marks that turn the direction of text around.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069](?<!\r(?=\n))")
# What a CI runner obeys: GitHub's `::error::` at the start of a line, and anywhere in a line
# `##[error]`, Azure's `##vso[...]` and TeamCity's `##teamcity[...]`.
_LINE_COMMAND = re.compile(r"^([^\S\n]*)(?=::[A-Za-z].*::)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)", re.IGNORECASE)


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """Put a number before its noun: `1 case`, `1,200 cases`."""
    return f"{count:,.12g} {noun if count == 1 else plural or noun + 's'}"


def command(name: str, eval_name: str) -> str:
    """Write a command for one eval. Without its name, `scaffold run` would run them all."""
    return f"scaffold {name} {shlex.quote(eval_name) if eval_name else 'PLAN'}"


def more_cases(count: int) -> str:
    """Write ` (and 2 more cases like it)`, or nothing for none."""
    return f" (and {counted(count, 'more case')} like it)" if count else ""


def listed(names: Iterable[object]) -> str:
    """List the first few names in backticks, and say how many more there are."""
    quoted = [f"`{name!s:.60}`" for name in names]
    if len(quoted) > _MOST_LISTED:
        quoted[_MOST_LISTED:] = [f"{len(quoted) - _MOST_LISTED:,} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


def with_counts(times: Mapping[str, int]) -> str:
    """List the commonest names with how often each was called, and then the rest as one."""
    busiest = sorted(times.items(), key=lambda pair: -pair[1])
    said = [f"`{name}` {counted(count, 'time')}" for name, count in busiest[:_MOST_COUNTED]]
    if rest := busiest[_MOST_COUNTED:]:
        said.append(f"{len(rest):,} more {counted(sum(count for _, count in rest), 'time')}")
    return ", ".join(said)


def printable(text: str) -> str:
    """Replace each control character with a space or `?`, keeping the text's length."""
    if text.isprintable():
        return text
    kept = (c if c.isprintable() or c in JOINERS else " " if c.isspace() else "?" for c in text)
    return "".join(kept)


def display_width(text: str) -> int:
    """Count the columns that text takes on a terminal."""
    visible = (c for c in text if not combining(c) and c not in JOINERS)
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in visible)


def join_blocks(blocks: Iterable[list[Line]], *, colour: bool = False) -> str:
    """Join blocks of lines with an empty line between them."""

    def paint(text: str, style: str | None) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour and style else text

    return "\n\n".join("\n".join(paint(*line) for line in block) for block in blocks if block)


def inert(text: str) -> str:
    """Escape all that a terminal or a CI runner would obey. Lines and tabs are kept.

    The escapes are JSON's, so JSON text still holds the same data.
    """
    text = _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    if "::" in text:
        text = _LINE_COMMAND.sub(r"\1\\", text)
    return _INLINE_COMMAND.sub(r"#\\u0023", text)


def excerpt(text: str, length: int = 120) -> str:
    """Shorten users' text to one line, with control characters escaped."""
    line = " ".join(text[: 4 * length].split())
    line = "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
    return line if len(line) <= length and len(text) <= 4 * length else line[: length - 3] + "..."


def quoted(value: object) -> str:
    """Put a short excerpt of a value in backticks."""
    return f"`{excerpt(str(value), 60)}`"
