"""The rule that turns one arm's evidence into a verdict. `wording.reasons` puts it into words.

It is applied twice, with the unknown rows against the arm and for it. Harm that shows even in the
best case stands. Anything else stands only if both cases agree.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np

from scaffolder.measures import Mean, Measure, Pooled, Quantile
from scaffolder.verdict.estimation.estimators import SumEstimator, paired
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import HARMS, Verdict
from scaffolder.verdict.stats.estimate import FEWEST_FOR_RUNAWAYS, SIGN_TEST_FLOOR, Difference, Side

Reason = Literal[
    "direction_unknown",
    "judge_untrusted",
    "not_measured",
    "gate_broken",
    "gate_has_too_few_cases",
    "worse",
    "no_interval",
    "loss_not_ruled_out",
    "none_differ",
    "too_few_differ",
    "could_be_chance",
    "rare_loss_not_ruled_out",
    "runaway_not_ruled_out",
    "misses_target",
    "flattered_by_silence",
    "coverage_fell",
    "coverage_may_fall",
    "coverage_doubt_waived",
]

_GRAVEST_FIRST: list[Verdict | None] = [*HARMS, "no_verdict", "inside_noise", None]
_COVERAGE_MARGIN = 0.05
_OPPOSITE: dict[Side, Side] = {-1: 1, 0: 0, 1: -1}


@dataclass(frozen=True)
class Objection:
    """A reason not to ship, found in one arm's figure for one number.

    `Objection("worse", metric, "candidate", "worse")` forces the verdict `worse`. One without a
    verdict, such as `misses_target`, blocks an arm that may still be `better`.
    """

    reason: Reason
    evidence: Evidence
    arm: str
    verdict: Verdict | None = None
    _: KW_ONLY
    column: str = ""
    """The judged column whose judge is not trusted."""
    cases: int = 0
    needed: int = 0
    """For too few cases: how many there are, and how many it takes."""
    allowed: float = 0.0
    lowest: float | None = None
    """For coverage: the fall that is allowed, and the low end of its change."""

    @property
    def key(self) -> tuple[Reason, str]:
        return self.reason, self.evidence.number.name


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    objections: list[Objection]
    hangs_between: "tuple[Ruling, Ruling] | None" = None
    """The rulings in the worst and the best case of the unknown rows, if they disagree."""


@dataclass(frozen=True)
class DecisionRule:
    measure: Measure
    evidence: Sequence[Evidence]
    arm: str
    untrusted: Collection[str]
    """The judged columns whose judge is no better than chance."""
    fixes_pinned: bool = False
    """It passes a must-pass case that the baseline fails. That is its gain, so no worse will do."""

    def apply(self) -> Ruling:
        worst, best = self._ruling(best_case=False), self._ruling(best_case=True)
        if best.verdict in (*HARMS, "no_verdict"):
            return best
        verdicts = {worst.verdict, best.verdict}
        agreed = len(verdicts) == 1 or verdicts == {"no_worse", "better"}
        if agreed and bool(worst.objections) == bool(best.objections):
            return worst
        even_at_best = {each.key for each in best.objections}
        certain = [each for each in worst.objections if each.key in even_at_best]
        return Ruling("no_verdict", certain, hangs_between=(worst, best))

    def waived_doubts(self) -> Iterator[Objection]:
        """Yield the doubt about coverage that does not block, since no case shows a loss."""
        for each in self.evidence:
            if each.role == "coverage" and not each.number.is_gate and self.arm in each.contrasts:
                doubt = self._coverage_doubt(each, self._gain(each, best_case=False))
                if doubt and self._loses_none(each, best_case=False):
                    yield replace(doubt, reason="coverage_doubt_waived")

    @property
    def _metric(self) -> Evidence:
        return next(each for each in self.evidence if each.role == "metric")

    def _ruling(self, best_case: bool) -> Ruling:
        objections = [
            found for each in self.evidence for found in self._objections(each, best_case)
        ]
        objections.sort(key=lambda objection: _GRAVEST_FIRST.index(objection.verdict))
        verdict = objections[0].verdict if objections else None
        if verdict is None:
            verdict = "better" if self._gain(self._metric, best_case).direction > 0 else "no_worse"
        return Ruling(verdict, objections)

    def _objections(self, evidence: Evidence, best_case: bool) -> Iterator[Objection]:
        number, compared = evidence.number, evidence.is_contrasted
        if not (compared or number.is_gate):
            return
        if objection := self._unmeasured(evidence, compared):
            yield objection
            return
        if number.is_gate:
            yield from self._gate(evidence, best_case)
        if evidence.role == "metric":
            yield from self._win(evidence, self._gain(evidence, best_case))
            yield from self._target(evidence, best_case)
            yield from self._silence(evidence)
        elif compared:
            yield from self._coverage(evidence, best_case)

    def _unmeasured(self, evidence: Evidence, compared: bool) -> Objection | None:
        if compared and evidence.number.direction == "unknown":
            return Objection("direction_unknown", evidence, self.arm, "no_verdict")
        arms = [self.arm, next(iter(evidence.figures))] if compared else [self.arm]
        return unmeasured(evidence, arms, self.untrusted)

    def _gain(self, evidence: Evidence, best_case: bool) -> Difference:
        """Take the change in the best or the worst case, turned so that more is better."""
        contrast, rises = evidence.contrasts[self.arm], evidence.number.rises
        found = contrast.most if best_case == rises else contrast.least
        if rises:
            return found
        value, low, high = (x if x is None else -x for x in (found.value, found.high, found.low))
        return replace(found, value=value, low=low, high=high, leans=_OPPOSITE[found.leans])

    def _gate(self, evidence: Evidence, best_case: bool) -> Iterator[Objection]:
        gate = gate_of(evidence.number, evidence.figures[self.arm])
        if gate == "broken" or (gate == "in_doubt" and not best_case):
            harm: Verdict = "coverage_fell" if evidence.role == "coverage" else "guardrail_broken"
            yield Objection("gate_broken", evidence, self.arm, harm)
        elif short := shortfall(evidence, self.arm, best_case=best_case):
            cases, needed = short
            yield Objection(
                "gate_has_too_few_cases", evidence, self.arm, cases=cases, needed=needed
            )

    def _win(self, metric: Evidence, gain: Difference) -> Iterator[Objection]:
        aims_no_worse = self.measure.aim == "no_worse"
        is_no_worse = gain.low is not None and gain.low > -self.measure.min_effect
        is_enough = aims_no_worse or (self.fixes_pinned and gain.direction == 0)
        if gain.direction > 0 or (is_enough and is_no_worse):
            if short := runaway_shortfall(metric, self.arm):
                reason: Reason = "runaway_not_ruled_out"
                yield Objection(
                    reason, metric, self.arm, "inside_noise", cases=short[0], needed=short[1]
                )
            return
        # A p95 of few cases has no interval, and is still worse if every one of them is.
        if gain.direction < 0 or (gain.high is None and gain.leans < 0):
            yield Objection("worse", metric, self.arm, "worse")
            return
        reason = "could_be_chance"
        if gain.low is None or gain.high is None:
            reason = "no_interval"
        elif gain.leans > 0:
            reason = "rare_loss_not_ruled_out"
        elif is_enough:
            reason = "loss_not_ruled_out"
        elif gain.differing < SIGN_TEST_FLOOR and metric.contrasts[self.arm].change.least is None:
            # With unknown rows, the count would take in differences that nobody saw.
            reason = "too_few_differ" if gain.differing else "none_differ"
        yield Objection(
            reason, metric, self.arm, "inside_noise", cases=gain.differing, needed=SIGN_TEST_FLOOR
        )

    def _target(self, metric: Evidence, best_case: bool) -> Iterator[Objection]:
        value = extreme(metric.figures[self.arm], highest=best_case == metric.number.rises)
        if not meets_act_at(self.measure, value):
            yield Objection("misses_target", metric, self.arm)

    def _silence(self, metric: Evidence) -> Iterator[Objection]:
        """Catch a filter with no coverage number, which `check` cannot see in a Python measure."""
        baseline, own = metric.series.baseline, metric.series.arms[self.arm]
        surely = baseline.rows.selected & ~baseline.unsure
        if self.measure.coverage is None and own.rows.selected.sum() < surely.sum():
            yield Objection("flattered_by_silence", metric, self.arm)

    def _coverage(self, coverage: Evidence, best_case: bool) -> Iterator[Objection]:
        gain = self._gain(coverage, best_case)
        doubt = self._coverage_doubt(coverage, gain)
        if gain.direction < 0:
            yield Objection("coverage_fell", coverage, self.arm, "coverage_fell")
        elif doubt and not self._loses_none(coverage, best_case):
            yield doubt

    def _coverage_doubt(self, coverage: Evidence, gain: Difference) -> Objection | None:
        allowed = allowed_fall(self.measure, self._metric.series, coverage.series)
        if gain.low is not None and gain.low > -allowed:
            return None
        return Objection("coverage_may_fall", coverage, self.arm, allowed=allowed, lowest=gain.low)

    def _loses_none(self, coverage: Evidence, best_case: bool) -> bool:
        """Tell whether the arm covers every case that the baseline does."""
        series, rises = coverage.series, coverage.number.rises
        if not isinstance(series.estimator, SumEstimator) or coverage.corrected_by:
            return False
        old, new = paired(series.baseline.scenarios, series.arms[self.arm].scenarios)
        pair = (old.least, new.most) if best_case == rises else (old.most, new.least)
        before, after = ((1 if rises else -1) * series.estimator.case_values(rows) for rows in pair)
        return bool(((after >= before) | np.isnan(before)).all())


def unmeasured(
    evidence: Evidence, arms: Sequence[str], untrusted: Collection[str]
) -> Objection | None:
    """Object if a number rests on a judge that is no good, or one of these arms has no value."""
    for column in evidence.judged_by:
        if column in untrusted:
            return Objection("judge_untrusted", evidence, arms[0], "no_verdict", column=column)
    for arm in arms:
        if evidence.figures[arm].value is None:
            return Objection("not_measured", evidence, arm, "no_verdict")
    return None


def allowed_fall(measure: Measure, metric: Series, coverage: Series) -> float:
    """Say how far coverage may fall: `min_effect`, unless that is in another unit."""
    is_fraction = metric.percent or (metric.score and metric.baseline.ranges[0].most <= 1)
    return measure.min_effect if coverage.percent == is_fraction else _COVERAGE_MARGIN


def shortfall(evidence: Evidence, arm: str, *, best_case: bool = False) -> tuple[int, int] | None:
    """Return the cases that a gate counts and the cases that it needs, if it has too few.

    Repeats add no cases. A row that an error may have filtered out counts only in the best case.
    """
    number, series = evidence.number, evidence.series
    if not number.is_gate:
        return None
    if not (isinstance(number.value, Quantile) or _is_rate(evidence, arm)):
        return runaway_shortfall(evidence, arm, best_case=best_case)
    seen = series.arms[arm]
    counted = seen.rows.selected if best_case else seen.rows.selected & ~seen.unsure
    if _is_ratio(evidence, arm):
        # A case that adds to neither sum, as a non-control in `sum(acted) / sum(control)`.
        whole = max(seen.rows.columns, key=lambda column: np.nansum(column[counted]))
        counted = counted & np.where(seen.unknown, best_case, whole != 0)
    cases = int(seen.rows.by_case(counted).any(axis=1).sum())
    needed = number.cases_needed
    return (cases, needed) if cases < needed else None


def runaway_shortfall(
    evidence: Evidence, arm: str, *, best_case: bool = False
) -> tuple[int, int] | None:
    """Return the same for a mean of tokens or cost, which one runaway call could multiply.

    On fewer cases it can show harm, and cannot clear a change.
    """
    is_sum = isinstance(evidence.number.value, Mean | Pooled) and not evidence.series.boolean
    if not is_sum or {"tokens", "cost"}.isdisjoint(evidence.usage):
        return None
    seen = evidence.series.arms[arm]
    counted = seen.rows.selected if best_case else seen.rows.selected & ~seen.unsure
    cases = int(seen.rows.by_case(counted).any(axis=1).sum())
    return (cases, FEWEST_FOR_RUNAWAYS) if cases < FEWEST_FOR_RUNAWAYS else None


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
