"""A filtered rate with its filter lifted, so that staying silent cannot raise it."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from scaffolder.cases.unicode import composing
from scaffolder.experiment.columns import reads
from scaffolder.verdict.estimation.cells import MOST_ENUMERATED, Cells, Source
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.lineage import Lineage
from scaffolder.verdict.estimation.rows import Mask
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.estimation.unknowns import Observed


def unfiltered(metric: Series, coverage: Series, cells: Cells, lineage: Lineage) -> Series | None:
    """Of the rows that coverage counts and the metric could, the share that it finds true.

    None unless the metric is a rate whose filter depends on the answer. `cells` are any arm's.
    """
    estimator, number = metric.estimator, metric.number
    if not (
        number.where and isinstance(estimator, SumEstimator) and estimator.quantity.kind == "rate"
    ):
        return None
    if not lineage.rests_on_answers(number.where):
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
            arm: _lifted(seen, coverage.arms[arm].only(eligible))
            for arm, seen in metric.arms.items()
        },
    )


def _eligible(where: Source, cells: Cells, lineage: Lineage) -> Mask:
    """All rows but those that the filter drops whatever the answer, as for their language."""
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


def _lifted(metric: Observed, coverage: Observed) -> Observed:
    may_hold = metric.rows.selected & (metric.rows.columns[0] != 0)
    rows = replace(coverage.rows, columns=[may_hold.astype(np.float64)])
    return replace(metric, rows=rows, unsure=coverage.unsure, gaps=[may_hold & metric.unknown])
