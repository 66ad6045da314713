"""The bundled examples, run as a user would run them."""

import csv
import json
import shutil

import pytest

from scaffolder.check.engine import check_plan
from scaffolder.errors import ScaffoldError
from scaffolder.generate.starter.bundled_examples import build_example, example_names
from support.commands import python, run_eval, scaffold
from support.projects import contents
from support.repos import git, write
from support.server import ModelServer

CALL_DIRECTLY = """
import csv, json, sys
from router.triage import route
rows = csv.DictReader(open(sys.argv[1], encoding="utf-8"))
print(json.dumps([(row["route"], route(row["message"])["route"]) for row in rows]))
"""


def counts_from_direct_calls(root, ref, cases):
    clone = root.with_name(f"direct-{ref}")
    git(root, "clone", "--quiet", "--branch", ref, ".", str(clone))
    pairs = json.loads(python("-c", CALL_DIRECTLY, cases, cwd=clone, expect=0).stdout)
    banking = [(wanted, given) for wanted, given in pairs if wanted != "none"]
    controls = [given for wanted, given in pairs if wanted == "none"]
    return {
        "routed": (sum(given != "none" for _, given in banking), len(banking)),
        "routed right": (sum(given == wanted for wanted, given in banking), len(banking)),
        "routed off-topic": (sum(given != "none" for given in controls), len(controls)),
    }


def counts(result, arm):
    numbers = result["arms"][arm]["numbers"]
    return {name: (each["numerator"], each["denominator"]) for name, each in numbers.items()}


@pytest.mark.parametrize("name", example_names())
def test_an_example_is_two_commits_with_a_clean_plan(name, tmp_path):
    plan = build_example(name, tmp_path)
    assert git(tmp_path, "rev-list", "--count", "HEAD") == "2"
    assert git(tmp_path, "status", "--short") == ""
    assert check_plan(plan).diagnostics == ()


def test_an_example_builds_whatever_the_users_git_settings(tmp_path, monkeypatch):
    settings = f"[commit]\ngpgSign = true\n[gpg]\nprogram = false\n[core]\nhooksPath = {tmp_path}\n"
    write(tmp_path, {"config": settings, "pre-commit": "#!/bin/sh\nexit 1\n"})
    (tmp_path / "pre-commit").chmod(0o755)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}")
    build_example("sentiment", tmp_path / "demo")
    assert git(tmp_path / "demo", "rev-list", "--count", "HEAD") == "2"


def test_a_folder_with_other_files_is_refused(tmp_path):
    write(tmp_path, {"notes.txt": "mine"})
    with pytest.raises(ScaffoldError, match="is not empty"):
        build_example("sentiment", tmp_path)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_the_demo_names_the_extra_that_it_lacks(tmp_path):
    code = "import sys; sys.modules['onnxruntime'] = None; import scaffolder.__main__"
    done = python("-c", code, "demo", cwd=tmp_path, expect=2)
    assert "[demo]" in done.stderr
    assert not any(tmp_path.iterdir())


def test_the_demo_reaches_a_verdict_that_the_next_run_reuses(model_hub, tmp_path):
    done = scaffold("demo", cwd=tmp_path, expect=0)
    assert "$ scaffold run scaffold-demo/evals/ticket-router/plan.yaml --check" in done.stdout
    assert "ticket-router: preflight OK." in done.stdout + done.stderr
    folder = tmp_path / "scaffold-demo" / "evals" / "ticket-router"
    result = json.loads(run_eval(folder, "--json", expect=0).stdout)
    assert result["calls"]["made"] == 0
    assert result["comparisons"]["candidate"]["ship"]


def test_the_demo_can_be_run_again_and_keeps_an_edit(tmp_path):
    scaffold("demo", "--example", "sentiment", cwd=tmp_path, expect=0)
    prompt = tmp_path / "scaffold-demo/reviews/prompt.txt"
    prompt.write_text(edited := "Be brief. " + prompt.read_text())
    scaffold("demo", "--example", "sentiment", cwd=tmp_path, expect=0)
    assert prompt.read_text() == edited


def test_on_real_messages_the_counts_equal_those_of_direct_calls(public_data, model_hub, tmp_path):
    """CLINC150 (Larson et al., 2019; CC BY 3.0), written and labelled by crowd workers."""
    rows = json.loads((public_data / "clinc150" / "data_full.json").read_text())
    banking = json.loads((public_data / "clinc150" / "domains.json").read_text())["banking"]
    root = tmp_path / "app"
    plan = build_example("ticket-router", root)
    cases = plan.with_name("cases.csv")
    with cases.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["message", "route"])
        writer.writerows(row for row in rows["test"][::5] if row[1] in banking)
        writer.writerows((text, "none") for text, _ in rows["oos_test"][:40])
    text = plan.read_text().replace("headline: all", "headline: real")
    source = text[text.index("    generated:") : text.index("credentials:")]
    plan.write_text(text.replace(source, "    sampled: {from: CLINC150}\n"))

    scaffold("generate", plan, cwd=tmp_path, expect=0)
    result = json.loads(run_eval(plan.parent, "--json", expect=0).stdout)
    for arm, ref in (("baseline", "main"), ("candidate", "candidate")):
        direct = counts_from_direct_calls(root, ref, cases)
        assert [total for _, total in direct.values()] == [90, 90, 40]
        assert direct.items() <= counts(result, arm).items()


@pytest.mark.preloaded("openai")
def test_the_chat_example_sends_each_arms_prompt_even_one_since_deleted(tmp_path):
    root = tmp_path / "app"
    scaffold("demo", root, "--example", "sentiment", cwd=tmp_path, expect=0)
    shutil.move(root / "reviews/prompt.txt", root / "reviews/question.txt")
    module = root / "reviews/sentiment.py"
    module.write_text(module.read_text().replace("prompt.txt", "question.txt"))
    folder, outside = root / "evals/sentiment", ("status", "--short", "--", ":!evals")
    with (folder / "cases.csv").open(encoding="utf-8") as file:
        labels = {row["review"]: row["sentiment"] for row in csv.DictReader(file)}

    def respond(request):
        label = next(label for review, label in labels.items() if review in request.text)
        return label if "one word" in request.text else "It is about a product."

    before = git(root, *outside)
    with ModelServer(respond) as server:
        run_eval(folder, "--check", env=server.env(), expect=0)
        result = json.loads(run_eval(folder, "--json", env=server.env(), expect=0).stdout)
    assert counts(result, "baseline")["labelled right"] == (0, 40)
    assert counts(result, "candidate")["labelled right"] == (40, 40)
    assert result["arms"]["baseline"]["errors"] == 0
    assert git(root, *outside) == before
