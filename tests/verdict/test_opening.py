"""The opening of a verdict, which must read plainly and never flatter."""

import html
import re
from statistics import median

import pytest

from scaffolder.measures import Mean, Number, Pooled, Quantile, Statistic
from scaffolder.report.markdown import render_markdown
from scaffolder.report.page.html_page import render_html
from scaffolder.report.text import render_text
from scaffolder.verdict.decide import decide
from scaffolder.verdict.wording.decisions import decisions
from support.tables import measure_of, passing, spoil, table_of, two_arms


def opening(table, **changes):
    first, *_ = decisions(decide(table, measure_of(**changes)))
    return " ".join([*first.key_points, *first.further_points])


def with_usage(cases):
    usage = {"cost": [0.002] * cases, "tokens": [900] * cases, "correct": [True] * cases}
    return table_of({"baseline": usage, "candidate": usage})


def test_every_report_opens_with_the_same_sentences_and_admits_the_winners_crashes():
    table = two_arms(passing(72, 100), passing(92, 100), run={"decision": "Ship it if it wins."})
    result = decide(spoil(table, "candidate", range(5)), measure_of())
    page = html.unescape(re.sub(r"</?code>", "`", render_html(table, result)))
    for report in (" ".join(render_text(result).split()), render_markdown(result), page):
        top = report[: report.index("right (metric)")]
        assert "Ship candidate: better" in top
        assert "no error, `right` rose from 70.5% to 91.6%, a gain of 21.1 points (95%" in top
        assert "the change is +15 points at worst and +20 points at best" in top
        assert "It crashed on 5 of 100 cases, and the baseline on none." in top
        assert "in the plan's words: Ship it if it wins." in top


def test_the_main_reason_comes_first_and_a_bound_is_called_one():
    table = spoil(two_arms(passing(90, 100), passing(50, 100)), "candidate", range(95, 100))
    text = opening(table)
    assert text.startswith("`right` is worse on 40 of 95 cases and better on none, which is more")
    assert "fell from 94.7% to 52.6%, a loss of 42.1 points" in text
    assert "-40 points at worst and -35 points at best" in text


@pytest.mark.parametrize("aim", ["better", "no_worse"])
@pytest.mark.parametrize("passes", [10, 20, 22, 30, 40])
@pytest.mark.parametrize("crashes", [0, 2, 15])
def test_no_opening_uses_the_plans_keys_or_brackets(aim, passes, crashes):
    table = spoil(two_arms(passing(20, 40), passing(passes, 40)), "candidate", range(crashes))
    assert not re.search(r"act_at|min_effect|\[|noise", opening(table, aim=aim))


def test_a_change_that_could_be_chance_is_not_called_a_rise():
    text = opening(two_arms(passing(20, 40), passing(22, 40)))
    assert "`right` is 55%, against 50% for the baseline, a change of +5 points (95% int" in text


def test_the_counts_of_a_slice_add_up_to_its_cases():
    fields = {"team": ["invoice"] * 72}
    table = two_arms("11" * 72, "11" * 72, repeats=2, fields=fields, slices=["team"])
    text = render_text(decide(spoil(table, "candidate", range(6)), measure_of()))
    assert re.search(r"team: invoice +72 +72 of 72 +69 of 69, 3 cases unknown", text)
    assert "app errors on 3 of 72 cases (6 of 144 calls)" in text


@pytest.mark.parametrize(
    ("value", "unit"),
    [
        (Mean("cost"), "dollars"),
        (Quantile("seconds", 0.5), "seconds"),
        (Mean(lambda seconds: seconds), "seconds"),
        (Statistic(lambda seconds: median(seconds)), "seconds"),
        (Pooled(lambda tokens, correct: tokens / correct), "tokens"),
        (Mean(lambda seconds: seconds * 1000), None),
        (Pooled(lambda correct, cost: correct / cost), None),
        (Pooled(lambda cost, tokens: cost / tokens), None),
        (lambda seconds: seconds > 2, None),
    ],
)
def test_a_number_has_a_unit_only_if_it_is_in_that_unit(value, unit):
    result = decide(with_usage(6), measure_of(also=[Number("used", value)]))
    assert result.numbers[-1].unit == unit


@pytest.mark.parametrize(
    ("column", "cases", "warns"),
    [("tokens", 59, True), ("cost", 59, True), ("cost", 60, False), ("seconds", 59, False)],
)
def test_a_mean_of_tokens_or_cost_on_few_cases_warns_of_runaway_calls(column, cases, warns):
    text = opening(with_usage(cases), also=[Number("used", Mean(column))])
    assert ("the range given for `used` may be too narrow" in text) == warns
