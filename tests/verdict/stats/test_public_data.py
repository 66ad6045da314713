"""Published results: GPQA scores (stephlinds/evalconfidence) and NQ301 (Kamalloo et al., 2023)."""

import numpy as np
import pytest

from scaffolder.verdict.stats.intervals import Quantity, paired_interval
from scaffolder.verdict.stats.judge_statistics import (
    Agreement,
    corrected_difference,
    judge_agreement,
)
from support.public_data import gpqa_scores, nq301_answers, nq301_grades
from support.totals import cases

RATE = Quantity.rate()


@pytest.fixture
def graded(public_data):
    """People's and GPT-4's totals, by (zero-shot, few-shot)."""
    grades, arms = nq301_grades(public_data), nq301_answers(public_data)
    return [np.array([cases([grades[key][who] for key in arm]) for arm in arms]) for who in (0, 1)]


def test_gpqa_gives_the_published_difference(public_data):
    arms = [cases([np.mean(each) for each in arm.values()]) for arm in gpqa_scores(public_data)]
    difference = paired_interval(*arms, Quantity.rate(repeats=5))
    assert difference.value == pytest.approx(0.059, abs=0.0005)
    assert (difference.low, difference.high) == pytest.approx((0.004, 0.113), abs=0.002)
    assert difference.direction == 1


def test_nq301_gives_gpt_4s_agreement_with_people(public_data):
    counted = judge_agreement(*zip(*nq301_grades(public_data).values(), strict=True))
    assert counted == Agreement(678, 137, 89, 584)
    assert (counted.agreement.value, counted.kappa.value) == pytest.approx((0.848, 0.695), abs=5e-4)
    assert counted.beats_chance


def test_nq301s_judge_erases_a_win_that_people_see(graded):
    people, judge = (paired_interval(*arms, RATE) for arms in graded)
    assert (people.units, people.direction, judge.direction) == (292, 1, 0)
    assert (people.value, people.low, people.high) == pytest.approx((0.055, 0.01, 0.099), abs=0.002)
    assert (judge.value, judge.low, judge.high) == pytest.approx((0.003, -0.048, 0.055), abs=0.002)


def test_a_hundred_labelled_questions_recover_peoples_difference(graded):
    people, judge = graded
    truth, random = paired_interval(*people, RATE).value, np.random.default_rng(0)
    samples = (random.choice(292, 100, replace=False) for _ in range(400))
    results = [corrected_difference(judge, people[:, rows], rows, RATE) for rows in samples]
    assert np.mean([each.low <= truth <= each.high for each in results]) >= 0.93
    assert np.mean([each.value for each in results]) == pytest.approx(truth, abs=0.005)
