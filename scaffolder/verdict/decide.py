"""From a table and a measure to a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Column, Measure, Number
from scaffolder.row_functions import USAGE
from scaffolder.store.table import Label, Table
from scaffolder.verdict import sentences
from scaffolder.verdict.breakdown import describe_arm, flips_of, names_of, shown_ids, slices_of
from scaffolder.verdict.decision_rule import Rule, Ruling
from scaffolder.verdict.estimation.cells import Lineage
from scaffolder.verdict.estimation.evidence import Evidence, EvidenceReader
from scaffolder.verdict.estimation.figures import reaches
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.gates import shortfall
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
    Slice,
    Standing,
    Verdict,
)
from scaffolder.verdict.sentences import notes_on, ranking_note
from scaffolder.verdict.stats.judge_statistics import Agreement, judge_agreement

OVERFITTED = (
    "It is rejected as overfitted: the holdout rules out the gain seen on dev. Keep the baseline, "
    "and add varied dev cases before choosing again."
)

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
        slices=slices,
        slices_omitted=omitted,
        synthetic_cases=synthetic_cases,
        synthetic=[_reported(each) for each in synthetic],
        judges=judges,
        notes=[
            *ranking_note(comparisons.values()),
            *notes_on(table, measure, evidence, synthetic_cases),
        ],
        case_names=names_of(table.cases, shown_ids(arms.values(), comparisons.values(), judges)),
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
        table, measure = self.table, self.measure
        untrusted = [judge.column for judge in self.judges if judge.standing == "chance"]
        unit = "cases" if table.resampled_by == "case" else f"`{table.resampled_by}` families"
        rule = Rule(measure, self.evidence, arm, unit, untrusted)
        ruling = rule.apply()
        doubts = [*table.run.doubts.get(table.baseline.name, ()), *table.run.doubts.get(arm, ())]
        if doubts:
            return self._without_figures(arm, metric, "no_verdict", list(dict.fromkeys(doubts)))
        if arm in table.run.unchanged:
            return self._without_figures(arm, metric, "unchanged", [sentences.UNCHANGED])
        if ruling.verdict == "no_worse" and arm in table.run.unproven:
            ruling = Ruling("no_verdict", [table.run.unproven[arm], *ruling.blockers])
        next_steps, settle = [], None
        if ruling.verdict == "no_verdict":
            next_steps += sentences.remedies(table, arm)
        gains = gains_of(table, metric.result, arm, ruling.verdict)
        if gains and gains.overfitted:
            next_steps.append(OVERFITTED)
        elif ruling.verdict == "inside_noise":
            settle = sentences.settle_of(metric, arm, measure)
            next_steps.append(sentences.settle_advice(metric, arm, measure, settle))
        if table.sealed:
            next_steps += sentences.holdout_advice(table, measure, self.slices, arm)
        blockers = [*ruling.blockers, *table.run.dev_blockers] or _split_blockers(table)
        ready = not ruling.blockers and table.run.split == "dev" and table.run.has_holdout
        if ready:
            choice = "" if arm == "candidate" else f" --arm {arm}"
            next_steps.append(f"Run `python run_eval.py --split holdout{choice}`.")
        return Comparison(
            arm=arm,
            verdict=ruling.verdict,
            ship=not blockers,
            ready_for_holdout=ready,
            change=metric.result.changes[arm],
            blockers=blockers,
            cautions=[
                *sentences.judge_cautions(self.evidence, self.judges),
                *sentences.correction_cautions(self.evidence, arm),
                *rule.cautions(),
                *sentences.gate_cautions(self.evidence, arm),
                *sentences.synthetic_cautions(self.synthetic, arm),
            ],
            advice=next_steps,
            flips=flips_of(self.by_case, arm, self.cases, table.sealed),
            settle=settle,
            gains=gains,
        )

    def _without_figures(
        self, arm: str, metric: Evidence, verdict: Verdict, blockers: list[str]
    ) -> Comparison:
        """Give a verdict that follows from how the run went, whatever the figures say."""
        unchanged = verdict == "unchanged"
        return Comparison(
            arm=arm,
            verdict=verdict,
            ship=False,
            ready_for_holdout=False,
            change=metric.result.changes[arm],
            blockers=blockers,
            cautions=list(sentences.gates_broken_already(self.evidence, arm)) if unchanged else [],
            advice=sentences.remedies(self.table, arm),
            flips=flips_of(self.by_case, arm, self.cases, self.table.sealed),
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


def _split_blockers(table: Table) -> list[str]:
    if table.run.split == "recent":
        return ["A sample of recent inputs measures drift, and never ships a change."]
    if table.run.split == "dev" and table.run.has_holdout:
        return ["It passes on dev, but only the holdout can ship it."]
    return []


def _refuse_repeated_names(measure: Measure) -> None:
    name, count = Counter(number.name for number in measure.numbers).most_common(1)[0]
    if count > 1:
        raise ScaffoldError(f"{count} numbers are called `{name}`", help="give each its own name")


def gains_of(table: Table, metric: NumberResult, arm: str, verdict: Verdict) -> Gains | None:
    """Overfitted: the holdout shows no gain, and its interval rules out the one seen on dev."""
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


def assess_judges(table: Table) -> list[JudgeResult]:
    return [_assess(table, column) for column in table.judged]


def _assess(table: Table, column: str) -> JudgeResult:
    labels = [x for x in table.labels if x.column == column and x.judge_passed is not None]
    by_arm = {arm: [label for label in labels if label.rows.get(arm)] for arm in table.arms}
    disputed = [label for label in labels if label.passed != label.judge_passed]
    agreement = _agreement(labels)
    return JudgeResult(
        column=column,
        standing=_standing(agreement),
        accuracy=_accuracy(agreement) if labels else None,
        by_arm={
            arm: _accuracy(_agreement(own))
            for arm, own in by_arm.items()
            if len(own) >= FEWEST_FOR_AN_ARM
        },
        disagreed=len(disputed),
        disagreements=[] if table.sealed else [_disagreement(label) for label in disputed],
    )


def _standing(agreement: Agreement) -> Standing:
    """Failing to beat chance condemns a judge only if the labels also rule out a good one."""
    if not agreement.labels:
        return "unvalidated"
    if agreement.beats_chance:
        return "validated"
    kappa = agreement.kappa
    if agreement.beats_chance is None or kappa.value is None or kappa.high is None:
        return "too_few_labels"
    return "chance" if kappa.value <= 0 or kappa.high < GOOD_KAPPA else "too_few_labels"


def _agreement(labels: Sequence[Label]) -> Agreement:
    return judge_agreement([x.passed for x in labels], [bool(x.judge_passed) for x in labels])


def _accuracy(agreement: Agreement) -> JudgeAccuracy:
    return JudgeAccuracy(
        labels=agreement.labels,
        true_positive_rate=agreement.true_positive_rate,
        true_negative_rate=agreement.true_negative_rate,
        agreement=agreement.agreement,
        kappa=agreement.kappa,
    )


def _disagreement(label: Label) -> Disagreement:
    return Disagreement(
        case_id=label.case_id,
        output=label.output,
        person_passed=label.passed,
        person_reason=label.reason,
        judge_reason=label.judge_reason,
    )
