"""`scaffold workflow`."""

import os
import subprocess

import pytest
from ruamel.yaml import YAML

from scaffolder.ci.workflow import WORKFLOW
from scaffolder.plan.document import read_plan
from support.commands import scaffold
from support.projects import CASES, PLAN, app_with_plan
from support.repos import commit, git, write

URL = "git+https://example.invalid/tool.git@v1"


def needing(*names):
    return PLAN.replace("{env: []}", f"{{env: [{', '.join(names)}]}}")


def load(root):
    return YAML(typ="safe").load(root / WORKFLOW)


def steps(root, action=""):
    return [step for step in load(root)["jobs"]["evals"]["steps"] if action in step.get("uses", "")]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("app")
    plan = app_with_plan(root, needing("OPENAI_API_KEY").replace("main", "trunk"))
    git(root, "branch", "--move", "trunk")
    other = needing("SEARCH_KEY").replace("main", "trunk")
    write(root, {"evals/other/plan.yaml": other, "evals/other/cases.csv": CASES})
    write(root, {".github/workflows/eval-router.yml": ""})
    return root, scaffold("workflow", "--requirement", URL, cwd=plan.parent, expect=0).stdout


def test_every_evals_secrets_reach_only_the_run_and_the_token_only_the_comment(written):
    root, said = written
    given = {step["run"].split('"')[0]: step["env"] for step in steps(root)[4:] if "env" in step}
    assert given == {
        "scaffold run --summary ": {
            "OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}",
            "SEARCH_KEY": "${{ secrets.SEARCH_KEY }}",
        },
        "scaffold ci publish ": {"GITHUB_TOKEN": "${{ github.token }}"},
    }
    assert steps(root)[1]["with"] == {"fetch-depth": 0, "persist-credentials": False}
    assert "OPENAI_API_KEY, SEARCH_KEY" in said
    assert "Delete `.github/workflows/eval-router.yml`" in said


def test_it_runs_on_the_default_branch_with_the_least_permissions(written):
    workflow = load(written[0])
    assert workflow["on"]["push"] == {"branches": ["trunk"]}
    assert "merge_group" in workflow["on"]
    assert workflow["permissions"] == {}
    permissions = {name: job.get("permissions") for name, job in workflow["jobs"].items()}
    assert permissions == {"evals": {"contents": "read", "pull-requests": "write"}}


def test_the_cache_takes_answers_and_nothing_that_holds_requests(written, tmp_path):
    kept = {"cache.sqlite", "cache.sqlite-wal", "responses.sqlite"}
    private = {"traces.sqlite", "latest/report.html", "reports/1.html"}
    write(tmp_path / "evals/router/.scaffold", dict.fromkeys(kept | private, ""))
    restore, save = (step["with"]["path"] for step in steps(written[0], "actions/cache"))
    assert restore == save
    assert {path.name for pattern in save.split() for path in tmp_path.glob(pattern)} == kept
    [saving] = steps(written[0], "actions/cache/save")
    before = steps(written[0])[steps(written[0]).index(saving) - 1]
    assert before["run"] == "scaffold ci scrub"
    assert f"steps.{before['id']}.outcome == 'success'" in saving["if"]


@pytest.mark.parametrize(
    ("event", "source", "runs"),
    [
        ("push", None, True),
        ("merge_group", None, True),
        ("pull_request", "team/app", True),
        ("pull_request", "fork/app", False),
        ("pull_request", None, False),
    ],
)
def test_the_one_job_is_never_skipped_and_fails_for_a_fork(written, tmp_path, event, source, runs):
    [job] = load(written[0])["jobs"].values()
    assert "if" not in job
    guard = job["steps"][0]
    condition = guard["if"].replace("&&", "and")
    for name, value in {
        "github.event_name": event,
        "github.event.pull_request.head.repo.full_name": source,
        "github.repository": "team/app",
    }.items():
        condition = condition.replace(name, repr(value))
    assert eval(condition) is not runs
    env = os.environ | guard["env"] | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    assert subprocess.run(["sh", "-ec", guard["run"]], env=env).returncode == 1
    assert "a fork gets no secrets" in (tmp_path / "summary").read_text()


