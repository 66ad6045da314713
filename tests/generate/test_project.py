"""Generating in place, and generating again."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import MANIFEST
from scaffolder.generate.manifest import current_plan, digest
from scaffolder.generate.project import generate_project
from scaffolder.plan.document import read_plan
from support.commands import python, run_eval, scaffold
from support.projects import PLAN, app_with_plan, contents
from support.repos import git, write

STRICTER = PLAN.replace("act_at: 80%", "act_at: 85%")


@pytest.fixture
def plan(tmp_path):
    return app_with_plan(tmp_path / "app")


def generate(plan, **options):
    return generate_project(read_plan(plan), **options)


def append(path, text):
    path.write_text(path.read_text() + text)


def test_the_same_plan_gives_the_same_bytes_wherever_it_is(plan, tmp_path):
    other = app_with_plan(tmp_path / "elsewhere" / "shop")
    scaffold("generate", plan, cwd=tmp_path, env={"PYTHONHASHSEED": "1"}, expect=0)
    scaffold("generate", cwd=other.parent, env={"PYTHONHASHSEED": "2"}, expect=0)
    assert "experiment.py" in contents(plan.parent)
    assert contents(plan.parent) == contents(other.parent)
    assert git(tmp_path / "app", "status", "--short") == "M router/routes.txt\n?? evals/"


def test_a_plan_with_errors_writes_nothing(plan):
    plan.write_text(PLAN.replace("guardrail:", "gaurdrail:"))
    done = scaffold("generate", cwd=plan.parent, expect=1)
    assert "guardrail" in done.stdout
    assert set(contents(plan.parent)) == {"plan.yaml", "cases.csv"}


def test_a_changed_plan_stops_a_run_until_it_is_generated_again(plan):
    assert current_plan(plan.parent) is None
    generate(plan)
    plan.write_text(STRICTER)
    with pytest.raises(ScaffoldError, match=f"scaffold generate {plan}"):
        current_plan(plan.parent)
    generate(plan)
    assert current_plan(plan.parent) == plan
    assert "act_at=0.85" in plan.with_name("experiment.py").read_text()


def test_a_quick_change_of_one_digit_is_not_hidden_by_bytecode(plan):
    for percent in (80, 90):
        plan.write_text(PLAN.replace("80%", f"{percent}%"))
        generate(plan)
        os.utime(plan.with_name("experiment.py"), (1e9, 1e9))
        code = "from experiment import experiment; print(experiment.measure.act_at)"
        done = python("-c", code, cwd=plan.parent, env={"PYTHONDONTWRITEBYTECODE": ""}, expect=0)
        assert float(done.stdout) == percent / 100


def test_converted_line_endings_are_no_edit(plan):
    generate(plan)
    for name, content in contents(plan.parent).items():
        (plan.parent / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert current_plan(plan.parent) == plan
    plan.write_text(STRICTER)
    generate(plan)
    assert "act_at=0.85" in plan.with_name("experiment.py").read_text()


def test_an_edited_file_is_shown_and_kept_unless_forced(plan):
    generate(plan)
    readme = plan.with_name("README.md")
    append(readme, "Ask in the support channel.\n")
    plan.write_text(STRICTER)
    assert "-Ask in the support channel." in scaffold("generate", cwd=plan.parent, expect=0).stdout
    generate(plan)
    assert "support channel" in readme.read_text()
    generate(plan, force=True)
    assert "support channel" not in readme.read_text()


def test_edited_wiring_never_runs_as_if_it_followed_a_changed_plan(plan):
    generate(plan)
    append(plan.with_name("experiment.py"), "# Mine.\n")
    generate(plan)
    assert current_plan(plan.parent) == plan
    plan.write_text(STRICTER)
    before = contents(plan.parent)
    done = scaffold("generate", cwd=plan.parent, expect=2)
    assert "+        act_at=0.85," in done.stdout
    assert "--force" in done.stderr
    assert contents(plan.parent) == before
    with pytest.raises(ScaffoldError, match="has changed"):
        current_plan(plan.parent)


def test_the_users_own_files_are_kept_even_when_forced(plan):
    own = {"README.md": b"My notes\n", ".gitignore": b"*.log\n"}
    write(plan.parent, own)
    generate(plan)
    notes = list(generate(plan, force=True).notes())
    assert own.items() <= contents(plan.parent).items()
    assert "Kept your own .gitignore. It should list .scaffold/ and .env." in notes


def test_the_users_own_columns_module_stops_generation(plan):
    write(plan.parent, {"columns.py": "WIDTH = 80\n"})
    before = contents(plan.parent)
    with pytest.raises(ScaffoldError, match=r"its own columns\.py"):
        generate(plan, force=True)
    assert contents(plan.parent) == before


def test_a_link_is_never_written_through(plan, tmp_path):
    plan.with_name("README.md").symlink_to(tmp_path / "outside.md")
    generate(plan, force=True)
    assert not (tmp_path / "outside.md").exists()


@pytest.mark.parametrize("again", [False, True])
def test_failing_midway_leaves_the_folder_as_it_was(plan, again, monkeypatch):
    if again:
        generate(plan)
        plan.write_text(STRICTER)
    rename = Path.replace

    def fail_at_the_last_file(source, target):
        if target.name == MANIFEST and source.suffix == ".new":
            raise OSError(errno.EIO, "Input/output error", str(target))
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", fail_at_the_last_file)
    before, names = contents(plan.parent), set(plan.parent.rglob("*"))
    with pytest.raises(ScaffoldError, match="nothing was written"):
        generate(plan, force=True)
    assert (contents(plan.parent), set(plan.parent.rglob("*"))) == (before, names)


def test_a_second_plan_does_not_take_over_the_folder(plan):
    generate(plan)
    write(plan.parent, {"strict.yaml": STRICTER})
    with pytest.raises(ScaffoldError, match=r"already holds the project for plan\.yaml"):
        generate(plan.with_name("strict.yaml"))


@pytest.mark.parametrize(
    ("text", "said"),
    [(json.dumps({"version": 2}), "upgrade"), ("<<<<<<< HEAD", "damaged"), ("[]", "damaged")],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(tmp_path, text, said):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(ScaffoldError, match=said):
        current_plan(tmp_path)


def test_reading_the_manifest_imports_no_library():
    code = "import sys, scaffolder.generate.manifest; print(*sys.modules)"
    loaded = python("-c", code, cwd=Path.cwd(), expect=0).stdout.split()
    assert not {"jinja2", "pydantic", "numpy", "typer"} & set(loaded)


def test_the_generated_tests_pass_in_an_app_with_two_evals(plan, tmp_path):
    other = shutil.copytree(plan.parent, plan.parent.with_name("router-2")) / "plan.yaml"
    generate(plan)
    generate(other)
    done = python("-m", "pytest", "-q", cwd=tmp_path / "app", expect=0)
    assert "4 passed, 2 skipped" in done.stdout


def test_no_summary_in_the_help_is_cut_short(plan):
    generate(plan)
    narrow = {"env": {"COLUMNS": "80"}, "expect": 0}
    for shown in (
        *(scaffold(*each, "--help", cwd=plan.parent, **narrow) for each in ([], ["cases"], ["ci"])),
        run_eval(plan.parent, "--help", **narrow),
    ):
        assert "..." not in shown.stdout.partition("Commands:")[2]


def test_a_python_without_the_runtime_cannot_be_taken_for_a_verdict_of_harm(plan):
    generate(plan)
    done = python("-S", "run_eval.py", cwd=plan.parent, env={"PYTHONPATH": ""}, expect=2)
    assert "the Python that has plan-to-eval" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_new_name_brings_one_warning_about_the_old_history(plan):
    generate(plan)
    write(plan.parent, {"runs.jsonl": ""})
    plan.write_text(PLAN.replace("name: router", "name: other", 1))
    assert "the runs of `router`" in " ".join(generate(plan).notes())
    assert "history" not in " ".join(generate(plan).notes())


@pytest.mark.parametrize("is_edited", [False, True])
def test_the_workflow_of_an_older_project_is_removed_unless_it_was_edited(plan, is_edited):
    generate(plan)
    name, text = ".github/workflows/eval-router.yml", "name: Eval router\n"
    manifest = json.loads(plan.with_name(MANIFEST).read_text())
    manifest["files"][name] = digest(text.encode())
    write(plan.parent, {MANIFEST: json.dumps(manifest), name: text + "# Mine\n" * is_edited})
    assert "`scaffold workflow` replaces it" in " ".join(generate(plan).notes())
    assert (plan.parent / name).exists() == is_edited
    assert "workflow" not in " ".join(generate(plan).notes())


@pytest.mark.parametrize(
    "edited",
    [
        f"# A comment.\n{PLAN}",
        PLAN.replace("[router/routes.txt]", '\n    - "router/routes.txt"'),
        PLAN.replace("from: A test", "from: The inbox"),
    ],
    ids=["comment", "layout", "readme-only"],
)
def test_an_edit_that_changes_no_code_stops_nothing_and_writes_nothing(plan, edited):
    generate(plan)
    plan.write_text(edited)
    before = contents(plan.parent)
    assert current_plan(plan.parent) == plan
    assert contents(plan.parent) == before


@pytest.mark.parametrize(
    ("old", "new"), [("!=", "=="), ("value: correct", "value: nothing"), ("name:", "[")]
)
def test_an_edit_to_an_expression_or_one_that_breaks_the_plan_stops_a_run(plan, old, new):
    generate(plan)
    plan.write_text(PLAN.replace(old, new, 1))
    with pytest.raises(ScaffoldError, match="has changed"):
        current_plan(plan.parent)


def test_a_deleted_file_stays_deleted_unless_a_run_needs_it_or_force_is_given(plan):
    generate(plan)
    for name in ("README.md", "columns.py"):
        (plan.parent / name).unlink()
    for text in (PLAN, STRICTER):
        plan.write_text(text)
        assert "Left out `README.md`, which you deleted" in " ".join(generate(plan).notes())
        assert not (plan.parent / "README.md").exists()
        assert (plan.parent / "columns.py").exists()
    generate(plan, force=True)
    assert "85%" in (plan.parent / "README.md").read_text()
