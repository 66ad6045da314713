"""`scaffold run`."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.commands import Started, run_eval, scaffold
from support.projects import CASES, PLAN, TRIAGE, app_with_plan
from support.repos import commit, write

HARMFUL = PLAN.replace("name: router", "name: harm").replace("route == case", "route != case")
HARMFUL = HARMFUL.replace("act_at: 80%", "act_at: 40%")


def add_eval(root, name, plan):
    write(root / "evals" / name, {"plan.yaml": plan, "cases.csv": CASES})


def test_one_eval_goes_from_its_plan_to_what_run_eval_prints(tmp_path):
    plan = app_with_plan(tmp_path)
    flags = ["--dry-run", "--json", "--arm", "candidate", "--timeout", "5"]
    done = scaffold("run", *flags, cwd=tmp_path / "router", expect=0)
    assert done.stdout == run_eval(plan.parent, *flags, expect=0).stdout
    assert "Generated" in done.stderr
    assert "Generated" not in scaffold("run", *flags, plan, cwd=tmp_path, expect=0).stderr


def test_an_edited_plan_is_generated_again_before_it_runs(tmp_path):
    plan = app_with_plan(tmp_path)
    scaffold("run", cwd=tmp_path, expect=0)
    plan.write_text(HARMFUL)
    result = json.loads(scaffold("run", "--json", cwd=tmp_path, expect=1).stdout)
    assert result["comparisons"]["candidate"]["verdict"] == "worse"


def test_a_plan_with_errors_is_not_taken_for_harm(tmp_path):
    app_with_plan(tmp_path, PLAN.replace("guardrail:", "gaurdrail:"))
    done = scaffold("run", "--json", cwd=tmp_path, expect=2)
    assert "gaurdrail" in done.stderr
    assert done.stdout == ""


def test_every_eval_runs_and_the_gravest_sets_the_exit_code(tmp_path):
    app_with_plan(tmp_path)
    add_eval(tmp_path, "broken", "name: [")
    add_eval(tmp_path, "harm", HARMFUL)
    done = scaffold("run", "--json", "--summary", "all.md", cwd=tmp_path, expect=1)
    evals = json.loads(done.stdout)["evals"]
    assert [(each["plan"], each["exit_code"], bool(each["result"])) for each in evals] == [
        ("evals/broken/plan.yaml", 2, False),
        ("evals/harm/plan.yaml", 1, True),
        ("evals/router/plan.yaml", 0, True),
    ]
    summary = (tmp_path / "all.md").read_text()
    assert "`evals/broken/plan.yaml`: **could not run**" in summary
    harm, router = (
        summary.index((tmp_path / "evals" / name / ".scaffold/latest/summary.md").read_text())
        for name in ("harm", "router")
    )
    assert harm < router
    scaffold("run", "evals/router", "evals/broken", "--dry-run", cwd=tmp_path, expect=2)


@pytest.mark.parametrize("broken", [{"cases.csv": None}, {"experiment.py": "raise ValueError"}])
def test_an_earlier_verdict_never_passes_for_that_of_a_failed_run(tmp_path, broken):
    plan = app_with_plan(tmp_path)
    scaffold("run", "--summary", "all.md", cwd=tmp_path, expect=0)
    assert "routed right" in (tmp_path / "all.md").read_text()
    write(plan.parent, broken)
    assert Started("-m", "scaffolder", "run", "--summary", "all.md", cwd=tmp_path).wait() == 2
    assert "routed right" not in (tmp_path / "all.md").read_text()
    assert "could not run" in (tmp_path / "all.md").read_text()


def test_a_plan_at_the_apps_root_and_its_copy_are_one_eval(tmp_path):
    plan = app_with_plan(tmp_path, folder=".")
    scaffold("generate", cwd=tmp_path, expect=0)
    plan.with_name("cases.csv").write_text(CASES + "another card,card\n")
    assert json.loads(scaffold("run", "--dry-run", "--json", cwd=tmp_path).stdout)["cases"] == 31


@pytest.mark.parametrize("name", ["README.md", "evals/router/cases.csv", "router"])
def test_the_summary_replaces_nothing_of_the_users(tmp_path, name):
    commit(tmp_path, {"README.md": "Mine"})
    app_with_plan(tmp_path)
    assert "not a summary" in scaffold("run", "--summary", name, cwd=tmp_path, expect=2).stderr
    assert (tmp_path / name).exists()


def test_a_repository_without_an_eval_is_an_error(tmp_path):
    commit(tmp_path, {"README.md": ""})
    assert "scaffold init" in scaffold("run", cwd=tmp_path, expect=2).stderr


def test_ctrl_c_starts_no_further_eval(tmp_path):
    root, started = tmp_path / "app", tmp_path / "started"
    app_with_plan(root)
    add_eval(root, "second", PLAN)
    os.mkfifo(started)
    waits = f"import time\nopen({str(started)!r}, 'w').close()\ntime.sleep(30)\n"
    write(root, {"router/triage.py": waits + TRIAGE})
    command = [sys.executable, "-m", "scaffolder", "run"]
    with subprocess.Popen(command, cwd=root, start_new_session=True) as process:
        started.read_text()
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert not (root / "evals/second/run_eval.py").exists()
