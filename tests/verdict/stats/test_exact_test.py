from dataclasses import replace
from itertools import product
from math import comb
from statistics import NormalDist

import numpy as np
import pytest

from scaffolder.verdict.stats.estimate import critical_z
from scaffolder.verdict.stats.exact_test import paired_test, student_test
from scaffolder.verdict.stats.intervals import Quantity, paired_interval, sums_test
from scaffolder.verdict.stats.judge_statistics import judge_agreement


def tail(differences):
    return NormalDist().cdf(-abs(paired_test(np.array(differences, float), len(differences)).z))


def totals(*arms):
    return [np.stack([arm, np.ones(len(arm))], axis=1) for arm in arms]


@pytest.mark.parametrize("seed", range(20))
def test_it_counts_the_flips_that_trying_them_all_does(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 6, 12) / 5 if seed % 2 else random.lognormal(0, 1, 12)
    differences = sizes * np.where(sizes <= np.sort(sizes)[2], -1, 1) * np.sign(seed % 3 - 0.5)
    totals = np.array(list(product((1, -1), repeat=12))) @ sizes - abs(differences.sum())
    assert tail([*differences, 0, 0]) == pytest.approx(np.mean(totals > -1e-9), abs=1 / 4096)


def tables(units):
    """Every (lost, gained) that so many passes and fails can give."""
    return [(lost, gained) for lost in range(units + 1) for gained in range(units - lost + 1)]


def chance(lost, gained, units, losing, gaining):
    ways = comb(units, lost) * comb(units - lost, gained)
    return ways * losing**lost * gaining**gained * (1 - losing - gaining) ** (units - lost - gained)


@pytest.mark.parametrize(
    ("lost", "gained", "units"),
    [(4, 0, 4), (4, 0, 20), (6, 0, 6), (9, 2, 12), (12, 4, 40), (39, 0, 60), (60, 40, 150)],
)
def test_for_passes_and_fails_it_adds_up_every_table_as_extreme(lost, gained, units):
    share = (lost + gained) / units / 2
    wanted = sum(
        chance(down, up, units, share, share)
        for down, up in tables(units)
        if down > up and (down - up) ** 2 * (lost + gained) >= (lost - gained) ** 2 * (down + up)
    )
    differences = [-1] * lost + [1] * gained + [0] * (units - lost - gained)
    assert tail(differences) == pytest.approx(wanted, rel=1e-5)


def test_on_100_000_cases_it_meets_the_bell_curve():
    differences = [-1] * 20_200 + [1] * 19_800 + [0] * 60_000
    assert tail(differences) == pytest.approx(NormalDist().cdf(-2), rel=0.005)


@pytest.mark.parametrize(("units", "most", "critical_t"), [(10, 0.0266, 2.262), (20, 0.029, 2.093)])
def test_false_harm_and_power_over_every_table(units, most, critical_t):
    ours, by_t = [], []
    for lost, gained in tables(units):
        change = np.repeat([-1.0, 1, 0], [lost, gained, units - lost - gained])
        arms = totals(change < 0, change > 0)
        if paired_interval(*arms, replace(Quantity.rate(), better=1)).direction < 0:
            ours.append((lost, gained))
        if change.mean() + critical_t * change.std(ddof=1) / units**0.5 < 0:
            by_t.append((lost, gained))

    def found(region, losing, gaining):
        return sum(chance(*table, units, losing, gaining) for table in region)

    assert max(found(ours, share, share) for share in np.linspace(0, 0.5, 51)) <= most
    assert set(ours) >= set(by_t)


def test_with_four_arms_every_loss_that_t_finds_is_found():
    for lost, gained in tables(20):
        change = np.repeat([-1.0, 1, 0], [lost, gained, 20 - lost - gained])
        if change.mean() + 2.625 * change.std(ddof=1) / 20**0.5 < 0:
            arms, rate = totals(change < 0, change > 0), replace(Quantity.rate(), better=1)
            assert paired_interval(*arms, rate, comparisons=3).direction < 0