def test_an_eval_that_needs_no_secret_runs_for_a_fork(tmp_path):
    app_with_plan(tmp_path)
    scaffold("workflow", "--requirement", URL, cwd=tmp_path, expect=0)
    assert not any("fork" in step["name"] for step in steps(tmp_path))


def test_a_private_address_reaches_ci_or_the_job_stops(tmp_path):
    app_with_plan(tmp_path, needing("OPENAI_API_KEY"))
    commit(tmp_path, {".gitignore": ".env\n", "settings.txt": "LLM_BASE_URL SEARCH_URL"})
    write(tmp_path, {".env": "LLM_BASE_URL=https://llm.example.invalid\n"})
    names = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "SEARCH_URL", "OTHER_URL")
    here = dict.fromkeys(names, "https://private.example.invalid/v1")
    said = scaffold("workflow", "--requirement", URL, cwd=tmp_path, env=here, expect=0).stdout
    assert "also reads `SEARCH_URL`," in said
    assert "private.example" not in said + (tmp_path / WORKFLOW).read_text()

    def step(name):
        return next(each for each in steps(tmp_path) if each["name"].startswith(name))

    assert list(step("Run")["env"]) == ["LLM_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"]
    for has, status in (("true", 0), ("false", 1)):
        env = {"HAS_LLM_BASE_URL": "true", "HAS_OPENAI_BASE_URL": has}
        assert env.keys() == step("Require")["env"].keys()
        assert subprocess.run(["sh", "-ec", step("Require")["run"]], env=env).returncode == status

    elsewhere = {"OPENAI_BASE_URL": ""}
    assert "up to date" in scaffold("workflow", cwd=tmp_path, env=elsewhere, expect=0).stdout
    scaffold("workflow", "--force", cwd=tmp_path, env=elsewhere, expect=0)
    assert "OPENAI_BASE_URL" not in step("Run")["env"]


def test_writing_again_follows_the_plans_and_keeps_the_address_and_edits(tmp_path):
    plan, path = app_with_plan(tmp_path), tmp_path / WORKFLOW
    scaffold("workflow", "--requirement", URL, cwd=tmp_path, expect=0)
    plan.write_text(needing("NEW_KEY"))
    scaffold("workflow", cwd=tmp_path, expect=0)
    generated = path.read_text()
    assert "secrets.NEW_KEY" in generated
    assert URL in generated
    path.write_text(generated + "# Mine\n")
    assert "-# Mine" in scaffold("workflow", cwd=tmp_path, expect=0).stdout
    assert "# Mine" in path.read_text()
    scaffold("workflow", "--force", cwd=tmp_path, expect=0)
    assert path.read_text() == generated


def test_the_users_own_workflow_is_never_replaced(tmp_path):
    app_with_plan(tmp_path)
    write(tmp_path, {WORKFLOW: "name: Mine\n"})
    assert "your own file" in scaffold("workflow", "--force", cwd=tmp_path, expect=2).stderr
    assert load(tmp_path) == {"name": "Mine"}


def test_a_separate_project_gets_the_app_where_its_plan_looks(tmp_path):
    out = tmp_path / "team" / "evals"
    scaffold("generate", app_with_plan(tmp_path / "${{ app"), "--out", out, cwd=tmp_path, expect=0)
    commit(out, {})
    assert "APP_REPOSITORY" in scaffold("workflow", cwd=out, expect=0).stdout
    folder = load(out)["jobs"]["evals"]["defaults"]["run"]["working-directory"]
    app = os.path.normpath(f"{folder}/{read_plan(out / 'plan.yaml').plan.prompts.repo}")
    assert app == "${{ app"
    paths = [step["with"]["path"] for step in steps(out, "checkout")]
    assert paths == ["${{ '${{' }} app", folder]
