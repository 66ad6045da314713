import sys
from pathlib import Path

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import MANIFEST, STATE, App, Arm
from scaffolder.git.app_source import AppSource
from support.repos import commit, git, write

APP = {"router/triage.py", "router/routes.md"}
BASELINE, CANDIDATE = Arm("baseline", ref="main"), Arm("candidate")


def test_a_ref_keeps_its_commit_when_the_branch_moves_during_a_run(root, source_of):
    source = source_of(root)
    first = source.tree(BASELINE).commit
    assert first == git(root, "rev-parse", "main") != commit(root, {})
    assert source.tree(BASELINE).commit == first


def test_an_eval_outside_the_repository_names_it_from_its_own_folder(root, tmp_path):
    app = App(entry_point="router.triage:route", model="local", repo="../app")
    assert set(AppSource(app, tmp_path / "eval").tree(CANDIDATE).files) == APP


@pytest.mark.parametrize("ref", [None, "main"])
def test_no_evals_folder_is_part_of_the_app(root, tree_of, ref):
    evals = ["evals/routes/plan.yaml", f"evals/b/{MANIFEST}", "evals/b/cases.csv", "c/plan.yaml"]
    own = {"own/plan.yaml": "", "own/run_eval.py": "import json"}
    commit(root, dict.fromkeys(evals, "") | own | {"c/run_eval.py": "import scaffolder"})
    write(root, {"evals/routes/runs.jsonl": "{}", "evals/b/cases.csv": "more"})
    tree = tree_of(root, ref)
    assert set(tree.files) == APP | set(own)
    assert not tree.dirty


def test_an_eval_is_left_out_of_commits_from_before_and_after_it_was_generated(root, tree_of):
    commit(root, {"evals/new/plan.yaml": "", f"evals/old/{MANIFEST}": ""})
    write(root, {f"evals/new/{MANIFEST}": "", f"evals/old/{MANIFEST}": None})
    assert set(tree_of(root, "main").files) == APP


@pytest.mark.parametrize("folder", [".", "router"])
def test_an_eval_among_the_apps_files_loses_only_its_own(root, tree_of, folder):
    generated = [MANIFEST, "plan.yaml", "run_eval.py", "runs.jsonl", f"{STATE}/cache.sqlite"]
    write(root / folder, dict.fromkeys(generated, ""))
    assert set(tree_of(root, folder=folder).files) == APP


def test_a_copy_of_the_entry_point_does_not_make_an_eval_part_of_the_app(root, tree_of):
    write(root, {"checks/router/triage.py": ""})
    assert set(tree_of(root, folder="checks").files) == APP


@pytest.mark.parametrize("paths", [["lib"], ["./lib/"], ["lib/a.py"], ["li?"], ["lib/*.py"]])
def test_paths_narrow_a_tree_but_the_prompt_stays(root, tree_of, paths):
    commit(root, {"lib/a.py": "", "library/b.py": ""})
    write(root, {"notes.txt": ""})
    tree = tree_of(root, paths=paths)
    assert (set(tree.files), tree.dirty) == ({"lib/a.py", "router/routes.md"}, False)


@pytest.mark.parametrize(("ref", "text"), [("main", b"old"), (None, b"new")])
def test_a_listed_prompt_is_kept_from_an_evals_folder_and_behind_a_link(root, tree_of, ref, text):
    (root / "prompt.md").symlink_to("evals/routes/prompt.md")
    commit(root, {"evals/routes/prompt.md": "old"})
    write(root, {"evals/routes/prompt.md": "new"})
    assert tree_of(root, ref, files=["prompt.md"], paths=["router"]).read("prompt.md") == text


def test_the_apps_files_span_all_arms_whatever_the_paths(root, source_of):
    commit(root, {"gone.py": "", ".gitignore": ".env\n", "evals/routes/adapter.py": ""})
    write(root, {"gone.py": None, "new.py": "", ".env": ""})
    source = source_of(root, paths=["router"])
    source.tree(BASELINE)
    assert source.app_files == APP | {".gitignore", "gone.py", "new.py"}


def test_each_arm_has_its_own_roots_and_modules(root, source_of):
    write(root, {"router/triage.py": None, "src/router/triage/__init__.py": ""})
    source = source_of(root)
    old, new = source.tree(BASELINE), source.tree(CANDIDATE)
    assert (source.import_roots(old), source.import_roots(new)) == (["."], ["src"])
    assert source.module_file(old, "router.triage") == "router/triage.py"
    assert source.module_file(new, "router.triage") == "src/router/triage/__init__.py"
    assert source.module_file(new, "json") is None


def test_stated_roots_settle_a_tie(root, source_of):
    write(root, {"src/router/triage.py": ""})
    source = source_of(root, import_roots=["./src/"])
    assert source.module_file(source.tree(CANDIDATE), "router.triage") == "src/router/triage.py"


def test_the_interpreter_is_the_stated_one_then_the_venv_then_ours(root, source_of):
    assert source_of(root).python == Path(sys.executable)
    for environment in (".venv", "other"):
        (root / environment / "bin").mkdir(parents=True)
        (root / environment / "bin/python").symlink_to(sys.executable)
    assert source_of(root).python == root / ".venv/bin/python"
    for stated in ("other/bin/python", "other"):
        assert source_of(root, python=stated).python == root / "other/bin/python"


def test_a_broken_environment_is_an_error_and_not_a_silent_fallback(root, source_of):
    (root / ".venv/bin").mkdir(parents=True)
    (root / ".venv/bin/python").symlink_to("removed")
    for stated in (None, "nowhere/python"):
        with pytest.raises(ScaffoldError, match=r"prompts\.python"):
            _ = source_of(root, python=stated).python
