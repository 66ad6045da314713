"""The routes and files through which an app can reach state that arms share."""

import sqlite3
from contextlib import closing

import pytest

from support.repos import write
from support.server import ModelServer
from support.workers import Checkout, app

CLIENTS = """
    import asyncio, httpx2, os, platform, subprocess, urllib.request
    subprocess.run(["git", "version"])
    url = os.environ["OPENAI_BASE_URL"]
    body = {"model": "m", "messages": []}
    def run(x):
        if x == "search":
            httpx2.get(url + "/search")
        platform.processor()
        httpx2.post(url + "/chat/completions", json=body)
        asyncio.run(httpx2.AsyncClient().post(url + "/chat/completions", json=body))
        urllib.request.urlopen(url + "/chat/completions", b'{"model": "m", "messages": []}').read()
"""


def test_only_a_socket_that_is_not_for_a_model_request_is_a_route(tmp_path):
    with ModelServer() as server, app(tmp_path, CLIENTS, env=server.env()) as worker:
        worker.outputs("model")
        assert worker.read("routes") == set()
        worker.outputs("search")
        assert worker.read("routes") == {"socket"}


@pytest.mark.parametrize(
    ("at_import", "in_call", "route"),
    [
        ("import psycopg", "pass", "socket"),
        ("", "subprocess.run(['true'])", "child"),
        ("", "os.system('true')", "child"),
        ("", "multiprocessing.get_context('fork').Process().start()", "child"),
        ("subprocess.Popen(['sleep', '60'])", "pass", "child"),
        ("pool = multiprocessing.get_context('fork').Pool(1)", "pass", "child"),
    ],
)
def test_native_drivers_and_children_are_routes(tmp_path, at_import, in_call, route):
    write(tmp_path, {"psycopg.py": ""})
    source = f"import multiprocessing, os, subprocess\n{at_import}\ndef run(x): {in_call}"
    with app(tmp_path, source) as worker:
        worker.outputs(1)
    assert worker.read("routes") == {route}


def test_files_that_the_app_writes_and_consults_are_reported(tmp_path):
    source = """
        import os, pathlib, sqlite3, tempfile
        home = pathlib.Path.home()
        kept_open = sqlite3.connect(home / "open.db", check_same_thread=False)
        def run(x):
            kept_open.execute("insert into a values (1)")
            with sqlite3.connect(home / "usage.db") as usage:
                usage.execute("insert into a values (1)")
            usage.close()
            sqlite3.connect(home / "facts.db").execute("select * from a")
            sqlite3.connect("own.db").execute("insert into a values (1)")
            if not (entry := home / "cache/entry").exists():
                entry.parent.mkdir(), entry.write_text("a")
            if not (home / "swapped").exists():
                os.replace(tempfile.mkstemp()[1], home / "swapped")
            open(home / "history").read(), open(home / "history", "a").write("a")
            (home / "events").exists(), open(home / "events", "a").write("a")
            open(home / "scratch", "w").write("a"), open(home / "scratch").read()
            draft = pathlib.Path(tempfile.mkdtemp(), "draft")
            draft.exists(), draft.write_text("a")
            open("state.json").read(), open("state.json", "w").write("a")
    """
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    checkout.ignore({"state.json": "", "own.db": ""})
    home = tmp_path / "home"
    write(home, {"history": ""})
    for path in (home / "open.db", home / "usage.db", home / "facts.db", checkout.live / "own.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("create table a (b)")
    with checkout.session(env={"HOME": str(home), "TMPDIR": str(tmp_path)}) as worker:
        worker.outputs(1)
    names = ("open.db", "usage.db", "cache/entry", "swapped", "history")
    assert worker.read("written") == {str(home / name) for name in names}


def test_watched_files_are_reported_when_opened_or_imported(tmp_path):
    source = """
        import os, prompts
        def run(x): open("texts/a.md").read(), os.path.exists("unread.md"), open("made.md", "w")
    """
    files = {"app.py": source, "prompts.py": "", "texts/a.md": "", "unread.md": ""}
    checkout = Checkout(tmp_path, old=files, new={})
    watched = ["prompts.py", "texts/a.md", "texts", "unread.md", "made.md"]
    for _ in ("from source", "from bytecode"):
        with checkout.session(watched=watched, env={}) as worker:
            worker.outputs(1)
        assert worker.read("opened") == {"prompts.py", "texts/a.md", "texts"}
