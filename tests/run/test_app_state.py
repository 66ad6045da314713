"""Apps that keep a cache or other state in a file that git ignores."""

import sqlite3
from contextlib import closing

import pytest

from support.evals import prompts_sent
from support.repos import write

IN_JSON = """
import json, threading
FILE, LOCK = {path}, threading.Lock()

def answer(question):
    with LOCK:
        known = json.loads(FILE.read_text())
        if question not in known:
            known[question] = ask(f"{{PROMPT}} {{question}}")
            FILE.write_text(json.dumps(known))
        return known[question]
"""
IN_SQLITE = """
import sqlite3

def answer(question):
    with sqlite3.connect({path}) as database:
        database.execute("create table if not exists known (question, answer)")
        row = database.execute("select answer from known where question = ?", [question]).fetchone()
        text = row[0] if row else ask(f"{{PROMPT}} {{question}}")
        database.execute("insert into known values (?, ?)", [question, text])
    return text
"""


def local_files(shop):
    return {path.name: path.read_bytes() for path in (shop.root / "local").iterdir()}


def assert_arms_stay_apart(shop):
    before = local_files(shop)
    assert prompts_sent(shop.run("--concurrency", "1")) == {"old": 4, "new": 4}
    assert local_files(shop) == before
    assert shop.run()["sent"] == []


def store(path, *rows):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("pragma journal_mode = wal")
        database.execute("create table known (question, answer)")
        database.executemany("insert into known values (?, ?)", rows)


@pytest.mark.parametrize("path", ['Path("local/known.json")', 'Path("local/known.json").resolve()'])
def test_each_arm_has_its_own_copy_of_a_file_that_it_writes(make_eval, path):
    shop = make_eval(app=IN_JSON.format(path=path), count=4)
    write(shop.root, {"local/known.json": "{}"})
    assert_arms_stay_apart(shop)


@pytest.mark.parametrize("name", ["local/known.db", "local/known", "{root}/local/known.db"])
def test_each_arm_has_its_own_copy_of_a_database(make_eval, tmp_path, name):
    name = name.format(root=tmp_path / "app")
    shop = make_eval(app=IN_SQLITE.format(path=repr(name)), count=4)
    store(shop.root / name)
    assert_arms_stay_apart(shop)


def test_state_at_a_fixed_path_in_the_checkout_stops_the_run_before_it_is_changed(
    make_eval, tmp_path
):
    file = tmp_path / "app/local/known.json"
    shop = make_eval(app=IN_JSON.format(path=f'Path("{file}")'), count=4)
    write(shop.root, {"local/known.json": "{}"})
    assert "local/known.json from the live checkout" in shop.command("--check", expect=2).stderr
    assert file.read_text() == "{}"


def test_a_database_that_the_checkout_gains_makes_answers_stale(make_eval):
    app = 'os.makedirs("local", exist_ok=True)' + IN_SQLITE.format(path='"local/known.db"')
    shop = make_eval(app=app, count=4)
    shop.run()
    assert shop.run()["sent"] == []
    store(shop.root / "local/known.db", ("q0", "a0"))
    result = shop.run()
    assert "the file local/known.db changed" in result["said"]
    assert "gave 1 of its 4 answers without asking a model" in " ".join(result["notes"])
    assert (result["sent"], result["calls"]["requests_replayed"]) == ([], 6)


def test_answers_from_the_apps_own_cache_are_pointed_out(make_eval):
    shop = make_eval(app=IN_JSON.format(path='Path("local/known.json")'), count=4)
    write(shop.root, {"local/known.json": '{"q1": "from production"}'})
    said = " ".join(shop.command().stdout.split())
    assert "candidate gave 1 of its 4 answers without asking a model" in said
