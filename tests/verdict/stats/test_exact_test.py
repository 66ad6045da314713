from dataclasses import replace
from itertools import product
from math import comb
from statistics import NormalDist

import numpy as np
import pytest

from scaffolder.verdict.stats.estimate import critical_z
from scaffolder.verdict.stats.exact_test import paired_test
from scaffolder.verdict.stats.intervals import Quantity, paired_interval, sums_test
from scaffolder.verdict.stats.judge_statistics import judge_agreement


def tail(differences):
    return NormalDist().cdf(-abs(paired_test(np.array(differences, float)).z))


@pytest.mark.parametrize("seed", range(20))
def test_it_counts_the_flips_that_trying_them_all_does(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 6, 12) / 5 if seed % 2 else random.lognormal(0, 1, 12)
    differences = sizes * np.where(sizes <= np.sort(sizes)[2], -1, 1) * np.sign(seed % 3 - 0.5)
    totals = np.array(list(product((1, -1), repeat=12))) @ sizes - abs(differences.sum())
    wanted = np.mean(totals > 1e-9) + np.mean(np.abs(totals) <= 1e-9) / 2
    assert tail([*differences, 0, 0]) == pytest.approx(wanted, abs=1 / 4096)


@pytest.mark.parametrize(("lost", "gained"), [(6, 0), (9, 2), (60, 40), (230, 185), (560, 500)])
def test_for_passes_and_fails_it_is_mcnemars(lost, gained):
    flips = lost + gained
    ways = 2 * sum(comb(flips, n) for n in range(gained)) + comb(flips, gained)
    assert tail([-1] * lost + [1] * gained) == pytest.approx(ways / 2 ** (flips + 1), rel=0.01)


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
        totals = [np.stack([arm, np.ones(size)], axis=1) for arm in (old, new)]
        found = paired_interval(*totals, replace(quantity, better=better), comparisons=arms)
        rejects = -better * sums_test(*totals, quantity).z > critical_z(arms)
        assert (found.high < 0 if better > 0 else found.low > 0) == rejects
        assert found.low <= found.value <= found.high
        outcomes.add(bool(rejects))
    assert outcomes == {True, False}


def test_one_large_loss_among_small_ones_is_harm_of_no_sure_size():
    old = np.full(40, 0.9)
    new = old - np.array([0.9] + [0.001] * 39)
    totals = [np.stack([arm, np.ones(40)], axis=1) for arm in (old, new)]
    found = paired_interval(*totals, replace(Quantity.mean((0.0,)), better=1))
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
