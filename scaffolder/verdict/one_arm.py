"""What can be said of one version with no baseline: its limits, and the cases that it fails."""

from collections.abc import Iterator

import numpy as np

from scaffolder.verdict.comparison import Findings
from scaffolder.verdict.decision_rule import Objection, shortfall, unmeasured
from scaffolder.verdict.estimation.estimators import Indices, QuantileEstimator, SumEstimator
from scaffolder.verdict.estimation.figures import gate_of
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.judges import untrusted_columns
from scaffolder.verdict.result import HARMS, Score, Status
from scaffolder.verdict.stats.intervals import Floats
from scaffolder.verdict.wording import reasons


def score_of(found: Findings) -> Score:
    """Fail the arm if it breaks a gate or a must-pass case. Its metric needs only a value."""
    table, evidence, arm = found.table, found.evidence, found.table.baseline.name
    pinned, doubts = found.must_pass.get(arm), table.run.doubts.get(arm, [])
    objections = sorted(_objections(found, arm), key=lambda each: each.verdict not in HARMS)
    objections = [] if doubts else objections
    blockers = [
        *reasons.must_pass_blockers(pinned, table),
        *doubts,
        *(reasons.objection_text(x, table, found.measure) for x in objections if x.verdict),
    ]
    has_failed = (pinned and pinned.failures) or any(x.verdict in HARMS for x in objections)
    status: Status = "failed" if has_failed else "no_verdict" if blockers else "passed"
    failing = _failing(found, arm).tolist()
    return Score(
        arm=arm,
        status=status,
        blockers=blockers,
        cautions=[
            *(reasons.objection_text(x, table, found.measure) for x in objections if not x.verdict),
            *reasons.judge_cautions(evidence, found.judges),
            *reasons.correction_cautions(evidence, arm),
            *reasons.gate_cautions(evidence, arm),
            *reasons.runaway_cautions(evidence, arm),
            *reasons.synthetic_cautions(found.synthetic, arm),
        ],
        advice=reasons.remedies(table, arm),
        must_pass=pinned,
        failing=len(failing),
        failing_ids=[] if table.sealed else [found.cases[index].id for index in failing],
    )


def _objections(found: Findings, arm: str) -> Iterator[Objection]:
    for each in (x for x in found.evidence if x.role == "metric" or x.number.is_gate):
        gate = gate_of(each.number, each.figures[arm])
        if objection := unmeasured(each, [arm], untrusted_columns(found.judges)):
            yield objection
        elif gate == "broken":
            yield Objection("gate_broken", each, arm, "guardrail_broken")
        elif gate == "in_doubt":
            yield Objection("gate_broken", each, arm, "no_verdict")
        elif short := shortfall(each, arm):
            yield Objection("gate_has_too_few_cases", each, arm, cases=short[0], needed=short[1])


def _failing(found: Findings, arm: str) -> Indices:
    """List the positions of the cases that crash, or fall short on the metric or a gated rate."""
    seen = found.by_case.arms[arm]
    gated = [x.series for x in found.evidence if x.number.is_gate and x.series.boolean]
    lacks = np.fmax.reduce([_lacks(series, arm) for series in (found.by_case, *gated)])
    lacks = np.nan_to_num(lacks)
    # Crashes are listed with the errors too, so wrong answers come before them.
    crashed = seen.rows.by_case(seen.crashes > 0).any(axis=1)
    order = np.argsort(-lacks, kind="stable")
    return order[np.flatnonzero(((lacks > 1e-12) | crashed)[order])]


def _lacks(series: Series, arm: str) -> Floats:
    """Measure how far each case is from perfect, or for an amount from the arm's own value."""
    rows, estimator, rises = series.arms[arm].known, series.estimator, series.number.rises
    if isinstance(estimator, QuantileEstimator):
        values = rows.by_case(np.where(rows.selected, rows.columns[0], np.nan))
        values = (np.fmin if rises else np.fmax).reduce(values, axis=1)
    elif isinstance(estimator, SumEstimator):
        values = estimator.case_values(rows)
    else:
        return np.zeros(rows.cases)
    level = float(rises) if series.percent else estimator.value(rows) or 0.0
    return level - values if rises else values - level
