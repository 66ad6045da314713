"""One arm's rows as one number sees them, with nothing left unknown."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scaffolder.stats.quantity import Floats

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Rows:
    """The repeats of a case are adjacent. Values on rows that are not `selected` mean nothing."""

    columns: list[NDArray[Any]]
    selected: Mask
    repeats: int
    units: Indices | None
    """Each case's unit, counted from 0 without a gap; None where every case is its own."""
    people: "Rows | None" = None
    """The same rows under people's labels, for a corrected number."""

    @property
    def cases(self) -> int:
        return len(self.selected) // self.repeats

    def by_case(self, values: NDArray[Any]) -> NDArray[Any]:
        """One line per case, with its repeats side by side."""
        return values.reshape(-1, self.repeats)

    def by_unit(self, totals: Floats) -> Floats:
        if self.units is None:
            return totals
        return np.array([np.bincount(self.units, column) for column in totals.T], np.float64).T

    def only(self, keep: Mask) -> Self:
        """The same cases, with the other rows deselected."""
        people = self.people and self.people.only(keep)
        return replace(self, selected=self.selected & keep, people=people)

    def take(self, cases: Indices) -> Self:
        rows = rows_of(cases, self.repeats)
        units = None if self.units is None else np.unique(self.units[cases], return_inverse=True)[1]
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, selected=self.selected[rows], units=units)

    def of_repeat(self, repeat: int) -> Self:
        rows = slice(repeat, None, self.repeats)
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, selected=self.selected[rows], repeats=1)


def rows_of(cases: Indices, repeats: int) -> Indices:
    return (cases[:, None] * repeats + np.arange(repeats)).ravel()


def mask_of(rows: list[int], size: int) -> Mask:
    mask = np.zeros(size, dtype=np.bool_)
    mask[rows] = True
    return mask
