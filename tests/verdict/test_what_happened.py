"""A verdict must not hide what a person can see at a glance."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.measures import Always, Compared, Computed, Mean, MustPass, Number, Pooled, Quantile
from scaffolder.report import grids
from scaffolder.report.first_screen import render_first_screen
from scaffolder.report.json_result import as_json
from scaffolder.report.junit import render_junit
from scaffolder.report.markdown import render_markdown
from scaffolder.report.text import render_text
from scaffolder.verdict.decide import decide
from scaffolder.verdict.wording.decisions import decisions
from scaffolder.verdict.wording.opening import headline, key_points
from support.projects import HOSTILE
from support.tables import measure_of, passing, spoil, table_of, two_arms

PINNED = MustPass("correct", where=lambda case: case["bug"])


def steady(shift, cases=40, column="score", usual=0.83):
    old = usual * np.random.default_rng(0).uniform(0.94, 1.06, cases)
    new = old + shift * np.random.default_rng(1).uniform(0.8, 1.2, cases)
    arms = {"baseline": old, "candidate": new}
    return table_of({a: {column: x.tolist(), "one": [1] * cases} for a, x in arms.items()})


def opening(result):
    first, *_ = decisions(result)
    return " ".join([first.headline, *first.key_points, *first.further_points])


@pytest.mark.parametrize("rises", [True, False])
@pytest.mark.parametrize(
    "value", [Mean("score"), Pooled(lambda score, one: score / one), Quantile("score", 0.5)]
)
def test_worse_on_every_case_is_worse_and_the_interval_agrees(value, rises):
    metric = Number("fit", value, higher_is_better=rises)
    result = decide(steady(-0.005 if rises else 0.005), measure_of(metric=metric))
    assert (result.subject.verdict, result.exit_code()) == ("worse", 1)
    assert result.subject.change.high < 0 if rises else result.subject.change.low > 0


def test_a_p95_with_no_interval_is_worse_if_every_case_is_slower_and_never_better():
    measure = measure_of(metric=Number("slowest", Quantile("seconds", 0.95)), act_at=9)
    slower, faster = (decide(steady(x, column="seconds"), measure).subject for x in (0.2, -0.2))
    assert (slower.verdict, slower.change.high, faster.verdict) == ("worse", None, "inside_noise")


def test_one_arm_leaves_out_what_needs_a_baseline():
    columns = [Compared("liked", "Which is better?"), Computed("won", lambda liked: liked == 1)]
    table = table_of({"candidate": {"correct": "10"}})
    result = decide(table, measure_of(also=[Number("wins", "won")]), columns=columns)
    assert [number.name for number in result.numbers] == ["right"]
    with pytest.raises(ScaffoldError, match="one version has no score"):
        decide(table, measure_of(metric=Number("liked", Mean("liked"))), columns=columns)


def test_better_on_every_case_says_so_and_asks_for_the_cases_that_would_ship_it():
    measure = measure_of(metric=Number("fit", Mean("score")), min_effect=0.03)
    result = decide(steady(0.05), measure)
    said = opening(result)
    assert "better on all 40 cases. But more cases are needed to rule out a rare failure" in said
    assert "chance" not in said and "no clear" not in said
    assert decide(steady(0.05, result.subject.settle.cases), measure).subject.ship


@pytest.mark.parametrize(
    ("old", "new"), [("0" * 5 + "1" * 9, "1" * 14), ("1" * 14, "0" * 3 + "1" * 11)]
)
def test_an_interval_includes_zero_when_too_few_cases_differ_for_a_winner(old, new):
    comparison = decide(two_arms(old, new), measure_of()).subject
    assert comparison.verdict == "inside_noise"
    assert comparison.change.low <= 0 <= comparison.change.high


@pytest.mark.parametrize(("value", "repeats"), [("correct", 1), (Always("correct"), 2)])
def test_crashes_that_both_arms_share_are_ties(value, repeats):
    old, new = ([x for x in passing(n, 110) for _ in range(repeats)] for n in (70, 90))
    measure = measure_of(metric=Number("right", value), act_at=0.5)
    clean = decide(two_arms(old, new, repeats=repeats), measure).subject
    table = two_arms(old + [True] * 10 * repeats, new + [True] * 10 * repeats, repeats=repeats)
    for arm in table.arms:
        spoil(table, arm, range(110 * repeats, 120 * repeats), message=f"KeyError: in {arm}")
    result = decide(table, measure)
    assert result.subject.change == clean.change
    assert result.subject.flips.tied == clean.flips.tied + 10
    assert "rose from 63.6% to 81.8%, a gain of 18.2 points" in opening(result)
    assert "It and the baseline crashed on the same 10 cases" in opening(result)
    assert "*" not in render_text(result) and "at worst" not in render_text(result)


@pytest.mark.parametrize("other", [{"message": "TypeError: new"}, {"kind": "provider"}])
def test_failures_that_are_not_alike_still_count_both_ways(other):
    table = spoil(two_arms("1" * 40, "1" * 40), "baseline", range(4), kind=other.get("kind", "app"))
    change = decide(spoil(table, "candidate", range(4), **other), measure_of()).subject.change
    assert (change.least, change.most) == pytest.approx((-0.1, 0.1))


def test_a_kind_of_case_that_falls_is_named_beside_a_decision_to_ship():
    old, new = "1" * 39 + "0" * 60 + "1" * 51, "0" * 11 + "1" * 139
    fields = {"kind": ["refund"] * 39 + ["other"] * 111, "shop": list(range(30)) * 5}
    result = decide(two_arms(old, new, fields=fields, slices=list(fields)), measure_of())
    assert headline(result.subject) == "Ship candidate: better overall, but worse on 1 kind of case"
    assert "It got worse on `kind: refund`, from 39 of 39 to 28 of 39." in key_points(
        result, result.subject
    )


def test_a_kind_of_case_that_only_the_candidate_crashes_on_is_named():
    fields = {"kind": ["refund"] * 8 + ["other"] * 92}
    table = two_arms(passing(40, 100), "1" * 100, fields=fields, slices=["kind"])
    result = decide(spoil(table, "candidate", range(8)), measure_of())
    assert "`kind: refund`, from 8 of 8 to 0 of 8" in opening(result)


def test_among_many_slices_of_equal_arms_one_is_seldom_named():
    fields, named = {"kind": list(range(12)) * 30}, 0
    for seed in range(40):
        old, new = (np.random.default_rng(seed).random((2, 360)) < 0.5).tolist()
        table = two_arms(old, new, fields=fields, slices=["kind"])
        named += bool(decide(table, measure_of()).subject.harmed)
    assert named <= 3  # Each tested at 5% by itself, a quarter of the runs would name one.


@pytest.mark.parametrize(("passes", "said"), [(69, "one can pass by luck"), (95, "overstated")])
def test_a_winner_among_many_candidates_says_so(passes, said):
    table = two_arms(
        passing(62, 100), passing(passes, 100), run={"candidates_tried": {"candidate": 30}}
    )
    result = decide(table, measure_of(act_at=0.5))
    [point] = [each for each in key_points(result, result.subject) if "30 candidates" in each]
    assert said in point and "holdout" in point


@pytest.mark.parametrize(
    ("cases", "shift", "verdict"),
    [(59, -400, "inside_noise"), (60, -400, "better"), (20, 30, "worse")],
)
def test_a_mean_of_tokens_on_few_cases_shows_harm_and_clears_nothing(cases, shift, verdict):
    measure = measure_of(metric=Number("used", Mean("tokens")), act_at=2000, min_effect=50)
    comparison = decide(steady(shift, cases, "tokens", 900), measure).subject
    assert (comparison.verdict, comparison.ship) == (verdict, verdict == "better")


@pytest.mark.parametrize(
    ("cases", "limit", "gate"), [(59, 1, "too_few_cases"), (60, 1, "held"), (20, 0.1, "broken")]
)
def test_so_does_a_gate_on_the_mean_cost(cases, limit, gate):
    arms = {"baseline": [False] * cases, "candidate": [True] * cases}
    table = table_of({a: {"correct": x, "cost": [0.5] * cases} for a, x in arms.items()})
    result = decide(table, measure_of(guardrail=Number("spend", Mean("cost"), at_most=limit)))
    assert result.numbers[-1].figures["candidate"].gate == gate
    assert result.subject.ship == (gate == "held")


def pinned(new, **options):
    fields = {"bug": ["7"] + [""] * 49, "synthetic": [True] + [False] * 49}
    return two_arms("00" + "11" * 49, new + "11" * 49, repeats=2, fields=fields, **options)


@pytest.mark.parametrize(
    ("cells", "error", "verdict"),
    [
        ("11", None, "no_worse"),
        ("10", None, "must_pass_failed"),
        ("11", "app", "must_pass_failed"),
        ("11", "provider", "no_verdict"),
        ("10", "provider", "must_pass_failed"),
    ],
)
def test_a_pinned_case_must_pass_every_repeat_even_if_it_is_synthetic(cells, error, verdict):
    table = spoil(pinned(cells), "candidate", [0] if error else [], kind=error)
    result = decide(table, measure_of(must_pass=PINNED))
    assert (result.subject.verdict, result.subject.ship) == (verdict, verdict == "no_worse")
    failures = ElementTree.fromstring(render_junit(result)).findall(".//failure")
    assert bool(failures) == (result.exit_code() == 1)


def test_a_holdout_counts_its_pinned_failures_and_names_none():
    result = decide(pinned("00", run={"split": "holdout"}), measure_of(must_pass=PINNED))
    assert (result.exit_code(), result.must_pass.failures) == (1, 1)
    for report in (json.dumps(as_json(result)), render_markdown(result), render_junit(result)):
        assert "c000" not in report


def test_any_text_stays_text_in_junit():
    table = pinned("00", run={"name": HOSTILE})
    table.cases[0].id = "<a>&\0\x1b\ud800\ufffe]]>"
    root = ElementTree.fromstring(
        render_junit(decide(table, measure_of(must_pass=PINNED))).encode()
    )
    assert [test.get("name")[:4] for test in root.iter("testcase")] == ["verd", "<a>&"]


def test_one_arm_lists_the_cases_that_fail_its_metric_or_a_gate_or_crash():
    table = table_of({"candidate": {"correct": "1011" * 5, "rude": "0" * 19 + "1"}})
    measure = measure_of(guardrail=Number("rude replies", "rude", at_most=0.1))
    result = decide(spoil(table, "candidate", [0]), measure)
    assert result.score.failing_ids == ["c001", "c005", "c009", "c013", "c017", "c019", "c000"]
    assert result.exit_code() == 0
    assert "it is 70% at worst" in " ".join(render_first_screen(result).split())
    assert decide(spoil(table, "candidate", [2]), measure).exit_code() == 3


def crowded(names, seed=0):
    """Several arms, five numbers, errors of two kinds, slices and notes."""
    random, size = np.random.default_rng(seed), 150
    arms = {
        name: {
            "correct": (random.random(size) < (0.6 if n == 0 else 0.9)).tolist(),
            "acted": (random.random(size) < 0.97).tolist(),
            "rude": (random.random(size) < 0.03 + 0.2 * (n == 2)).tolist(),
            "cost": (random.uniform(4e-5, 6e-5, size) * (1 + n / 5)).tolist(),
            "seconds": random.uniform(0.5, 2, size).tolist(),
        }
        for n, name in enumerate(names)
    }
    for n, columns in enumerate(arms.values()):
        columns["correct"][10:30] = [n == 0] * 20
    run = {
        "notes": ["A long note, which takes up two lines of the screen. " * 3] * 3,
        "candidates_tried": dict.fromkeys(names[1:], 12),
        "proofs": {"each arm asked its model": True},
    }
    fields = {"kind": [f"kind {(n + 10) // 20}" for n in range(size)]}
    table = table_of(arms, fields=fields, slices=["kind"], run=run)
    for name in names:
        spoil(table, name, range(3))
    measure = measure_of(
        coverage=Number("answered", "acted"),
        metric=Number("right action", "correct"),
        guardrail=Number("rude or off-topic replies", "rude", at_most=0.1),
        also=[Number("cost a call", Mean("cost")), Number("median time", Quantile("seconds", 0.5))],
        act_at=0.7,
    )
    return decide(spoil(table, "candidate", [5], kind="timeout", message="after 120 s"), measure)


@pytest.mark.parametrize("arms", [2, 3, 6])
def test_the_first_screen_fits_and_opens_on_the_decision(arms):
    names = ["baseline", "candidate", "terse-with-examples", "d", "e", "f"][:arms]
    result = crowded(names)
    lines = render_first_screen(result).splitlines()
    assert len(lines) < 50 and max(map(len, lines)) <= 100
    assert lines[2] == headline(result.subject)
    assert all(headline(each) in lines for each in result.comparisons.values())
    said = " ".join(" ".join(lines).split())
    assert "It got worse on `kind: kind 1`" in said
    assert all(number.name in said for number in result.numbers)
    if arms == 3:
        reason = lines[lines.index("Do not ship terse-with-examples: guardrail broken") + 1]
        assert "must be at most 10%" in reason


def test_a_section_that_does_not_fit_the_first_screen_says_so():
    names = ["baseline", "candidate", "terse"]
    table = table_of({name: {"correct": [True, False] * 20} for name in names})
    for name in names:
        spoil(table, name, [0])
    assert "\nErrors\n" in render_first_screen(decide(table, measure_of()))
    for name in names:
        for row in range(1, 4):
            spoil(table, name, [row], kind="timeout", message=f"step {row} hung")
            spoil(table, name, [row + 4], message=f"KeyError: {row}")
    assert "\nErrors (the report has more)\n" in render_first_screen(decide(table, measure_of()))


def test_cases_that_errors_hide_are_not_said_to_differ():
    table = two_arms("10" * 20, "10" * 20)
    for name in table.arms:
        spoil(table, name, [0, 1], kind="timeout")
    comparison = decide(table, measure_of()).subject
    assert comparison.verdict == "inside_noise"
    assert "differ on" not in " ".join(comparison.blockers)


@pytest.mark.parametrize("share", [1.0, 0.3])
def test_a_p95_that_rose_on_every_changed_case_keeps_the_doubt_about_how_far(share):
    random, held = np.random.default_rng(0), 0
    old = random.lognormal(size=100_000)
    new = old * np.where(random.random(len(old)) < share, 1.5, 1)
    truth = np.quantile(new, 0.95) - np.quantile(old, 0.95)
    measure = measure_of(metric=Number("slowest", Quantile("seconds", 0.95)), act_at=99)
    for cases in random.integers(len(old), size=(40, 100)):
        arms = {"baseline": old[cases], "candidate": new[cases]}
        found = decide(table_of({a: {"seconds": x.tolist()} for a, x in arms.items()}), measure)
        change = found.subject.change
        assert found.subject.verdict == "worse" or not change.delta
        held += change.low <= truth <= change.high
    assert held >= 37


@pytest.mark.parametrize(
    ("new", "rude", "verdict", "is_said"),
    [
        ("10" * 20, "0" * 40, "inside_noise", True),
        ("1" * 40, "1" * 40, "guardrail_broken", True),
        ("0" * 10 + "10" * 15, "1" * 40, "guardrail_broken", False),
    ],
)
def test_an_arm_that_does_not_ship_says_that_no_kind_fell_unless_it_fell_overall(
    new, rude, verdict, is_said
):
    arms = {
        "baseline": {"correct": "10" * 20, "rude": "0" * 40},
        "candidate": {"correct": new, "rude": rude},
    }
    table = table_of(arms, fields={"kind": list("abcde") * 8}, slices=["kind"])
    result = decide(table, measure_of(guardrail=Number("rude", "rude", at_most=0.1)))
    assert (result.subject.verdict, result.subject.harmed) == (verdict, [])
    assert ("No kind of case got clearly worse on `right`." in opening(result)) == is_said


def test_a_kind_that_is_too_small_to_test_is_not_called_unharmed_when_it_fell():
    fields = {"kind": ["refund"] * 5 + ["other"] * 60}
    table = two_arms("1" * 5 + "10" * 30, "0" * 5 + "1" * 60, fields=fields, slices=["kind"])
    result = decide(table, measure_of())
    assert (result.subject.verdict, result.subject.harmed) == ("better", [])
    assert "No kind of case" not in opening(result)


def test_a_change_in_a_tiny_cost_is_a_share_of_what_the_same_cases_cost():
    old, new = [0.0001] * 10 + [0.0009] * 10, [0.0002] * 10 + [0.0009] * 10
    arms = {"baseline": {"cost": old}, "candidate": {"cost": new}}
    table = table_of(arms, fields={"kind": ["short"] * 10 + ["long"] * 10}, slices=["kind"])
    measure = measure_of(metric=Number("cost", Mean("cost")), act_at=0.001, min_effect=0.0001)
    result = decide(table, measure)
    assert grids.change_size(result.subject.change, result.metric) == "+10.0%"
    name, *_, change = grids.slice_grid(result)[1]
    assert (name, change.split()[0]) == ("kind: short", "+100.0%")

    result = decide(spoil(table, "candidate", range(12, 20)), measure)
    assert grids.change_size(result.subject.change, result.metric) == "+$0.0000833"


@pytest.mark.parametrize(
    ("cost", "said"), [(1.0, []), (2.0, ["Its calls cost 100% more on average."])]
)
def test_costs_are_compared_on_the_cases_that_both_arms_answered(cost, said):
    costs = {"baseline": [9.0] * 10 + [1.0] * 10, "candidate": [cost] * 20}
    table = table_of({arm: {"correct": "1" * 20, "cost": x} for arm, x in costs.items()})
    result = decide(spoil(table, "candidate", range(10)), measure_of())
    assert [point for point in key_points(result, result.subject) if "cost" in point] == said
