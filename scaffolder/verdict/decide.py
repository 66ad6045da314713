"""From a table and a measure to a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.measures import TIE, Column, Measure, Number
from scaffolder.row_functions import USAGE
from scaffolder.store.table import Label, Table
from scaffolder.verdict.arm_ranking import rank_arms
from scaffolder.verdict.breakdown import (
    describe_arm,
    flips_of,
    names_of,
    shown_ids,
    slices_of,
    values_by_case,
)
from scaffolder.verdict.decision_rule import DecisionRule, shortfall
from scaffolder.verdict.estimation.cells import Lineage
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import Evidence, EvidenceReader
from scaffolder.verdict.estimation.figures import reaches
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import (
    Change,
    Comparison,
    Disagreement,
    Figure,
    Gain,
    Gains,
    JudgeAccuracy,
    JudgeResult,
    NumberResult,
    Result,
    Settle,
    Slice,
    Standing,
    Verdict,
)
from scaffolder.verdict.stats.judge_statistics import Agreement, judge_agreement
from scaffolder.verdict.stats.power import MOST_UNITS
from scaffolder.verdict.stats.settle import what_would_settle
from scaffolder.verdict.wording import reasons
from scaffolder.verdict.wording.caveats import notes_on

FEWEST_FOR_AN_ARM = 20
GOOD_KAPPA = 0.6


def decide(table: Table, measure: Measure, *, columns: Sequence[Column] = ()) -> Result:
    """Compare every arm with the first. The same table always gives the same result.

    `columns` lets computed columns be worked out again: under people's labels, and on rows where
    an error hid only some of what they read.
    """
    _refuse_repeated_names(measure)
    measure = measure.map(lambda number: _directed(number, table, columns))
    reader = EvidenceReader(table, measure, columns)
    is_synthetic = np.array([case.synthetic for case in table.cases], dtype=np.bool_)
    synthetic_cases = int(is_synthetic.sum())
    left_out = is_synthetic & (measure.headline == "real")
    headline = np.flatnonzero(~left_out)
    cases = [table.cases[index] for index in headline.tolist()]
    evidence = reader.evidence(headline)
    synthetic = reader.evidence(np.flatnonzero(left_out)) if left_out.any() else []
    by_role = {each.role: each for each in evidence}
    metric, judges = by_role["metric"], assess_judges(table)
    # Under a filter, a case on which an arm goes silent would otherwise not count as lost.
    by_case = by_role.get("unfiltered", metric).series
    baseline, *others = table.arms
    subject = "candidate" if "candidate" in others else next(iter(others), baseline)
    slices, omitted = slices_of(table, cases, metric.series, subject)
    comparer = _Comparer(table, measure, cases, evidence, synthetic, by_case, slices, judges)
    arms = {arm: describe_arm(table, arm, by_case, cases) for arm in table.arms}
    comparisons = {arm: comparer.comparison(arm, metric) for arm in others}
    ranking = rank_arms(evidence, arms, comparisons, table.run, untrusted_columns(judges))
    case_values = [
        values_by_case(each.series, _reported(each), left_out == apart, synthetic=apart)
        for apart, numbers in ((False, evidence), (True, synthetic))
        for each in numbers
        if not table.sealed
    ]
    return Result(
        run=table.run,
        cases=len(cases),
        units=len(cases) if reader.units is None else len(np.unique(reader.units[headline])),
        resampled_by=table.resampled_by,
        repeats=table.repeats,
        aim=measure.aim,
        act_at=measure.act_at,
        min_effect=measure.min_effect,
        arms=arms,
        numbers=[_reported(each) for each in evidence],
        comparisons=comparisons,
        ranking=ranking.order,
        tied_with_best=ranking.tied_with_best,
        set_aside=ranking.set_aside,
        slices=slices,
        slices_omitted=omitted,
        synthetic_cases=synthetic_cases,
        synthetic=[_reported(each) for each in synthetic],
        judges=judges,
        notes=notes_on(table, measure, evidence, synthetic_cases),
        case_names=names_of(table.cases, shown_ids(arms.values(), comparisons.values(), judges)),
        case_values=case_values,
    )


@dataclass(frozen=True)
class _Comparer:
    table: Table
    measure: Measure
    cases: Sequence[Case]
    evidence: Sequence[Evidence]
    synthetic: Sequence[Evidence]
    by_case: Series
    slices: Sequence[Slice]
    judges: Sequence[JudgeResult]

    def comparison(self, arm: str, metric: Evidence) -> Comparison:
        """Decide on one arm. What the run found out about its fairness comes before the figures."""
        run = self.table.run
        doubts = [*run.doubts.get(self.table.baseline.name, ()), *run.doubts.get(arm, ())]
        undecided = Comparison(
            arm=arm,
            verdict="no_verdict",
            ship=False,
            ready_for_holdout=False,
            change=metric.result.changes[arm],
            blockers=list(dict.fromkeys(doubts)),
            cautions=[],
            advice=reasons.remedies(self.table, arm),
            flips=flips_of(self.by_case, arm, self.cases, self.table.sealed),
        )
        if doubts:
            return undecided
        if arm in run.unchanged:
            cautions = list(reasons.gates_broken_already(self.evidence, arm))
            return replace(
                undecided, verdict="unchanged", blockers=[reasons.UNCHANGED], cautions=cautions
            )
        return self._by_figures(undecided, metric)

    def _by_figures(self, undecided: Comparison, metric: Evidence) -> Comparison:
        table, measure, arm = self.table, self.measure, undecided.arm
        rule = DecisionRule(measure, self.evidence, arm, untrusted_columns(self.judges))
        ruling = rule.apply()
        verdict, blockers = ruling.verdict, reasons.blockers(ruling, table, measure)
        if verdict == "no_worse" and arm in table.run.unproven:
            verdict, blockers = "no_verdict", [table.run.unproven[arm], *blockers]
        ready = not blockers and table.run.split == "dev" and table.run.has_holdout
        blockers = [*blockers, *table.run.dev_blockers] or reasons.split_blockers(table)
        advice, settle = list(undecided.advice) if verdict == "no_verdict" else [], None
        gains = gains_of(table, metric.result, arm, verdict)
        if gains and gains.overfitted:
            advice.append(reasons.OVERFITTED)
        elif verdict == "inside_noise":
            settle = settle_of(metric, arm, measure)
            advice.append(reasons.settle_advice(metric, arm, measure, settle))
        if table.sealed:
            advice += reasons.holdout_advice(table, measure, self.slices, arm)
        if ready:
            advice.append(reasons.holdout_command(arm))
        return replace(
            undecided,
            verdict=verdict,
            ship=not blockers,
            ready_for_holdout=ready,
            blockers=blockers,
            cautions=[
                *reasons.judge_cautions(self.evidence, self.judges),
                *reasons.correction_cautions(self.evidence, arm),
                *(reasons.objection_text(each, table, measure) for each in rule.waived_doubts()),
                *reasons.gate_cautions(self.evidence, arm),
                *reasons.runaway_cautions(self.evidence, arm),
                *reasons.synthetic_cautions(self.synthetic, arm),
            ],
            advice=advice,
            settle=settle,
            gains=gains,
        )


def _directed(number: Number, table: Table, columns: Sequence[Column]) -> Number:
    """Find a number's direction. It is unknown if usage lies behind a column that is not given."""
    number, behind = number.over(columns), Lineage(table, columns).of_value(number)
    is_hidden = number.by_usage is None and any(name in USAGE for name in behind)
    return number.going("unknown") if is_hidden else number


