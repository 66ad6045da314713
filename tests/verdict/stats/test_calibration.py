"""A quick part of `benchmarks/calibration.py`."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

RUNS = 100
BENCHMARK = Path(__file__).parents[3] / "benchmarks" / "calibration.py"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARK.parent)
    calibration = SimpleNamespace(**runpy.run_path(str(BENCHMARK)))


@pytest.fixture(scope="module")
def outcomes():
    """Each design at its second smallest size, and at its hardest levels."""
    designs = [
        replace(d, levels=d.levels[-1:], sizes=d.sizes[1:2])
        for d in calibration.DESIGNS
        if d.has_targets
    ]
    return [outcome for design in designs for outcome in calibration.simulate(design, RUNS)]


def missed(outcomes):
    """As in the benchmark, a setting that misses a target is judged on more runs, all new."""
    doubtful = [each for each in outcomes if any(calibration.missed_targets([each]))]
    return list(calibration.missed_targets([each.again(4 * RUNS) for each in doubtful]))


def test_small_evals_hold_the_truth_and_name_few_false_winners(outcomes):
    assert not missed(outcomes)
    value_held, difference_held, false_winners, _ = calibration.shares(outcomes)[:, :, 0].mean(0)
    assert min(value_held, difference_held) >= 0.94
    assert false_winners <= 0.06  # Two standard errors over 5%.


def simulated(name, runs=RUNS, **changes):
    design = next(each for each in calibration.DESIGNS if each.name.startswith(name))
    return list(calibration.simulate(replace(design, **changes), runs))


def test_a_score_that_collapses_in_either_arm_is_held_at_15_and_40_cases():
    assert not missed(simulated("Score", sizes=(15, 40)))


@pytest.mark.parametrize("design", ["log-normal", "small counts", "5 repeats"])
def test_the_median_of_a_dozen_cases_is_held(design, monkeypatch):
    monkeypatch.setitem(calibration.QUANTILES, "Median", (0.5, (12,)))
    [design] = [each for each in calibration.QUANTILE_DESIGNS if each.name == design]
    outcomes = list(calibration.simulate_quantile("Median", design, RUNS))
    assert outcomes and not missed(outcomes)


def test_tenfold_runaways_are_held_only_once_a_sample_is_likely_to_have_one():
    few, enough = simulated("Tokens, 5% run away", 300, levels=[(0.0, 0.05)], sizes=(15, 60))
    assert few.difference_held[0] < 0.7
    assert min(enough.value_held[0], enough.difference_held[0]) >= 0.92


@pytest.mark.parametrize("design", calibration.FURTHER_DESIGNS[:4], ids=lambda each: each.name)
def test_harm_is_found_about_as_often_as_by_the_t_interval(design):
    design = replace(design, levels=design.levels[:1], sizes=(40,))
    [outcome] = calibration.simulate(design, runs=150)
    assert outcome.power.ours >= 0.9 * outcome.power.by_t > 0.2


def test_the_plain_bootstrap_would_miss_the_targets(outcomes):
    assert np.mean([each.difference_held[1] for each in outcomes]) < 0.9
    theirs = [replace(each, difference_held=each.difference_held[::-1]) for each in outcomes]
    assert any("under 92%" in message for message in calibration.missed_targets(theirs))
