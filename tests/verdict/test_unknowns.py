from itertools import product
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.measures import Computed, Mean, Number, Pooled, Statistic
from scaffolder.verdict.decide import decide
from support.tables import (
    measure_of,
    passing,
    router_measure,
    router_table,
    set_cells,
    spoil,
    table_of,
    two_arms,
)

BASELINE = "r" * 24 + "w" * 16 + "S" * 20
WINNER = "r" * 38 + "w" * 2 + "S" * 20


def test_raising_on_the_five_hardest_cases_wins_nothing():
    table = spoil(two_arms(passing(15, 20), passing(15, 20)), "candidate", range(15, 20))
    result = decide(table, measure_of())
    found, figure = result.subject, result.metric.figures["candidate"]
    assert (found.verdict, found.ship, found.change.delta) == ("inside_noise", False, 0)
    assert (figure.unknown, figure.least, figure.most) == (5, 0.75, 1.0)
    assert figure.low < 0.75
    assert [arm.errors for arm in result.arms.values()] == [0, 5]


def test_a_win_that_survives_the_worst_case_ships():
    table = spoil(two_arms(passing(20, 40), passing(39, 40)), "candidate", [0, 1], "provider")
    assert decide(table, measure_of()).subject.ship


@pytest.mark.parametrize(("arm", "rows"), [("candidate", range(4)), ("baseline", range(30, 36))])
def test_a_win_that_hangs_on_errors_in_either_arm_is_no_verdict(arm, rows):
    table = spoil(two_arms(passing(28, 40), passing(36, 40)), arm, rows, "timeout")
    result = decide(table, measure_of())
    assert (result.subject.verdict, result.exit_code(False)) == ("no_verdict", 3)
    assert "at worst it shows no clear gain, at best it passes" in result.subject.blockers[0]
    assert "--timeout" in result.subject.advice[0]


def test_act_at_must_be_reached_in_the_worst_case():
    table = spoil(two_arms(passing(5, 40), passing(32, 40)), "candidate", [0])
    assert decide(table, measure_of()).subject.verdict == "no_verdict"


def test_harm_that_shows_in_the_best_case_stands():
    table = router_table(WINNER, "r" * 10 + "w" * 30 + "S" * 20)
    spoil(table, "candidate", [0, 39, 57, 58, 59])
    assert decide(table, router_measure()).subject.verdict == "worse"


def test_an_errored_control_cannot_move_a_metric_that_leaves_controls_out():
    result = decide(spoil(router_table(BASELINE, WINNER), "candidate", [59]), router_measure())
    assert [number.figures["candidate"].unknown for number in result.numbers] == [0, 0, 0, 1]
    assert result.subject.ship


def test_the_same_holds_through_a_computed_column():
    def counts(acted, control):
        return acted and not control

    table = router_table(BASELINE, WINNER)
    for arm in table.arms:
        set_cells(table, arm, counts=passing(40, 60))
    spoil(table, "candidate", [59])
    measure = router_measure(metric=Number("right", "correct", where="counts"))
    result = decide(table, measure, columns=[Computed("counts", counts)])
    assert result.metric.figures["candidate"].unknown == 0


def test_a_gate_that_errors_could_break_gives_no_verdict():
    result = decide(spoil(router_table(BASELINE, WINNER), "candidate", [58, 59]), router_measure())
    assert result.numbers[-1].figures["candidate"].gate == "in_doubt"
    assert result.subject.verdict == "no_verdict"


@pytest.mark.parametrize("on_error", ["unknown", "fail"])
def test_a_judge_that_fails_on_every_control_leaves_the_guardrail_unmeasured(on_error):
    table = router_table(BASELINE, WINNER)
    spoil(table, "candidate", range(40, 60), "judge", "not JSON", column="acted")
    result = decide(table, router_measure(on_error=on_error))
    figure = result.numbers[-1].figures["candidate"]
    assert (figure.value, figure.gate, figure.unknown) == (None, "not_measured", 20)
    assert result.subject.verdict == "no_verdict"


def test_under_fail_an_app_error_is_the_worst_outcome_for_every_number():
    table = spoil(router_table(BASELINE, WINNER), "candidate", [0, 1, 58, 59])
    result = decide(table, router_measure(on_error="fail"))
    figures = [number.figures["candidate"] for number in result.numbers]
    counts = [(each.numerator, each.denominator, each.unknown) for each in figures]
    assert counts == [(38, 40, 0), (36, 40, 0), (36, 40, 0), (2, 20, 0)]
    assert result.subject.verdict == "guardrail_broken"


@pytest.mark.parametrize("kind", ["provider", "timeout", "scorer", "judge"])
def test_under_fail_other_errors_stay_unknown(kind):
    table = spoil(two_arms("1111", "1111"), "candidate", [0], kind, column="correct")
    figure = decide(table, measure_of(on_error="fail")).metric.figures["candidate"]
    assert (figure.unknown, figure.least, figure.most) == (1, 0.75, 1.0)


@pytest.mark.parametrize(
    ("value", "least", "most"),
    [
        (Mean("found"), 1.5, 2.75),
        (Statistic(lambda found: median(found)), 1.5, 2.5),
        (Pooled(lambda found, quoted: found / quoted), 6 / 13, 11 / 13),
    ],
)
def test_an_unknown_number_lies_within_the_range_seen_in_any_arm(value, least, most):
    arms = {
        "baseline": {"found": [0, 5, 1, 1], "quoted": [1, 5, 1, 1]},
        "candidate": {"found": [1, 2, 3, 0], "quoted": [2, 2, 4, 1]},
    }
    table = spoil(table_of(arms), "candidate", [3])
    result = decide(table, measure_of(metric=Number("n", value)))
    figure = result.metric.figures["candidate"]
    assert (figure.least, figure.most) == pytest.approx((least, most))
    assert any("range seen" in note for note in result.notes)


