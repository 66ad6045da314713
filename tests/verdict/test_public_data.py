"""Whole verdicts on GPQA scores (stephlinds/evalconfidence) and NQ301 (Kamalloo et al., 2023)."""

import random

import pytest

from scaffolder.store.table import Label
from scaffolder.verdict.decide import decide
from support.public_data import gpqa_scores, nq301_answers, nq301_grades
from support.tables import label, measure_of, two_arms


@pytest.fixture
def grades(public_data):
    return nq301_grades(public_data)


def test_gpqa_is_a_win_of_5_9_points(public_data):
    arms = ([x == 1 for each in arm.values() for x in each] for arm in gpqa_scores(public_data))
    result = decide(two_arms(*arms, repeats=5), measure_of())
    change = result.subject.change
    assert (result.cases, result.subject.verdict) == (198, "better")
    assert change.delta == pytest.approx(0.059, abs=0.0005)
    assert (change.low, change.high) == pytest.approx((0.004, 0.113), abs=0.005)


def test_gpt_4_agrees_with_people_on_nq301_as_published(grades):
    labels = [
        Label(column="correct", case_id=question, output=said, passed=person, judge_passed=judge)
        for (question, said), (person, judge) in grades.items()
    ]
    table = two_arms("1", "1", judged={"correct": []}, labels=labels)
    judge = decide(table, measure_of()).judges[0]
    found = judge.accuracy
    assert (found.labels, judge.disagreed, judge.standing) == (1488, 137 + 89, "validated")
    assert (found.agreement.value, found.kappa.value) == pytest.approx((0.848, 0.695), abs=5e-4)


def test_peoples_labels_restore_the_win_that_the_judge_erases_on_nq301(public_data, grades):
    pairs = [[grades[key] for key in arm] for arm in nq301_answers(public_data)]

    def verdict(rows):
        table = two_arms(*([judge for _, judge in arm] for arm in pairs))
        for name, arm in zip(table.arms, pairs, strict=True):
            label(table, name, [person for person, _ in arm], rows)
        return decide(table, measure_of()).subject

    alone, whole = verdict([]), verdict(range(292))
    assert (alone.verdict, whole.verdict) == ("inside_noise", "better")
    assert (alone.change.delta, whole.change.delta) == pytest.approx((0.003, 0.055), abs=0.001)
    draw = random.Random(0)
    changes = [verdict(draw.sample(range(292), 100)).change for _ in range(20)]
    assert sum(each.low <= whole.change.delta <= each.high for each in changes) >= 17
