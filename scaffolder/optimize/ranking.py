"""Whether a proposal beats the starting prompt on dev, by the plan's own numbers.

Pinned cases, gates and coverage are conditions, not weights: no gain makes up for them.
"""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from scaffolder.experiment import Experiment
from scaffolder.measures import Number
from scaffolder.optimize.scoring import (
    Readings,
    broken_rows,
    counts_in_numbers,
    pinned_result,
    unknown_rows,
)
from scaffolder.phrases import counted
from scaffolder.store.table import Table
from scaffolder.verdict.amounts import amount
from scaffolder.verdict.decision_rule import allowed_fall
from scaffolder.verdict.estimation.estimators import Indices
from scaffolder.verdict.estimation.figures import within_budget

BEFORE, AFTER = "before", "after"


@dataclass(frozen=True)
class Ranking:
    summary: str
    """The proposal's metric, or why it is out."""
    rank: tuple[float, ...] | None = None
    """None unless it beats the start: gates held, the metric's gain, then lesser gains."""


def paired(*tables: Table) -> Table:
    """Join the start's table and a proposal's, if there is one, as the arms of one table."""
    arms = zip(
        (BEFORE, AFTER), (rows for each in tables for rows in each.arms.values()), strict=False
    )
    return replace(tables[0], arms={name: replace(rows, name=name) for name, rows in arms})


def rank_proposal(experiment: Experiment, start: Table, proposal: Table) -> Ranking:
    """Compare one repeat of each. A case that is unknown for either is left out for both."""
    if why := pinned_objection(experiment, proposal):
        return Ranking(why)
    table = paired(start, proposal)
    unknown = [row for rows in table.arms.values() for row in unknown_rows(rows)]
    scored = np.flatnonzero([counts_in_numbers(experiment, case) for case in table.cases])
    cases = np.setdiff1d(scored, np.array(unknown, dtype=np.intp))
    broken = [len(np.intersect1d(broken_rows(rows), cases)) for rows in table.arms.values()]
    if broken[1] > broken[0]:
        return Ranking(f"out, as {counted(broken[1], 'case')} ended in an error")
    before = pinned_result(experiment, start)
    comparison = _ProposalComparison(experiment, Readings(experiment, table), cases)
    return comparison.result(broken[0] - broken[1], fixes_pinned=bool(before and before.failures))


def pinned_objection(experiment: Experiment, proposal: Table) -> str | None:
    """Say why a proposal is out, unless it is known to pass every pinned case."""
    found = pinned_result(experiment, proposal)
    if found and found.failures:
        return f"out, as it fails {counted(found.failures, 'must-pass case')}"
    if found and found.unknowns:
        return f"out, as errors hide the result of {counted(found.unknowns, 'must-pass case')}"
    return None


@dataclass(frozen=True)
class _ProposalComparison:
    experiment: Experiment
    readings: Readings
    cases: Indices

    def result(self, mended: int, *, fixes_pinned: bool) -> Ranking:
        measure = self.experiment.measure
        gates = [n for n in measure.numbers if n.is_gate and n is not measure.metric]
        excess = {gate: [self._excess(gate, arm) for arm in (BEFORE, AFTER)] for gate in gates}
        for gate, (old, new) in excess.items():
            if new > old or new == inf:
                return Ranking(f"out, as {self._described(gate)}")
        gain, covered = self._gain(measure.metric, self.cases), 0.0
        if (coverage := measure.coverage) and not coverage.is_gate:
            covered = self._gain(coverage, self.cases)
            if covered < 0:
                # What is won by staying silent does not count.
                gain = min(gain, self._gain(measure.metric, self._still_covered(coverage)))
                if gain <= 0 or covered <= -self._allowed_fall(coverage):
                    return Ranking(f"out, as coverage fell: {self._described(coverage)}")
        eased = sum(new < old for old, new in excess.values())
        gains = (gain, eased, covered, mended)
        held = all(new == 0 for _, new in excess.values())
        # As in a verdict, a fix need only lose less than `min_effect`.
        is_fix = fixes_pinned and gain > -measure.min_effect
        rank = (held, *gains) if is_fix or gains > (0, 0, 0, 0) else None
        return Ranking(f"{self._described(measure.metric)} on dev", rank)

    def _gain(self, number: Number, cases: Indices) -> float:
        old, new = (self.readings.value(number, arm, cases) for arm in (BEFORE, AFTER))
        if new is None:
            return -inf
        if old is None:
            # The start was silent throughout, so any answers gain, and better ones gain more.
            return float(np.logaddexp(0, new if number.rises else -new))
        return round(new - old if number.rises else old - new, 12)

    def _excess(self, gate: Number, arm: str) -> float:
        value = self.readings.value(gate, arm, self.cases)
        if value is None:
            return inf
        limits = [limit for limit in (gate.at_most, gate.at_least) if limit is not None]
        return 0 if within_budget(gate, value) else min(abs(value - limit) for limit in limits)

    def _still_covered(self, coverage: Number) -> Indices:
        old, new = (self.readings.by_case(coverage, arm)[self.cases] for arm in (BEFORE, AFTER))
        kept: Indices = self.cases[~(new < old if coverage.rises else new > old)]
        return kept

    def _allowed_fall(self, coverage: Number) -> float:
        measure, series = self.experiment.measure, self.readings.series
        return allowed_fall(measure, series(measure.metric), series(coverage))

    def _described(self, number: Number) -> str:
        value = self.readings.value(number, AFTER, self.cases)
        return f"`{number.name}` is {amount(value, self.readings.series(number).percent)}"
