import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.measures import Mean, Number
from scaffolder.verdict.decide import decide
from support.tables import measure_of, passing, router_measure, router_table, table_of, two_arms

CONTROLS = "S" * 20
BASELINE = "r" * 28 + "w" * 12 + CONTROLS
WINNER = "r" * 36 + "w" * 4


def candidate(table, measure=None):
    return decide(table, measure or measure_of()).comparisons["candidate"]


def test_a_clear_win_ships():
    result = decide(router_table(BASELINE, WINNER + CONTROLS), router_measure())
    found = result.comparisons["candidate"]
    assert (found.verdict, found.ship, found.blockers) == ("better", True, [])
    assert found.change.delta == pytest.approx(0.2)
    assert 0 < found.change.low < 0.2 < found.change.high
    assert result.exit_code(False) == result.exit_code(True) == 0


def test_a_clear_loss_is_worse_and_exits_1():
    result = decide(two_arms(passing(36, 40), passing(24, 40)), measure_of())
    assert result.comparisons["candidate"].verdict == "worse"
    assert result.exit_code(False) == 1


@pytest.mark.parametrize(("old", "new"), [("1" * 8, "1" * 8), ("000", "111"), ("00000", "11111")])
def test_tiny_sets_have_intervals_with_width_and_no_winner(old, new):
    result = decide(two_arms(old, new), measure_of())
    found = result.comparisons["candidate"]
    assert (found.verdict, found.ship) == ("inside_noise", False)
    assert found.change.high - found.change.low > 0.2
    assert all(figure.high - figure.low > 0.2 for figure in result.metric.figures.values())
    assert (result.exit_code(False), result.exit_code(True)) == (0, 1)


def test_a_single_case_is_too_few_for_an_interval():
    found = candidate(two_arms("0", "1"))
    assert (found.verdict, found.change.low) == ("inside_noise", None)
    assert "too few cases" in found.blockers[0]


def test_a_winner_needs_six_cases_that_differ():
    five, six = (candidate(two_arms(passing(80, 100), passing(n, 100))) for n in (85, 86))
    assert (five.verdict, six.verdict) == ("inside_noise", "better")
    assert "only 5" in five.blockers[0]


