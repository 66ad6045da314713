from dataclasses import replace

import numpy as np
import pytest

from scaffolder.measures import Computed, Number
from scaffolder.verdict.decide import decide
from support.tables import label, measure_of, passing, set_cells, spoil, table_of, two_arms

EVEN = range(0, 200, 2)
BY_PEOPLE = {"baseline": passing(130, 200), "candidate": passing(170, 200)}


def misjudged(**options):
    """The judge sees no change where people see 20 points."""
    return two_arms(passing(140, 200), passing(140, 200), **options)


def labelled(table, baseline=EVEN, candidate=EVEN, **options):
    label(table, "baseline", BY_PEOPLE["baseline"], baseline, **options)
    return label(table, "candidate", BY_PEOPLE["candidate"], candidate, **options)


def test_a_verdict_that_rests_on_an_unlabelled_judge_says_so():
    table = two_arms(passing(20, 40), passing(36, 40), judged={"correct": []})
    result = decide(table, measure_of())
    assert (result.judges[0].standing, result.subject.ship) == ("unvalidated", True)
    assert "unvalidated judge" in result.subject.cautions[0]


def test_agreement_is_given_overall_and_per_arm_with_both_reasons():
    judge = decide(labelled(misjudged(), candidate=range(5)), measure_of()).judges[0]
    assert (judge.standing, judge.accuracy.labels, list(judge.by_arm)) == (
        "validated",
        105,
        ["baseline"],
    )
    assert judge.accuracy.true_positive_rate.value == 1
    assert judge.accuracy.true_negative_rate.value == pytest.approx(30 / 35)
    first = judge.disagreements[0]
    assert (judge.disagreed, first.case_id, first.person_passed) == (5, "c130", False)
    assert (first.person_reason, first.judge_reason) == (
        "the person's reason",
        "the judge's reason",
    )


def test_a_judge_no_better_than_chance_gives_no_verdict():
    table = two_arms(passing(20, 40), passing(36, 40))
    label(table, "baseline", [True, False] * 20, range(40), random=False)
    result = decide(table, measure_of())
    assert (result.judges[0].standing, result.subject.verdict) == ("chance", "no_verdict")
    assert "no better than chance" in result.subject.blockers[0]


def test_a_chance_judge_that_decides_nothing_blocks_nothing():
    arms = {
        "baseline": {"correct": passing(20, 40), "polite": passing(20, 40)},
        "candidate": {"correct": passing(36, 40), "polite": passing(20, 40)},
    }
    table = label(table_of(arms), "baseline", [True, False] * 20, range(40), "polite", False)
    assert decide(table, measure_of(also=[Number("polite", "polite")])).subject.ship


@pytest.mark.parametrize("rows", [range(10), [0, 39], range(15, 23)])
def test_too_few_labels_neither_clear_nor_condemn_a_judge(rows):
    table = two_arms(passing(20, 40), passing(36, 40))
    result = decide(label(table, "baseline", passing(19, 40), rows, random=False), measure_of())
    assert (result.judges[0].standing, result.subject.verdict) == ("too_few_labels", "better")
    assert "unvalidated judge" in result.subject.cautions[0]


def test_random_labels_on_both_arms_correct_the_judge_and_decide():
    result = decide(labelled(misjudged()), measure_of())
    change, figure = result.subject.change, result.metric.figures["candidate"]
    assert (change.delta, change.raw.delta) == pytest.approx((0.2, 0))
    assert (figure.value, figure.raw.value) == pytest.approx((0.85, 0.7))
    assert result.subject.ship


def test_labels_that_were_not_drawn_at_random_correct_nothing():
    found = decide(labelled(misjudged(), random=False), measure_of()).subject
    assert (found.change.delta, found.change.raw) == (0, None)


def test_the_corrected_value_decides_a_gate():
    gate = Number("rude", lambda correct: not correct, at_most=0.2)
    figure = (
        decide(labelled(misjudged()), measure_of(guardrail=gate)).numbers[1].figures["candidate"]
    )
    assert (figure.gate, figure.raw.value) == ("held", 0.3)


