import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.verdict.stats.intervals import Quantity, interval, limits_of, paired_interval
from support.totals import cases, flips, passing

RATE, MEAN, RATIO = Quantity.rate(), Quantity.mean(), Quantity.pooled(np.divide)
TOTAL = Quantity.pooled(lambda count: count)


def width(estimate):
    return estimate.high - estimate.low


def test_a_plain_rate_gets_the_jeffreys_interval():
    estimate = interval(passing(28, of=40), RATE)
    assert (estimate.value, estimate.units, estimate.missing) == (0.7, 40, None)
    assert (estimate.low, estimate.high) == pytest.approx((0.548, 0.824), abs=0.001)


def test_a_rate_with_no_failure_follows_the_rule_of_three():
    estimate = interval(passing(300, of=300), RATE)
    assert (estimate.low, estimate.high) == pytest.approx((0.99, 1), abs=1e-4)


def test_arms_that_pass_everything_have_width_and_no_winner():
    difference = paired_interval(passing(8, of=8), passing(8, of=8), RATE)
    assert difference.low < -0.25 < 0.25 < difference.high
    assert (difference.value, difference.differing, difference.direction) == (0, 0, 0)


def test_none_of_three_against_all_three_has_width_and_no_winner():
    difference = paired_interval(passing(0, of=3), passing(3, of=3), RATE)
    assert difference.low < 0 < difference.value == difference.high == 1
    assert not difference.may_name_winner


def test_a_winner_needs_six_units_that_differ():
    five, six = (paired_interval(*flips(wins, 0, of=40), RATE) for wins in (5, 6))
    assert five.low > 0
    assert (five.direction, six.direction) == (0, 1)
    assert paired_interval(*flips(0, 6, of=40), RATE).direction == -1


def test_more_comparisons_widen_the_interval():
    one, three = (paired_interval(*flips(30, 15, 200), RATE, comparisons=n) for n in (1, 3))
    assert (one.direction, three.direction) == (1, 0)
    assert width(three) / width(one) == pytest.approx(2.394 / 1.96, rel=0.01)


def test_repeats_that_always_agree_add_no_precision():
    arms = flips(7, 2, of=30)
    assert paired_interval(*arms, Quantity.rate(repeats=5)) == paired_interval(*arms, RATE)


def test_families_whose_cases_always_agree_count_as_one_case_each():
    as_cases, as_families = (interval(passing(7, of=10) * size, RATE) for size in (1, 20))
    assert (as_families.low, as_families.high) == pytest.approx((as_cases.low, as_cases.high))


def test_cases_that_the_filter_drops_change_nothing():
    totals = passing(9, of=12)
    assert interval(np.vstack([totals, np.zeros((500, 2))]), RATE) == interval(totals, RATE)


def test_an_arm_that_answers_three_cases_is_not_trusted_like_one_that_answers_all():
    baseline, candidate = passing(28, of=40), np.vstack([passing(3, of=3), np.zeros((37, 2))])
    difference = paired_interval(baseline, candidate, RATE)
    assert difference.value == pytest.approx(0.3)
    assert (difference.differing, difference.direction) == (37, 0)


@pytest.mark.parametrize("quantity", [RATE, MEAN, RATIO])
@pytest.mark.parametrize("units", [0, 10])
def test_a_zero_denominator_is_undefined(quantity, units):
    nothing = np.zeros((units, 2))
    for estimate in (
        interval(nothing, quantity),
        paired_interval(passing(0, of=units), nothing, quantity),
    ):
        assert (estimate.value, estimate.low, estimate.high) == (None, None, None)
        assert estimate.missing == "undefined"


@pytest.mark.parametrize(
    ("totals", "quantity"),
    [
        ([[30, 40]], RATE),
        (cases([1.5, 2, 3, 4]), MEAN),
        ([[3, 4]] + [[0, 0]] * 20, RATIO),
    ],
)
def test_too_few_units_give_a_value_and_no_interval(totals, quantity):
    estimate = interval(totals, quantity)
    assert estimate.value > 0
    assert (estimate.low, estimate.high, estimate.missing) == (None, None, "too_few_units")


