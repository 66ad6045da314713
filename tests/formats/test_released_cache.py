"""A cache that the first release filled goes on serving an unchanged eval.

`released_cache.sql` is a dump of that release's cache, after one run of the eval that `FILES` and
`make_eval` describe. It must never be rewritten.
"""

import json
import platform
import sqlite3
import venv
from contextlib import closing
from pathlib import Path

from scaffolder.store.cache import digest
from support.evals import Eval, new_is_better
from support.server import ModelServer

FILES = {
    ".gitignore": "__pycache__/\n",
    "shop/client.py": "",
    "shop/app.py": """\
import json, os, urllib.request

def answer(question):
    said = [{"role": "user", "content": open("shop/prompt.txt").read() + " " + question}]
    body = json.dumps({"model": "gpt-4o-mini-2024-07-18", "messages": said}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
""",
}


def make_eval(folder, server):
    venv.create(folder / "venv", symlinks=True)
    python = ("  baseline: main", f"  baseline: main\n  python: {folder}/venv/bin/python")
    (folder / "app").mkdir()
    return Eval(folder / "app", server, count=4, files=FILES, plan=[python])


def as_if_run_here(database, url):
    """Put in this machine's Python version and server, which the dump cannot know."""
    for id, text in database.execute("SELECT id, parts FROM generations").fetchall():
        parts = json.loads(text) | {"package": {"python": platform.python_version()}}
        change = "UPDATE generations SET parts = ?, identity = ? WHERE id = ?"
        database.execute(change, (json.dumps(parts), digest(parts), id))
    change = "UPDATE reads SET digest = ? WHERE name = 'variable:OPENAI_BASE_URL'"
    database.execute(change, (digest(url)[:16],))


def test_an_unchanged_eval_sends_no_request(tmp_path):
    with ModelServer(new_is_better) as server:
        shop = make_eval(tmp_path, server)
        (shop.folder / ".scaffold").mkdir(exist_ok=True)
        with closing(sqlite3.connect(shop.folder / ".scaffold/cache.sqlite")) as database, database:
            database.executescript(Path(__file__).with_name("released_cache.sql").read_text())
            as_if_run_here(database, shop.env["OPENAI_BASE_URL"])
        result = shop.run(env={"PYTHONPATH": ""}, expect=0)
    assert (result["sent"], result["calls"]["cached"]) == ([], 8), result["said"]
    assert [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()] == [2, 4]