def refusal(table, measure=None):
    found = decide(table, measure or measure_of()).subject
    assert found.change.raw is None
    return next(text for text in found.cautions if "not corrected" in text)


def test_a_sheet_half_filled_for_one_arm_corrects_nothing():
    table = labelled(misjudged(), candidate=range(0, 100, 2))
    assert "candidate has no labelled output on 50 of the 100 cases" in refusal(table)


def test_labels_of_an_earlier_run_correct_nothing():
    table = labelled(misjudged())
    table.labels = [
        replace(each, rows={}) if each.rows.get("candidate", [0])[0] >= 140 else each
        for each in table.labels
    ]
    assert "no labelled output on 30" in refusal(table)


def test_labels_that_match_only_unchanged_outputs_correct_nothing():
    table = two_arms(passing(140, 200), passing(180, 200))
    label(table, "baseline", BY_PEOPLE["baseline"], range(0, 140, 2))
    for each in table.labels:
        each.rows["candidate"] = each.rows["baseline"]
    assert "only outputs that candidate left unchanged" in refusal(table)


def test_a_handful_of_labels_correct_nothing():
    assert "only 4 of its cases" in refusal(labelled(misjudged(), range(4), range(4)))


def test_a_drawn_case_on_which_an_arm_failed_needs_no_label_and_stays_unknown():
    table = spoil(labelled(misjudged(), candidate=EVEN[1:]), "candidate", [0])
    figure = decide(table, measure_of()).metric.figures["candidate"]
    assert (figure.unknown, figure.least, figure.most) == pytest.approx((1, 0.845, 0.85))


def test_computed_columns_are_worked_out_again_under_peoples_labels():
    table = labelled(misjudged(reads={"good": ["correct", "short"]}))
    for arm in table.arms:
        set_cells(table, arm, short=[row >= 20 for row in range(200)])
        set_cells(table, arm, good=[20 <= row < 140 for row in range(200)])
    measure = measure_of(metric=Number("good", "good"))
    good = Computed("good", lambda correct, short: correct and short)
    metric = decide(table, measure, columns=[good]).metric
    assert metric.judged_by == ["correct"]
    assert metric.figures["candidate"].value == pytest.approx(0.75)
    assert "`good` cannot be computed again" in refusal(table, measure)


def test_one_labelled_repeat_stands_for_its_case():
    thrice = {arm: np.repeat(truth, 3) for arm, truth in BY_PEOPLE.items()}
    table = two_arms(passing(420, 600), passing(420, 600), repeats=3)
    for arm, truth in thrice.items():
        label(table, arm, truth, range(0, 600, 6))
    assert decide(table, measure_of()).subject.change.delta == pytest.approx(0.2)


def test_families_widen_a_corrected_interval():
    families = misjudged(fields={"unit": [n // 10 for n in range(200)]})
    apart, grouped = (decide(labelled(t), measure_of()).subject for t in (misjudged(), families))
    assert grouped.change.delta == pytest.approx(apart.change.delta)
    assert grouped.change.high - grouped.change.low > 1.5 * (apart.change.high - apart.change.low)


def test_corrected_intervals_hold_the_truth_when_families_and_their_misjudgings_are_alike():
    random, family, held = np.random.default_rng(0), np.repeat(np.arange(15), 8), []
    for _ in range(75):
        truth, judged = {}, {}
        for arm, rate in (("baseline", 0.6), ("candidate", 0.75)):
            truth[arm] = random.random(120) < random.beta(rate, 1 - rate, 15)[family]
            wrong = random.random(120) < random.beta(0.5, 2.5, 15)[family]
            judged[arm] = (truth[arm] ^ wrong).tolist()
        table = two_arms(*judged.values(), fields={"unit": family.tolist()})
        drawn = random.choice(120, 60, replace=False).tolist()
        for arm in truth:
            label(table, arm, truth[arm], drawn)
        metric = decide(table, measure_of()).metric
        figure, change = metric.figures["baseline"], metric.changes["candidate"]
        assert change.raw
        held.append((figure.low <= 0.6 <= figure.high, change.low <= 0.15 <= change.high))
    assert np.mean(held, axis=0).min() >= 0.92
