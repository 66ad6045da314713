"""What the run found out about its own fairness comes before the figures."""

from dataclasses import replace

import pytest

from scaffolder.report.json_result import as_json
from scaffolder.report.markdown import render_markdown
from scaffolder.report.page.html_page import render_html
from scaffolder.report.text import render_text
from scaffolder.verdict.decide import decide
from support.tables import measure_of, passing, router_measure, router_table, two_arms

DOUBT = "It never called its model."


@pytest.mark.parametrize("arm", ["baseline", "candidate"])
@pytest.mark.parametrize("passes", [5, 20, 40])
def test_a_doubt_about_either_arm_stops_any_verdict(arm, passes):
    table = two_arms(passing(20, 40), passing(passes, 40))
    table.run.doubts, table.run.unchanged = {arm: [DOUBT]}, ["candidate"]
    result = decide(table, measure_of())
    found = result.subject
    assert (found.verdict, found.ship, found.blockers) == ("no_verdict", False, [DOUBT])
    assert result.exit_code() == result.exit_code(require_ship=True) == 3


def test_an_unchanged_arm_is_not_blocked_and_is_not_blamed_for_a_broken_gate():
    answers = "r" * 36 + "w" * 4 + "S" * 10 + "A" * 10
    table = router_table(answers, answers)
    assert decide(table, router_measure()).subject.verdict == "guardrail_broken"
    table.run.unchanged = ["candidate"]
    result = decide(table, router_measure())
    found = result.subject
    assert (found.verdict, found.ship, found.advice) == ("unchanged", False, [])
    assert result.exit_code() == result.exit_code(require_ship=True) == 0
    assert "This change did not cause that." in found.cautions[0]
    assert "noise" not in render_text(result)


@pytest.mark.parametrize(("passes", "verdict"), [(150, "no_verdict"), (190, "better")])
def test_no_worse_needs_evidence_that_the_prompt_was_read(passes, verdict):
    table = two_arms(passing(150, 200), passing(passes, 200))
    measure = replace(measure_of(), aim="no_worse", act_at=0.5)
    assert decide(table, measure).subject.ship
    table.run.unproven = {"candidate": "Nothing shows that its prompt was read."}
    assert decide(table, measure).subject.verdict == verdict


def test_every_report_names_the_missing_proofs_and_the_replayed_requests():
    table = two_arms(passing(20, 40), passing(40, 40))
    table.run.proofs = {"each arm asked its model": True, "the change reached the model": False}
    table.run.calls.requests_paid, table.run.calls.requests_replayed = 40, 120
    result = decide(table, measure_of())
    for report in (render_text(result), render_markdown(result), render_html(table, result)):
        assert "1 of 2. Could not be checked: the change reached the model." in report
        assert "Model requests: 40 paid, 120 replayed" in report
    assert as_json(result)["proofs"] == table.run.proofs
    assert as_json(result)["calls"]["requests_replayed"] == 120