def _reported(evidence: Evidence) -> NumberResult:
    result = evidence.result
    figures = {
        arm: replace(figure, gate="too_few_cases")
        if figure.gate == "held" and shortfall(evidence, arm)
        else figure
        for arm, figure in result.figures.items()
    }
    return replace(result, figures=figures, direction_known=evidence.number.direction != "unknown")


def _refuse_repeated_names(measure: Measure) -> None:
    name, count = Counter(number.name for number in measure.numbers).most_common(1)[0]
    if count > 1:
        raise ScaffoldError(f"{count} numbers are called `{name}`", help="give each its own name")


def gains_of(table: Table, metric: NumberResult, arm: str, verdict: Verdict) -> Gains | None:
    """Set the holdout's gain beside dev's.

    An arm is overfitted if the holdout shows no gain, and its interval rules out dev's.
    """
    stored = dict(table.run.dev_gain or {})
    if stored.pop("metric", None) != metric.name:
        return None
    stored |= {side: Figure(**stored[side]) for side in ("before", "after")}
    stored["change"] = Change(**stored["change"])
    dev = Gain(**stored)
    before, change = next(iter(metric.figures.values())), metric.changes[arm]
    holdout = Gain(
        source=f"run {table.run.id}", before=before, after=metric.figures[arm], change=change
    )
    sign = 1 if metric.rises else -1
    ends = (dev.change.delta, dev.change.least, dev.change.most)
    promised = min((sign * end for end in ends if end is not None), default=0)
    best = change.high if metric.rises else change.low
    refuted = best is not None and promised > 0 and not reaches(sign * best, promised)
    failed = verdict in ("inside_noise", "worse")
    return Gains(dev=dev, holdout=holdout, overfitted=failed and refuted and not dev.caveat)


