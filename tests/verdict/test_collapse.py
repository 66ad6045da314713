"""A mean's interval allows for a rare bad case that the sample does not hold."""

import numpy as np
import pytest

from scaffolder.measures import Mean, Number, Pooled
from scaffolder.verdict.decide import decide
from scaffolder.verdict.stats.power import units_to_outweigh
from support.tables import measure_of, table_of

MISSED = 1 - 0.05 ** (1 / 20)
"""The share of cases that a sample of 20 misses one time in twenty."""


def steady(level, cases=20, column="score", change=0.0):
    """Two arms that wobble by a thousandth around `level`, each in its own way."""
    noise = np.random.default_rng(0).uniform(0.999, 1.001, (2, cases))
    old, new = (level * noise / noise.mean(axis=1, keepdims=True)).tolist()
    arms = {"baseline": old, "candidate": [each + change for each in new]}
    return table_of({arm: {column: cells, "one": [1] * cases} for arm, cells in arms.items()})


def no_worse(table, min_effect, value=None, rises=True):
    metric = Number("n", value or Mean("score"), higher_is_better=rises)
    act_at = -1000 if rises else 1000
    return decide(
        table, measure_of(metric=metric, aim="no_worse", act_at=act_at, min_effect=min_effect)
    )


@pytest.mark.parametrize(
    ("level", "rises", "worst"),
    [
        (0.9, True, 0),
        (4.5, True, 0),
        (85, True, 0),
        (850, True, 0),
        (-0.1, True, -1),
        (0.1, False, 1),
        (1.5, False, 5),
        (20, False, 100),
        (-0.9, False, 0),
        (850, False, 1700),
        (0.002, False, 0.004),
    ],
)
def test_an_unseen_case_may_be_at_the_bad_end_of_the_scale(level, rises, worst):
    loss = MISSED * (worst - level)
    result = no_worse(steady(level), abs(loss) / 2, rises=rises)
    comparison, end = result.comparisons["candidate"], "low" if rises else "high"
    assert comparison.verdict == "inside_noise"
    assert getattr(comparison.change, end) == pytest.approx(loss)
    assert getattr(result.metric.figures["candidate"], end) == pytest.approx(level + loss)


def test_a_score_is_not_stretched_past_its_good_end():
    assert no_worse(steady(0.95), 0.02).metric.figures["candidate"].high < 0.96


@pytest.mark.parametrize(("level", "rises", "loss"), [(0.9, True, -0.9), (0.2, False, 0.8)])
def test_a_pooled_share_can_collapse_too(level, rises, loss):
    share = Pooled(lambda score, one: score / one)
    change = no_worse(steady(level), 0.02, share, rises).comparisons["candidate"].change
    assert (change.low if rises else change.high) == pytest.approx(MISSED * loss)


def test_a_measured_amount_has_no_scale_and_may_double():
    result = no_worse(steady(20, column="seconds"), 1, Mean("seconds"), rises=False)
    assert result.comparisons["candidate"].change.high == pytest.approx(MISSED * 20)


@pytest.mark.parametrize(("level", "budget"), [(0.9, {"at_least": 0.85}), (20, {"at_most": 25})])
def test_a_gate_on_a_steady_score_says_that_its_interval_crosses_the_budget(level, budget):
    metric, gate = Number("n", Mean("one")), Number("gate", Mean("score"), **budget)
    result = decide(steady(level), measure_of(metric=metric, guardrail=gate))
    assert any("`gate`" in text for text in result.comparisons["candidate"].cautions)


def test_a_gain_that_outweighs_the_unseen_cases_wins():
    result = no_worse(steady(0.6, change=0.15), 0.02)
    assert result.comparisons["candidate"].verdict == "better"


def test_the_advice_before_and_after_a_run_gives_the_size_that_settles_it():
    needed = units_to_outweigh(0.02, 0.9)
    short, enough = (
        no_worse(steady(0.9, cases), 0.02).comparisons["candidate"]
        for cases in (needed - 1, needed)
    )
    assert (short.verdict, enough.verdict) == ("inside_noise", "no_worse")
    advised = no_worse(steady(0.9), 0.02).comparisons["candidate"].settle.cases
    assert needed <= advised <= 1.1 * needed
