"""Generating into another folder."""

import shutil

import pytest

from scaffolder.check.engine import check_plan
from scaffolder.errors import ScaffoldError
from scaffolder.generate.manifest import current_plan
from scaffolder.generate.project import generate_project
from scaffolder.plan.document import read_plan
from support.projects import CASES, PLAN, app_with_plan, contents
from support.repos import git, write

FULL_PLAN = (
    PLAN.replace("cases: cases.csv", "cases: [../cases.csv, cases.csv]")
    .replace("  inputs:", "  fixtures: [letters]\n  inputs:")
    .replace("{from: A test}", "{from: A test}\n    generated: {model: m, prompt: README.md}")
    .replace("{env: []}", "{env: [OPENAI_API_KEY], env_file: letters/keys.txt}")
    .replace("keywords-1}", "keywords-1}\n  judge: {id: openai/gpt-4.1-2025-04-14}")
    .replace(
        "  baseline: main",
        "  baseline: main\n  adapter: adapter:call\n"
        "  variants: {wide: {file: router/routes.txt, from: ../wide.txt}}",
    )
    .replace(
        "  metric:",
        '    same: {function: "scoring.routes:same", type: bool}\n'
        '    polite: {judge: "@../rubric.md", human: {file: labels.csv}}\n  metric:',
    )
)
FULL_FILES = {
    "../cases.csv": "message,route\n@letters/long.txt,card\n@unlisted.txt,loan\n",
    "../rubric.md": "Is the reply polite?",
    "../wide.txt": "card loan weather",
    "letters/long.txt": "About my card",
    "letters/keys.txt": "OPENAI_API_KEY=marker",
    "letters/.env": "OPENAI_API_KEY=marker",
    "unlisted.txt": "About my loan",
    "README.md": "Write questions.",
    "labels.csv": "message,output,label\ncard question 1,hello,pass\nloan question 1,no,fail\n",
    "adapter.py": "import trim\ndef call(entry, message): return entry(trim.trim(message))\n",
    "trim.py": "trim = str.strip\n",
    "scoring/__init__.py": "",
    "scoring/routes.py": "from folding import fold\ndef same(case, output): return True\n",
    "folding.py": "import router.triage\nfold = str.casefold\n",
    "unrelated.py": "",
}


def generate(plan, out, **options):
    return generate_project(read_plan(plan), out, **options)


def test_the_project_works_without_the_folder_that_it_came_from(tmp_path):
    plan, out = app_with_plan(tmp_path / "app", FULL_PLAN, FULL_FILES), tmp_path / "out"
    generate(plan, out)
    shutil.rmtree(tmp_path / "app" / "evals")
    copied = contents(out)
    assert check_plan(current_plan(out)).errors == []
    assert {"trim.py", "folding.py", "scoring/__init__.py", "unlisted.txt"} <= copied.keys()
    assert "unrelated.py" not in copied
    assert copied["files/README.md"] == b"Write questions."
    assert copied["cases.csv"] == CASES.encode()
    assert not any(b"marker" in content for content in copied.values())
    assert git(out, "rev-parse", "--show-toplevel") == str(out)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_paths_change_in_the_plan(tmp_path, newline):
    typed = PLAN.replace("cases.csv", "../cases.csv").replace("\n", newline)
    plan = app_with_plan(tmp_path / "app", typed, {"../cases.csv": CASES})
    generate(plan, tmp_path / "out")
    expected = typed.replace("../cases.csv", "files/cases.csv")
    expected = expected.replace("baseline: main", f'baseline: main{newline}  repo: "../app"')
    assert (tmp_path / "out" / "plan.yaml").read_bytes().decode() == expected


