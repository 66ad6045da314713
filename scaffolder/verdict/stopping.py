"""Whether the cases that have run settle what the full run would decide.

The cases that have not run are drawn from those that have, many times over, and the usual
`DecisionRule` is applied to the completed sets. The decision is settled if 99.5% of them lead to
the one that the cases so far give by themselves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.cases.pinned import is_only_pinned, pinned_cases
from scaffolder.measures import TIE, Column, Measure, Number, Quantile, Statistic
from scaffolder.store.table import Table
from scaffolder.verdict.comparison import with_pinned
from scaffolder.verdict.decision_rule import DecisionRule, Ruling
from scaffolder.verdict.estimation.estimators import (
    Indices,
    Mask,
    Observed,
    Range,
    Rows,
    SumEstimator,
    rows_of,
)
from scaffolder.verdict.estimation.evidence import Evidence, EvidenceReader, contrasts_of
from scaffolder.verdict.estimation.figures import figure_of
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.judges import assess_judges, untrusted_columns
from scaffolder.verdict.must_pass import must_pass_results
from scaffolder.verdict.result import Verdict
from scaffolder.verdict.stats.intervals import PSEUDO_WEIGHT, Floats, Quantity

_DRAWS = 1000
_MOST_DISSENTING = 5
"""Of the draws, which leaves 99.5%."""
_DRAWS_AT_ONCE = 250

_FIRST_LOOK = 50
_SMALLEST_STEP = 32
"""Cases. A smaller batch would leave most places for calls in flight empty."""
_GROWTH = 0.2
_FEWEST_UNITS = 20

_Outcome = tuple[Verdict, str | None]
"""A verdict, and the number behind the gravest objection to shipping, if there is one."""


def why_unpredictable(measure: Measure) -> str | None:
    """Say why no part of the cases can settle this measure's decision, if none can."""
    for number in measure.numbers:
        is_compared = number in measure.contrasted
        if isinstance(number.value, Statistic) and (is_compared or number.is_gate):
            return f"`{number.name}` is a `Statistic`, which one more case could move by any amount"
        if isinstance(number.value, Quantile) and is_compared:
            return f"the change in `{number.name}`, a quantile, cannot be foretold from a part"
    return None


def looks(order: Sequence[Case], earliest: int = 0, pinned: int = 0) -> Iterator[int]:
    """Yield the numbers of cases after which to ask `is_settled`. No family is cut in two.

    The first `pinned` cases were not taken at random, so they are no part of the sample.
    """
    size = max(earliest, pinned + _FIRST_LOOK)
    while size < len(order):
        if order[size].unit == order[size - 1].unit:
            size += 1
        else:
            yield size
            size += max(_SMALLEST_STEP, int(size * _GROWTH))


def is_settled(
    table: Table, rest: Sequence[Case], measure: Measure, columns: Sequence[Column] = ()
) -> bool:
    """Tell whether the cases in `rest` are all but sure to leave every arm's decision as it is.

    The table must hold every pinned case's family, and a random sample of the other families.
    The same table gives the same answer.
    """
    gates = [number for number in measure.also if number.is_gate]
    measure = replace(measure, also=gates).map(lambda number: number.over(columns))

    def counts(case: Case) -> bool:
        return (measure.headline == "all" or not case.synthetic) and not is_only_pinned(case)

    first = {case.unit for case in pinned_cases(measure.must_pass, columns, table.cases)}
    if len({case.unit for case in table.cases if counts(case)} - first) < _FEWEST_UNITS:
        return False
    headline = np.flatnonzero([counts(case) for case in table.cases])
    seen = EvidenceReader(table, measure, columns).evidence(headline)
    seen = [each for each in seen if each.number.is_gate or each.is_contrasted]
    untrusted, arms = untrusted_columns(assess_judges(table)), list(table.arms)[1:]

    must_pass = must_pass_results(table, measure, columns)

    def outcome(evidence: Sequence[Evidence], arm: str) -> _Outcome:
        pinned = must_pass.get(arm)
        rule = DecisionRule(measure, evidence, arm, untrusted, bool(pinned and pinned.fixes))
        verdict, number = _outcome(rule.apply())
        verdict = with_pinned(verdict, pinned)
        return verdict, None if verdict == "must_pass_failed" else number

    def outcomes(evidence: Sequence[Evidence]) -> list[_Outcome]:
        return [outcome(evidence, arm) for arm in arms]

    so_far = outcomes(seen)
    has_gaps = any(figure.value is None for each in seen for figure in each.figures.values())
    if has_gaps or any(verdict == "no_verdict" for verdict, _ in so_far):
        return False
    sampled = np.array([case.unit not in first for case in table.cases if counts(case)])
    draws = _Draws(seen, sampled, len({case.unit for case in rest if counts(case)}))

    @cache
    def dissents(draw: int) -> bool:
        return outcomes(draws.evidence(draw)) != so_far

    # An outcome holds while each number stays within bounds, so a draw that dissents is extreme
    # in some number. Applying the rule to those few takes a hundredth of the time.
    dissenting: set[int] = set()
    for *outer, inner in draws.extremes(_MOST_DISSENTING + 1):
        if dissents(outer[0]):
            if dissents(inner):
                return False
            dissenting.update(filter(dissents, outer))
    return len(dissenting) <= _MOST_DISSENTING


