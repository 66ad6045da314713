import json
import shlex
from pathlib import Path

from scaffolder.yaml_text import parse_yaml
from support.commands import scaffold
from support.repos import commit, write

HOOKS = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"


def test_a_warning_fails_only_under_strict(project):
    folder = project({"measure.columns.spare": "output.a"}).parent
    assert "no errors, 1 warning" in scaffold("check", cwd=folder, expect=0).stdout
    scaffold("check", "--strict", cwd=folder, expect=1)


def test_a_question_is_shown_on_request_under_strict_and_in_json(project):
    folder = project({"models.review": None}).parent
    assert "no-review" not in scaffold("check", cwd=folder, expect=0).stdout
    for flag, code in (("--questions", 0), ("--strict", 1)):
        assert "question[no-review]" in scaffold("check", flag, cwd=folder, expect=code).stdout
    printed = scaffold("check", "--format", "json", cwd=folder, expect=0).stdout
    (found,) = json.loads(printed)["diagnostics"]
    assert (found["rule"], found["severity"], found["question"]) == ("no-review", "warning", True)


def test_the_repositorys_root_finds_the_evals_under_it(project):
    said = scaffold("check", cwd=project().parents[2], expect=0).stdout
    assert said.endswith("evals/router/plan.yaml: no errors.\n")


def test_several_plans_give_one_json_document(project, tmp_path):
    plans = project({"measure.act_at": "80"}), project(), project({"models.review": None}).parent
    done = scaffold("check", "--format", "json", *plans, cwd=tmp_path, expect=1)
    found = [(each["file"], each["rule"]) for each in json.loads(done.stdout)["diagnostics"]]
    assert found == [
        ("app0/evals/router/plan.yaml", "ambiguous-rate"),
        ("app2/evals/router/plan.yaml", "no-review"),
    ]


def test_no_such_plan_exits_with_two(tmp_path):
    assert "there is no plan at" in scaffold("check", "lost.yaml", cwd=tmp_path, expect=2).stderr


def test_a_console_that_cannot_encode_the_plan_does_not_crash(project):
    folder = project({"measure.metric.value": "正しい"}).parent
    done = scaffold("check", cwd=folder, env={"PYTHONIOENCODING": "ascii"}, expect=1)
    assert "unknown-column" in done.stdout


def test_explain_gives_a_rule_or_lists_them_or_suggests_one(tmp_path):
    assert "\n\nFix: " in scaffold("explain", "no-coverage", cwd=tmp_path, expect=0).stdout
    assert "  question thin-slice\n" in scaffold("explain", cwd=tmp_path, expect=0).stdout
    assert "`no-coverage`?" in scaffold("explain", "no-covrage", cwd=tmp_path, expect=2).stderr


def run_hook(root, *files, expect):
    (hook,) = parse_yaml(HOOKS.read_text(), HOOKS).root
    assert "files" not in hook
    return scaffold(*shlex.split(hook["entry"])[1:], *files, cwd=root, expect=expect).stdout


def test_the_pre_commit_hook_checks_the_evals_that_a_commit_touches(project):
    root = project({"measure.act_at": "80"}).parents[2]
    write(root, {".github/workflows/plan.yml": "name: Plan\non: push\njobs: {}\n"})
    assert not run_hook(root, ".github/workflows/plan.yml", "README.md", expect=0).strip()
    for file in ("evals/router/cases.csv", "router/routes.md", "router/triage.py"):
        assert run_hook(root, file, expect=1).count("ambiguous-rate") == 1


def test_the_pre_commit_hook_sees_a_deleted_case_file(project):
    root = project().parents[2]
    commit(root, {})
    write(root, {"evals/router/cases.csv": None})
    assert "cases.csv" in run_hook(root, expect=1)


def test_paths_may_leave_a_file_out_but_not_a_misspelt_one(project):
    for entry, code in (("!router/__init__.py", 0), ("!evalution", 1)):
        said = scaffold("check", project({"prompts.paths": f'["{entry}"]'}), cwd="/", expect=code)
        assert ("app-path-missing" in said.stdout) == bool(code)
