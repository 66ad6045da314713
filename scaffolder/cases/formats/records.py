"""What every reader returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

from scaffolder.cases.fields import Row
from scaffolder.errors import Location


@dataclass
class Records:
    """A file's records, nested, with the line (in xlsx, the row) on which each starts."""

    path: Path
    rows: list[Row] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    """A table's columns in the file's order, as the plan spells them. Empty for JSON and YAML."""
    header_line: int = 1
    numerals: dict[int, tuple[float, str]] = field(default_factory=dict)
    """By `id`, the numbers that were typed otherwise than Python prints them, such as `1.10`."""

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        return zip(self.lines, self.rows, strict=True)

    def at(self, index: int) -> Location:
        return Location(self.path, self.lines[index])

    def keep(self, wanted: Sequence[bool]) -> None:
        self.rows = list(compress(self.rows, wanted))
        self.lines = list(compress(self.lines, wanted))

    def as_typed(self, value: Any) -> str:
        """The text that the file has for one of its scalars. Nothing is the empty text."""
        if isinstance(value, bool):
            return str(value).lower()
        if id(value) in self.numerals:
            return self.numerals[id(value)][1]
        return "" if value is None else str(value)