def settle_of(metric: Evidence, arm: str, measure: Measure) -> Settle | None:
    """Size a run that would detect the difference seen, or `min_effect` if that is larger."""
    series, change = metric.series, metric.contrasts[arm].change
    estimator, pair = series.estimator, (series.baseline.known, series.arms[arm].known)
    if not isinstance(estimator, SumEstimator) or change.delta is None or change.raw:
        return None
    effect = max(abs(change.delta), measure.min_effect)
    if measure.aim == "no_worse":
        gain = change.delta if series.number.rises else -change.delta
        effect = abs(measure.min_effect + gain)
    repeats = range(pair[0].repeats) if pair[0].repeats > 1 else ()
    found = what_would_settle(
        estimator.totals(pair[0]),
        estimator.totals(pair[1]),
        estimator.quantity,
        effect=effect,
        comparisons=len(series.arms) - 1,
        by_repeat=[
            (estimator.totals(pair[0].of_repeat(n)), estimator.totals(pair[1].of_repeat(n)))
            for n in repeats
        ],
    )
    if found is None or found.units >= MOST_UNITS or effect < 1e-12:
        return None
    cases = round(found.units * pair[0].cases / len(estimator.totals(pair[0])))
    return Settle(effect=effect, cases=cases, repeats=found.repeats)


def untrusted_columns(judges: Sequence[JudgeResult]) -> list[str]:
    return [judge.column for judge in judges if judge.standing == "chance"]


def assess_judges(table: Table) -> list[JudgeResult]:
    return [_assess(table, column) for column in table.judged]


def _assess(table: Table, column: str) -> JudgeResult:
    labels = [x for x in table.labels if x.column == column and x.judge_passed is not None]
    by_arm = {arm: [label for label in labels if label.rows.get(arm)] for arm in table.arms}
    disputed = [label for label in _without_ties(labels) if label.passed != label.judge_passed]
    return JudgeResult(
        column=column,
        standing=_standing(_against_chance(labels)) if labels else "unvalidated",
        accuracy=_accuracy(labels) if labels else None,
        by_arm={
            arm: _accuracy(own) for arm, own in by_arm.items() if len(own) >= FEWEST_FOR_AN_ARM
        },
        disagreed=len(disputed),
        disagreements=[] if table.sealed else [_disagreement(label) for label in disputed],
    )


def _standing(agreement: Agreement) -> Standing:
    """Rate a judge. It counts as chance only if the labels also rule out a good judge."""
    if not agreement.labels:
        return "too_few_labels"
    if agreement.beats_chance:
        return "validated"
    kappa = agreement.kappa
    if agreement.beats_chance is None or kappa.value is None or kappa.high is None:
        return "too_few_labels"
    return "chance" if kappa.value <= 0 or kappa.high < GOOD_KAPPA else "too_few_labels"


def _without_ties(labels: Sequence[Label]) -> list[Label]:
    return [label for label in labels if TIE not in (label.passed, label.judge_passed)]


def _agreement(labels: Sequence[Label]) -> Agreement:
    sided = _without_ties(labels)
    return judge_agreement([bool(x.passed) for x in sided], [bool(x.judge_passed) for x in sided])


def _against_chance(labels: Sequence[Label]) -> Agreement:
    """Count agreement for the test against chance, which for a pair of outputs is a coin.

    The judge is not told which is the arm's. So the sides are dealt out evenly, or a judge that
    rightly prefers one arm throughout would look as if it ignored the outputs.
    """
    if labels[0].against is None:
        return _agreement(labels)
    agreed = sorted(label.passed == label.judge_passed for label in _without_ties(labels))
    people = [n % 2 == 0 for n in range(len(agreed))]
    return judge_agreement(people, [a == b for a, b in zip(people, agreed, strict=True)])


def _accuracy(labels: Sequence[Label]) -> JudgeAccuracy:
    agreement = _agreement(labels)
    return JudgeAccuracy(
        labels=agreement.labels,
        true_positive_rate=agreement.true_positive_rate,
        true_negative_rate=agreement.true_negative_rate,
        agreement=agreement.agreement,
        kappa=_against_chance(labels).kappa,
        ties=None if labels[0].against is None else len(labels) - agreement.labels,
    )


def _disagreement(label: Label) -> Disagreement:
    return Disagreement(
        case_id=label.case_id,
        output=label.output,
        against=label.against,
        person_passed=bool(label.passed),
        person_reason=label.reason,
        judge_reason=label.judge_reason,
    )