def test_a_few_known_numbers_do_not_bound_many_unknown_ones():
    table = table_of({arm: {"score": [5.0] * 10} for arm in ("baseline", "candidate")})
    spoil(table, "candidate", range(6), "provider")
    result = decide(table, measure_of(metric=Number("n", Mean("score"))))
    assert result.metric.figures["candidate"].value is None


def test_crashing_at_once_does_not_make_an_arm_fast():
    slow = [5 + n / 40 for n in range(40)]
    table = table_of({"baseline": {"seconds": slow}, "candidate": {"seconds": slow}})
    spoil(table, "candidate", range(15))
    set_cells(table, "candidate", seconds=[0.001] * 15 + slow[15:])
    metric = Number("latency", Mean("seconds"), higher_is_better=False)
    result = decide(table, measure_of(metric=metric, act_at=9))
    assert result.metric.figures["candidate"].least > 5
    assert not result.subject.ship


def test_errors_are_grouped_by_kind_with_the_commonest_messages():
    table = two_arms("1" * 12, "1" * 12)
    for row, message in enumerate("aaabbcde"):
        spoil(table, "candidate", [row], message=message)
    for _ in range(2):
        spoil(table, "candidate", [9], "judge", "empty", column="correct")
    arm = decide(table, measure_of()).arms["candidate"]
    assert arm.errors == 9
    assert [(group.kind, group.rows, group.messages) for group in arm.error_groups] == [
        ("app", 8, {"a": 3, "b": 2, "c": 1}),
        ("judge", 1, {"correct: empty": 1}),
    ]


@settings(max_examples=25)
@given(
    baseline=st.lists(st.sampled_from("rwwws"), min_size=24, max_size=24),
    candidate=st.lists(st.sampled_from("rrrrrrrws"), min_size=24, max_size=24),
    errored=st.sets(st.tuples(st.booleans(), st.integers(0, 23)), min_size=1, max_size=2),
    repeats=st.sampled_from([1, 2]),
)
def test_what_stands_with_errors_stands_however_they_had_gone(
    baseline, candidate, errored, repeats
):
    def table(arms):
        columns = [{"acted": [c != "s" for c in a], "correct": [c == "r" for c in a]} for a in arms]
        return table_of(dict(zip(("baseline", "candidate"), columns, strict=True)), repeats=repeats)

    measure = router_measure(guardrail=measure_of().guardrail, act_at=0.7, min_effect=0.3)
    spoiled = table([baseline, candidate])
    for is_candidate, row in errored:
        spoil(spoiled, "candidate" if is_candidate else "baseline", [row])
    result = decide(spoiled, measure)
    for letters in product("rws", repeat=len(errored)):
        arms = [list(baseline), list(candidate)]
        for (is_candidate, row), letter in zip(errored, letters, strict=True):
            arms[is_candidate][row] = letter
        truth = decide(table(arms), measure)
        if result.subject.verdict != "no_verdict":
            assert truth.subject.ship == result.subject.ship
        for bounded, actual in zip(result.numbers, truth.numbers, strict=True):
            for arm, figure in bounded.figures.items():
                if figure.least is not None:
                    assert figure.least - 1e-9 <= actual.figures[arm].value <= figure.most + 1e-9


def test_no_gate_passes_on_a_number_that_a_scorer_failed_to_give():
    table = table_of({arm: {"correct": "1" * 10, "score": [1.0] * 10} for arm in ("a", "b")})
    spoil(table, "b", [0], "scorer", "returned nan", column="score")
    result = decide(table, measure_of(guardrail=Number("n", Mean("score"), at_most=5)))
    figure = result.numbers[1].figures["b"]
    assert (figure.gate, figure.reason) == ("not_measured", "`score` could not be scored on 1 row")


@pytest.mark.parametrize(("on_error", "verdict"), [("fail", "worse"), ("unknown", "no_verdict")])
def test_a_crash_may_score_zero_although_no_answer_did(on_error, verdict):
    table = table_of({"baseline": {"score": [0.8] * 40}, "candidate": {"score": [0.9] * 40}})
    spoil(table, "candidate", range(16))
    result = decide(table, measure_of(metric=Number("n", Mean("score")), on_error=on_error))
    figure = result.metric.figures["candidate"]
    assert (figure.least or figure.value) == pytest.approx(0.9 * 24 / 40)
    assert result.comparisons["candidate"].verdict == verdict


@pytest.mark.parametrize(
    ("function", "unknown"),
    [
        (lambda acted, score: acted and score > 0.5, 0),
        (lambda acted, score: score > 0.5 or acted, 2),
        (lambda score: score != 0.25, 2),
        (lambda score: score is None, 2),
    ],
)
def test_an_unknown_number_matters_only_where_it_is_read(function, unknown):
    cells = {"acted": "1100", "score": [0.9, 0.1, 0, 0], "sure": "10??"}
    table = table_of({"baseline": cells, "candidate": cells})
    spoil(table, "candidate", [2, 3], "scorer", column="score")
    spoil(table, "baseline", [2, 3], "scorer", column="score")
    measure = measure_of(metric=Number("sure", "sure"))
    result = decide(table, measure, columns=[Computed("sure", function)])
    assert result.metric.figures["candidate"].unknown == unknown
    assert any("change nothing" in note for note in result.notes) == (not unknown)
