import numpy as np
import pytest

from scaffolder.verdict.stats.judge_statistics import Agreement, judge_agreement


def test_labels_are_counted_with_peoples_pass_as_the_positive():
    people = [True] * 3 + [False] * 7
    judge = [True, False, False] + [True] * 3 + [False] * 4
    counted = judge_agreement(people, judge)
    assert counted == Agreement(1, 2, 3, 4)
    assert counted.true_positive_rate.value == 1 / 3
    assert counted.true_negative_rate.value == 4 / 7
    assert counted.agreement.value == 0.5


def test_a_perfect_judge_on_few_labels_is_not_certain():
    perfect = Agreement(10, 0, 0, 10)
    assert 0.5 < perfect.kappa.low < 0.9 < perfect.kappa.value == perfect.kappa.high == 1
    assert perfect.beats_chance


@pytest.mark.parametrize("judge", [Agreement(90, 0, 10, 0), Agreement(25, 25, 25, 25)])
def test_a_judge_that_ignores_the_output_is_no_better_than_chance(judge):
    assert (judge.kappa.value, judge.beats_chance) == (0, False)


def test_a_judge_that_is_always_wrong_is_no_better_than_chance():
    assert Agreement(0, 20, 20, 0).beats_chance is False


def test_the_p_value_is_that_of_fishers_tea_tasting():
    assert Agreement(4, 0, 0, 4).chance_p_value == pytest.approx(1 / 70)
    assert Agreement(3, 1, 1, 3).chance_p_value == pytest.approx(17 / 70)


@pytest.mark.parametrize("cells", [(0, 0, 0, 0), (30, 0, 0, 0), (2, 0, 0, 2)])
def test_labels_that_could_not_clear_a_perfect_judge_decide_nothing(cells):
    assert Agreement(*cells).beats_chance is None


def test_one_label_for_everything_leaves_kappa_and_the_other_rate_undefined():
    counted = Agreement(30, 0, 0, 0)
    assert counted.kappa.missing == counted.true_negative_rate.missing == "undefined"


def test_the_interval_holds_the_true_kappa():
    shares = np.array([65, 5, 10, 20])
    truth = Agreement(*shares).kappa.value
    samples = np.random.default_rng(0).multinomial(50, shares / 100, 300)
    kappas = [Agreement(*cells).kappa for cells in samples]
    assert 0.92 <= np.mean([each.low <= truth <= each.high for each in kappas]) <= 0.98
