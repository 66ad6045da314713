"""Whether a gate on a rate has enough cases to mean anything."""

import numpy as np

from scaffolder.experiment import cases_needed
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import Evidence


def shortfall(evidence: Evidence, arm: str, *, best_case: bool = False) -> tuple[int, int] | None:
    """Return the cases that a gate counts and the cases that it needs, if it has too few.

    Repeats add no cases. A row that an error may have filtered out counts only in the best case.
    """
    number, series = evidence.number, evidence.series
    if not (number.is_gate and _is_rate(evidence, arm)):
        return None
    seen = series.arms[arm]
    counted = seen.rows.selected if best_case else seen.rows.selected & ~seen.unsure
    if _is_ratio(evidence, arm):
        # A case that adds to neither sum, as a non-control in `sum(acted) / sum(control)`.
        whole = max(seen.rows.columns, key=lambda column: np.nansum(column[counted]))
        counted = counted & np.where(seen.unknown, best_case, whole != 0)
    cases = int(seen.rows.by_case(counted).any(axis=1).sum())
    needed = cases_needed(number.at_most, number.at_least)
    return (cases, needed) if cases < needed else None


def _is_ratio(evidence: Evidence, arm: str) -> bool:
    figure = evidence.figures[arm]
    is_pooled = len(evidence.series.arms[arm].rows.columns) == 2
    return is_pooled and (figure.raw or figure).denominator is not None


def _is_rate(evidence: Evidence, arm: str) -> bool:
    """Tell a rate in any spelling, such as a mean of ones and zeros or a share that is all zero."""
    number, series = evidence.number, evidence.series
    if series.percent:
        return True
    limits = [limit for limit in (number.at_most, number.at_least) if limit is not None]
    is_fraction = all(0 <= limit <= 1 for limit in limits)
    if number.by_usage or not is_fraction or not isinstance(series.estimator, SumEstimator):
        return False
    if _is_ratio(evidence, arm):
        return evidence.figures[arm].value == 0
    known = [seen.known for seen in series.arms.values()]
    return all(np.isin(c[rows.selected], (0, 1)).all() for rows in known for c in rows.columns)
