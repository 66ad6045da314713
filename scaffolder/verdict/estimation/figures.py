"""Figures and changes, each spanning every way that the unknown rows could have gone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isclose

from scaffolder.measures import TIE, Measure, Number
from scaffolder.phrases import counted
from scaffolder.verdict.estimation.estimators import Estimator, Rows, Scenarios, paired
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import Change, Figure, Gate
from scaffolder.verdict.stats.estimate import Difference, Estimate


@dataclass(frozen=True)
class Contrast:
    """A change, with its interval at each extreme of the unknown rows."""

    change: Change
    least: Difference
    most: Difference


def why_missing(series: Series, arm: str) -> str | None:
    """Say why an arm has no value of the number, if it has none."""
    seen = series.arms[arm]
    for reason, rows in seen.unbounded.items():
        if count := int((rows & seen.rows.selected).sum()):
            return f"{reason} on {counted(count, 'row')}"
    known, unknown = int(seen.known.selected.sum()), int(seen.unknown.sum())
    if not known and not unknown:
        return "no case passes its filter" if seen.rows.cases else "there is no case to count"
    if not known:
        return series.faults.get(arm, "every row that it selects is unknown")
    if unknown > known and not series.boolean:
        return series.faults.get(arm, "most rows are unknown, so the rest cannot bound them")
    return series.estimator.why_undefined if series.estimator.value(seen.known) is None else None


def figure_of(series: Series, arm: str, *, with_interval: bool = True) -> Figure:
    """Estimate one arm's figure, or say why it has none."""
    seen = series.arms[arm]
    if series.preference and seen is series.baseline and seen.rows.selected.any():
        return Figure(value=TIE, low=TIE, high=TIE)
    if reason := why_missing(series, arm):
        return Figure(reason=reason, unknown=int(seen.unknown.sum()))
    figure = spanning_figure(series.estimator, seen.scenarios, with_interval=with_interval)
    numerator, denominator = series.estimator.counts(seen.known) or (None, None)
    if figure.unknown:
        selected, known = (x.by_case(x.selected).any(axis=1) for x in (seen.rows, seen.known))
        figure = replace(figure, unknown_cases=int((selected & ~known).sum()))
    return replace(
        figure, numerator=numerator, denominator=denominator, reason=series.faults.get(arm)
    )


def spanning_figure(estimator: Estimator, rows: Scenarios, *, with_interval: bool = True) -> Figure:
    """Estimate a figure whose interval covers the best and the worst case of the unknown rows."""
    unknown = int(rows.unknown.sum())
    extremes = (rows.least, rows.most) if unknown else (rows.known,)
    if with_interval:
        ends = [estimator.estimate(each) for each in extremes]
    else:
        ends = [Estimate(estimator.value(each), None, None, 0) for each in extremes]
    low, high = _widest(ends)
    least, most = _extent(ends) if unknown else (None, None)
    value = estimator.value(rows.known) if unknown else ends[0].value
    return Figure(value=value, low=low, high=high, unknown=unknown, least=least, most=most)


def contrast_of(
    estimator: Estimator, baseline: Scenarios, arm: Scenarios, comparisons: int
) -> Contrast:
    """Estimate the change from the baseline in the best and the worst case of the unknown rows."""

    def difference(old: Rows, new: Rows) -> Difference:
        found = estimator.difference(old, new, comparisons)
        if found.low is None or found.high is None or found.may_name_winner:
            return found
        # So few units can name no winner, and the interval must not seem to.
        return replace(found, low=min(found.low, 0.0), high=max(found.high, 0.0))

    baseline, arm = paired(baseline, arm)
    least = difference(baseline.most, arm.least)
    unknown = baseline.unknown | arm.unknown
    if not unknown.any():
        change = Change(
            delta=least.value, low=least.low, high=least.high, differing=least.differing
        )
        return Contrast(change, least, least)
    most = difference(baseline.least, arm.most)
    old, new = (estimator.value(rows.known.only(~unknown)) for rows in (baseline, arm))
    (low, high), extent = _widest([least, most]), _extent([least, most])
    change = Change(
        delta=None if old is None or new is None else new - old,
        low=low,
        high=high,
        least=extent[0],
        most=extent[1],
        before=old,
        after=new,
        differing=min(least.differing, most.differing),
    )
    return Contrast(change, least, most)


def gate_of(number: Number, figure: Figure) -> Gate | None:
    """Judge a figure against its limits, or return None if the number has none."""
    if not number.is_gate:
        return None
    if figure.value is None:
        return "not_measured"
    least, most = possible(figure)
    if within_budget(number, least) and within_budget(number, most):
        return "held"
    too_high = number.at_most is not None and not reaches(number.at_most, least)
    too_low = number.at_least is not None and not reaches(most, number.at_least)
    return "broken" if too_high or too_low else "in_doubt"


def possible(figure: Figure) -> tuple[float, float]:
    """Return the least and the most that a figure with a value could be."""
    values = [each for each in (figure.least, figure.most) if each is not None]
    values = values or [figure.value or 0.0]
    return min(values), max(values)


def extreme(figure: Figure, *, highest: bool) -> float:
    least, most = possible(figure)
    return most if highest else least


def possible_change(before: Figure, after: Figure) -> tuple[float, float]:
    """Return the least and the most that `after` minus `before` could be."""
    (old_least, old_most), (new_least, new_most) = possible(before), possible(after)
    return new_least - old_most, new_most - old_least


def meets_act_at(measure: Measure, value: float) -> bool:
    level = measure.act_at
    return reaches(value, level) if measure.metric.rises else reaches(level, value)


def within_budget(number: Number, value: float) -> bool:
    return (number.at_most is None or reaches(number.at_most, value)) and (
        number.at_least is None or reaches(value, number.at_least)
    )


def reaches(value: float, level: float) -> bool:
    """Test `value >= level`, forgiving the rounding of a sum: 2 of 40 is at most 5%."""
    return value >= level or isclose(value, level, rel_tol=1e-9, abs_tol=1e-15)


def _widest(ends: Sequence[Estimate]) -> tuple[float | None, float | None]:
    limits = [limit for end in ends for limit in (end.low, end.high) if limit is not None]
    return (min(limits), max(limits)) if len(limits) == 2 * len(ends) else (None, None)


def _extent(ends: Sequence[Estimate]) -> tuple[float | None, float | None]:
    values = [end.value for end in ends if end.value is not None]
    if not values:
        return None, None
    least, most = min(values), max(values)
    return (least, least) if reaches(least, most) else (least, most)
