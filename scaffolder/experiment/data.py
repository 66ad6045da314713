"""Where the cases are and what their fields mean. A field may be dotted: `input.question`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Split = Literal["train", "dev", "holdout"]
FieldType = Literal["int", "float", "bool", "json"]
Flag = str | Callable[[Any], object]
"""The name of a boolean field, or a test that takes a case's fields."""


@dataclass(frozen=True, kw_only=True)
class Splits:
    """Lists of families (the values of the field `by`), or the `field` that holds the split."""

    by: str | None = None
    field: str | None = None
    train: Sequence[str] = ()
    dev: Sequence[str] = ()
    holdout: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Cases:
    """The case files, which start at the eval's folder.

    `inputs` maps each parameter of the app to a field, and is all that the app sees. `reads` lists
    the other fields that columns use, so that they are found whatever the header's letter case.
    """

    files: Sequence[str]
    inputs: Mapping[str, str]
    id: str | None = None
    encoding: str | None = None
    reads: Sequence[str] = ()
    labels: Sequence[str] = ()
    types: Mapping[str, FieldType] = field(default_factory=dict)
    control: Flag | None = None
    synthetic: Flag | None = None
    generated: bool = False
    """A model wrote every case, so all are synthetic, marked or not."""
    withheld: Flag | None = None
    category: str | None = None
    slices: Sequence[str] = ()
    fixtures: Sequence[str] = ()
    splits: Splits | None = None
    resample: str | None = None
