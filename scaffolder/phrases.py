"""Bits of English that messages share, and users' text made safe to put in them."""

from collections.abc import Iterable

_MOST_LISTED = 5
JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """`1 case`, `1,200 cases`."""
    return f"{count:,.12g} {noun if count == 1 else plural or noun + 's'}"


def more_cases(count: int) -> str:
    """` (and 2 more cases like it)`, or nothing for none."""
    return f" (and {counted(count, 'more case')} like it)" if count else ""


def listed(names: Iterable[object]) -> str:
    """The first few names in backticks, and how many more there are."""
    quoted = [f"`{name!s:.60}`" for name in names]
    if len(quoted) > _MOST_LISTED:
        quoted[_MOST_LISTED:] = [f"{len(quoted) - _MOST_LISTED:,} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


def printable(text: str) -> str:
    """Character for character, with none that moves the cursor or turns text around."""
    if text.isprintable():
        return text
    kept = (c if c.isprintable() or c in JOINERS else " " if c.isspace() else "?" for c in text)
    return "".join(kept)


def excerpt(text: str, length: int = 120) -> str:
    """Users' text on one bounded line, with nothing that a terminal would obey."""
    line = " ".join(text[: 4 * length].split())
    line = "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
    return line if len(line) <= length and len(text) <= 4 * length else line[: length - 3] + "..."


def quoted(value: object) -> str:
    """A short excerpt of a value, in backticks."""
    return f"`{excerpt(str(value), 60)}`"
