"""A judged number, corrected by people's labels on a random sample of the run's own outputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from scaffolder.measures import TIE
from scaffolder.phrases import counted
from scaffolder.store.table import Table
from scaffolder.verdict.estimation.cells import NO_OUTPUT, Cells
from scaffolder.verdict.estimation.estimators import (
    Indices,
    Mask,
    Observed,
    Rows,
    Scenarios,
    SumEstimator,
    mask_of,
)
from scaffolder.verdict.stats.estimate import Difference, Estimate
from scaffolder.verdict.stats.intervals import Floats
from scaffolder.verdict.stats.judge_statistics import corrected_difference, corrected_interval

FEWEST_LABELLED = 10

Interval = TypeVar("Interval", bound=Estimate)


def random_labels(table: Table, arm: str, columns: Sequence[str]) -> dict[str, dict[int, float]]:
    """Collect an arm's random labels by column and row, except where two people disagree."""
    votes: dict[str, dict[int, set[float]]] = {name: defaultdict(set) for name in columns}
    if arm == table.baseline.name:  # It ties with itself, whoever judges.
        for name in votes.keys() & table.compared:
            votes[name] = {row: {TIE} for row in range(len(table.baseline.rows))}
    for label in table.labels:
        if label.random and label.column in votes:
            for row in label.rows.get(arm, ()):
                votes[label.column][row].add(label.passed)
    return {
        name: {row: passed.pop() for row, passed in rows.items() if len(passed) == 1}
        for name, rows in votes.items()
    }


@dataclass(frozen=True)
class LabelSample:
    """The cases that were drawn for labelling, and each arm's rows that need no further label."""

    drawn: Mask
    settled: dict[str, Mask]
    repeats: int

    @classmethod
    def of(cls, arms: Mapping[str, Cells], columns: Sequence[str]) -> "LabelSample":
        table = next(iter(arms.values())).table
        ids = {each.case_id for each in table.labels if each.random and each.column in columns}
        settled, nothing_to_compare = {}, []
        if set(columns) & set(table.compared):
            nothing_to_compare = arms[table.baseline.name].rows_with(*NO_OUTPUT)
        for arm, cells in arms.items():
            labelled = set.intersection(*map(set, random_labels(table, arm, columns).values()))
            unlabellable = [*cells.rows_with(*NO_OUTPUT), *nothing_to_compare]
            settled[arm] = mask_of([*labelled, *unlabellable], cells.size)
        drawn = np.array([case.id in ids for case in table.cases], dtype=np.bool_)
        return cls(drawn, settled, table.repeats)

    def kept(self, arm: str) -> Mask:
        """Select the rows to use. A drawn case counts by its labelled repeats alone."""
        return self.settled[arm] | ~np.repeat(self.drawn, self.repeats)

    def why_biased(self, arm: str, cases: Indices) -> str | None:
        """Object if a drawn case has no label: the rest are mostly outputs that did not change."""
        drawn = cases[self.drawn[cases]]
        missing = int((~self.settled[arm].reshape(-1, self.repeats)[drawn].any(axis=1)).sum())
        if not missing:
            return None
        return (
            f"{arm} has no labelled output on {missing:,} of the {counted(len(drawn), 'case')} "
            "drawn, and the rest are not a random sample. Label this run's outputs for all of them"
        )

    def why_uninformative(
        self, judged: Mapping[str, Observed], table: Table, arm: str
    ) -> str | None:
        """Object if every label matches both arms, since such labels say nothing of the change."""
        baseline = table.baseline.name
        labels = [each for each in table.labels if each.random]
        if any(bool(each.rows.get(baseline)) != bool(each.rows.get(arm)) for each in labels):
            return None
        old, new = judged[baseline].known, judged[arm].known
        pairs = zip([old.selected, *old.columns], [new.selected, *new.columns], strict=True)
        if all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
            return None
        return f"the labels cover only outputs that {arm} left unchanged. Label this run's outputs"


def why_too_few(seen: Observed, drawn: Mask) -> str | None:
    counts = seen.known.by_case(seen.known.selected).any(axis=1)
    labelled = int((counts & drawn).sum())
    if labelled >= min(FEWEST_LABELLED, max(int(counts.sum()), 1)):
        return None
    return f"only {labelled} of its cases are labelled, and {FEWEST_LABELLED} are needed"


def with_people(judged: Observed, people: Observed) -> Scenarios:
    own, theirs = judged.scenarios, people.scenarios
    return Scenarios(
        replace(own.known, people=theirs.known),
        replace(own.least, people=theirs.least),
        replace(own.most, people=theirs.most),
        own.unknown | theirs.unknown,
        own.crashes,
    )


class CorrectedEstimator(SumEstimator):
    """Corrects a judged number, case by case. Its rows must carry `people`."""

    def __init__(self, judged: SumEstimator, drawn: Mask) -> None:
        super().__init__(judged.quantity)
        self._judged, self._drawn = judged, np.flatnonzero(drawn)

    def value(self, rows: Rows) -> float | None:
        return self._by_case(rows).value

    def estimate(self, rows: Rows) -> Estimate:
        estimate = self._by_case(rows)
        if rows.units is None:
            return estimate
        people = rows.people or rows
        grouped, ungrouped = (self._judged.estimate(each) for each in (people, _ungrouped(people)))
        floor, ceiling = (0.0, 1.0) if self.quantity.kind == "rate" else (-np.inf, np.inf)
        return _widened(estimate, grouped, ungrouped, floor, ceiling)

    def difference(self, baseline: Rows, arm: Rows, comparisons: int) -> Difference:
        difference = corrected_difference(
            (self.case_totals(baseline), self.case_totals(arm)),
            (self._labelled(baseline), self._labelled(arm)),
            self._drawn,
            self.quantity,
            comparisons=comparisons,
        )
        if arm.units is None:
            return difference
        old, new = baseline.people or baseline, arm.people or arm
        grouped = self._judged.difference(old, new, comparisons)
        ungrouped = self._judged.difference(_ungrouped(old), _ungrouped(new), comparisons)
        limit = 1.0 if self.quantity.kind == "rate" else np.inf
        difference = replace(difference, differing=grouped.differing)
        return _widened(difference, grouped, ungrouped, -limit, limit)

    def _by_case(self, rows: Rows) -> Estimate:
        totals = self.case_totals(rows)
        return corrected_interval(totals, self._labelled(rows), self._drawn, self.quantity)

    def _labelled(self, rows: Rows) -> Floats:
        return self.case_totals(rows.people or rows)[self._drawn]


def _ungrouped(rows: Rows) -> Rows:
    """Treat each case as its own family."""
    return replace(rows, units=None)


def _widened(
    found: Interval, grouped: Estimate, ungrouped: Estimate, floor: float, ceiling: float
) -> Interval:
    """Stretch an interval by as much as families stretch the uncorrected one."""
    if found.value is None or found.low is None or found.high is None:
        return found
    if (
        grouped.low is None
        or grouped.high is None
        or ungrouped.low is None
        or ungrouped.high is None
    ):
        return replace(found, low=None, high=None)
    stretch = max((grouped.high - grouped.low) / ((ungrouped.high - ungrouped.low) or np.inf), 1.0)
    return replace(
        found,
        low=max(found.value - stretch * (found.value - found.low), floor),
        high=min(found.value + stretch * (found.high - found.value), ceiling),
    )
