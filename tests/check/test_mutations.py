"""Whatever a plan holds, checking it ends in a report."""

import random

import pytest

from check.harness import JUDGED, PLAN, cases, plan_text
from check.sample_plans import COMPLETE, FILES
from scaffolder.check.engine import check_plan
from scaffolder.check.rendering import render_sarif, render_text

MORE_KEYS = [
    *("version", "ignore", "ignore.x", "models.judge.options", "models.judge.key_env"),
    *("prompts.repo", "prompts.candidate", "prompts.variants", "prompts.variants.v.file"),
    *("prompts.optimize", "prompts.optimize.file", "prompts.adapter", "prompts.paths"),
    *("prompts.python", "prompts.import_roots", "prompts.env", "credentials.env_file"),
    *("measure.columns", "measure.columns.x", "measure.columns.polite.human", "measure.metric"),
    *("measure.columns.polite.human.file", "measure.guardrail", "measure.resample"),
    *("measure.guardrail.at_least", "measure.aim", "data.types", "data.labels", "data.category"),
    *("data.synthetic", "data.withheld", "data.fixtures", "data.encoding", "data.headline"),
    *("data.splits", "data.splits.by", "data.splits.field", "data.source.generated.prompt"),
]
VALUES = [
    *(None, "", "[]", "{}", "''", "[[]]", "[{}]", "[~]", "{a: ~}", "{a: {b: c}}", "[a, a]", "TODO"),
    *("0", "-1", "1e99", "1e-99", "100%", ".nan", "true", "unknown", ".", "/", "..", "'@'", "'@.'"),
    *('"\\0"', '"\\ud800"', '"a\\nb"', "x" * 300, "'~nobody'", "a:b", "--output=x", "case"),
    *("output", "control", "acted", "product", "case.route", "case.message * 2", "sum(acted)"),
    *("mean(1)", "mean(case)", "1 / 0 > 1", "sum(acted) / 0", "'[]'", "case['']", "case[0] == 1"),
    *("not correct", "mean(cost)", "len()", "case.route.x.y", "case.route in []", "max([]) > 1"),
    *("any(acted for acted in case)", "1) + (2", "'{1: 2}'", "(yield)", "cases.csv", "idna"),
]


def with_wild_values(chance):
    changes = dict(JUDGED)
    for key in chance.sample([*PLAN, *JUDGED, *MORE_KEYS], chance.choice([1, 1, 2, 4])):
        changes = {k: v for k, v in changes.items() if not key.startswith(f"{k}.") and k != key}
        changes[key] = chance.choice(VALUES)
    last = {k: v for k, v in changes.items() if not any(k.startswith(f"{o}.") for o in changes)}
    return plan_text(last)


def with_typing_slips(chance):
    text = COMPLETE
    for _ in range(chance.choice([1, 1, 3])):
        at = chance.randrange(len(text))
        slip = chance.choice(["", *":-#&*!|>'\"[]{},%@ \t\n\r\x85\u2028é", text[at - 30 : at]])
        text = text[:at] + slip + text[at + chance.choice([0, 1, 20]) :]
    return text


@pytest.mark.parametrize("mutate", [with_wild_values, with_typing_slips])
def test_a_mutated_plan_gives_a_report(project, mutate):
    plan = project(files=FILES | {"cases.csv": cases(30)})
    faulty = 0
    for seed in range(60):
        plan.write_text(mutate(random.Random(seed)), encoding="utf-8")
        report = check_plan(plan)
        assert render_text(report) and render_sarif([report])
        assert bool(report.errors) != bool(report.summary)
        faulty += bool(report.errors)
    assert faulty > 30


@pytest.mark.parametrize(
    "key", ["measure.columns.acted", "measure.metric.where", "data.control", "credentials.expect"]
)
def test_an_expression_that_would_write_a_file_is_refused_unrun(project, tmp_path, key):
    mark = tmp_path / "ran"
    report = check_plan(project({key: f'open("{mark}", "w") == case'}))
    assert [each.rule for each in report.errors] == ["unsafe-expression"]
    assert not mark.exists()
