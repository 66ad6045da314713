"""One number, read from the rows of every arm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scaffolder.cases.unicode import composing
from scaffolder.errors import ScaffoldError
from scaffolder.measures import Always, Mean, Number, Pooled, Quantile, Statistic
from scaffolder.phrases import counted
from scaffolder.row_functions import Direction, reads
from scaffolder.unknowns import MOST_ENUMERATED
from scaffolder.verdict.estimation.cells import (
    Cells,
    ColumnValues,
    Lineage,
    Source,
)
from scaffolder.verdict.estimation.estimators import (
    Estimator,
    Indices,
    Mask,
    Observed,
    QuantileEstimator,
    Range,
    Rows,
    StatisticEstimator,
    SumEstimator,
    mask_of,
)
from scaffolder.verdict.stats.estimate import Side, score_extremes
from scaffolder.verdict.stats.intervals import Quantity

_USAGE = ("cost", "tokens")
_BETTER: dict[Direction, Side] = {"higher": 1, "lower": -1, "unknown": 0}


@dataclass(frozen=True)
class Series:
    """One number's rows in every arm, with the estimator that sums them up."""

    number: Number
    estimator: Estimator
    arms: dict[str, Observed]
    """The baseline is first."""
    percent: bool
    boolean: bool
    """Its values are true or false, so its bounds need no observed range."""
    score: bool
    """It sums up scores that are never negative, where more is better and a failure gets 0."""
    faults: dict[str, str]
    """By arm, what the number's own functions did wrong."""

    @property
    def baseline(self) -> Observed:
        return next(iter(self.arms.values()))

    @property
    def preference(self) -> bool:
        """Tell whether it is the mean of a `compare` column: wins over the baseline."""
        return isinstance(self.estimator, SumEstimator) and self.estimator.quantity.preference

    def take(self, cases: Indices) -> Self:
        return replace(self, arms={arm: seen.take(cases) for arm, seen in self.arms.items()})

    def failing(self, arms: Mapping[str, Cells]) -> Self:
        """Count every error of the app's own as the worst outcome."""
        failed = {arm: mask_of(cells.rows_with("app"), cells.size) for arm, cells in arms.items()}
        rises, repeats = self.number.rises, self.baseline.rows.repeats
        if isinstance(self.number.value, Always):
            failed = {arm: _any_repeat(rows, repeats) for arm, rows in failed.items()}
        return replace(self, arms={a: o.failing(failed[a], rises) for a, o in self.arms.items()})


@dataclass(frozen=True)
class _Column:
    """`cells` is what the number gets, and `reading` is the same as numbers."""

    cells: NDArray[Any]
    reading: ColumnValues
    gaps: Mask
    unbounded: dict[str, Mask]


def read_series(
    number: Number, arms: Mapping[str, Cells], units: Indices | None, behind: Sequence[str]
) -> Series:
    """Read a number from every arm. `behind` names the columns that its value rests on."""
    sources = number.sources
    if not sources:
        raise ScaffoldError(
            f"the function of `{number.name}` reads no column",
            help="name each column that it needs as a parameter",
        )
    usage = next((name for name in _USAGE if name in behind), None)
    columns = {a: [_column(number, s, cells, usage) for s in sources] for a, cells in arms.items()}
    across_arms = list(zip(*columns.values(), strict=True))
    first = next(iter(arms.values()))
    compared = [source in first.table.compared for source in sources]
    boolean = _is_rate(number) or all(map(_is_boolean, across_arms))
    boolean |= isinstance(number.value, Mean) and all(compared)
    estimator = _estimator(number, boolean, first)
    ranges, measured = _ranges(number, across_arms, compared), bool(usage) or "seconds" in behind
    is_mean = isinstance(number.value, Mean) and not boolean
    is_quantile = isinstance(number.value, Quantile)
    score = (is_mean or is_quantile) and number.rises and not measured and ranges[0].least >= 0
    if score:
        ranges = [replace(ranges[0], least=0.0)]
    observed, faults = {}, {}
    for arm, cells in arms.items():
        own = columns[arm]
        where = cells.read(number.where, flag=True) if number.where else None
        chosen = where.values if where else np.ones(cells.size)
        rows = Rows([each.cells for each in own], chosen != 0, cells.table.repeats, units)
        unbounded = {reason: mask for each in own for reason, mask in each.unbounded.items()}
        gaps = [each.gaps for each in own]
        observed[arm] = Observed(
            rows, np.isnan(chosen), gaps, unbounded, ranges, estimator, cells.crashes
        )
        if isinstance(number.value, Always):
            observed[arm] = _by_every_repeat(observed[arm])
        if isinstance(number.value, Quantile) and measured:
            observed[arm] = _void_if_unseen(observed[arm], number.value.share)
        readings = [] if isinstance(number.value, Statistic) else [each.reading for each in own]
        if fault := _commonest_fault([*readings, *([where] if where else [])], rows.selected):
            faults[arm] = fault
    percent = _is_percent(estimator, observed, measured)
    if isinstance(estimator, SumEstimator) and not measured and (is_mean or percent):
        least, most = (0.0, 1.0) if percent else (ranges[0].least, ranges[0].most)
        extremes = score_extremes(least, most, high_is_bad=not number.rises)
        estimator = SumEstimator(replace(estimator.quantity, extremes=extremes))
    return Series(number, estimator, observed, percent, boolean, score, faults)


