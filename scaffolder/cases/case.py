"""One case, as every other part of the product sees it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scaffolder.cases.fields import get_field
from scaffolder.errors import Location
from scaffolder.experiment.data import Split


@dataclass(slots=True, kw_only=True)
class Case:
    id: str
    key: str
    """A hash of the inputs, numbered where cases share them. Answers are cached under it."""
    inputs: dict[str, Any]
    """By parameter. This is all that the app sees."""
    fields: dict[str, Any]
    """The whole record, nested, typed and with fixtures read: `case` in an expression."""
    unit: str
    """Cases with the same unit are resampled together."""
    split: Split = "dev"
    family: str | None = None
    control: bool = False
    synthetic: bool = False
    withheld: bool = False
    file: Path = Path()
    line: int = 1
    position: int = 0
    """Which of its file's records it is, from 0. Several may share a line."""
    split_field: str | None = None
    """The field that holds the split, which the dataset's fingerprint leaves out."""

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)

    @property
    def inputs_hash(self) -> str:
        """`key` without its number, so cases with equal inputs share it."""
        return self.key.partition("-")[0]

    def get(self, field: str) -> Any:
        """A field by its dotted name, or None if this case does not have it."""
        return get_field(self.fields, field)
