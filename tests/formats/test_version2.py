"""An eval as version 2 of the cache left it, with its responses and traces.

The files in `version2/` must never be rewritten. They hold one run of `app.py`, which sends a plain
request and a streamed one, and raises on one case. A response is stored under its address, so the
app asked a fixed one, with the scripted server as its proxy. `labels.csv` is a sheet of that run.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from scaffolder.cases.labels import read_labels
from scaffolder.cases.loader import load_cases
from scaffolder.experiment import Cases
from scaffolder.measures import HumanLabels, Judged
from support.commands import run_eval, scaffold
from support.evals import new_is_better
from support.judged_project import read_sheet, write_sheet
from support.repos import commit, write
from support.server import ModelServer

STORED = Path(__file__).with_name("version2")
RUN = json.loads((STORED / "runs.jsonl").read_text())
ADDRESSES = {
    "OPENAI_BASE_URL": "http://models.test/v1",
    "ANTHROPIC_BASE_URL": "http://models.test",
    "ANTHROPIC_API_BASE": "http://models.test/v1",
}


def respond(request):
    if "claude" in request.model:
        return f"<reason>Scripted.</reason><passed>{'wrong' not in request.text}</passed>"
    return new_is_better(request)


@pytest.fixture
def folder(tmp_path):
    app = {"shop/app.py": (STORED / "app.py").read_text(), "shop/__init__.py": ""}
    commit(tmp_path, {**app, "shop/prompt.txt": "old", ".gitignore": "__pycache__/\n.venv/\n"})
    write(tmp_path, {"shop/prompt.txt": "new"})
    made = tmp_path / "evals/shop"
    shutil.copytree(STORED, made, ignore=shutil.ignore_patterns("*.sql", "app.py"))
    (made / ".scaffold").mkdir()
    for dump in STORED.glob("*.sql"):
        with closing(sqlite3.connect(made / f".scaffold/{dump.stem}.sqlite")) as database:
            database.executescript(dump.read_text())
    return made


def test_the_stored_run_opens_with_its_verdict_errors_and_traces(folder):
    report = run_eval(folder, "report", "--run", RUN["id"], "--format", "json", expect=0).stdout
    assert json.loads(report)["comparisons"]["candidate"]["verdict"] == "better"
    exported = run_eval(folder, "export", "--run", RUN["id"], expect=0).stdout
    rows = {(row["id"], row["arm"]): row for row in map(json.loads, exported.splitlines())}
    assert len(rows) == 32
    assert rows["c3", "baseline"]["error_kind"] == "app"
    streamed = rows["c5", "candidate"]
    assert (streamed["output"], streamed["sound"], streamed["tokens"]) == ("a5", True, 30)
    assert (streamed["trace.steps"], streamed["trace.messages"][0]["content"]) == (2, "new q5")


def test_a_new_run_has_the_same_scores_and_does_not_pay_the_judge_again(folder):
    with ModelServer(respond) as server:
        env = server.env() | ADDRESSES | {"http_proxy": server.root}
        result = json.loads(scaffold("run", "--json", cwd=folder, env=env, expect=0).stdout)
    assert [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()] == [8, 16]
    assert not [request for request in server.requests if "claude" in request.model]


def test_its_label_sheet_is_still_a_random_sample(folder):
    sheet = folder / "labels.csv"
    write_sheet(sheet, [row | {"label": "pass"} for row in read_sheet(sheet)])
    column = Judged(
        "sound", "Is it an answer?", sees=["question"], human=HumanLabels(file=sheet.name)
    )
    spec = Cases(files=["cases.csv"], id="id", inputs={"question": "question"})
    labels = read_labels(column, spec, load_cases(spec, folder), folder)
    assert [(label.random, label.drawn_from) for label in labels] == [(True, None)] * 5
