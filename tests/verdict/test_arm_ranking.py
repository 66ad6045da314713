import random
import re

from scaffolder.measures import Mean, Number
from scaffolder.report.markdown import render_markdown
from scaffolder.report.page.html_page import render_html
from scaffolder.report.text import render_text
from scaffolder.verdict.decide import decide
from support.tables import label, measure_of, passing, spoil, table_of


def arms_passing(**passes):
    return table_of({arm: {"correct": passing(count, 100)} for arm, count in passes.items()})


def test_close_arms_are_tied_and_distant_ones_are_not():
    result = decide(arms_passing(baseline=50, candidate=88, terse=90), measure_of())
    assert result.ranking == ["terse", "candidate", "baseline"]
    assert result.tied_with_best == ["candidate"]
    assert re.search(r"terse .* best\n +candidate .* too close to call\n", render_text(result))


def test_where_lower_is_better_the_lowest_is_first():
    arms = {"baseline": 2.0, "candidate": 3.0, "small": 0.5}
    table = table_of({a: {"seconds": [s + n / 200 for n in range(80)]} for a, s in arms.items()})
    result = decide(table, measure_of(metric=Number("time", Mean("seconds")), act_at=1))
    assert (result.ranking, result.tied_with_best) == (["small", "baseline", "candidate"], [])


def test_crashing_on_hard_cases_wins_no_place_and_settles_no_loss():
    table = spoil(arms_passing(baseline=50, candidate=70, terse=90), "candidate", range(70, 100))
    result = decide(table, measure_of())
    assert result.ranking[0] == "terse"
    assert result.tied_with_best == ["candidate"]


def test_an_unfair_arm_is_last_and_an_unfair_baseline_leaves_no_ranking():
    table = arms_passing(baseline=50, candidate=99, terse=90)
    table.run.doubts = {"candidate": ["It never asked its model."]}
    assert decide(table, measure_of()).ranking == ["terse", "baseline", "candidate"]
    table.run.doubts = {"baseline": ["It never asked its model."]}
    assert decide(table, measure_of()).ranking == []


def test_peoples_labels_rank_the_arms_where_they_correct_the_judge():
    table = arms_passing(baseline=50, candidate=95, terse=60)
    for arm, passes in {"baseline": 50, "candidate": 55, "terse": 90}.items():
        label(table, arm, passing(passes, 100), range(100))
    result = decide(table, measure_of())
    assert (result.ranking[0], result.tied_with_best) == ("terse", [])


def test_equal_arms_are_seldom_told_apart():
    draw, runs, told_apart = random.Random(0), 100, 0
    for _ in range(runs):
        names = ("baseline", "candidate", "a", "b")
        arms = {arm: {"correct": [draw.random() < 0.7 for _ in range(60)]} for arm in names}
        told_apart += len(decide(table_of(arms), measure_of()).tied_with_best) < 3
    assert told_apart / runs <= 0.05


def test_a_change_of_model_shows_cost_beside_quality_and_time():
    def arm(cost, seconds):
        return {"correct": passing(90, 100), "cost": [cost] * 100, "seconds": [seconds] * 100}

    table = table_of({"baseline": arm(0.002, 1.5), "candidate": arm(0.0004, 0.25)})
    table.baseline.model, table.arms["candidate"].model = "acme/large", "acme/mini"
    result = decide(table, measure_of())
    assert result.ranking == ["candidate", "baseline"]
    assert re.search(r"candidate +90\.0% +\$0\.40 .*tied +acme/mini", render_text(result))
    for report in (render_text(result), render_markdown(result), render_html(table, result)):
        assert " are tied on " in report
        assert "has the best" not in report
        assert "250 ms" in report
