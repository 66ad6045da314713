"""The commands, plans and code on the manual's pages, run on one small app."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from support.manual import blocks, commands, shell
from support.projects import PLAN, app_with_plan
from support.repos import commit, write
from support.server import ModelServer

TOPICS = ("bins", "library", "market", "ferry", "buses", "floods")
ROUTES = ("card", "loan", "none")
READER = "class Reader:\n    pass\n"

load = YAML(typ="safe").load


def traces(numbers):
    lines = ["message,route,failure,customer,topic"]
    for n in numbers:
        route = ROUTES[n % 3]
        lines.append(f"{route} {n},{route},{route},u{n},{TOPICS[n // 3 % 6]}")
    return "\n".join(lines) + "\n"


def merged(whole, part):
    """Mappings are merged key by key, except `splits`, whose keys go together."""
    nested = (k for k in part if k != "splits" and isinstance(whole.get(k), dict))
    return whole | part | {key: merged(whole[key], part[key]) for key in nested}


@dataclass
class Project:
    root: Path

    @property
    def folder(self):
        return self.root / "evals/router"

    def run(self, script, **options):
        return shell(script, cwd=self.folder, **options)

    def add_to_plan(self, part):
        path = self.folder / "plan.yaml"
        YAML().dump(merged(load(path), part), path)

    def warnings(self):
        """The rules that warn. An error fails the test."""
        found = json.loads(self.run("scaffold check --format json"))
        return {each["rule"] for each in found["diagnostics"]}

    @property
    def records(self):
        return [json.loads(line) for line in (self.folder / "runs.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Sampled and split as the guide says, and run once on dev."""
    project = Project(tmp_path_factory.mktemp("manual"))
    plan = PLAN.replace("at_most: 10%", "at_most: 20%")  # The holdout gets 8 controls.
    app_with_plan(project.root, plan, {"traces.csv": traces(range(150))})
    (project.folder / "cases.csv").unlink()
    project.add_to_plan({"data": {"category": "failure"}})
    sample, split, _ = commands("guides/test-set")
    project.run(f"{sample}{split}scaffold generate\npython run_eval.py")
    return project


@pytest.fixture
def project(started, tmp_path):
    return Project(shutil.copytree(started.root, tmp_path / "app", symlinks=True))


def test_cases_are_sampled_split_and_refreshed(project):
    assert project.records[0]["sizes"].keys() == {"train", "dev", "holdout"}
    write(project.folder, {"march.csv": traces(range(200, 260))})
    project.run("python run_eval.py --split holdout")
    assert "Moved 10 cases to dev" in project.run(commands("guides/test-set")[-1])


def test_the_judge_takes_the_reply_that_is_shown_and_its_outputs_are_labelled(project):
    [part, _], [reply] = blocks("guides/judge-text", "yaml"), blocks("judges", "json")
    project.add_to_plan(load(part))
    with ModelServer(lambda request: reply) as server:
        project.run("scaffold generate", env=server.env())
        result = json.loads(project.run("python run_eval.py --json", env=server.env()))
    assert result["arms"]["candidate"]["numbers"]["polite"]["value"] == 1
    [review] = commands("guides/judge-text")
    assert "labels for polite" in project.run(f"{review.strip()} --out review.html")
    said = project.run("scaffold label")
    assert "human: {file: labels.csv, reason: reason}" in said
    assert "Is the reply polite" in (project.folder / "labels.csv").read_text()


def test_a_stored_run_is_reported_and_exported(project):
    [run] = project.records
    said = project.run("".join(commands("reports")).replace("RUN_ID", run["id"]))
    rows = [json.loads(line) for line in said.splitlines() if line.startswith('{"id"')]
    assert len(rows) == 2 * run["cases"]
    assert len((project.folder / "rows.csv").read_text().splitlines()) == len(rows) + 1
    assert "routed right" in (project.folder / "verdict.html").read_text()


def test_the_settings_for_optimising_pass_the_check_and_the_variant_meets_the_holdout(project):
    [splits], [look] = map(load, blocks("splits", "yaml")), commands("splits")
    search, variants = map(load, blocks("guides/optimise-a-prompt", "yaml"))
    _, variant_look = commands("guides/optimise-a-prompt")
    write(project.root, {"notices/answering.py": READER, "notices/program.json": "{}"})
    write(project.folder, {variants["variants"]["optimized"]["from"]: '{"demos": []}'})
    project.add_to_plan(search)
    project.add_to_plan(splits)
    project.add_to_plan({"prompts": variants})
    for script, arm in ((f"scaffold generate\n{look}", "candidate"), (variant_look, "optimized")):
        (project.folder / "runs.jsonl").unlink()
        shutil.rmtree(project.folder / ".scaffold")
        project.run(script)
        run = project.records[-1]
        assert (run["split"], list(run["comparisons"])) == ("holdout", [arm])


def test_a_shipped_prompt_is_scored_again_and_on_recent_inputs(project):
    again, drift = commands("guides/after-shipping")
    project.run("python run_eval.py --split holdout --require-ship")
    commit(project.root, {})
    project.run(again)
    assert project.records[-2]["reason"] == "re-evaluating: model"
    write(project.folder, {"recent.csv": traces(range(200, 230))})
    assert project.run(drift).count("No drift shown") == 2


def test_plans_are_checked_and_a_warning_is_silenced(project):
    for name in "ab":
        shutil.copytree(project.folder, project.root / "evals" / name)
    for line in "".join(commands("rules")).splitlines():
        assert shell(line, cwd=project.root, expect=int("--strict" in line))

    project.add_to_plan({"models": {"under_test": {"id": "openai/gpt-4o-mini"}}})
    before = project.warnings()
    [ignore] = map(load, blocks("rules", "yaml"))
    project.add_to_plan(ignore)
    assert before - project.warnings() == ignore["ignore"].keys()


def test_the_smallest_plan_passes_the_check(tmp_path):
    [plan, *_] = blocks("plan", "yaml")
    commit(tmp_path, {"router/routes.md": "card"})
    folder = app_with_plan(tmp_path, plan).parent
    assert "no errors" in shell("scaffold check", cwd=folder)


def test_a_plan_is_started_from_the_app(tmp_path):
    app = {"helpdesk/__init__.py": "", "helpdesk/triage.py": "def pick_team(message): ..."}
    commit(tmp_path, app | {"cases.csv": traces(range(9))})
    shell("".join(commands("plan")), cwd=tmp_path)
    assert load(tmp_path / "evals/triage/plan.yaml")["data"]["inputs"] == ["message"]
