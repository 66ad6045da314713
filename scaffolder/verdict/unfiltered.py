"""A filtered rate with its filter lifted, so that staying silent cannot raise it."""

from dataclasses import replace

import numpy as np

from scaffolder.verdict.gauges import SumGauge
from scaffolder.verdict.series import Series
from scaffolder.verdict.unknowns import Observed


def unfiltered(metric: Series, coverage: Series) -> Series | None:
    """Of the rows that coverage counts, the share that the metric selects and finds true.

    None unless the metric is a filtered rate.
    """
    gauge, number = metric.gauge, metric.number
    if not (number.where and isinstance(gauge, SumGauge) and gauge.quantity.kind == "rate"):
        return None
    return replace(
        metric,
        number=replace(
            number,
            name=f"{number.name}, unfiltered",
            at_most=None,
            at_least=None,
            higher_is_better=number.rises,
        ),
        arms={arm: _lifted(seen, coverage.arms[arm]) for arm, seen in metric.arms.items()},
    )


def _lifted(metric: Observed, coverage: Observed) -> Observed:
    may_hold = metric.rows.selected & (metric.rows.columns[0] != 0)
    rows = replace(coverage.rows, columns=[may_hold.astype(np.float64)])
    return replace(metric, rows=rows, unsure=coverage.unsure, gaps=[may_hold & metric.unknown])
