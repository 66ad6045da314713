"""`scaffold score`, `must_pass` and `--junit`, through a real repository and a model server."""

import json
from xml.etree import ElementTree

import pytest

from support.commands import scaffold
from support.evals import PLAN, Eval, cases, new_is_better, number_in, prompts_sent
from support.repos import write
from support.server import ModelServer

SHORTEST = """\
name: shop
prompts: {entry_point: "shop.app:answer"}
measure:
  columns:
    correct: output == case.answer
data: {cases: cases.csv, id: id, inputs: [question], slices: [kind]}
"""
PINNED = ("  act_at", "  must_pass: {value: correct, where: case.bug}\n  act_at")


def respond(request):
    """`fix` is the old prompt, but for question 7. `slip` is the new one, but for question 7."""
    prompt, number = request.text.split()[0], number_in(request)
    is_wrong = {"fix": number % 2 and number != 7, "slip": number == 7}.get(prompt)
    return new_is_better(request) if is_wrong is None else "wrong" if is_wrong else f"a{number}"


@pytest.fixture
def server():
    with ModelServer(respond) as made:
        yield made


def unfinished(root, server, plan=SHORTEST, folder="evals/shop", **options):
    """An eval that has a plan and cases, and no project."""
    shop = Eval(root, server, **options)
    for path in shop.folder.iterdir():
        if path.is_file():
            path.unlink()
    write(root / folder, {"plan.yaml": plan, "cases.csv": cases(range(20))})
    return shop


def says(shop, *arguments, expect=0):
    done = scaffold(*arguments, cwd=shop.root, env=shop.env, expect=expect)
    return done.stdout + (done.stderr if expect == 2 else "")


def with_bug(count, field="bug", values=None):
    head, *rows = cases(range(count)).splitlines()
    marks = values or {7: "BUG-12", 8: "no"}
    return "\n".join([f"{head},{field}", *(f"{x},{marks.get(n, '')}" for n, x in enumerate(rows))])


def pinned(root, server, prompt, count=20):
    shop = Eval(root, server, count=count)
    write(root, {"shop/prompt.txt": prompt, "evals/shop/cases.csv": with_bug(count)})
    shop.replan(PINNED, ("act_at: 60%", "act_at: 50%"))
    return shop


def junit_tests(path):
    root = ElementTree.parse(path).getroot()
    tests = {
        test.get("name"): next((x.tag for x in test if x.tag != "system-out"), "passed")
        for test in root.iter("testcase")
    }
    assert int(root.get("failures")) == len(root.findall(".//failure"))
    return tests


@pytest.mark.parametrize("folder", ["evals/shop", "."])
def test_an_app_its_cases_and_a_column_give_a_score_that_the_next_run_reuses(
    tmp_path, server, folder
):
    shop = unfinished(tmp_path, server, folder=folder)
    write(tmp_path, {"shop/prompt.txt": "old prompt"})
    said = " ".join(says(shop, "score").split())
    assert "correct: 50% (10 of 20)" in said
    assert "(95% interval: " in said
    assert said.index("kind: k1 10 0 of 10") < said.index("kind: k0 10 10 of 10")
    assert "fails 10 cases: c1, c11," in said
    assert "baseline" not in said
    assert "correct: 50%" in says(shop, "report", "shop", "--format", "text")
    assert "scored alone" in says(shop, "history")
    assert "of 10 failing cases" in says(shop, "try", "--failing")

    write(tmp_path / folder, {"plan.yaml": PLAN})
    before = len(server.requests)
    result = json.loads(says(shop, "run", "--json"))
    assert {request.text.rpartition(" ")[0] for request in server.requests[before:]} == {"old"}
    assert result["arms"]["candidate"]["numbers"]["right"]["numerator"] == 10


def test_a_score_has_one_arm_keeps_its_cap_and_needs_no_baseline(tmp_path, server):
    shop = unfinished(tmp_path, server, PLAN.replace("baseline: main", "baseline: not-fetched"))
    says(shop, "score", "--max-calls", "5", "--junit", "out.xml", expect=3)
    assert len(server.requests) == 5
    assert junit_tests(tmp_path / "out.xml") == {"verdict": "error"}
    result = json.loads(says(shop, "score", "--json"))
    assert (list(result["arms"]), result["comparisons"]) == (["candidate"], {})
    assert result["arms"]["candidate"]["numbers"]["right"]["numerator"] == 20
    assert len(server.requests) == 20