def test_a_large_mean_gets_the_normal_interval():
    values = np.random.default_rng(0).normal(100, 15, 20_000)
    estimate = interval(cases(values), MEAN)
    assert estimate.value == pytest.approx(values.mean())
    assert width(estimate) == pytest.approx(2 * 1.96 * values.std() / 20_000**0.5, rel=0.01)


def test_a_skewed_mean_leans_towards_its_tail_and_stays_positive():
    estimate = interval(cases([0.1, 0.2, 0.2, 0.3, 0.4, 0.5, 0.9, 6]), MEAN)
    assert estimate.high - estimate.value > 2 * (estimate.value - estimate.low)
    assert estimate.low >= 0


def test_a_total_is_the_mean_times_the_units():
    counts = np.random.default_rng(0).poisson(3, 50)
    total, mean = interval(counts[:, None], TOTAL), interval(cases(counts), MEAN)
    assert total.value == counts.sum()
    assert (total.low, total.high) == pytest.approx((50 * mean.low, 50 * mean.high))


def test_a_total_of_nothing_could_still_be_a_few():
    estimate = interval(np.zeros((50, 1)), TOTAL)
    assert estimate.value == estimate.low == 0
    assert 2 < estimate.high < 4


def test_a_pooled_share_with_no_miss_has_width_and_stays_a_share():
    estimate = interval([[n, n] for n in range(1, 11)], RATIO)
    assert 0.6 < estimate.low < 0.9 < estimate.value == estimate.high == 1


def test_a_pooled_share_of_zero_is_still_a_share():
    assert limits_of([passing(0, of=10)], RATIO) == (0, 1)


def test_a_constant_saving_is_a_win_with_width():
    difference = paired_interval(cases([100] * 20), cases([50] * 20), MEAN)
    assert difference.low < -50 < difference.high < 0


@st.composite
def paired_totals(draw):
    quantity = draw(st.sampled_from([RATE, Quantity.rate(repeats=5), MEAN, RATIO]))
    level = st.integers(0, 5).map(lambda n: n / 5)
    if quantity.kind != "rate":
        level |= st.floats(-1e9, 1e9)
    unit = st.tuples(level, st.sampled_from([0, 1, 1, 7])).map(lambda u: (u[0] * u[1], u[1]))
    pairs = draw(st.lists(st.tuples(unit, unit), min_size=1, max_size=30))
    return *np.array(pairs, float).swapaxes(0, 1), quantity


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(paired_totals())
def test_ends_are_finite_and_either_side_of_the_value(drawn):
    baseline, candidate, quantity = drawn
    for estimate in interval(baseline, quantity), paired_interval(baseline, candidate, quantity):
        if estimate.missing:
            assert estimate.low is estimate.high is None
            continue
        assert -math.inf < estimate.low <= estimate.value <= estimate.high < math.inf
        if quantity.kind == "rate":
            assert -1 <= estimate.low < estimate.high <= 1


@given(paired_totals(), st.integers(0, 99))
def test_the_order_of_units_does_not_change_one_bit(drawn, seed):
    baseline, candidate, quantity = drawn
    order = np.random.default_rng(seed).permutation(len(baseline))
    assert interval(baseline[order], quantity) == interval(baseline, quantity)
    shuffled = paired_interval(baseline[order], candidate[order], quantity)
    assert shuffled == paired_interval(baseline, candidate, quantity)


@given(paired_totals())
def test_swapping_the_arms_mirrors_the_interval(drawn):
    baseline, candidate, quantity = drawn
    forward = paired_interval(baseline, candidate, quantity)
    backward = paired_interval(candidate, baseline, quantity)
    assert (forward.missing, forward.direction) == (backward.missing, -backward.direction)
    if not forward.missing:
        assert (forward.low, forward.high) == pytest.approx((-backward.high, -backward.low))
