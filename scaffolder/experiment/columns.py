"""The columns of a run's table.

A row function names what it reads by its parameters: `case`, `output`, a built-in column or an
earlier one. So `lambda acted, control: acted and not control` is a filter, and the runtime knows
without calling it which rows an error leaves in doubt.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

RowFunction = Callable[..., Any]
ColumnType = type[bool] | type[int] | type[float] | type[str]

BUILT_IN: dict[str, ColumnType] = {
    "control": bool,
    "synthetic": bool,
    "seconds": float,
    "tokens": int,
    "cost": float,
}


def reads(function: RowFunction) -> tuple[str, ...]:
    """The names that a row function is called with, in order."""
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.default is each.empty)


@dataclass(frozen=True)
class Computed:
    """A row function's result. Without a type it may be any boolean, number or text."""

    name: str
    function: RowFunction
    type: ColumnType | None = None


@dataclass(frozen=True)
class Scored:
    """The result of `module:function(case, output)`, called in the app's interpreter."""

    name: str
    function: str
    type: ColumnType


@dataclass(frozen=True, kw_only=True)
class HumanLabels:
    """Outputs that people passed or failed: a file (default: the cases) and its fields."""

    file: str | None = None
    output: str = "output"
    label: str = "label"
    reason: str | None = None
    random_sample: bool = False


@dataclass(frozen=True)
class Judged:
    """A model's pass or fail. `question` is text, or `@path` for a rubric in the eval's folder."""

    name: str
    question: str
    _: KW_ONLY
    sees: Sequence[str] = ()
    human: HumanLabels | None = None

    @property
    def type(self) -> ColumnType:
        return bool


Column = Computed | Scored | Judged