def test_a_family_counts_once_however_many_cases_it_has():
    options = {"fields": {"unit": [n // 10 for n in range(100)]}, "resampled_by": "customer"}
    result = decide(two_arms(passing(60, 100), passing(90, 100), **options), measure_of())
    assert (result.cases, result.units) == (100, 10)
    assert "only 3 of the `customer` families" in result.comparisons["candidate"].blockers[0]


def test_a_win_below_act_at_does_not_ship():
    found = candidate(two_arms(passing(10, 40), passing(31, 40)))
    assert (found.verdict, found.ship) == ("better", False)
    assert found.blockers == ["`right` is 77.5%, and your target is 80% or more."]
    assert candidate(two_arms(passing(10, 40), passing(32, 40))).ship


def test_lower_is_better_turns_the_win_and_act_at_around():
    slow = [2 + n / 40 for n in range(40)]
    table = table_of({"baseline": {"seconds": slow}, "candidate": {"seconds": [0.5] * 40}})
    metric = Number("latency", Mean("seconds"), higher_is_better=False)
    found = candidate(table, measure_of(metric=metric, act_at=1))
    assert (found.verdict, found.ship, found.flips.gained) == ("better", True, 40)
    assert found.change.high < 0
    assert "0.4 s or less" in candidate(table, measure_of(metric=metric, act_at=0.4)).blockers[0]


@pytest.mark.parametrize(
    ("cases", "lost", "gained", "verdict"),
    [
        (200, 0, 0, "no_worse"),
        (1000, 20, 0, "no_worse"),
        (200, 0, 15, "better"),
        (10, 0, 0, "inside_noise"),
        (200, 18, 0, "worse"),
    ],
)
def test_no_worse_needs_a_lower_bound_above_the_margin(cases, lost, gained, verdict):
    passes = cases * 9 // 10
    table = two_arms(passing(passes, cases), passing(passes - lost + gained, cases))
    found = candidate(table, measure_of(aim="no_worse"))
    assert (found.verdict, found.ship) == (verdict, verdict in ("no_worse", "better"))


def test_acting_on_everything_breaks_the_guardrail():
    guardrail = Number("off-topic", "acted", where="control", at_most=0.05, blocks="Routing all.")
    result = decide(router_table(BASELINE, WINNER + "A" * 20), router_measure(guardrail=guardrail))
    found = result.comparisons["candidate"]
    assert (found.verdict, result.exit_code(False)) == ("guardrail_broken", 1)
    assert found.blockers[0].startswith("`off-topic` is 100.0%, and must be at most 5%.")
    assert found.blockers[0].endswith("Routing all.")


def test_a_gate_is_judged_on_its_value_and_says_when_its_interval_crosses():
    found = candidate(router_table(BASELINE, WINNER + "A" + "S" * 19), router_measure())
    assert found.ship
    assert "With only 20 cases it could be as high as 21.1%." in found.cautions[0]


def test_a_gate_that_the_baseline_breaks_too_still_blocks():
    controls = "A" * 10 + "S" * 10
    found = candidate(router_table(BASELINE[:40] + controls, WINNER + controls), router_measure())
    assert found.verdict == "guardrail_broken"
    assert found.cautions == ["The baseline misses the limit on `off-topic` too, at 50.0%."]


def test_also_blocks_only_as_a_gate():
    table = two_arms(passing(20, 40), passing(36, 40))
    assert candidate(table, measure_of(also=[Number("s", Mean("seconds"), at_most=0.1)])).ship
    assert candidate(table, measure_of(also=[Number("cost", Mean("cost"))])).ship
    gate = Number("s", Mean("seconds"), at_most=0.05)
    assert candidate(table, measure_of(also=[gate])).verdict == "guardrail_broken"


def test_staying_silent_on_three_of_forty_does_not_ship():
    table = router_table(BASELINE, "r" * 37 + "s" * 3 + CONTROLS)
    result = decide(table, router_measure())
    found, values = (
        result.comparisons["candidate"],
        [n.figures["candidate"] for n in result.numbers],
    )
    assert [n.role for n in result.numbers] == ["coverage", "metric", "unfiltered", "guardrail"]
    assert [figure.value for figure in values] == [0.925, 1.0, 0.925, 0.0]
    assert (found.verdict, found.ship) == ("better", False)
    assert "coverage" in found.blockers[0]


def test_a_fall_in_coverage_beyond_noise_is_its_own_verdict():
    result = decide(router_table(BASELINE, "r" * 28 + "s" * 12 + CONTROLS), router_measure())
    assert (result.comparisons["candidate"].verdict, result.exit_code(False)) == (
        "coverage_fell",
        1,
    )


def test_an_arm_that_never_acts_loses_coverage_though_its_metric_is_undefined():
    found = candidate(router_table(BASELINE, "s" * 40 + CONTROLS), router_measure())
    assert (found.verdict, found.change.delta, found.flips.lost) == ("coverage_fell", None, 28)


@pytest.mark.parametrize(("floor", "verdict"), [(0.7, "better"), (0.75, "coverage_fell")])
def test_at_least_replaces_both_tests_of_coverage(floor, verdict):
    coverage = Number("routed", "acted", where=lambda control: not control, at_least=floor)
    table = router_table(BASELINE, "r" * 28 + "s" * 12 + CONTROLS)
    found = candidate(table, router_measure(coverage=coverage))
    assert (found.verdict, found.ship) == (verdict, verdict == "better")


def test_a_min_effect_in_seconds_is_no_margin_for_coverage():
    slow = [9 + n / 40 for n in range(40)]
    arms = {
        "baseline": {"seconds": slow, "acted": passing(40, 40)},
        "candidate": {"seconds": [1.0] * 40, "acted": passing(37, 40)},
    }
    metric = Number("latency", Mean("seconds"), where="acted", higher_is_better=False)
    measure = measure_of(metric=metric, coverage=Number("c", "acted"), act_at=5, min_effect=2)
    assert "A fall of 5 points in coverage" in candidate(table_of(arms), measure).blockers[0]


def test_more_arms_widen_each_comparison_and_leave_the_exit_code_to_the_candidate():
    scores = {"baseline": 28, "terse": 5, "candidate": 37}
    three = table_of({arm: {"correct": passing(n, 40)} for arm, n in scores.items()})
    result, alone = (
        decide(three, measure_of()),
        candidate(two_arms(passing(28, 40), passing(37, 40))),
    )
    assert result.comparisons["candidate"].change.low < alone.change.low
    assert result.comparisons["terse"].verdict == "worse"
    assert result.exit_code(True) == 0


def test_without_a_candidate_the_exit_code_is_the_compared_arms():
    arms = {"baseline": {"correct": passing(30, 40)}, "terse": {"correct": passing(5, 40)}}
    assert decide(table_of(arms), measure_of()).exit_code(False) == 1


@pytest.mark.parametrize(
    ("run", "ship", "ready"),
    [
        ({"split": "dev", "has_holdout": True}, False, True),
        ({"split": "holdout", "has_holdout": True}, True, False),
        ({"split": "recent"}, False, False),
        ({"split": "recent", "has_holdout": True}, False, False),
    ],
)
def test_only_the_last_split_ships(run, ship, ready):
    found = candidate(two_arms(passing(20, 40), passing(36, 40), run=run))
    assert (found.verdict, found.ship, found.ready_for_holdout) == ("better", ship, ready)
    assert bool(found.blockers) != ship


def test_a_dev_run_that_falls_short_is_not_ready_for_the_holdout():
    table = two_arms(passing(10, 40), passing(25, 40), run={"has_holdout": True})
    assert not candidate(table).ready_for_holdout


def test_inside_noise_says_how_many_cases_would_settle_it():
    old, new = "0" * 6 + "1" * 34, "1" * 6 + "00" + "1" * 32
    found = candidate(two_arms(old, new))
    assert found.verdict == "inside_noise"
    assert f"About {found.settle.cases} cases" in found.advice[0]
    times = -(-found.settle.cases // 40)
    assert candidate(two_arms(old * times, new * times)).verdict == "better"


def test_a_difference_shown_to_be_small_asks_for_no_more_cases():
    found = candidate(two_arms(passing(900, 1000), passing(901, 1000)))
    assert found.advice == [
        "Any real difference is under 10 points, the least that matters to your plan."
    ]


def test_two_numbers_cannot_share_a_name():
    with pytest.raises(ScaffoldError, match="2 numbers are called `right`"):
        decide(two_arms("1", "1"), measure_of(also=[Number("right", "correct")]))


def test_without_a_coverage_number_silence_still_does_not_ship():
    table = router_table(BASELINE, "r" * 28 + "s" * 12 + CONTROLS)
    assert "Add a coverage number" in candidate(table, router_measure(coverage=None)).blockers[0]
    assert candidate(router_table(BASELINE, WINNER + CONTROLS), router_measure(coverage=None)).ship


@pytest.mark.parametrize(("letters", "ships"), [("r" * 20, True), ("r" * 19 + "s", False)])
def test_few_cases_block_a_win_only_if_one_of_them_loses_coverage(letters, ships):
    table = router_table("r" * 6 + "w" * 14 + CONTROLS, letters + CONTROLS)
    found = candidate(table, router_measure())
    assert (found.verdict, found.ship) == ("better", ships)
    assert "A fall of 10 points in coverage" in (found.cautions if ships else found.blockers)[0]


def test_min_effect_is_coverages_margin_under_a_mean_of_fractions():
    arms = {
        "baseline": {"f1": [0.5] * 200, "acted": passing(200, 200)},
        "candidate": {"f1": [0.9] * 200, "acted": passing(197, 200)},
    }
    metric = Number("f1", Mean("f1"), where="acted")
    measure = measure_of(metric=metric, coverage=Number("c", "acted"), min_effect=0.02)
    assert "A fall of 2 points in coverage" in candidate(table_of(arms), measure).blockers[0]


def test_the_unfiltered_rate_keeps_a_filter_on_the_case():
    metric = Number("right", "correct", where=lambda acted, case: acted and case["english"])
    table = router_table("rrws" + "wwww", "rrrs" + "wwww", fields={"english": "1111 0000"})
    lifted = decide(table, router_measure(metric=metric)).numbers[2]
    assert (lifted.role, lifted.figures["candidate"].value) == ("unfiltered", 3 / 4)


def test_a_filter_that_no_answer_moves_has_no_unfiltered_rate():
    metric = Number("right", "correct", where=lambda control: not control)
    result = decide(router_table(BASELINE, WINNER + CONTROLS), router_measure(metric=metric))
    assert [number.role for number in result.numbers] == ["coverage", "metric", "guardrail"]


def test_a_narrow_miss_is_not_rounded_onto_its_limit():
    table = two_arms(passing(1000, 2499), passing(1999, 2499))
    assert "is 79.992%, and your target is 80%" in candidate(table).blockers[0]