@pytest.mark.parametrize(
    ("plan", "named"),
    [
        (SHORTEST.replace("output == case.answer", "TODO"), "measure.columns.correct"),
        (SHORTEST.replace("output == case.answer", "output.lower()"), "nothing to score"),
        (
            SHORTEST.replace("measure:", "measure:\n  guardrail: {name: a, value: correct}"),
            "budget",
        ),
        (SHORTEST.replace("output == case.answer", "{judge: Is it right?}"), "names no judge"),
    ],
    ids=["placeholder", "text", "half a gate", "no judge"],
)
def test_what_a_score_does_need_is_asked_for_before_any_call(tmp_path, server, plan, named):
    assert named in says(unfinished(tmp_path, server, plan), "score", expect=2)
    assert not server.requests


def test_a_score_of_the_holdout_is_a_look_and_shows_no_case(tmp_path, server):
    shop = Eval(tmp_path, server)
    marks = dict.fromkeys(range(10), "dev") | dict.fromkeys(range(10, 30), "holdout")
    write(
        tmp_path, {"evals/shop/cases.csv": with_bug(30, "split", marks), "shop/prompt.txt": "fix"}
    )
    shop.replan(("  id: id", "  id: id\n  splits: {field: split}"))
    assert "c11" not in says(shop, "score", "--split", "holdout", "--json")
    assert prompts_sent(shop.run("--split", "holdout", expect=0)) == {"old": 20}
    write(tmp_path, {"shop/prompt.txt": "new"})
    assert "--reason" in says(shop, "score", "--split", "holdout", expect=2)


def test_a_pinned_case_blocks_while_it_fails_and_lets_the_fix_ship(tmp_path, server):
    shop = pinned(tmp_path, server, "old", count=60)
    result = shop.run(expect=1)
    assert result["comparisons"]["candidate"]["verdict"] == "must_pass_failed"
    assert result["must_pass"]["failed"] == ["c7"]
    assert result["sent"][0] == "old q7"

    write(tmp_path, {"shop/prompt.txt": "slip"})
    said = says(shop, "run", "--junit", "out.xml", "--summary", "comment.md", expect=1)
    assert "It fails 1 of 1 must-pass case: `c7`." in said
    assert "`c7`" in (tmp_path / "comment.md").read_text()
    assert junit_tests(tmp_path / "out.xml") == {"verdict": "failure", "c7": "failure"}
    assert json.loads(says(shop, "score", "--json", expect=1))["must_pass"]["failed"] == ["c7"]

    write(tmp_path, {"shop/prompt.txt": "fix"})
    assert "Ship candidate" in says(shop, "run", "--require-ship", "--junit", "out.xml")
    assert junit_tests(tmp_path / "out.xml") == {"verdict": "passed", "c7": "passed"}


def test_a_run_that_stops_early_has_every_pinned_case_and_a_sample_needs_none(tmp_path, server):
    shop = pinned(tmp_path, server, "slip", count=300)
    result = shop.run("--stop-early", expect=1)
    assert result["stopped_early"] == {"ran": 51, "of": 300}
    assert result["must_pass"]["failed"] == ["c7"]
    write(shop.folder, {"recent.csv": cases(range(400, 410))})
    assert shop.run("--cases", "recent.csv", expect=0)["must_pass"] is None


def test_a_pinned_case_in_train_is_tested_on_dev_and_the_holdout_waits_for_that(tmp_path, server):
    shop = Eval(tmp_path, server)
    marks = {n: "dev" if n < 20 else "holdout" for n in range(50)} | {7: "train"}
    write(shop.folder, {"cases.csv": with_bug(50, "split", marks)})
    pin = (PINNED[0], PINNED[1].replace("case.bug", "'case.id == \"c7\"'"))
    shop.replan(pin, ("  id: id", "  id: id\n  splits: {field: split}"))
    [blocker] = shop.run("--split", "holdout", expect=0)["comparisons"]["candidate"]["blockers"]
    assert "No dev run shows that it passes the must-pass cases" in blocker
    dev = shop.run(expect=0)
    assert (dev["cases"], dev["must_pass"]["passed"]) == (19, ["c7"])
    assert shop.run("--split", "holdout", expect=0)["comparisons"]["candidate"]["ship"]


def test_junit_never_replaces_another_file(tmp_path, server):
    shop = Eval(tmp_path, server)
    for command in ("run", "score"):
        assert "not a JUnit report" in says(shop, command, "--junit", "shop/app.py", expect=2)
    assert not server.requests
