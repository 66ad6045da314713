import numpy as np
import pytest

from scaffolder.verdict.stats.intervals import Quantity, interval, paired_interval
from scaffolder.verdict.stats.judge_statistics import corrected_difference, corrected_interval
from support.totals import cases, flips, passing

RATE = Quantity.rate()


def graded(random, units, misses, flatters, answered=1.0):
    """(people's, the judge's) totals by arm, at true rates of 70% and 80%.

    The judge misses passes of the candidate alone, so its difference is biased.
    """
    luck = np.where(
        random.random((2, units)) < 0.5, random.random(units), random.random((2, units))
    )
    people = luck < [[0.7], [0.8]]
    slip = random.random((2, units))
    judge = np.where(people, slip >= [[0], [misses]], slip < flatters)
    selected = random.random((2, units)) < answered
    return (
        np.stack([each & selected, selected], axis=-1).astype(float) for each in (people, judge)
    )


@pytest.mark.parametrize(
    ("units", "labels", "misses", "flatters", "answered"),
    [
        (200, 15, 0.03, 0.03, 1),
        (1000, 30, 0.05, 0.05, 1),
        (40, 20, 0, 0.8, 1),
        (300, 100, 0.2, 0.2, 1),
        (200, 40, 0.1, 0.1, 0.6),
    ],
)
def test_the_correction_holds_peoples_truth(units, labels, misses, flatters, answered):
    random, held = np.random.default_rng(0), []
    for _ in range(150):
        people, judge = graded(random, units, misses, flatters, answered)
        rows = random.choice(units, labels, replace=False)
        value = corrected_interval(judge[1], people[1, rows], rows, RATE)
        difference = corrected_difference(judge, people[:, rows], rows, RATE)
        held.append((value.low <= 0.8 <= value.high, difference.low <= 0.1 <= difference.high))
    assert np.mean(held, axis=0).min() >= 0.92


@pytest.mark.parametrize("quantity", [RATE, Quantity.mean(), Quantity.pooled(np.divide)])
def test_with_every_unit_labelled_it_is_peoples_own_interval(quantity):
    people, judge = graded(np.random.default_rng(0), 60, 0.2, 0.2, answered=0.7)
    rows = np.random.default_rng(1).permutation(60)
    corrected = corrected_difference(judge, people[:, rows], rows, quantity, comparisons=2)
    assert corrected == paired_interval(*people, quantity, comparisons=2)
    value = corrected_interval(judge[0], people[0, rows], rows, quantity)
    assert value == interval(people[0], quantity)


def test_a_judge_never_seen_to_err_on_twenty_labels_could_still_hide_a_tenth():
    arms, rows = flips(600, 200, of=10_000), np.arange(0, 10_000, 500)
    corrected = corrected_difference(arms, [arm[rows] for arm in arms], rows, RATE)
    assert corrected.value == pytest.approx(0.04)
    assert corrected.low < 0.04 - 0.1


def test_a_good_judge_narrows_the_interval_of_the_labels_alone():
    people, judge = graded(np.random.default_rng(0), 2000, 0.02, 0.02)
    rows = np.arange(150)
    corrected = corrected_difference(judge, people[:, rows], rows, RATE)
    alone = paired_interval(*people[:, rows], RATE)
    assert corrected.high - corrected.low < 0.6 * (alone.high - alone.low)


def test_a_total_is_corrected_for_all_units_and_not_only_the_labelled():
    total = Quantity.pooled(lambda passes: passes)
    corrected = corrected_interval(np.ones((100, 1)), [[1]] * 15 + [[0]] * 5, range(20), total)
    assert corrected.low < corrected.value == 75 < corrected.high


def test_a_corrected_rate_stays_a_rate():
    corrected = corrected_interval(passing(95, of=100), cases([1] * 10), range(90, 100), RATE)
    assert corrected.low < corrected.value == corrected.high == 1


def test_no_label_is_undefined_and_one_is_too_few():
    judged = passing(30, of=40)
    assert corrected_interval(judged, [], [], RATE).missing == "undefined"
    assert corrected_interval(judged, [[1, 1]], [0], RATE).missing == "too_few_units"
