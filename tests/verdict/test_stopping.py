"""When a part of the cases settles the decision, and when it must not."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from scaffolder.measures import Always, Mean, Number, Pooled, Quantile, Statistic
from scaffolder.verdict.decide import decide
from scaffolder.verdict.stopping import is_settled, looks, why_unpredictable
from support.tables import (
    measure_of,
    passing,
    router_measure,
    router_table,
    spoil,
    table_of,
    two_arms,
)


def first(table, size):
    rows = slice(size * table.repeats)
    arms = {name: replace(arm, rows=arm.rows[rows]) for name, arm in table.arms.items()}
    return replace(table, cases=table.cases[:size], arms=arms)


def settles(seen, measure, unseen=900, family=1):
    rest = [replace(seen.cases[0], unit=f"unseen {n // family}") for n in range(unseen)]
    return is_settled(seen, rest, measure)


def decision(table, measure):
    return [(x.verdict, x.ship) for x in decide(table, measure).comparisons.values()]


def plainly_better(candidate=None, **options):
    arms = {"baseline": {"correct": passing(50, 100)}, "candidate": {"correct": passing(97, 100)}}
    arms["baseline"] |= candidate or {}
    arms["candidate"] |= candidate or {}
    return table_of(arms, **options)


def test_stopped_runs_decide_as_full_ones_do_on_under_half_of_the_cases():
    random, measure, sizes = Random(1), measure_of(act_at=0.5), []
    for chance in [0.4, 0.8] * 4:
        table = two_arms(*([random.random() < p for _ in range(600)] for p in (0.6, chance)))
        parts = (first(table, size) for size in looks(table.cases))
        part = next(x for x in parts if is_settled(x, table.cases[len(x.cases) :], measure))
        assert decision(part, measure) == decision(table, measure)
        sizes.append(len(part.cases))
    assert np.mean(sizes) < 300


def test_a_gain_settles_nothing_while_the_target_is_in_doubt():
    assert settles(plainly_better(), measure_of(act_at=0.8))
    assert not settles(plainly_better(), measure_of(act_at=0.95))


def test_no_clear_difference_is_settled_only_near_the_end():
    table = two_arms("1101" * 100, "1110" * 100)
    assert not settles(table, measure_of(), unseen=600)
    assert settles(table, measure_of(), unseen=40)


def test_a_gate_that_has_never_failed_may_still_break():
    def seen(controls):
        return router_table("rw" * 100 + "S" * controls, "r" * 200 + "S" * controls)

    measure = router_measure(coverage=Number("routed", "acted", at_least=0.3))
    assert decision(seen(25), measure) == [("better", True)]
    assert not settles(seen(25), measure)
    assert settles(seen(150), measure)


def test_a_gate_that_the_other_cases_would_fill_up_is_waited_for():
    measure = router_measure(guardrail=Number("off-topic", "acted", where="control", at_most=0.02))
    table = router_table("rw" * 100 + "S" * 49, "r" * 200 + "S" * 49)
    assert decision(table, measure) == [("better", False)]
    assert not settles(table, measure, unseen=20)


def test_a_broken_gate_settles_the_run_whatever_the_metric_does():
    table = router_table("rw" * 20 + "S" * 10, "wr" * 20 + "AS" * 5)
    assert settles(table, router_measure())


def test_coverage_that_may_yet_fall_is_waited_for():
    def seen(silent):
        return router_table("rw" * 100 + "S" * 150, "r" * (200 - silent) + "s" * silent + "S" * 150)

    assert not settles(seen(4), router_measure())
    assert settles(seen(40), router_measure())


def test_a_family_counts_once_and_so_do_repeats():
    baseline, candidate = "1" * 12 + "0" * 8, "1" * 20
    tenfold = ["".join(mark * 10 for mark in marks) for marks in (baseline, candidate)]
    measure = measure_of(act_at=0.9)
    assert settles(two_arms(*tenfold), measure)
    families = two_arms(*tenfold, fields={"unit": [n // 10 for n in range(200)]})
    assert not settles(families, measure, family=10)
    assert not settles(two_arms(*tenfold, repeats=10), measure)
    assert all(size % 10 == 0 for size in looks(families.cases))


def test_errors_count_against_the_arm_in_the_cases_to_come():
    assert settles(spoil(plainly_better(), "candidate", range(2)), measure_of())
    assert not settles(spoil(plainly_better(), "candidate", range(14)), measure_of())
    assert not settles(spoil(plainly_better(), "candidate", range(60)), measure_of())


def test_every_arm_must_be_settled():
    def with_variant(passes):
        scores = {"baseline": 50, "candidate": 97, "terse": passes}
        return table_of({arm: {"correct": passing(n, 100)} for arm, n in scores.items()})

    assert settles(with_variant(10), measure_of())
    assert not settles(with_variant(52), measure_of())


def test_synthetic_cases_settle_nothing():
    table = plainly_better(fields={"synthetic": [n % 10 > 0 for n in range(100)]})
    assert not settles(table, measure_of())
    assert settles(table, measure_of(headline="all"))


@pytest.mark.parametrize(
    ("value", "near", "far"),
    [
        (Mean("size"), 5.6, 9),
        (Quantile("size", 0.88), 9.5, 30),
        (Pooled(lambda size, one: size / one), 5.6, 9),
    ],
    ids=["mean", "quantile", "pooled"],
)
def test_a_gate_on_an_amount_settles_only_far_from_its_limit(value, near, far):
    table = plainly_better({"size": [1.0 + n % 10 for n in range(100)], "one": [1.0] * 100})
    for limit, expected in [(near, False), (far, True)]:
        measure = measure_of(also=[Number("size", value, at_most=limit)])
        assert decision(table, measure) == [("better", True)]
        assert settles(table, measure) is expected


def test_always_is_drawn_case_by_case():
    measure = measure_of(metric=Number("steady", Always("correct")), act_at=0.5)
    assert settles(two_arms("1011" * 50, "11" * 100, repeats=2), measure)


def test_a_preference_is_drawn_against_a_baseline_that_always_ties():
    def preferred(wins):
        arms = {"baseline": [0.5] * 100, "candidate": [1.0] * wins + [0.0] * (100 - wins)}
        return table_of({arm: {"wins": own} for arm, own in arms.items()}, compared=["wins"])

    measure = measure_of(metric=Number("preferred", Mean("wins")), act_at=0.55)
    assert settles(preferred(80), measure)
    assert not settles(preferred(62), measure)


def test_numbers_that_cannot_be_foretold_are_named_if_they_decide():
    spread = Number("spread", Statistic(lambda size: max(size) - min(size)))
    assert why_unpredictable(measure_of(also=[spread])) is None
    assert "`spread`" in why_unpredictable(measure_of(also=[replace(spread, at_most=3)]))
    assert "`median`" in why_unpredictable(measure_of(metric=Number("median", Quantile("x", 0.5))))
