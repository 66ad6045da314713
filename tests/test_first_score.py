"""A newcomer's two ways to a score on reviewed cases, by the guides' own commands."""

import json
import random
import re
import shlex

import pytest

from scaffolder.review.opening import review_of_file, review_of_plan
from scaffolder.review.review import Scope
from support.commands import scaffold
from support.evals import CLIENT
from support.manual import commands
from support.repos import commit
from support.reviewing import answer, write_lines
from support.server import ModelServer

AGENT = """\
from pathlib import Path
from shop.client import ask

MODEL = "gpt-4o-mini-2024-07-18"

def reply(question: str) -> str:
    return ask(Path(__file__).with_name("prompt.txt").read_text() + question, MODEL)
"""


def model(request):
    if "<criterion>" in request.text:
        return json.dumps({"reason": "So it reads.", "passed": "refunds" not in request.text})
    if "List 4 clearly" in request.text:
        return json.dumps({"values": ["one", "two"]})
    if asked := re.search(r"Write (\d+) case", request.text):
        assert "Name the team." in request.text
        draw = random.Random(request.text)
        texts = [" ".join(f"w{draw.random()}" for _ in range(5)) for _ in range(int(asked[1]))]
        return json.dumps({"cases": [{"question": x, "expected": "orders"} for x in texts]})
    return "orders"


@pytest.fixture
def run(tmp_path):
    app = {
        "agent.py": AGENT,
        "client.py": CLIENT,
        "prompt.txt": "Name the team. ",
        "__init__.py": "",
    }
    commit(tmp_path, {f"shop/{name}": text for name, text in app.items()})
    with ModelServer(model) as server:
        yield lambda line: scaffold(
            *shlex.split(line)[1:], cwd=tmp_path, env=server.env(), expect=0
        )


def figure(done):
    correct = json.loads(done.stdout)["arms"]["candidate"]["numbers"]["correct"]
    return correct["numerator"], correct["denominator"]


def test_an_app_and_its_traces_take_four_commands(run, tmp_path):
    importing, reviewing, starting, scoring = commands("guides/import-traces")[0].splitlines()
    logs = [{"id": n, "input": f"Where is order {n}?", "output": "orders"} for n in range(12)]
    write_lines(tmp_path / "spans.json", logs)
    assert reviewing in run(importing).stdout
    review = review_of_file(tmp_path / reviewing.split()[-1], Scope())
    for n in range(9):
        answer(review, str(n), "pass")
    answer(review, "9", "fail", right_answer={"expected": "refunds"})
    run(starting)
    assert figure(run(f"{scoring} --json")) == (9, 10)
    assert "resample: session" in (tmp_path / "evals/reply/plan.yaml").read_text()


def test_an_app_alone_takes_four_commands_and_the_score_states_its_gap(run, tmp_path):
    starting, generating, _, scoring = commands("guides/generate-cases")[0].splitlines()
    assert "fill in" not in run(starting).stdout
    assert "Added 60 cases (12 controls)" in run(generating).stdout
    review = review_of_plan(tmp_path / "evals/reply/plan.yaml", Scope())
    rows = (tmp_path / "evals/reply/cases.csv").read_text().splitlines()
    ordinary = [row.split(",") for row in rows if ",false," in row]
    items = [review.item(key) for key in review.keys]
    wrong, rejected = (next(x.id for x in items if row[2] in repr(x)) for row in ordinary[:2])
    answer(review, wrong, "fail", right_answer={"expected": "refunds"})
    answer(review, rejected, "fail")
    done = run(f"{scoring} --json")
    assert figure(done) == (46, 47)
    assert "A model wrote every case" in done.stdout