def _by_every_repeat(seen: Observed) -> Observed:
    """Give each row its case's outcome. One repeat that surely fails settles it."""
    rows, passed = seen.rows, seen.rows.columns[0]
    fails = _any_repeat(seen.known.selected & (passed == 0), rows.repeats)
    gaps = _any_repeat(rows.selected & (passed != 1), rows.repeats) & ~fails
    outcomes = np.where(gaps, np.nan, ~fails)
    crashes = np.repeat(rows.by_case(seen.crashes).max(axis=1), rows.repeats)
    return replace(seen, rows=replace(rows, columns=[outcomes]), gaps=[gaps], crashes=crashes)


def _any_repeat(marked: Mask, repeats: int) -> Mask:
    """Select every row of each case that has a marked row."""
    return np.repeat(marked.reshape(-1, repeats).any(axis=1), repeats)


def _void_if_unseen(seen: Observed, share: float) -> Observed:
    """Void a quantile of usage if it may lie among the failed calls, such as the timeouts.

    They may have used more than any call that finished, so those cannot bound them.
    """
    unknown = seen.gaps[0] & seen.rows.selected
    if not unknown.any() or round(unknown.sum() / seen.rows.selected.sum() + share, 9) < 1:
        return seen
    return replace(seen, unbounded={**seen.unbounded, "it may rest on calls that failed": unknown})


def _is_rate(number: Number) -> bool:
    return not isinstance(number.value, Mean | Quantile | Pooled | Statistic)


def _is_boolean(across_arms: Sequence[_Column]) -> bool:
    known = [each.reading for each in across_arms if not np.isnan(each.reading.values).all()]
    return bool(known) and all(reading.boolean for reading in known)


def _estimator(number: Number, boolean: bool, cells: Cells) -> Estimator:
    better = _BETTER[number.direction]
    match number.value:
        case Statistic(function=function):
            return StatisticEstimator(
                function, cells.table.sealed, len({x.unit for x in cells.table.cases})
            )
        case Quantile(share=share):
            return QuantileEstimator(share, better)
        case Pooled(formula=formula):
            quantity = _pooled(number, Quantity.pooled(formula))
        case Mean(of=source) if source in cells.table.compared:
            quantity = Quantity("rate", preference=True)
        case _:
            quantity = Quantity.rate(cells.table.repeats) if boolean else Quantity.mean()
    return SumEstimator(replace(quantity, better=better))


def _pooled(number: Number, quantity: Quantity) -> Quantity:
    try:
        quantity.at(np.ones((2, len(number.sources))))
    except Exception as error:
        raise ScaffoldError(
            f"the formula of `{number.name}` cannot be applied to arrays of sums: {error}",
            help="keep it to + - * /, or use `Statistic`, which takes any function",
        ) from error
    return quantity


