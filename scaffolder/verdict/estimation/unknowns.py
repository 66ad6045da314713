"""Rows that an error left unknown, and the furthest that they could move a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from scaffolder.verdict.estimation.estimators import Estimator
from scaffolder.verdict.estimation.rows import Indices, Mask, Rows, rows_of


@dataclass(frozen=True)
class Range:
    """What an unknown cell of one column may hold."""

    least: float
    most: float
    capped_by: Sequence[int] = ()
    """The columns that this one never exceeds, as a part never exceeds its whole."""


@dataclass(frozen=True)
class Scenarios:
    """The rows that are known, and all rows with the unknown ones at either extreme."""

    known: Rows
    least: Rows
    most: Rows
    unknown: Mask


@dataclass(frozen=True)
class Observed:
    """One arm's rows for one number. `rows.selected` holds every row that may be selected."""

    rows: Rows
    unsure: Mask
    """The rows on which the filter is unknown."""
    gaps: list[Mask]
    """For each column, the rows on which it is unknown."""
    unbounded: dict[str, Mask]
    """Rows whose value could be anything, by the reason. One of them voids the number."""
    ranges: list[Range]
    estimator: Estimator

    def take(self, cases: Indices) -> Self:
        if len(cases) == self.rows.cases:
            return self
        rows = rows_of(cases, self.rows.repeats)
        return replace(
            self,
            rows=self.rows.take(cases),
            unsure=self.unsure[rows],
            gaps=[gaps[rows] for gaps in self.gaps],
            unbounded={reason: mask[rows] for reason, mask in self.unbounded.items()},
        )

    def only(self, keep: Mask) -> Self:
        return replace(self, rows=self.rows.only(keep))

    def failing(self, failed: Mask, rises: bool) -> Self:
        """With the worst outcome, for certain, on the rows that `failed`."""
        if not (failed & self.unknown).any():
            return self
        worst = self.scenarios.least if rises else self.scenarios.most
        if worst is self.known:  # Nothing bounds them, so they stay unknown.
            return self
        rows = replace(
            self.rows,
            columns=worst.columns,
            selected=np.where(failed, worst.selected, self.rows.selected),
        )
        gaps = [gaps & ~failed for gaps in self.gaps]
        return replace(self, rows=rows, unsure=self.unsure & ~failed, gaps=gaps)

    @cached_property
    def unknown(self) -> Mask:
        unknown: Mask = self.rows.selected & np.logical_or.reduce([self.unsure, *self.gaps])
        return unknown

    @cached_property
    def known(self) -> Rows:
        return self.rows.only(~self.unknown)

    @cached_property
    def scenarios(self) -> Scenarios:
        valued = []
        if self.unknown.any():
            valued = [(self.estimator.value(rows), rows) for rows in self._completions()]
        defined = [(value, rows) for value, rows in valued if value is not None]
        if not defined:
            return Scenarios(self.known, self.known, self.known, self.unknown)
        least, most = (pick(defined, key=lambda pair: pair[0])[1] for pick in (min, max))
        return Scenarios(self.known, least, most, self.unknown)

    def _completions(self) -> Iterator[Rows]:
        """Every column's gaps at one end of its range, with the unsure rows taken or left."""
        ends = [
            (each.least, each.most) if gaps.any() else (each.least,)
            for each, gaps in zip(self.ranges, self.gaps, strict=True)
        ]
        for corner in product(*ends):
            rows = self._filled(corner)
            yield rows
            if self.unsure.any():
                yield rows.only(~self.unsure)
                own, centre = self.estimator.row_values(rows), self.estimator.value(rows) or 0.0
                yield rows.only(~self.unsure | (own < centre))
                yield rows.only(~self.unsure | (own > centre))

    def _filled(self, corner: Sequence[float]) -> Rows:
        columns = [column.copy() for column in self.rows.columns]
        for column, gaps, end in zip(columns, self.gaps, corner, strict=True):
            column[gaps] = end
        for column, gaps, each in zip(columns, self.gaps, self.ranges, strict=True):
            for whole in each.capped_by:
                column[gaps] = np.minimum(column[gaps], columns[whole][gaps])
        return replace(self.rows, columns=columns)
