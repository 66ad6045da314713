"""Every number of a measure, worked out on a table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isclose

import numpy as np

from scaffolder.measures import Always, Column, Compared, Measure, Number, Pooled, Statistic
from scaffolder.row_functions import USAGE, reads
from scaffolder.store.table import Table
from scaffolder.verdict.estimation.cells import Cells, Lineage
from scaffolder.verdict.estimation.correction import (
    CorrectedEstimator,
    LabelSample,
    random_labels,
    why_too_few,
    with_people,
)
from scaffolder.verdict.estimation.estimators import Indices, Scenarios, SumEstimator
from scaffolder.verdict.estimation.figures import (
    Contrast,
    contrast_of,
    figure_of,
    gate_of,
    spanning_figure,
)
from scaffolder.verdict.estimation.series import Series, read_series, unfiltered
from scaffolder.verdict.result import Change, Figure, NumberResult, Role, Unit

_UNITS: dict[str, Unit] = {"seconds": "seconds", "cost": "dollars", "tokens": "tokens"}


@dataclass
class Evidence:
    """One number on one set of cases. An arm has no contrast if it or the baseline has no value."""

    series: Series
    role: Role
    judged_by: list[str]
    figures: dict[str, Figure]
    contrasts: dict[str, Contrast]
    corrected_by: int = 0
    """How many randomly drawn cases correct the judge."""
    uncorrected: dict[str, str] = field(default_factory=dict)
    """By arm, why the random labels could not be used."""
    corrected: dict[str, tuple[CorrectedEstimator, Scenarios]] = field(default_factory=dict)
    """By arm, what gave its corrected figure."""
    usage: list[str] = field(default_factory=list)
    """Those of `cost`, `tokens` and `seconds` that its value rests on."""
    unit: Unit | None = None

    @property
    def number(self) -> Number:
        return self.series.number

    @property
    def is_contrasted(self) -> bool:
        """Tell whether it decides by how it differs from the baseline's."""
        return self.role == "metric" or (self.role == "coverage" and not self.number.is_gate)

    @property
    def result(self) -> NumberResult:
        number = self.number
        return NumberResult(
            name=number.name,
            role=self.role,
            percent=self.series.percent,
            unit=self.unit,
            preference=self.series.preference,
            rises=number.rises,
            at_most=number.at_most,
            at_least=number.at_least,
            blocks=number.blocks,
            judged_by=self.judged_by,
            figures={a: replace(f, gate=gate_of(number, f)) for a, f in self.figures.items()},
            changes=changes_of(self.figures, self.contrasts),
        )

    @property
    def style(self) -> Unit | bool:
        return self.unit or self.series.percent

    def between(self, first: str, second: str, comparisons: int) -> Contrast | None:
        """Estimate `second` minus `first`, unless only one of them is corrected for the judge."""
        if (first in self.corrected) != (second in self.corrected):
            return None
        if first in self.corrected:
            (estimator, old), (_, new) = self.corrected[first], self.corrected[second]
            return contrast_of(estimator, old, new, comparisons)
        old, new = (self.series.arms[arm].scenarios for arm in (first, second))
        return contrast_of(self.series.estimator, old, new, comparisons)


