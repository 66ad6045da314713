"""How rows become a value and an interval, and how far unknown rows could move them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from math import isclose, isfinite
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scaffolder.verdict.estimation.cells import NUMERIC, describe_error
from scaffolder.verdict.stats.estimate import Difference, Estimate, Side
from scaffolder.verdict.stats.exact_test import PairedTest
from scaffolder.verdict.stats.intervals import (
    Floats,
    Quantity,
    interval,
    limits_of,
    paired_interval,
    sums_test,
)
from scaffolder.verdict.stats.quantiles import (
    Distribution,
    one_way_test,
    quantile_difference,
    quantile_interval,
)
from scaffolder.verdict.stats.resample import resampled_difference, resampled_interval

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

Record = tuple[Any, ...]


@dataclass(frozen=True)
class Rows:
    """The columns that one number reads in one arm, as arrays.

    The repeats of a case are adjacent. Values on rows that are not `selected` mean nothing.
    """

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
        """Reshape to one line per case, with its repeats side by side."""
        return values.reshape(-1, self.repeats)

    def by_unit(self, totals: Floats) -> Floats:
        if self.units is None:
            return totals
        return np.array([np.bincount(self.units, column) for column in totals.T], np.float64).T

    def only(self, keep: Mask) -> Self:
        """Deselect the rows outside `keep`. The cases stay the same."""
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


class SumEstimator:
    """A rate, a mean or a pooled number: a formula over sums."""

    def __init__(self, quantity: Quantity) -> None:
        self.quantity = quantity
        self.why_undefined = "its denominator is zero"

    def case_totals(self, rows: Rows) -> Floats:
        """Average each case's repeats, so that counts are of cases and each weighs the same."""
        sums = [rows.by_case(np.where(rows.selected, c, 0.0)).sum(axis=1) for c in rows.columns]
        if self.quantity.kind == "pooled":
            return np.array([each / rows.repeats for each in sums]).T
        selected = rows.by_case(rows.selected).sum(axis=1)
        return np.array([sums[0] / np.maximum(selected, 1), selected > 0]).T

    def totals(self, rows: Rows) -> Floats:
        return rows.by_unit(self.case_totals(rows))

    def value(self, rows: Rows) -> float | None:
        return self.quantity.value(self.case_totals(rows)) if rows.selected.any() else None

    def estimate(self, rows: Rows) -> Estimate:
        return interval(self.totals(rows), self.quantity)

    def difference(self, baseline: Rows, arm: Rows, comparisons: int) -> Difference:
        totals = self.totals(baseline), self.totals(arm)
        return paired_interval(*totals, self.quantity, comparisons=comparisons)

    def test(self, baseline: Rows, arm: Rows) -> PairedTest:
        return sums_test(self.totals(baseline), self.totals(arm), self.quantity)

    def counts(self, rows: Rows) -> tuple[float, float] | None:
        """Return numerator and denominator, if the number is a rate or one sum over another."""
        sums, value = self.case_totals(rows).sum(axis=0).tolist(), self.value(rows)
        if (
            self.quantity.kind == "mean"
            or self.quantity.preference
            or len(sums) != 2
            or value is None
        ):
            return None
        ratios = ((a, b) for a, b in (sums, sums[::-1]) if b and isclose(a / b, value))
        return next(ratios, None)

    def row_values(self, rows: Rows) -> Floats:
        """Compute each row's own value of the number, selected or not."""
        if self.quantity.kind == "pooled":
            return self.quantity.at(np.array(rows.columns).T)
        return rows.columns[0]

    def case_values(self, rows: Rows) -> Floats:
        """Compute each case's own value of the number, or NaN where it has none."""
        values = self.quantity.at(self.case_totals(rows))
        return np.where(rows.by_case(rows.selected).any(axis=1), values, np.nan)

    def is_share(self, rows: Rows) -> bool:
        return limits_of([self.case_totals(rows)], self.quantity) == (0.0, 1.0)


class QuantileEstimator:
    """A median, a p95 or another quantile of the rows, in which each case weighs the same."""

    why_undefined = "no case passes its filter"

    def __init__(self, share: float, better: Side = 0) -> None:
        self._share, self._better = share, better

    def value(self, rows: Rows) -> float | None:
        found = self._distribution(rows)
        return found.value if found else None

    def estimate(self, rows: Rows) -> Estimate:
        found = self._distribution(rows)
        return quantile_interval(found) if found else Estimate(None, None, None, 0)

    def difference(self, baseline: Rows, arm: Rows, comparisons: int) -> Difference:
        old, new = self._distribution(baseline), self._distribution(arm)
        if old is None or new is None:
            return Difference(None, None, None, 0, 0)
        return quantile_difference(old, new, comparisons=comparisons, better=self._better)

    def test(self, baseline: Rows, arm: Rows) -> PairedTest:
        old, new = self._distribution(baseline), self._distribution(arm)
        return one_way_test(old, new) if old and new else PairedTest()

    def counts(self, rows: Rows) -> None:
        return None

    def row_values(self, rows: Rows) -> Floats:
        return rows.columns[0]

    def _distribution(self, rows: Rows) -> Distribution | None:
        if not rows.selected.any():
            return None
        cases = np.flatnonzero(rows.selected) // rows.repeats
        weights = 1 / np.bincount(cases)[cases]
        owners = cases if rows.units is None else rows.units[cases]
        values = rows.columns[0][rows.selected]
        return Distribution.of(values, weights, owners, rows.cases, self._share)


