"""Where the metric moved: by slice, by case, and between repeats."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.table.table import Table
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import changes_of, contrasts_of
from scaffolder.verdict.estimation.figures import figure_of
from scaffolder.verdict.estimation.rows import Indices, Mask
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import Flips, Slice

MOST_SLICES = 50
MOST_VALUES = 1000
"""Of one field. Only the largest groups of a field with more are ranked."""


def slices_of(
    table: Table, cases: Sequence[Case], metric: Series, arm: str
) -> tuple[list[Slice], int]:
    """The slices on which `arm` did worst, worst first, and the number of the others."""
    counted = np.logical_or.reduce(
        [seen.rows.by_case(seen.rows.selected).any(axis=1) for seen in metric.arms.values()]
    )
    indices, total, ranked = np.flatnonzero(counted).tolist(), 0, []
    for field in table.slice_fields:
        groups = _groups(cases, indices, field)
        total += len(groups)
        if table.sealed:  # A value that only one case has may be that case's text.
            groups = {value: members for value, members in groups.items() if len(members) > 1}
        for value in sorted(groups, key=lambda value: (-len(groups[value]), value))[:MOST_VALUES]:
            part = metric.take(np.array(groups[value], dtype=np.intp))
            ranked.append((_rank(part, arm), field, value, part))
    ranked.sort(key=lambda entry: entry[:3])
    kept = [_slice(field, value, part) for _, field, value, part in ranked[:MOST_SLICES]]
    kept = [each for each in kept if any(x.value is not None for x in each.figures.values())]
    return kept, total - len(kept)


def flips_of(series: Series, arm: str, cases: Sequence[Case], sealed: bool) -> Flips:
    """Among the rows that are known in both arms."""
    estimator, pair = series.estimator, (series.baseline, series.arms[arm])
    if not isinstance(estimator, SumEstimator):
        return Flips()
    known = ~(pair[0].unknown | pair[1].unknown)
    old, new = (estimator.case_values(seen.known.only(known)) for seen in pair)
    gain = np.where(np.isclose(old, new, atol=0), 0, new - old) * (1 if series.number.rises else -1)
    return Flips(
        gained=int((gain > 0).sum()),
        lost=int((gain < 0).sum()),
        gained_ids=ids_of(gain > 0, cases, sealed),
        lost_ids=ids_of(gain < 0, cases, sealed),
    )


def varying_cases(series: Series, arm: str) -> Mask:
    rows = series.arms[arm].known
    values = rows.by_case(np.where(rows.selected, series.estimator.row_values(rows), np.nan))
    varies: Mask = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    return varies


def ids_of(chosen: Mask, cases: Sequence[Case], sealed: bool) -> list[str]:
    indices: Indices = np.flatnonzero(chosen)
    return [] if sealed else [cases[index].id for index in indices.tolist()]


def _groups(cases: Sequence[Case], indices: Sequence[int], field: str) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index in indices:
        value = cases[index].get(field)
        groups["(empty)" if value is None or value == "" else str(value)].append(index)
    return groups


def _rank(part: Series, arm: str) -> tuple[float, float]:
    """By the arm's worst-case change, then its value. A slice where it has no value is first."""
    sign, own = 1 if part.number.rises else -1, part.arms[arm].scenarios
    old = part.estimator.value(part.baseline.known)
    new = part.estimator.value(own.least if part.number.rises else own.most)
    if new is None or old is None:
        return (np.inf if old is None else -np.inf), 0.0
    return round(sign * (new - old), 12), sign * new


def _slice(field: str, value: str, part: Series) -> Slice:
    figures = {arm: figure_of(part, arm, with_interval=False) for arm in part.arms}
    return Slice(
        field=field,
        value=value,
        cases=part.baseline.rows.cases,
        figures=figures,
        changes=changes_of(figures, contrasts_of(part, figures)),
    )
