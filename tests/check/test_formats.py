import json
import re
from itertools import pairwise

import pytest

from check.harness import cases
from scaffolder.check.engine import check_plan
from scaffolder.check.rendering import render_github, render_json, render_sarif, render_text

TYPO = {"measure.metric.value": "corect"}


@pytest.fixture
def checked(project, monkeypatch):
    def check(*arguments, **changes):
        plan = project(*arguments, **changes)
        monkeypatch.chdir(plan.parent)
        return check_plan(plan)

    return check


def underlined(text):
    lines = text.splitlines()
    above, marks = next(pair for pair in pairwise(lines) if "^" in pair[1])
    return above[marks.index("^") : marks.rindex("^") + 1]


def test_text_shows_the_place_the_line_and_the_fix(checked):
    assert render_text(checked(TYPO)) == (
        "error[unknown-column]: no column is called `corect`\n"
        "  --> plan.yaml:28:12\n"
        "   |\n"
        "28 |     value: corect\n"
        "   |            ^^^^^^\n"
        "   = help: did you mean `correct`? "
        "The columns are acted, correct, control, synthetic, seconds, tokens, cost.\n"
        "\n"
        "plan.yaml: 1 error."
    )


def test_a_related_place_is_shown_with_its_label(checked):
    assert (
        "36 |   baseline_score: 70%\n"
        "   |                   --- today\n"
        "37 |   act_at: 60%\n"
        "   |           ^^^\n"
    ) in render_text(checked({"measure.act_at": "60%"}))


def test_a_long_line_is_cut_around_the_fault(checked):
    long = " or ".join(["acted"] * 200 + ["corect"] + ["acted"] * 200)
    text = render_text(checked({"measure.metric.value": long}))
    assert underlined(text) == "corect"
    assert max(map(len, text.splitlines())) < 130


def test_marks_line_up_under_wide_characters(checked):
    text = render_text(checked({"measure.metric.value": 'output == "日本語" and corect'}))
    assert underlined(text.replace("日本語", "......")) == "corect"


def test_a_word_is_found_on_a_later_line_of_a_folded_value(checked):
    text = render_text(checked({"measure.metric.value": ">-\n      acted and\n      corect"}))
    assert underlined(text) == "corect"


def test_control_characters_reach_neither_a_terminal_nor_a_workflow(checked):
    hostile = "\x1b[2J\u202e\n::error::x"
    report = checked(files={"cases.csv": cases() + f'x,Hi,a,"{hostile}",debit\n'})
    assert all(line.isprintable() for line in render_text(report).split("\n"))
    assert render_github([report]).isprintable()


def test_colour_adds_nothing_but_colour(checked):
    report = checked(TYPO)
    coloured = render_text(report, colour=True)
    assert coloured != render_text(report) == re.sub(r"\x1b\[[\d;]+m", "", coloured)


def test_json_points_into_the_case_file(checked):
    report = checked(files={"cases.csv": cases() + "c7,Hi,cards,no,debit\n"})
    (found,) = json.loads(render_json([report]))["diagnostics"]
    assert found.keys() >= {"message", "help"}
    place = [found[key] for key in ("rule", "severity", "file", "line", "column")]
    assert place == ["duplicate-id", "error", "cases.csv", 252, 1]
    assert found["related"][0]["line"] == 9


def test_github_gets_one_escaped_annotation(checked):
    assert render_github([checked({"measure.act_at": "80"})]) == (
        "::error file=evals/router/plan.yaml,line=37,col=11,endColumn=13,title=ambiguous-rate::"
        "a bare `80` is ambiguous for a rate%0Ahelp: write `80%25` or `0.8`"
    )


def test_sarif_describes_the_rule_and_the_region(checked):
    (run,) = json.loads(render_sarif([checked(TYPO)]))["runs"]
    (result,) = run["results"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert rules[result["ruleId"]]["shortDescription"]["text"].endswith(".")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "evals/router/plan.yaml"},
        "region": {"startLine": 28, "startColumn": 12, "endColumn": 18},
    }
