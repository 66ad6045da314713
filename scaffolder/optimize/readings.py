"""The plan's numbers on a search's rows, with each error charged to whoever caused it."""

from dataclasses import replace

import numpy as np

from scaffolder.experiment.experiment import Experiment
from scaffolder.experiment.measure import Number
from scaffolder.stats.quantity import Floats
from scaffolder.table.table import ArmRows, Table
from scaffolder.verdict.estimation.cells import Cells
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.figures import why_missing
from scaffolder.verdict.estimation.lineage import Lineage
from scaffolder.verdict.estimation.rows import Indices, mask_of
from scaffolder.verdict.estimation.series import Series, read_series

_PROMPTS_FAULT = ("app", "scorer")


def broken_rows(rows: ArmRows) -> list[int]:
    """The app raised, or gave an output that the columns cannot read."""
    return [row for row, errors in rows.errors.items() if errors[0].kind in _PROMPTS_FAULT]


def unknown_rows(rows: ArmRows) -> list[int]:
    """The provider or the judge failed, which says nothing about the prompt."""
    return [row for row, errors in rows.errors.items() if errors[0].kind not in _PROMPTS_FAULT]


class Readings:
    """A broken row counts as the worst outcome of every number. An unknown row does not count."""

    def __init__(self, experiment: Experiment, table: Table) -> None:
        self._table = table
        self._cells = {arm: Cells(table, arm, experiment.columns) for arm in table.arms}
        self._lineage = Lineage(table, experiment.columns)
        self._series: dict[Number, Series] = {}

    def series(self, number: Number) -> Series:
        if number not in self._series:
            series = read_series(number, self._cells, None, self._lineage.of_value(number))
            arms = {
                arm: seen.failing(
                    mask_of(broken_rows(self._table.arms[arm]), self._cells[arm].size), number.rises
                )
                for arm, seen in series.arms.items()
            }
            self._series[number] = replace(series, arms=arms)
        return self._series[number]

    def value(self, number: Number, arm: str, cases: Indices) -> float | None:
        if not len(cases):
            return None
        series = self.series(number).take(cases)
        return None if why_missing(series, arm) else series.estimator.value(series.arms[arm].known)

    def by_case(self, number: Number, arm: str) -> Floats:
        """Each case's own value. NaN where it has none, as under a filter."""
        series = self.series(number)
        if not isinstance(series.estimator, SumEstimator):
            return np.full(len(self._table.cases), np.nan)
        return series.estimator.case_values(series.arms[arm].known)
