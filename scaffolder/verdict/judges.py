"""How far each judged column can be trusted, going by people's labels."""

from collections.abc import Sequence

from scaffolder.stats.agreement import Agreement, judge_agreement
from scaffolder.table.table import Label, Table
from scaffolder.verdict.result import Disagreement, JudgeAccuracy, JudgeResult, Standing

FEWEST_FOR_AN_ARM = 20
GOOD_KAPPA = 0.6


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
