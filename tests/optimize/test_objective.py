"""What steers a search, and what picks its winner."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median

import pytest

from scaffolder import App, Cases, Experiment, Mean, Measure, Number, Pooled, Statistic
from scaffolder.errors import ScaffoldError
from scaffolder.measures import MustPass
from scaffolder.optimize.ranking import rank_proposal
from scaffolder.optimize.scoring import CaseScorer, require_scorable
from support.tables import set_cells, spoil, table_of

CONTROLS = 4
MEASURE = Measure(
    coverage=Number("acted", "acted", where=lambda control: not control),
    metric=Number("right", "right", where=lambda acted, control: acted and not control),
    guardrail=Number("off-topic", "acted", where="control", at_most=0.25),
    act_at=0.8,
    min_effect=0.2,
)
ERRORS = Number(
    "wrong", lambda right: not right, where=MEASURE.metric.where, higher_is_better=False
)
SLIPS = Number("slips", Mean("slips"), where=MEASURE.metric.where, higher_is_better=False)
LOCATED = Number("located", Pooled(lambda located, quoted: located / quoted))
METRICS = [MEASURE.metric, ERRORS, SLIPS, LOCATED]


def experiment(**changes):
    return Experiment(
        name="test",
        folder=Path(),
        decision="",
        app=App(entry_point="app:run", model="model"),
        arms=[],
        cases=Cases(files=[], inputs={}),
        columns=[],
        measure=replace(MEASURE, **changes),
    )


def table(answers, controls="...."):
    """`+` is right, `x` is wrong and `.` is silent."""
    text = answers + controls
    own = answers + "." * CONTROLS
    columns = {
        "acted": [each != "." for each in text],
        "right": [each == "+" for each in text],
        "slips": [{"+": 2, "x": 30, ".": 0}[each] for each in text],
        "located": [{"+": 3, "x": 1, ".": 0}[each] for each in own],
        "quoted": [3 * (each != ".") for each in own],
    }
    return table_of({"arm": columns}, fields={"control": "0" * len(answers) + "1" * CONTROLS})


def rank(old, new, **changes):
    return rank_proposal(experiment(**changes), old, new).rank


START = table("+++++xxxxx")


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_more_right_answers_rank_higher_under_every_kind_of_metric(metric):
    some, more = (rank(START, table(each), metric=metric) for each in ("+++++++xxx", "+++++++++x"))
    assert more > some
    assert rank(START, table("+++xxxxxxx"), metric=metric) is None
    assert rank(START, START, metric=metric) is None


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_going_silent_on_any_cases_never_wins(metric):
    for right, wrong in product(range(6), repeat=2):
        answers = f"{'+' * right:.<5}{'x' * wrong:.<5}"
        assert rank(START, table(answers), metric=metric) is None, answers


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_each_case_scores_right_above_wrong_above_silent_above_broken(metric):
    own = experiment(metric=metric, act_at={"wrong": 0.1, "slips": 5}.get(metric.name, 0.8))
    marks = CaseScorer.fitted(own, START).score_cases(spoil(table("+x.+", "x..."), "arm", [3]))
    right, wrong, silent, broken, off_topic, left_alone = marks[:6]
    assert right.score > wrong.score > silent.score > broken.score
    assert left_alone.score > off_topic.score > broken.score
    assert [mark.passed for mark in marks[:6]] == [True, False, False, False, False, True]


def test_a_real_gain_may_cost_a_little_coverage_but_not_min_effect():
    assert rank(START, table("+++++++++."))
    assert rank(START, table("++++++++..")) is None


def test_a_floor_on_coverage_allows_the_trade_down_to_that_floor():
    floor = replace(MEASURE.coverage, at_least=0.8)
    assert rank(START, table("+++++xxx.."), coverage=floor)
    assert rank(START, table("+++++xx..."), coverage=floor) is None


def test_acting_on_everything_loses_however_well_it_answers():
    found = rank_proposal(experiment(), START, table("++++++++++", "xxxx"))
    assert (found.rank, found.summary) == (None, "out, as `off-topic` is 100.0%")


def test_mending_a_broken_guardrail_comes_first_but_not_by_silence():
    start = table("+++++xxxxx", "xxx.")
    assert rank(start, table("++++++xxxx")) > rank(start, table("++++++++++", "xxx."))
    assert rank(start, table("..........")) is None


def test_a_prompt_that_was_always_silent_can_be_beaten():
    start = table("..........")
    CaseScorer.fitted(experiment(), start)
    assert rank(start, table("++++++++++")) > rank(start, table("+++++xxxxx"))


def test_a_proposal_that_makes_the_app_raise_loses_whatever_else_it_gains():
    assert rank(START, spoil(table("++++++++++"), "arm", [9])) is None


@pytest.mark.parametrize("error", [{"kind": "provider"}, {"kind": "judge", "column": "right"}])
def test_a_row_that_the_provider_or_the_judge_failed_counts_for_neither_side(error):
    spoilt = spoil(table("+++++xxxxx"), "arm", [0, 1], **error)
    assert rank(spoilt, START) is None
    assert rank(START, spoil(table("++++++xxxx"), "arm", [0, 1], **error))
    assert CaseScorer.fitted(experiment(), START).score_cases(spoilt)[0].score is None


def test_a_guardrail_that_is_not_measured_is_not_held():
    assert rank(START, spoil(table("++++++++++"), "arm", range(10, 14), kind="provider")) is None


def test_a_number_that_cannot_be_optimised_is_refused():
    with pytest.raises(ScaffoldError, match="no value on a single case"):
        require_scorable(
            experiment(metric=Number("median", Statistic(lambda slips: median(slips))))
        )
    with pytest.raises(ScaffoldError, match="`cost` was not observed"):
        CaseScorer.fitted(experiment(metric=Number("spend", Mean("cost"))), START)


def test_a_score_from_0_to_1_lets_coverage_fall_no_further_than_the_verdict_does():
    def graded(answers):
        made = table(answers)
        set_cells(
            made, "arm", grade=[0.9 if right else 0.1 for right in made.column("arm", "right")]
        )
        return made

    metric = Number("grade", Mean("grade"), where=MEASURE.metric.where)
    start, three_points_quieter = graded("+" * 50 + "x" * 50), graded("+" * 97 + "...")
    assert rank(start, three_points_quieter, metric=metric, min_effect=0.04)
    assert rank(start, three_points_quieter, metric=metric, min_effect=0.02) is None


def test_fixing_a_pinned_case_is_a_gain_unless_it_costs_min_effect():
    must_pass = MustPass("right", where=lambda case: case["pinned"])

    def pinning_last(answers):
        found = table(answers)
        cases = [
            replace(c, fields={**c.fields, "pinned": n == 9}) for n, c in enumerate(found.cases)
        ]
        return replace(found, cases=cases)

    start = pinning_last("+++++xxxxx")
    ranks = [
        rank(start, pinning_last(each), must_pass=must_pass)
        for each in ("+++++++++x", "++xxxxxxx+", "+++xxxxxx+", "++++xxxxx+")
    ]
    assert ranks[:2] == [None, None] and ranks[2] < ranks[3]
