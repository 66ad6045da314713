"""An eval as the first release left it. The files in `version1/` must never be rewritten."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.commands import run_eval, scaffold
from support.evals import Eval, new_is_better
from support.server import ModelServer

STORED = Path(__file__).with_name("version1")
RECORDS = [json.loads(line) for line in (STORED / "runs.jsonl").read_text().splitlines()]
RUNS = [record for record in RECORDS if record["kind"] == "run"]


def respond(request):
    if "claude" in request.model:
        return f"<reason>Scripted.</reason><passed>{'wrong' not in request.text}</passed>"
    return new_is_better(request)


@pytest.fixture
def shop(tmp_path):
    with ModelServer(respond) as server:
        made = Eval(tmp_path, server)
        shutil.rmtree(made.folder)
        shutil.copytree(STORED, made.folder)
        (made.folder / ".scaffold").mkdir()
        with closing(sqlite3.connect(made.folder / ".scaffold/cache.sqlite")) as database:
            database.executescript((STORED / "cache.sql").read_text())
        yield made


def test_every_stored_table_opens_with_its_outputs_errors_and_verdict(shop):
    for run in RUNS[1:]:
        again = run_eval(shop.folder, "report", "--run", run["id"], "--format", "json", expect=0)
        comparison = json.loads(again.stdout)["comparisons"]["candidate"]
        assert comparison["verdict"] == run["comparisons"]["candidate"]["verdict"]
    exported = run_eval(shop.folder, "export", "--run", RUNS[0]["id"], expect=0).stdout
    rows = {(row["id"], row["arm"]): row for row in map(json.loads, exported.splitlines())}
    assert len(rows) == 32
    assert rows["c5", "candidate"]["output"] == "a5"
    assert rows["c3", "baseline"]["error_kind"] == "app"


def test_the_history_opens_and_its_look_at_the_holdout_still_counts(shop):
    history = run_eval(shop.folder, "history", "--json", expect=0).stdout
    assert all(record["id"] in history for record in RECORDS)
    assert "--reason" in shop.command("--split", "holdout", expect=2).stderr


def test_the_generated_project_runs_with_its_labels_and_can_be_generated_again(shop):
    assert "Judge of `sound`: better than chance" in shop.command(expect=0).stdout
    scaffold("generate", cwd=shop.folder, expect=0)
    assert shop.run(expect=0)["sent"] == []