@pytest.mark.parametrize("repo", ["", "repo: ../.., "])
def test_a_plan_in_flow_style_finds_its_app(tmp_path, repo):
    block = PLAN[PLAN.index("prompts:") : PLAN.index("measure:")]
    keys = 'entry_point: "router.triage:route", files: router/routes.txt, baseline: main'
    plan = app_with_plan(
        tmp_path / "my app, #1", PLAN.replace(block, f"prompts: {{{repo}{keys}}}\n")
    )
    generate(plan, tmp_path / "out")
    assert read_plan(tmp_path / "out" / "plan.yaml").plan.prompts.repo == "../my app, #1"


def test_an_env_file_in_the_home_folder_keeps_its_path(tmp_path):
    plan = app_with_plan(tmp_path / "app", PLAN.replace("[]}", "[], env_file: ~/keys.env}"))
    generate(plan, tmp_path / "out")
    assert read_plan(tmp_path / "out" / "plan.yaml").plan.credentials.env_file == "~/keys.env"


def test_generating_again_follows_the_original_and_keeps_edited_copies(tmp_path):
    plan, out = app_with_plan(tmp_path / "app"), tmp_path / "out"
    generate(plan, out)
    first = contents(out)
    generate(out / "plan.yaml", None)
    assert contents(out) == first

    write(plan.parent, {"cases.csv": CASES + "another card,card\n"})
    generate(plan, out)
    assert b"another card" in contents(out)["cases.csv"]

    write(out, {"cases.csv": CASES + "my own loan,loan\n"})
    generate(plan, out)
    write(plan.parent, {"cases.csv": CASES})
    with pytest.raises(ScaffoldError, match=r"your edits to cases\.csv"):
        generate(plan, out)
    assert b"my own loan" in contents(out)["cases.csv"]


def test_other_cases_under_the_same_name_are_neither_replaced_nor_used(tmp_path):
    write(tmp_path / "out", {"cases.csv": "message,route\nmine,card\n"})
    with pytest.raises(ScaffoldError, match=r"its own cases\.csv"):
        generate(app_with_plan(tmp_path / "app"), tmp_path / "out", force=True)
    assert list(contents(tmp_path / "out")) == ["cases.csv"]


def test_a_plan_at_the_apps_root_goes_to_evals_without_the_apps_code(tmp_path):
    adapter = "import router.triage, settings\ndef call(entry, message): return entry(message)\n"
    typed = PLAN.replace("  baseline:", "  adapter: adapter:call\n  baseline:")
    plan = app_with_plan(tmp_path, typed, {"adapter.py": adapter, "settings.py": ""}, folder=".")
    project = generate(plan, None)
    copied = contents(tmp_path / "evals" / "router")
    assert not project.is_new_repository
    assert copied["plan.yaml"] == typed.encode()
    assert "adapter.py" in copied
    assert not {"settings.py", "router/triage.py"} & copied.keys()


@pytest.mark.parametrize("name", ["plan.yaml", "cases.csv"])
def test_a_run_notices_a_change_to_what_was_copied_from_the_apps_root(tmp_path, name):
    plan, out = app_with_plan(tmp_path, folder="."), tmp_path / "evals" / "router"
    generate(plan, None)
    (tmp_path / name).write_text((tmp_path / name).read_text() + "\n")
    with pytest.raises(ScaffoldError, match=f"scaffold generate {plan}"):
        current_plan(out)
    generate(plan, None)
    assert current_plan(out) == out / "plan.yaml"


def test_a_fixture_that_cannot_move_is_refused(tmp_path):
    typed = PLAN.replace("  inputs:", "  fixtures: [../letter.txt]\n  inputs:")
    plan = app_with_plan(tmp_path / "app", typed, {"../letter.txt": "Hello"})
    with pytest.raises(ScaffoldError, match="outside the plan's folder"):
        generate(plan, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_user_is_told_that_a_run_will_not_see_changes_to_the_originals(tmp_path):
    plan = app_with_plan(tmp_path / "app")
    assert "reads these copies" in " ".join(generate(plan, tmp_path / "out").notes())
    assert "reads these copies" not in " ".join(generate(plan, None).notes())
