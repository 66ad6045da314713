"""Scoring a search's rows: feedback for each case, and the plan's numbers on them all."""

from dataclasses import dataclass, replace
from math import isnan, tanh
from typing import Self

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.cases.pinned import is_only_pinned
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.measures import Compared, Number, Quantile, Statistic
from scaffolder.store.table import ArmRows, Table
from scaffolder.verdict.amounts import plain
from scaffolder.verdict.estimation.cells import Cells, Lineage
from scaffolder.verdict.estimation.estimators import Indices, SumEstimator, mask_of
from scaffolder.verdict.estimation.figures import meets_act_at, why_missing, within_budget
from scaffolder.verdict.estimation.series import Series, read_series
from scaffolder.verdict.must_pass import must_pass_results
from scaffolder.verdict.result import MustPassResult
from scaffolder.verdict.stats.intervals import Floats

_PROMPTS_FAULT = ("app", "scorer")
_MUST_PASS = "This case fails, and it must pass whatever becomes of the others."

COVERAGE_WEIGHT = 0.25
"""Enough that silence scores below a wrong answer. A right one is worth 1, and a gate costs 1."""


def counts_in_numbers(experiment: Experiment, case: Case) -> bool:
    return not (is_only_pinned(case) or (case.synthetic and experiment.measure.headline == "real"))


def pinned_result(experiment: Experiment, table: Table) -> MustPassResult | None:
    """Test the pinned cases, if there are any, in a table that has one arm."""
    found = must_pass_results(table, experiment.measure, experiment.columns)
    return found.get(table.baseline.name)


def broken_rows(rows: ArmRows) -> list[int]:
    """List the rows where the app raised, or gave an output that the columns cannot read."""
    return [row for row, errors in rows.errors.items() if errors[0].kind in _PROMPTS_FAULT]


def unknown_rows(rows: ArmRows) -> list[int]:
    """List the rows where the provider or the judge failed, through no fault of the prompt."""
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
        """Return each case's own value, or NaN where it has none, as under a filter."""
        series = self.series(number)
        if not isinstance(series.estimator, SumEstimator):
            return np.full(len(self._table.cases), np.nan)
        return series.estimator.case_values(series.arms[arm].known)


@dataclass(frozen=True)
class CaseScore:
    score: float | None
    """None where the provider or the judge failed."""
    faults: tuple[str, ...] = ()
    perfect: bool = False
    """No output could have scored more."""

    @property
    def passed(self) -> bool:
        return self.score is not None and not self.faults


def require_scorable(experiment: Experiment) -> None:
    experiment.measure.require_directions()
    for column in experiment.columns:
        if isinstance(column, Compared):
            raise ScaffoldError(
                f"`{column.name}` compares two arms, and a search runs one version at a time",
                help="search with a plan whose judges ask yes-or-no questions. Then run this "
                "plan to compare the winner with the baseline",
            )
    for number in (experiment.measure.metric, experiment.measure.coverage):
        if number and isinstance(number.value, Quantile | Statistic):
            raise ScaffoldError(
                f"`{number.name}` has no value on a single case, so no optimiser can learn from it",
                help="optimise on a rate, a mean or a pooled number, and keep this one in `also`",
            )


@dataclass(frozen=True)
class CaseScorer:
    experiment: Experiment
    share: bool
    """The metric lies between 0 and 1. Any other is scaled by `centre` and `spread`."""
    centre: float
    spread: float

    @classmethod
    def fitted(cls, experiment: Experiment, start: Table) -> Self:
        """Make a scorer scaled to the starting prompt's rows. Refuse if a number has no value."""
        readings, [arm], measure = Readings(experiment, start), start.arms, experiment.measure
        for number in measure.numbers:
            series = readings.series(number)
            seen = series.arms[arm]
            unbounded = any((rows & seen.rows.selected).any() for rows in seen.unbounded.values())
            why = why_missing(series, arm)
            # A prompt that is silent on every case has no metric yet, and can only get better.
            silent = number is measure.metric and measure.coverage and not unbounded
            decides = number.is_gate or number in (measure.metric, measure.coverage)
            if why and decides and not silent:
                raise ScaffoldError(
                    f"`{number.name}` is not measured on dev: {why}",
                    help="a search could not tell what it does to that number. "
                    "Run `scaffold run` and mend what it reports",
                )
        values = readings.by_case(measure.metric, arm)
        values = values[np.isfinite(values)]
        centre, spread = (float(values.mean()), float(values.std())) if len(values) else (0, 0)
        share = readings.series(measure.metric).percent
        return cls(experiment, share, centre, spread or abs(centre) or 1)

    @property
    def gates(self) -> list[Number]:
        measure = self.experiment.measure
        others = (n for n in measure.numbers if n not in (measure.metric, measure.coverage))
        return [number for number in others if number.is_gate]

    def broken(self, why: str) -> CaseScore:
        """Below any case that was answered."""
        return CaseScore(-1.0 - len(self.gates) - bool(self.experiment.measure.must_pass), (why,))

    def score_cases(self, table: Table) -> list[CaseScore]:
        """Score each case of a table that has one arm and one repeat."""
        [(arm, rows)], readings = table.arms.items(), Readings(self.experiment, table)
        measure = self.experiment.measure
        numbers = filter(None, (measure.metric, measure.coverage, *self.gates))
        values = {number: readings.by_case(number, arm).tolist() for number in numbers}
        scored = [
            self._score({n: cells[row] for n, cells in values.items() if not isnan(cells[row])})
            for row in range(len(table.cases))
        ]
        pinned = pinned_result(self.experiment, table)
        failed = set(pinned.failed if pinned else ())
        for row, (case, each) in enumerate(zip(table.cases, scored, strict=True)):
            if case.id in failed:
                scored[row] = CaseScore((each.score or 0.0) - 1, (*each.faults, _MUST_PASS))
        for row in broken_rows(rows):
            scored[row] = self.broken(f"It ended in an error: {rows.errors[row][0].message}")
        for row in unknown_rows(rows):
            scored[row] = CaseScore(None)
        return scored

    def _score(self, values: dict[Number, float]) -> CaseScore:
        measure, score, faults = self.experiment.measure, 0.0, []
        if (value := values.get(measure.metric)) is not None:
            score += self._scaled(value)
            if not meets_act_at(measure, value):
                faults.append(_fault(measure.metric, value))
        if measure.coverage and (value := values.get(measure.coverage)) is not None:
            covered = min(max(value if measure.coverage.rises else 1 - value, 0), 1)
            score += COVERAGE_WEIGHT * covered
            if not covered:
                faults.append(_fault(measure.coverage, value))
        for gate in self.gates:
            if gate in values and not within_budget(gate, values[gate]):
                score -= 1
                faults.append(_fault(gate, values[gate]))
        top = measure.metric not in values or self._scaled(values[measure.metric]) == 1
        return CaseScore(score, tuple(faults), perfect=self.share and top and not faults)

    def _scaled(self, value: float) -> float:
        """Scale a value to between 0 and 1, so that no answer scores below giving none."""
        scaled = value if self.share else (1 + tanh((value - self.centre) / self.spread / 2)) / 2
        scaled = min(max(scaled, 0), 1)
        return scaled if self.experiment.measure.metric.rises else 1 - scaled


def _fault(number: Number, value: float) -> str:
    wanted = "higher" if number.rises else "lower"
    purpose = f" It guards against this: {number.blocks}" if number.blocks else ""
    return f"`{number.name}` is {plain(value)} on this case, and should be {wanted}.{purpose}"