@pytest.mark.parametrize(("units", "t", "z"), [(6, 2.5706, 1.96), (10, 3.2498, 2.5758)])
def test_the_t_test_agrees_with_its_tables(units, t, z):
    influences = np.resize([1.0, -1.0], units)
    error = influences.std(ddof=1) / units**0.5
    assert student_test(-t * error, influences).z == pytest.approx(-z, abs=0.002)


@pytest.mark.parametrize("sizes", [[1, 1, 1, 1], [1, 1, 1, 0.9]])
def test_four_losses_are_harm_and_four_gains_are_no_win(sizes):
    arms = totals(np.ones(40), 1 - np.pad(sizes, (0, 36)))
    for better, direction in (1, -1), (-1, 0):
        assert (
            paired_interval(*arms, replace(Quantity.rate(), better=better)).direction == direction
        )


@pytest.mark.parametrize("losses", [[0.5, 0.49, 0.5, 0.51, 0.5], [0.5, 0.49, 0.5] + [0] * 3])
def test_five_units_or_three_losses_never_show_harm(losses):
    arms = totals(np.ones(len(losses)), 1 - np.array(losses))
    assert paired_interval(*arms, replace(Quantity.rate(), better=1)).direction == 0


@pytest.mark.parametrize("better", [1, -1])
def test_the_interval_excludes_zero_on_the_bad_side_exactly_when_the_test_rejects(better):
    random, outcomes = np.random.default_rng(better + 1), set()
    for _ in range(150):
        size, arms = random.integers(6, 50), random.integers(1, 4)
        old = random.uniform(0.5, 0.9, size)
        new = old - better * (0.02 + random.standard_t(3, size) * random.choice([0.01, 0.05]))
        quantity = Quantity.mean((0.0,))
        if random.random() < 0.5:
            old, new, quantity = old > 0.7, new - better * 0.08 > 0.7, Quantity.rate()
        pair = totals(old, new)
        found = paired_interval(*pair, replace(quantity, better=better), comparisons=arms)
        rejects = -better * sums_test(*pair, quantity).z > critical_z(arms)
        by_t = student_test(found.value, 1.0 * new - old - found.value)
        rejects |= -better * by_t.z > critical_z(arms)
        assert (found.high < 0 if better > 0 else found.low > 0) == rejects
        assert (found.direction == -better) == rejects
        assert found.low <= found.value <= found.high
        outcomes.add(bool(rejects))
    assert outcomes == {True, False}


def test_one_large_loss_among_small_ones_is_harm_of_no_sure_size():
    old = np.full(40, 0.9)
    new = old - np.array([0.9] + [0.001] * 39)
    found = paired_interval(*totals(old, new), replace(Quantity.mean((0.0,)), better=1))
    assert found.value / 5 < found.high < 0


def test_copies_of_a_label_add_nothing_to_a_judges_agreement():
    people = [True] * 12 + [False] * 8
    judge = [True] * 9 + [False] * 3 + [True] * 3 + [False] * 5
    once = judge_agreement(people, judge)
    copied = judge_agreement(people * 4, judge * 4, [str(n) for n in range(20)] * 4)
    assert judge_agreement(people * 4, judge * 4).beats_chance and not once.beats_chance
    assert copied.chance_p_value == once.chance_p_value
    for name in ("agreement", "true_positive_rate", "true_negative_rate", "kappa"):
        one, other = getattr(once, name), getattr(copied, name)
        assert (other.low, other.high) == pytest.approx((one.low, one.high), abs=0.01)


def test_agreement_is_held_when_a_judge_errs_on_whole_cases():
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        people = np.repeat(random.random(30) < 0.6, 4)
        errs = np.where(
            random.random(120) < 0.8, np.repeat(random.random(30), 4), random.random(120)
        )
        found = judge_agreement(people, people ^ (errs < 0.2), np.repeat(range(30), 4)).agreement
        held.append(found.low <= 0.8 <= found.high)
    assert np.mean(held) >= 0.92
