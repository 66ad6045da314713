import pytest

from check.harness import Project, all_trials
from scaffolder.check.context import CheckContext
from scaffolder.check.engine import apply_rules, check_plan
from scaffolder.check.rendering import render_text
from scaffolder.check.rule import Severity, all_rules

TRIALS = all_trials()


def place(span, plan):
    if span.at.file != plan:
        return f"{span.at.file.name}:{span.at.line}"
    return span.text[span.at.column - 1 :][: span.at.width or None]


@pytest.fixture(scope="module")
def sound(tmp_path_factory, template):
    """A plan to overwrite and its app, which git reads once for all the trials that leave it be."""
    plan = Project().build(tmp_path_factory.mktemp("sound") / "app", template)
    source = CheckContext(plan).source
    assert not check_plan(plan, source=source).diagnostics
    return plan, source


@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_rule(trial, tmp_path, template, sound):
    if trial.project.has_the_sound_app:
        plan, source = sound
        trial.project.write_eval(plan.parent)
    else:
        plan, source = trial.project.build(tmp_path / "app", template), None
    rule = all_rules()[trial.rule]
    # One cause gives one error, so a failing trial of an error meets every other error too.
    alone = not trial.count or rule.severity is not Severity.ERROR
    report = (
        apply_rules(CheckContext(plan, source=source), [rule])
        if alone
        else check_plan(plan, errors_only=True, source=source)
    )
    found = [each for each in report.diagnostics if each.rule not in trial.also]
    assert [each.rule for each in found] == [trial.rule] * trial.count, render_text(report)
    for first in found[:1]:
        assert trial.says in f"{first.message}\n{first.help}"
        assert trial.at in (None, place(first.span, plan)), render_text(report)


def test_every_rule_has_a_failing_and_a_passing_trial():
    tried = {(trial.rule, bool(trial.count)) for trial in TRIALS}
    assert {(name, failing) for name in all_rules() for failing in (True, False)} == tried


def test_every_rule_gives_a_reason_and_a_remedy():
    assert [name for name, rule in all_rules().items() if len(rule.paragraphs) < 2] == []


def test_the_sound_project_draws_no_finding(project):
    report = check_plan(project())
    assert not report.diagnostics, render_text(report)
