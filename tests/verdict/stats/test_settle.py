import numpy as np
import pytest

from scaffolder.verdict.stats.intervals import Quantity, paired_interval
from scaffolder.verdict.stats.power import units_needed
from scaffolder.verdict.stats.settle import what_would_settle
from support.totals import cases, flips

RATE = Quantity.rate()


def noisy_rows(random, units, repeats):
    """Passes by (repeat, arm, case). The candidate is ten points better on every case."""
    chance = random.uniform(0.3, 0.7, units) + np.array([[0], [0.1]])
    return random.random((repeats, 2, units)) < chance


def settle(rows):
    return what_would_settle(
        *map(cases, rows.mean(axis=0)),
        Quantity.rate(len(rows)),
        effect=0.1,
        by_repeat=[tuple(map(cases, repeat)) for repeat in rows],
    )


def share_of_wins(random, units, repeats):
    runs = (noisy_rows(random, units, repeats).mean(axis=0) for _ in range(300))
    results = [paired_interval(*map(cases, run), Quantity.rate(repeats)) for run in runs]
    return np.mean([result.direction == 1 for result in results])


def test_following_either_advice_wins_about_four_runs_in_five():
    random = np.random.default_rng(0)
    advice = [settle(noisy_rows(random, 60, 3)) for _ in range(41)]
    units = int(np.median([each.units for each in advice]))
    repeats = int(np.median([each.repeats or 1000 for each in advice]))
    assert 0.75 < share_of_wins(random, units, 3) < 0.92
    assert 0.75 < share_of_wins(random, 60, repeats) < 0.95


def test_repeats_cannot_help_a_deterministic_app():
    advice = settle(np.array([[arm[:, 0] for arm in flips(6, 3, of=40)]] * 3))
    assert advice.repeats is None
    assert advice.units > 40


def test_one_repeat_says_nothing_about_repeats_and_agrees_with_the_checker():
    advice = what_would_settle(*flips(25, 15, of=200), RATE, effect=0.05)
    assert advice.repeats is None
    assert advice.units == pytest.approx(units_needed(0.05, disagreement=0.2), rel=0.05)


def test_cases_that_the_filter_drops_are_counted_in():
    arms = flips(6, 3, of=40)
    padded = [np.vstack([arm, np.zeros((40, 2))]) for arm in arms]
    needed = [what_would_settle(*each, RATE, effect=0.1).units for each in (arms, padded)]
    assert needed[1] == 2 * needed[0]


def test_there_is_no_advice_without_an_effect_or_an_interval():
    assert what_would_settle(*flips(3, 3, of=40), RATE, effect=0) is None
    assert what_would_settle(*flips(1, 0, of=1), RATE, effect=0.1) is None
