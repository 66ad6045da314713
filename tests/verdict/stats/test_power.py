import subprocess
import sys
from functools import cache
from itertools import product

import numpy as np
import pytest

from scaffolder.verdict.stats.intervals import Quantity, paired_interval
from scaffolder.verdict.stats.power import detectable_difference, units_needed
from support.totals import flips


def simulated_power(units, effect, disagreement, comparisons=1):
    @cache
    def wins(won, lost):
        arms = flips(won, lost, of=units)
        return paired_interval(*arms, Quantity.rate(), comparisons=comparisons).direction == 1

    differing = max(disagreement, effect)
    shares = [(differing + effect) / 2, (differing - effect) / 2, 1 - differing]
    runs = np.random.default_rng(0).multinomial(units, shares, 1500)
    return np.mean([wins(won, lost) for won, lost, _ in runs])


@pytest.mark.parametrize(
    ("units", "disagreement"), [*product([6, 11, 20, 40], [0.1, 0.2, 0.4]), (100, 0.4), (400, 0.1)]
)
def test_the_detectable_difference_wins_four_real_verdicts_in_five(units, disagreement):
    effect = detectable_difference(units, disagreement=disagreement)
    assert simulated_power(units, effect, disagreement) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("effect", "comparisons"), [(0.05, 1), (0.1, 3), (0.15, 1), (0.3, 1), (0.3, 3)]
)
def test_the_units_needed_win_four_real_verdicts_in_five(effect, comparisons):
    units = units_needed(effect, comparisons=comparisons)
    assert simulated_power(units, effect, 0.2, comparisons) == pytest.approx(0.8, abs=0.04)


def test_more_units_never_detect_less():
    effects = [detectable_difference(units) for units in range(6, 140)]
    assert effects == sorted(effects, reverse=True)


@pytest.mark.parametrize("effect", [0.001, 0.02, 0.1, 0.12, 0.25, 0.5])
def test_the_two_statements_never_contradict_each_other(effect):
    units = units_needed(effect)
    assert detectable_difference(units) - 1e-6 <= effect <= detectable_difference(units - 1)


def test_five_units_detect_nothing():
    assert detectable_difference(5) is None
    assert units_needed(1.0) == 6


def test_power_does_not_import_numpy():
    code = "import sys, scaffolder.verdict.stats.power; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
