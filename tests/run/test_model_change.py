"""A change of model, as in the bundled example: from `check` to the status after the merge."""

import csv
import json

import pytest

from scaffolder.check.engine import check_plan
from scaffolder.generate.starter.bundled_examples import build_example
from scaffolder.run.calls.health import FIRST_CALLS
from support.commands import run_eval, scaffold
from support.repos import git
from support.server import ModelServer

pytestmark = pytest.mark.preloaded("openai")

OLD, NEW = "gpt-4.1-2025-04-14", "gpt-4.1-mini-2025-04-14"
BASELINE = f"    baseline: openai/{OLD}"
ADVICE = "{id: NEW, baseline: OLD}"


@pytest.fixture
def plan(tmp_path):
    return build_example("cheaper-model", tmp_path / "app")


@pytest.fixture
def server(plan):
    with plan.with_name("cases.csv").open(encoding="utf-8") as file:
        intents = {row["message"]: row["intent"] for row in csv.DictReader(file)}
    with ModelServer(lambda request: intents[request.body["messages"][-1]["content"]]) as server:
        yield server


def words(done):
    return " ".join(f"{done.stdout} {done.stderr}".split())


def test_a_cheaper_model_that_is_no_worse_ships_and_status_follows_the_merge(plan, server):
    def command(*arguments):
        return run_eval(plan.parent, *arguments, env=server.env(), expect=0)

    scaffold("generate", plan, cwd=plan.parent, expect=0)
    command("--check")
    assert [request.model for request in server.requests] == [NEW]
    text = words(command())
    assert "Ship candidate: no worse" in text
    assert "cost per 1,000 calls" in text
    assert "median time" in text
    assert "No prompt file differs" not in text
    result = json.loads(command("--json").stdout)
    assert result["ranking"] == ["candidate", "baseline"]
    old, new = result["arms"].values()
    assert (old["answered_by"], new["answered_by"]) == ([OLD], [NEW])
    assert new["mean_cost"] < old["mean_cost"]
    assert "remove `models.under_test.baseline`" in words(command("status"))

    git(plan.parent, "branch", "--force", "main", "candidate")
    assert any(ADVICE in (each.help or "") for each in check_plan(plan).diagnostics)
    plan.write_text(plan.read_text().replace(BASELINE, "    #"))
    scaffold("generate", plan, cwd=plan.parent, expect=0)
    assert "Nothing to do" in words(command("status"))


@pytest.mark.parametrize("named", [NEW, OLD])
def test_a_plan_that_names_one_of_two_models_is_told_to_name_both(plan, server, named):
    plan.write_text(plan.read_text().replace(BASELINE, "    #").replace(NEW, named))
    helps = [each.help for each in check_plan(plan).diagnostics]
    assert any(ADVICE in help for help in helps)
    assert all("baseline: OLD" in help or "under_test.baseline" in help for help in helps)
    cases = plan.with_name("cases.csv")
    cases.write_bytes(b"".join(cases.read_bytes().splitlines(keepends=True)[: 1 + FIRST_CALLS]))
    scaffold("generate", plan, cwd=plan.parent, expect=0)
    assert ADVICE in words(run_eval(plan.parent, "--check", env=server.env(), expect=2))
    assert ADVICE in words(run_eval(plan.parent, env=server.env(), expect=2))
