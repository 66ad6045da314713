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
    given = {step["run"].split('"')[0]: step["env"] for step in steps(root)[3:] if "env" in step}
    assert given == {
        "scaffold run --summary ": {
            "OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}",
            "SEARCH_KEY": "${{ secrets.SEARCH_KEY }}",
        },
        "scaffold ci publish ": {"GITHUB_TOKEN": "${{ github.token }}"},
    }
    assert steps(root)[0]["with"] == {"fetch-depth": 0, "persist-credentials": False}
    assert "OPENAI_API_KEY, SEARCH_KEY" in said
    assert "Delete `.github/workflows/eval-router.yml`" in said


def test_it_runs_on_the_default_branch_with_the_least_permissions(written):
    workflow = load(written[0])
    assert workflow["on"]["push"] == {"branches": ["trunk"]}
    assert workflow["permissions"] == {}
    permissions = {name: job.get("permissions") for name, job in workflow["jobs"].items()}
    assert permissions == {"skipped": None, "evals": {"contents": "read", "pull-requests": "write"}}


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
    ("event", "source", "author", "job"),
    [
        ("push", None, None, "evals"),
        ("pull_request", "team/app", "someone", "evals"),
        ("pull_request", "fork/app", "someone", "skipped"),
        ("pull_request", None, "someone", "skipped"),
        ("pull_request", "team/app", "dependabot[bot]", "skipped"),
    ],
)
def test_exactly_one_job_runs_for_each_event(written, event, source, author, job):
    def holds(condition):
        for name, value in {
            "github.event_name": event,
            "github.event.pull_request.head.repo.full_name": source,
            "github.event.pull_request.user.login": author,
            "github.repository": "team/app",
        }.items():
            condition = condition.replace(name, repr(value))
        return eval(condition.replace("&&", "and").replace("||", "or"))

    assert [name for name, each in load(written[0])["jobs"].items() if holds(each["if"])] == [job]


def test_the_skipped_job_passes_and_says_why(written, tmp_path):
    [step] = load(written[0])["jobs"]["skipped"]["steps"]
    env = os.environ | step["env"] | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    subprocess.run(["sh", "-ec", step["run"]], env=env, check=True)
    assert "forks and from Dependabot get no secrets" in (tmp_path / "summary").read_text()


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
