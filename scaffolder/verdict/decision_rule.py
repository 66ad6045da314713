"""The rule that turns one arm's evidence into a verdict.

It is applied twice, with the unknown rows against the arm and for it. Harm that shows even in the
best case stands. Anything else stands only if both cases agree.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scaffolder.experiment import Measure
from scaffolder.phrases import counted
from scaffolder.verdict.amounts import budget, change_text, figure_beside, margin, signed, threshold
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.gates import shortfall
from scaffolder.verdict.result import HARMS, Verdict
from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR, Difference

_COVERAGE_MARGIN = 0.05


def allowed_fall(measure: Measure, metric: Series, coverage: Series) -> float:
    """How far coverage may fall: `min_effect`, unless that is in another unit, such as seconds."""
    is_fraction = metric.percent or (metric.score and metric.baseline.ranges[0].most <= 1)
    return measure.min_effect if coverage.percent == is_fraction else _COVERAGE_MARGIN


@dataclass(frozen=True)
class Objection:
    """A reason not to ship, and the verdict that it forces, if any."""

    text: str
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    blockers: list[str]


@dataclass(frozen=True)
class Rule:
    measure: Measure
    evidence: Sequence[Evidence]
    arm: str
    unit: str
    """The plural of what is resampled."""
    untrusted: Collection[str]
    """The judged columns whose judge is no better than chance."""

    def apply(self) -> Ruling:
        worst, best = self._ruling(best_case=False), self._ruling(best_case=True)
        if best.verdict in (*HARMS, "no_verdict"):
            return best
        verdicts = {worst.verdict, best.verdict}
        agreed = len(verdicts) == 1 or verdicts == {"no_worse", "better"}
        if agreed and bool(worst.blockers) == bool(best.blockers):
            return worst
        doubt = (
            f"It hangs on rows that errors left unknown: at worst {_outcome(worst)}, "
            f"at best {_outcome(best)}."
        )
        certain = [text for text in best.blockers if text in worst.blockers]
        return Ruling("no_verdict", [doubt, *certain])

    def cautions(self) -> Iterator[str]:
        """The doubt about coverage that does not block, since no case shows a loss."""
        for each in self.evidence:
            if each.role == "coverage" and not each.number.is_gate and self.arm in each.contrasts:
                doubt = self._doubt(each, self._gain(each, best_case=False))
                if doubt and self._loses_none(each, best_case=False):
                    yield f"No case lost coverage, but they are few. {doubt}"

    @property
    def _metric(self) -> Evidence:
        return next(each for each in self.evidence if each.role == "metric")

    def _ruling(self, best_case: bool) -> Ruling:
        objections = [
            found for each in self.evidence for found in self._objections(each, best_case)
        ]
        order: list[Verdict | None] = [*HARMS, "no_verdict", "inside_noise", None]
        objections.sort(key=lambda objection: order.index(objection.verdict))
        verdict = objections[0].verdict if objections else None
        if verdict is None:
            verdict = "better" if self._gain(self._metric, best_case).direction > 0 else "no_worse"
        return Ruling(verdict, list(dict.fromkeys(each.text for each in objections)))

    def _objections(self, evidence: Evidence, best_case: bool) -> Iterator[Objection]:
        number = evidence.number
        compared = evidence.role == "metric" or (evidence.role == "coverage" and not number.is_gate)
        if not (compared or number.is_gate):
            return
        if reason := self._why_unmeasured(evidence, compared):
            yield Objection(reason, "no_verdict")
            return
        if number.is_gate:
            yield from self._gate(evidence, best_case)
        if evidence.role == "metric":
            yield from self._win(evidence, self._gain(evidence, best_case))
            yield from self._act_at(evidence, best_case)
            yield from self._silence(evidence)
        elif compared:
            yield from self._coverage(evidence, best_case)

    def _why_unmeasured(self, evidence: Evidence, compared: bool) -> str | None:
        name, baseline = evidence.number.name, next(iter(evidence.figures))
        if compared and evidence.number.direction == "unknown":
            return f"It is not clear whether a higher `{name}` is better. Set `higher_is_better`."
        for column in evidence.judged_by:
            if column in self.untrusted:
                return f"`{name}` rests on the judge of `{column}`, which is no better than chance."
        for arm in (self.arm, baseline) if compared else (self.arm,):
            if (figure := evidence.figures[arm]).value is None:
                return f"`{name}` is not measured for {arm}: {figure.reason}."
        return None

    def _gain(self, evidence: Evidence, best_case: bool) -> Difference:
        """The change in the best or the worst case, turned so that more is better."""
        contrast, rises = evidence.contrasts[self.arm], evidence.number.rises
        found = contrast.most if best_case == rises else contrast.least
        if rises:
            return found
        value, low, high = (x if x is None else -x for x in (found.value, found.high, found.low))
        return replace(found, value=value, low=low, high=high)

    def _gate(self, evidence: Evidence, best_case: bool) -> Iterator[Objection]:
        number, figure = evidence.number, evidence.figures[self.arm]
        gate = gate_of(number, figure)
        if gate == "broken" or (gate == "in_doubt" and not best_case):
            value = figure_beside(figure, evidence.series.percent, number.at_least, number.at_most)
            purpose = f" What it guards against: {number.blocks}" if number.blocks else ""
            yield Objection(
                f"`{number.name}` is {value}, and must be {budget(evidence.result)}.{purpose}",
                "coverage_fell" if evidence.role == "coverage" else "guardrail_broken",
            )
        elif short := shortfall(evidence, self.arm, best_case=best_case):
            yield Objection(
                f"`{number.name}` counts only {counted(short[0], 'case')}, and it takes {short[1]} "
                f"to show that it is {budget(evidence.result)}. Add cases that it counts."
            )

    def _win(self, metric: Evidence, gain: Difference) -> Iterator[Objection]:
        name, allowed = metric.number.name, self.measure.min_effect
        aims_no_worse = self.measure.aim == "no_worse"
        if gain.direction > 0 or (aims_no_worse and gain.low is not None and gain.low > -allowed):
            return
        if gain.direction < 0:
            yield Objection(f"`{name}` is worse beyond noise: {self._change(metric)}.", "worse")
            return
        if gain.low is None or gain.high is None:
            text = f"There are too few {self.unit} to put an interval on `{name}`."
        elif aims_no_worse:
            loss = margin(allowed, metric.series.percent)
            text = f"A loss of {loss} in `{name}` is not ruled out."
        elif not gain.differing:
            text = f"Nothing shows a gain in `{name}`: the arms are level on all {self.unit}."
        elif gain.differing < SIGN_TEST_FLOOR:
            text = (
                f"The arms differ on only {gain.differing} of the {self.unit}, "
                f"and a winner needs {SIGN_TEST_FLOOR}."
            )
        else:
            text = f"The change in `{name}` could be chance: its interval includes zero."
        yield Objection(text, "inside_noise")

    def _act_at(self, metric: Evidence, best_case: bool) -> Iterator[Objection]:
        figure, rises = metric.figures[self.arm], metric.number.rises
        if not meets_act_at(self.measure, extreme(figure, highest=best_case == rises)):
            percent, level = metric.series.percent, self.measure.act_at
            yield Objection(
                f"`{metric.number.name}` is {figure_beside(figure, percent, level)}, and `act_at` "
                f"asks for {threshold(level, percent)} or {'more' if rises else 'less'}."
            )

    def _silence(self, metric: Evidence) -> Iterator[Objection]:
        """A filter with no coverage number. `check` refuses it, but never sees a Python measure."""
        baseline, own = metric.series.baseline, metric.series.arms[self.arm]
        surely = baseline.rows.selected & ~baseline.unsure
        if self.measure.coverage is None and own.rows.selected.sum() < surely.sum():
            yield Objection(
                f"`{metric.number.name}` counts fewer rows for {self.arm} than for the baseline, "
                "so silence may flatter it. Add a coverage number."
            )

    def _coverage(self, coverage: Evidence, best_case: bool) -> Iterator[Objection]:
        name, gain = coverage.number.name, self._gain(coverage, best_case)
        if gain.direction < 0:
            text = f"Coverage (`{name}`) fell beyond noise: {self._change(coverage)}."
            yield Objection(text, "coverage_fell")
        elif (doubt := self._doubt(coverage, gain)) and not self._loses_none(coverage, best_case):
            yield Objection(f"{doubt} Add cases, or give coverage an `at_least`.")

    def _doubt(self, coverage: Evidence, gain: Difference) -> str | None:
        percent = coverage.series.percent
        allowed = allowed_fall(self.measure, self._metric.series, coverage.series)
        if gain.low is not None and gain.low > -allowed:
            return None
        reach = "" if gain.low is None else f" (it may be {signed(gain.low, percent)})"
        name = coverage.number.name
        return (
            f"A fall of {margin(allowed, percent)} in coverage (`{name}`) is not ruled out{reach}."
        )

    def _loses_none(self, coverage: Evidence, best_case: bool) -> bool:
        """If the arm covers every case that the baseline does, silence has not raised its score."""
        series, rises = coverage.series, coverage.number.rises
        if not isinstance(series.estimator, SumEstimator) or coverage.corrected_by:
            return False
        old, new = series.baseline.scenarios, series.arms[self.arm].scenarios
        pair = (old.least, new.most) if best_case == rises else (old.most, new.least)
        before, after = ((1 if rises else -1) * series.estimator.case_values(rows) for rows in pair)
        return bool(((after >= before) | np.isnan(before)).all())

    def _change(self, evidence: Evidence) -> str:
        return change_text(evidence.contrasts[self.arm].change, evidence.series.percent)


def _outcome(ruling: Ruling) -> str:
    if not ruling.blockers:
        return "it passes"
    return {
        "guardrail_broken": "a gate breaks",
        "coverage_fell": "coverage falls",
        "worse": "it is worse",
        "inside_noise": "it is inside noise",
    }.get(ruling.verdict, "it misses `act_at`, may lose coverage or has too few cases for a gate")
