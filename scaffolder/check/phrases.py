"""Bits of English that messages share."""

from collections.abc import Iterable

_MOST_LISTED = 5


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 case`, `1,200 cases`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[object]) -> str:
    """The first few names in backticks, and how many more there are."""
    quoted = [f"`{name!s:.60}`" for name in names]
    if len(quoted) > _MOST_LISTED:
        quoted[_MOST_LISTED:] = [f"{len(quoted) - _MOST_LISTED:,} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))
