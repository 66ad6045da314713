"""How rows become a value and an interval, for each kind of number."""

from collections.abc import Callable, Sequence
from itertools import chain
from math import isclose, isfinite
from typing import Any

import numpy as np

from scaffolder.stats.estimate import Difference, Estimate
from scaffolder.stats.intervals import interval, limits_of, paired_interval
from scaffolder.stats.quantity import Floats, Quantity
from scaffolder.stats.resample import resampled_difference, resampled_interval
from scaffolder.verdict.estimation.cells import NUMERIC, describe_error
from scaffolder.verdict.estimation.rows import Rows

Record = tuple[Any, ...]


class SumEstimator:
    """A rate, a mean or a pooled number: a formula over sums."""

    def __init__(self, quantity: Quantity) -> None:
        self.quantity = quantity
        self.why_undefined = "its denominator is zero"

    def case_totals(self, rows: Rows) -> Floats:
        """Averaged over repeats, so that counts are of cases and each case weighs the same."""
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

    def counts(self, rows: Rows) -> tuple[float, float] | None:
        """Numerator and denominator, if the number is a rate or one sum over another."""
        sums, value = self.case_totals(rows).sum(axis=0).tolist(), self.value(rows)
        if self.quantity.kind == "mean" or len(sums) != 2 or value is None:
            return None
        ratios = ((a, b) for a, b in (sums, sums[::-1]) if b and isclose(a / b, value))
        return next(ratios, None)

    def row_values(self, rows: Rows) -> Floats:
        """Each row's own value of the number, selected or not."""
        if self.quantity.kind == "pooled":
            return self.quantity.at(np.array(rows.columns).T)
        return rows.columns[0]

    def case_values(self, rows: Rows) -> Floats:
        """Each case's own value of the number; NaN where it has none."""
        values = self.quantity.at(self.case_totals(rows))
        return np.where(rows.by_case(rows.selected).any(axis=1), values, np.nan)

    def is_share(self, rows: Rows) -> bool:
        return limits_of([self.case_totals(rows)], self.quantity) == (0.0, 1.0)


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

    def counts(self, rows: Rows) -> None:
        return None

    def row_values(self, rows: Rows) -> Floats:
        """A row has no value of its own, so its first column stands in."""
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


Estimator = SumEstimator | StatisticEstimator


def _units(rows: Rows) -> list[list[Record]]:
    unit_of = np.arange(rows.cases) if rows.units is None else rows.units
    units: list[list[Record]] = [[] for _ in range(int(unit_of.max(initial=-1)) + 1)]
    records = zip(*(column[rows.selected].tolist() for column in rows.columns), strict=True)
    owners = np.repeat(unit_of, rows.repeats)[rows.selected].tolist()
    for unit, record in zip(owners, records, strict=True):
        units[unit].append(record)
    return units
