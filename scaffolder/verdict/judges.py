"""How far each judge can be trusted, going by people's labels."""

from collections.abc import Sequence

from scaffolder.measures import TIE
from scaffolder.store.table import Label, Table
from scaffolder.verdict.result import Disagreement, JudgeAccuracy, JudgeResult, Standing
from scaffolder.verdict.stats.judge_statistics import Agreement, judge_agreement

FEWEST_FOR_AN_ARM = 20
GOOD_KAPPA = 0.6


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
    people, judge = [bool(x.passed) for x in sided], [bool(x.judge_passed) for x in sided]
    return judge_agreement(people, judge, [label.case_id for label in sided])


def _against_chance(labels: Sequence[Label]) -> Agreement:
    """Count agreement for the test against chance, which for a pair of outputs is a coin.

    The judge is not told which is the arm's. So the sides are dealt out evenly, or a judge that
    rightly prefers one arm throughout would look as if it ignored the outputs.
    """
    if labels[0].against is None:
        return _agreement(labels)
    dealt = sorted((x.passed == x.judge_passed, x.case_id) for x in _without_ties(labels))
    people = [n % 2 == 0 for n in range(len(dealt))]
    judge = [person == agreed for person, (agreed, _) in zip(people, dealt, strict=True)]
    return judge_agreement(people, judge, [case for _, case in dealt])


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