class StatisticEstimator:
    """Any function of whole columns. Where it raises or gives no number, it is undefined."""

    def __init__(self, function: Callable[..., Any], sealed: bool, units: int) -> None:
        self._function, self._sealed, self._units = function, sealed, units
        self.why_undefined = "its function gave no finite number"

    def value(self, rows: Rows) -> float | None:
        return self._of_columns([column[rows.selected].tolist() for column in rows.columns])

    def estimate(self, rows: Rows) -> Estimate:
        return resampled_interval([unit for unit in _units(rows) if unit], self._of_units)

    def difference(self, baseline: Rows, arm: Rows, comparisons: int) -> Difference:
        pairs = [pair for pair in zip(_units(baseline), _units(arm), strict=True) if any(pair)]
        old, new = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return resampled_difference(
            old, new, self._of_units, comparisons=comparisons, part_of=self._units
        )

    def test(self, baseline: Rows, arm: Rows) -> PairedTest:
        """Show nothing, since a unit has no value of a statistic by itself."""
        return PairedTest()

    def counts(self, rows: Rows) -> None:
        return None

    def row_values(self, rows: Rows) -> Floats:
        """Return the first column, since a row has no value of a statistic by itself."""
        return np.array([cell if isinstance(cell, NUMERIC) else np.nan for cell in rows.columns[0]])

    def _of_units(self, units: list[list[Record]]) -> float | None:
        records = chain.from_iterable(units)
        return self._of_columns([list(column) for column in zip(*records, strict=True)])

    def _of_columns(self, columns: Sequence[list[Any]]) -> float | None:
        if not columns or not columns[0]:
            return None
        try:
            value: Any = self._function(*columns)
        except Exception as error:
            self.why_undefined = f"its function raised {describe_error(error, self._sealed)}"
            return None
        return float(value) if isinstance(value, NUMERIC) and isfinite(value) else None


Estimator = SumEstimator | QuantileEstimator | StatisticEstimator


def _units(rows: Rows) -> list[list[Record]]:
    unit_of = np.arange(rows.cases) if rows.units is None else rows.units
    units: list[list[Record]] = [[] for _ in range(int(unit_of.max(initial=-1)) + 1)]
    records = zip(*(column[rows.selected].tolist() for column in rows.columns), strict=True)
    owners = np.repeat(unit_of, rows.repeats)[rows.selected].tolist()
    for unit, record in zip(owners, records, strict=True):
        units[unit].append(record)
    return units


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
    crashes: Indices
    """As in `Observed`."""

    def only(self, keep: Mask) -> "Scenarios":
        known, least, most = (rows.only(keep) for rows in (self.known, self.least, self.most))
        return Scenarios(known, least, most, self.unknown & keep, self.crashes)


def crashed_alike(one: "Scenarios | Observed", other: "Scenarios | Observed") -> Mask:
    """Select the rows that are unknown in both arms because the app raised the same error."""
    alike: Mask = (one.crashes == other.crashes) & (one.crashes > 0)
    return alike & one.unknown & other.unknown


def paired(baseline: Scenarios, arm: Scenarios) -> tuple[Scenarios, Scenarios]:
    """Leave out the rows on which both arms crash alike. They are ties, whatever they hide."""
    tied = crashed_alike(baseline, arm)
    return (baseline.only(~tied), arm.only(~tied)) if tied.any() else (baseline, arm)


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
    crashes: Indices
    """For each row, a number for the type of error that the app raised, or 0."""

    def take(self, cases: Indices) -> Self:
        if len(cases) == self.rows.cases:
            return self
        rows = rows_of(cases, self.rows.repeats)
        return replace(
            self,
            rows=self.rows.take(cases),
            unsure=self.unsure[rows],
            crashes=self.crashes[rows],
            gaps=[gaps[rows] for gaps in self.gaps],
            unbounded={reason: mask[rows] for reason, mask in self.unbounded.items()},
        )

    def only(self, keep: Mask) -> Self:
        return replace(self, rows=self.rows.only(keep))

    def failing(self, failed: Mask, rises: bool) -> Self:
        """Give the rows that `failed` the worst outcome, so that they are no longer unknown."""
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
            return Scenarios(self.known, self.known, self.known, self.unknown, self.crashes)
        least, most = (pick(defined, key=lambda pair: pair[0])[1] for pick in (min, max))
        return Scenarios(self.known, least, most, self.unknown, self.crashes)

    def _completions(self) -> Iterator[Rows]:
        """Fill each column's gaps with either end of its range, with or without unsure rows."""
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