def _outcome(ruling: Ruling) -> _Outcome:
    return ruling.verdict, next((x.evidence.number.name for x in ruling.objections), None)


@dataclass(frozen=True)
class _Tally:
    """What each unit adds to one arm's number, with unknown rows at one of their extremes."""

    quantity: Quantity
    totals: Floats


class _Draws:
    """Ways in which the full set of cases could turn out.

    Each is the units (cases or families) that were seen, and `unseen` more from the Bayesian
    bootstrap of those whose cases were `sampled`. As in the intervals, two pseudo-units stand for
    what the sample has missed.
    """

    def __init__(self, seen: Sequence[Evidence], sampled: Mask, unseen: int) -> None:
        rows = seen[0].series.baseline.rows
        units = np.arange(rows.cases) if rows.units is None else rows.units
        at_random = np.unique(units[sampled])
        size = round(rows.cases / (units.max() + 1))
        units = np.concatenate([units, np.repeat(units.max() + np.array([1, 2]), size)])
        self._evidence = [replace(x, series=_with_pseudo_units(x.series, units)) for x in seen]
        self._tallies = [
            [list(_tallies(each.number, arm)) for arm in each.series.arms.values()]
            for each in self._evidence
        ]
        self._has_families = rows.units is not None
        self._sizes, self._by_unit = np.bincount(units), np.argsort(units, kind="stable")
        self._seen = len(self._sizes) - 2
        # Units that add the same to every number are drawn as one kind, and a rate has few kinds.
        totals = np.hstack([x.totals for number in self._tallies for arm in number for x in arm])
        _, first, alike = np.unique(
            totals[at_random], axis=0, return_index=True, return_counts=True
        )
        self._kinds = np.append(at_random[first], [self._seen, self._seen + 1])
        weights, random = np.append(alike, [PSEUDO_WEIGHT] * 2), np.random.default_rng(0)
        self._counts = np.concatenate(
            [
                random.multinomial(unseen, random.dirichlet(weights, _DRAWS_AT_ONCE)).astype("i4")
                for _ in range(_DRAWS // _DRAWS_AT_ONCE)
            ]
        )

    def extremes(self, count: int) -> Iterator[list[int]]:
        """Yield the `count` draws at each end of all that the rule reads, outermost first."""
        for values in self._quantities():
            order = np.argsort(values, kind="stable").tolist()
            yield order[:count]
            yield order[::-1][:count]

    def evidence(self, draw: int) -> list[Evidence]:
        """Work out the numbers on one completed set, with only the intervals that decide."""
        units = np.append(np.arange(self._seen), np.repeat(self._kinds, self._counts[draw]))
        sizes, starts = self._sizes[units], (np.cumsum(self._sizes) - self._sizes)[units]
        owners = np.repeat(np.arange(len(units)), sizes)
        within = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
        cases, found = self._by_unit[starts[owners] + within], []
        for each in self._evidence:
            arms = {
                arm: _drawn(seen, cases, owners if self._has_families else None)
                for arm, seen in each.series.arms.items()
            }
            series = replace(each.series, arms=arms)
            figures = {arm: figure_of(series, arm, with_interval=False) for arm in arms}
            contrasts = contrasts_of(series, figures) if each.is_contrasted else {}
            found.append(replace(each, series=series, figures=figures, contrasts=contrasts))
        return found

    def _quantities(self) -> Iterator[Floats]:
        """Yield each arm's values, changes and counts of cases, over all draws."""
        for each, (baseline, *others) in zip(self._evidence, self._tallies, strict=True):
            for own in others:
                for tally in own:
                    sums = self._sums(tally)
                    yield (values := tally.quantity.at(sums))
                    if each.number.is_gate:
                        yield sums.max(axis=1)
                    for old in baseline if each.is_contrasted else ():
                        yield values - old.quantity.at(self._sums(old))

    def _sums(self, tally: _Tally) -> Floats:
        sums: Floats = tally.totals[:-2].sum(axis=0) + self._counts @ tally.totals[self._kinds]
        return sums


def _tallies(number: Number, seen: Observed) -> Iterator[_Tally]:
    estimator, ends = seen.estimator, seen.scenarios
    for rows in (ends.least, ends.most) if seen.unknown.any() else (ends.known,):
        if isinstance(estimator, SumEstimator):
            yield _Tally(estimator.quantity, estimator.totals(rows))
        if isinstance(number.value, Quantile):
            # A quantile keeps its limit as long as few enough rows lie beyond that limit.
            rate, values = SumEstimator(Quantity.rate()), rows.columns[0]
            for beyond, limit in ((np.greater, number.at_most), (np.less, number.at_least)):
                if limit is not None:
                    marked = replace(rows, columns=[beyond(values, limit)])
                    yield _Tally(rate.quantity, rate.totals(marked))


def _drawn(seen: Observed, cases: Indices, units: Indices | None) -> Observed:
    """Take these cases, each as often as it is listed."""
    rows, repeats = rows_of(cases, seen.rows.repeats), seen.rows.repeats
    columns = [column[rows] for column in seen.rows.columns]
    return replace(
        seen,
        rows=Rows(columns, seen.rows.selected[rows], repeats, units),
        unsure=seen.unsure[rows],
        crashes=seen.crashes[rows],
        gaps=[gaps[rows] for gaps in seen.gaps],
        unbounded={},
    )


def _with_pseudo_units(series: Series, units: Indices) -> Series:
    """Add a unit on which the arms are lowest and the baseline highest, and then its opposite."""
    arms = {}
    for arm, seen in series.arms.items():
        size = (len(units) - seen.rows.cases) // 2 * seen.rows.repeats
        ends = _extreme_rows(series, seen)[:: -1 if seen is series.baseline else 1]
        arms[arm] = _extended(seen, np.repeat(ends, size, axis=0), units)
    return replace(series, arms=arms)


def _extended(seen: Observed, added: Floats, units: Indices | None) -> Observed:
    """Add selected rows, one for each line of `added`. NaN is unknown."""
    rows, everywhere = seen.rows, np.ones(len(added), dtype=np.bool_)
    columns = [np.append(old, new) for old, new in zip(rows.columns, added.T, strict=True)]
    return replace(
        seen,
        rows=Rows(columns, np.append(rows.selected, everywhere), rows.repeats, units),
        unsure=np.append(seen.unsure, ~everywhere),
        crashes=np.append(seen.crashes, np.zeros(len(added), dtype=np.intp)),
        gaps=[np.append(old, np.isnan(new)) for old, new in zip(seen.gaps, added.T, strict=True)],
    )


def _extreme_rows(series: Series, seen: Observed) -> Floats:
    """Make up the row that would lower the number most, and the one that would raise it most."""
    if series.preference and seen is series.baseline:
        return np.full((2, 1), TIE)
    ranges = [each if series.boolean else _widened(series, each) for each in seen.ranges]
    if len(ranges) == 1:
        return np.array([[ranges[0].least], [ranges[0].most]])
    unknown = np.full((seen.rows.repeats, len(ranges)), np.nan)
    ends = replace(_extended(seen, unknown, None), ranges=ranges).scenarios
    return np.array([[column[-1] for column in rows.columns] for rows in (ends.least, ends.most)])


def _widened(series: Series, seen: Range) -> Range:
    """Stretch a column's range to what a case that has not run might hold."""
    estimator, number = series.estimator, series.number
    ends = [0.0, seen.least, seen.most]
    if isinstance(estimator, SumEstimator):
        ends += estimator.quantity.extremes or [2 * seen.least, 2 * seen.most]
    else:
        limits = [limit for limit in (number.at_most, number.at_least) if limit is not None]
        ends += [limit + side * (abs(limit) + 1) for limit in limits for side in (-1, 1)]
    return replace(seen, least=min(ends), most=max(ends))