def _column(number: Number, source: Source, cells: Cells, usage: str | None) -> _Column:
    reading = cells.read(source, flag=_is_rate(number))
    values: NDArray[Any] = reading.values
    gaps, subject = ~np.isfinite(values), f"`{source}`" if isinstance(source, str) else "its value"
    unbounded = {f"{subject} is not a finite number": np.isinf(values)}
    if usage or not _is_rate(number):
        explained = mask_of([*cells.errors, *reading.faults], cells.size)
        reason = f"`{usage}` was not observed" if usage else f"{subject} is missing"
        unbounded[reason] = np.isnan(values) & ~explained
    if not reading.boolean:
        # A failed scorer may have given NaN or infinity, which the other rows cannot bound.
        unscored = mask_of(cells.rows_with("scorer"), cells.size)
        unbounded[f"{subject} could not be scored"] = gaps & unscored
    if isinstance(number.value, Statistic) and isinstance(source, str):
        values = np.fromiter(cells.column(source), dtype=object, count=cells.size)
        if reading.faults:
            gaps = mask_of(cells.gaps(source), cells.size)
            unbounded = {f"{subject} is unknown": gaps}
    return _Column(values, reading, gaps, unbounded)


def _ranges(
    number: Number, across_arms: Sequence[Sequence[_Column]], compared: Sequence[bool]
) -> list[Range]:
    """Find each column's range over all arms. A boolean's or a comparison's is 0 to 1."""
    values = [np.concatenate([arm.reading.values for arm in column]) for column in across_arms]
    ranges = []
    for index, column in enumerate(across_arms):
        if _is_rate(number) or _is_boolean(column) or compared[index]:
            least, most = 0.0, 1.0
        else:
            seen = values[index][np.isfinite(values[index])]
            least, most = (float(seen.min()), float(seen.max())) if len(seen) else (np.nan, np.nan)
        wholes = [i for i, whole in enumerate(values) if not (values[index] > whole).any()]
        ranges.append(Range(least, most, wholes if isinstance(number.value, Pooled) else ()))
    return ranges


def _commonest_fault(readings: Sequence[ColumnValues], selected: Mask) -> str | None:
    faults = {row: text for each in readings for row, text in each.faults.items() if selected[row]}
    if not faults:
        return None
    return f"{Counter(faults.values()).most_common(1)[0][0]} ({counted(len(faults), 'row')})"


def _is_percent(estimator: Estimator, arms: Mapping[str, Observed], measured: bool) -> bool:
    """Tell whether the number is a share. A ratio of `measured` amounts, such as cost, never is."""
    if not isinstance(estimator, SumEstimator):
        return False
    if measured or estimator.quantity.kind != "pooled":
        return estimator.quantity.kind == "rate"
    nonzero = [seen.known for seen in arms.values() if estimator.value(seen.known)]
    return bool(nonzero) and all(map(estimator.is_share, nonzero))


def unfiltered(metric: Series, coverage: Series, cells: Cells, lineage: Lineage) -> Series | None:
    """Build the metric over every row that coverage counts, so that silence cannot raise it.

    None unless the metric is a rate whose filter depends on the answer. `cells` are any arm's.
    """
    estimator, number = metric.estimator, metric.number
    if not (
        number.where and isinstance(estimator, SumEstimator) and estimator.quantity.kind == "rate"
    ):
        return None
    if metric.preference or not lineage.rests_on_answers(number.where):
        return None
    eligible = _eligible(number.where, cells, lineage)
    return replace(
        metric,
        number=replace(
            number,
            name=f"{number.name}, unfiltered",
            at_most=None,
            at_least=None,
            higher_is_better=number.rises,
        ),
        arms={
            arm: _without_filter(seen, coverage.arms[arm].only(eligible))
            for arm, seen in metric.arms.items()
        },
    )


def _eligible(where: Source, cells: Cells, lineage: Lineage) -> Mask:
    """Select all rows but those that the filter drops whatever the answer, say by language."""
    eligible = np.ones(cells.size, dtype=np.bool_)
    if isinstance(where, str):
        return eligible
    free = [name for name in reads(where) if lineage.rests_on_answers(name)]
    if len(free) > MOST_ENUMERATED or not all(map(cells.is_boolean, free)):
        return eligible
    choices = [
        [(False, True)] * cells.size if name in free else [(x,) for x in cells.column(name)]
        for name in reads(where)
    ]
    keeps = composing(where)
    for row, own in enumerate(zip(*choices, strict=True)):
        with suppress(Exception):
            eligible[row] = any(keeps(*arguments) for arguments in product(*own))
    return eligible


def _without_filter(metric: Observed, coverage: Observed) -> Observed:
    may_hold = metric.rows.selected & (metric.rows.columns[0] != 0)
    rows = replace(coverage.rows, columns=[may_hold.astype(np.float64)])
    return replace(metric, rows=rows, unsure=coverage.unsure, gaps=[may_hold & metric.unknown])