class EvidenceReader:
    """Reads the table once, and then works out the numbers on any set of its cases."""

    def __init__(self, table: Table, measure: Measure, columns: Sequence[Column]) -> None:
        self._table, self._measure, self._columns = table, measure, columns
        self._cells = {arm: Cells(table, arm, columns) for arm in table.arms}
        self._lineage = Lineage(table, columns)
        self.units = _families(table)
        compared = [Compared(name, question="") for name in table.compared]
        measure.require_fair_comparisons([*columns, *compared])
        self._series = self._read(self._cells)

    @property
    def metric(self) -> Series:
        return dict(self._series)["metric"]

    def evidence(self, cases: Indices) -> list[Evidence]:
        found = []
        for index, (role, whole) in enumerate(self._series):
            series = whole.take(cases)
            figures = {arm: figure_of(series, arm) for arm in series.arms}
            judged_by = self._lineage.judged(series.number)
            found.append(Evidence(series, role, judged_by, figures, contrasts_of(series, figures)))
            found[-1].usage = [x for x in self._lineage.of_value(series.number) if x in USAGE]
            found[-1].unit = _unit_of(series)
            if any(each.random and each.column in judged_by for each in self._table.labels):
                self._correct(found[-1], index, cases)
        return found

    def _read(self, cells: Mapping[str, Cells]) -> list[tuple[Role, Series]]:
        measure = self._measure
        roles: list[tuple[Role, object]] = [
            ("coverage", measure.coverage),
            ("metric", measure.metric),
            ("guardrail", measure.guardrail),
        ]
        roles += [("also", number) for number in measure.also]
        found = [
            (role, read_series(number, cells, self.units, self._lineage.of_value(number)))
            for role, number in roles
            if isinstance(number, Number)
        ]
        if measure.coverage:
            (_, coverage), (_, metric) = found[:2]
            if whole := unfiltered(metric, coverage, next(iter(cells.values())), self._lineage):
                found.insert(2, ("unfiltered", whole))
        if measure.on_error == "fail":
            return [(role, series.failing(cells)) for role, series in found]
        return found

    def _correct(self, evidence: Evidence, index: int, cases: Indices) -> None:
        """Put corrected figures in place of the judge's, for each arm whose labels allow it."""
        sample = LabelSample.of(self._cells, evidence.judged_by)
        estimator, drawn = evidence.series.estimator, sample.drawn[cases]
        baseline, *others = evidence.figures
        reasons = {arm: self._why_not(evidence, sample, arm, cases) for arm in evidence.contrasts}
        evidence.uncorrected = {arm: reason for arm, reason in reasons.items() if reason}
        arms = [arm for arm, reason in reasons.items() if not reason]
        if not arms or not isinstance(estimator, SumEstimator):
            return
        judged, people = self._series[index][1], self._by_people(evidence.judged_by)[index][1]
        rows = {
            arm: with_people(
                *(each.arms[arm].only(sample.kept(arm)).take(cases) for each in (judged, people))
            )
            for arm in (baseline, *arms)
        }
        corrected = CorrectedEstimator(estimator, drawn)
        for arm, scenarios in rows.items():
            figure, raw = spanning_figure(corrected, scenarios), evidence.figures[arm]
            reason = raw.reason if figure.value is not None else "people's labels leave no case"
            figure = raw if arm == baseline and evidence.series.preference else figure
            evidence.figures[arm] = replace(figure, raw=raw, reason=reason)
            evidence.corrected[arm] = corrected, scenarios
        for arm in arms:
            contrast = contrast_of(corrected, rows[baseline], rows[arm], len(others))
            change = replace(contrast.change, raw=evidence.contrasts[arm].change)
            evidence.contrasts[arm] = replace(contrast, change=change)
        evidence.corrected_by = int(drawn.sum())

    def _why_not(
        self, evidence: Evidence, sample: LabelSample, arm: str, cases: Indices
    ) -> str | None:
        """Say why people's labels cannot correct this arm's figure, if they cannot."""
        series, baseline = evidence.series, next(iter(evidence.figures))
        if not isinstance(series.estimator, SumEstimator):
            return "only rates, means and pooled numbers can be corrected"
        if isinstance(series.number.value, Always) and self._table.repeats > 1:
            return "`always` rests on every repeat, and labels cover only some"
        if lost := self._lineage.not_recomputable(series.number):
            return f"`{lost[0]}` cannot be computed again. Pass the columns to `decide`"
        return (
            sample.why_biased(baseline, cases)
            or sample.why_biased(arm, cases)
            or sample.why_uninformative(series.arms, self._table, arm)
            or why_too_few(series.baseline, sample.drawn[cases])
            or why_too_few(series.arms[arm], sample.drawn[cases])
        )

    def _by_people(self, judged: Sequence[str]) -> list[tuple[Role, Series]]:
        table = self._table
        labels = {arm: random_labels(table, arm, judged) for arm in table.arms}
        return self._read({a: Cells(table, a, self._columns, labels[a]) for a in table.arms})


def changes_of(
    figures: Mapping[str, Figure], contrasts: Mapping[str, Contrast]
) -> dict[str, Change]:
    return {
        arm: contrasts[arm].change if arm in contrasts else Change() for arm in list(figures)[1:]
    }


def contrasts_of(series: Series, figures: Mapping[str, Figure]) -> dict[str, Contrast]:
    """Compare each arm with the baseline, with intervals that hold for all arms together."""
    baseline, *others = figures
    return {
        arm: contrast_of(
            series.estimator, series.baseline.scenarios, series.arms[arm].scenarios, len(others)
        )
        for arm in others
        if figures[baseline].value is not None and figures[arm].value is not None
    }


def _unit_of(series: Series) -> Unit | None:
    """Find the unit of `mean(seconds)` or `sum(cost) / sum(right)`, but not `mean(cost * 100)`.

    The number must give back whatever amount every row holds, when its other columns hold 1.
    """
    value, sources = series.number.value, series.number.sources
    function = sources[0]
    if isinstance(value, Pooled | Statistic):
        function = value.formula if isinstance(value, Pooled) else value.function
    if series.boolean or isinstance(function, str):
        return None if series.boolean else _UNITS.get(str(function))
    names = reads(function)
    usage = [name for name in names if name in _UNITS]
    if len(usage) != 1 or (len(names) > 1 and not isinstance(value, Pooled)):
        return None

    def gives_back(amount: float) -> bool:
        cell = [amount] * 5 if isinstance(value, Statistic) else amount
        return isclose(function(*(cell if name in usage else 1.0 for name in names)), amount)

    with suppress(Exception):  # It is the user's function, on made-up rows.
        return _UNITS[usage[0]] if gives_back(0.25) and gives_back(7.0) else None
    return None


def _families(table: Table) -> Indices | None:
    """Give each case the number of its family, or return None if each is its own."""
    names = [case.unit for case in table.cases]
    distinct = dict.fromkeys(names)
    if len(distinct) == len(names):
        return None
    numbers = {name: number for number, name in enumerate(distinct)}
    return np.array([numbers[name] for name in names], dtype=np.intp)
