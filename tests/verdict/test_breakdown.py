import pytest

from scaffolder.measures import Number, Statistic
from scaffolder.verdict.decide import decide
from scaffolder.verdict.slices import MOST_SLICES
from support.tables import measure_of, passing, router_measure, router_table, table_of, two_arms

HALF_SYNTHETIC = {"synthetic": [False] * 20 + [True] * 20}


def notes(table, **changes):
    return " ".join(decide(table, measure_of(**changes)).notes)


def test_slices_come_worst_first_and_the_category_is_one():
    fields = {"kind": list("aabbcc"), "meta": [{"lang": "en"}] * 5 + [{}]}
    table = two_arms("001111", "110011", fields=fields, category="kind", slices=["meta.lang"])
    slices = decide(table, measure_of()).slices
    assert [(each.value, each.changes["candidate"].delta) for each in slices] == [
        ("b", -1),
        ("en", 0),
        ("c", 0),
        ("(empty)", 0),
        ("a", 1),
    ]


def test_where_lower_is_better_a_rise_is_the_worst_slice():
    table = two_arms("0011", "1100", fields={"kind": list("bbaa")}, slices=["kind"])
    measure = measure_of(metric=Number("wrong", "correct", higher_is_better=False))
    assert decide(table, measure).slices[0].value == "b"


def test_a_slice_on_which_the_arm_went_silent_is_the_worst_and_controls_are_none():
    table = router_table("rrrrS", "wrssS", fields={"kind": list("aabbc")}, slices=["kind"])
    assert [each.value for each in decide(table, router_measure()).slices] == ["b", "a"]


def test_of_many_slices_the_worst_are_kept():
    table = two_arms("1" * 200, "1" * 199 + "0", fields={"n": range(200)}, slices=["n"])
    result = decide(table, measure_of())
    assert (result.slices[0].value, result.slices_omitted) == ("199", 200 - MOST_SLICES)


def test_flipped_and_varying_cases_are_named():
    result = decide(two_arms("11 00 11 10", "00 10 11 01", repeats=2), measure_of())
    flips = result.subject.flips
    assert (flips.lost_ids, flips.gained_ids) == (["c000"], ["c001"])
    assert [arm.varying_ids for arm in result.arms.values()] == [["c003"], ["c001", "c003"]]


def test_synthetic_cases_stand_beside_the_headline():
    table = two_arms("1" * 20 + "0" * 20, "1" * 40, fields=HALF_SYNTHETIC)
    result = decide(table, measure_of())
    assert (result.cases, result.synthetic_cases, result.subject.verdict) == (
        20,
        20,
        "inside_noise",
    )
    assert result.synthetic[0].changes["candidate"].delta == 1


def test_headline_all_counts_them_and_says_so():
    table = two_arms("1" * 20 + "0" * 20, "1" * 40, fields=HALF_SYNTHETIC)
    result = decide(table, measure_of(headline="all"))
    assert (result.cases, result.subject.ship, result.synthetic) == (40, True, [])
    assert "includes synthetic cases (20 of 40 cases)" in result.notes[0]


def test_only_synthetic_cases_give_no_verdict():
    table = two_arms("0" * 20, "1" * 20, fields={"synthetic": [True] * 20, "unit": [1, 2] * 10})
    result = decide(table, measure_of())
    assert result.subject.verdict == "no_verdict"
    assert "data.headline: all" in result.notes[0]


def test_a_gate_that_breaks_on_synthetic_cases_alone_is_pointed_out():
    table = router_table("rSS", "rSA", fields={"synthetic": "001"})
    found = decide(table, router_measure()).subject
    assert found.verdict == "inside_noise"
    assert "On the synthetic cases" in found.cautions[-1]


@pytest.mark.parametrize(("stated", "far"), [(0.9, True), (0.55, False), (None, False)])
def test_a_baseline_far_from_the_plans_score_is_noted(stated, far):
    table = two_arms(passing(20, 40), passing(20, 40))
    assert ("`baseline_score` of 90%" in notes(table, baseline_score=stated)) == far


def test_the_notes_carry_what_qualifies_the_figures():
    said = notes(two_arms("1", "1", run={"withheld": 3, "notes": ["Re-run."]}), diagnostic=True)
    for expected in (
        "not predict production's",
        "3 withheld cases",
        "Every answer is graded.",
        "Re-run.",
    ):
        assert expected in said


@pytest.mark.parametrize("looks", [1, 3])
def test_a_holdout_gives_its_looks_and_asks_for_dev_cases_of_a_failing_category(looks):
    fields, run = {"kind": list("aaabbb")}, {"split": "holdout", "looks": looks}
    result = decide(
        two_arms("111111", "111001", fields=fields, category="kind", run=run), measure_of()
    )
    assert result.subject.advice[-1].startswith("The holdout falls short on `b`. Write new dev")
    assert any("looks" in note for note in result.notes) == (looks > 1)


def test_the_slices_of_a_statistic_share_one_budget_of_draws():
    read = []

    def mean(score):
        read.append(len(score))
        return sum(score) / len(score)

    arms = {"baseline": {"score": range(4000)}, "candidate": {"score": range(1, 8001, 2)}}
    table = table_of(arms, fields={"kind": [n % 10 for n in range(4000)]}, slices=["kind"])
    result = decide(table, measure_of(metric=Number("n", Statistic(mean))))
    assert all(each.changes["candidate"].low > 0 for each in result.slices)
    assert sum(n for n in read if n < 4000) <= sum(n for n in read if n == 4000)
