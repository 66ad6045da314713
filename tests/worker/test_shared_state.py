"""The routes and files through which an app can reach state that arms share."""

import select
import socket
import sqlite3
from contextlib import closing

import pytest

from support.repos import write
from support.server import ModelServer
from support.workers import Checkout, Observer, app

pytestmark = pytest.mark.usefixtures("forked_workers")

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


def test_no_http_request_counts_as_an_act(tmp_path):
    with ModelServer() as server, app(tmp_path, CLIENTS, env=server.env()) as worker:
        worker.outputs("search")
    assert (len(worker.host.asks), worker.host.acts, worker.read("routes")) == (4, [], set())


SEEDS = "async def seed(): await (await asyncio.create_subprocess_exec('true')).wait()"


@pytest.mark.parametrize(
    ("at_import", "route"),
    [
        ("import psycopg", "socket"),
        ("subprocess.Popen(['sleep', '60'])", "helper start-up"),
        ("pool = multiprocessing.get_context('fork').Pool(1)", "helper"),
        ("subprocess.run(['true'])", "start-up"),
        (f"import asyncio\n{SEEDS}\nasyncio.run(seed())", "start-up"),
        ("subprocess.run('git --version', shell=True), subprocess.run(['git', 'version'])", ""),
        ("import duckdb; duckdb.connect('../orders.duckdb')", "database"),
        ("import duckdb as d; d.connect('own.duckdb'), d.connect('../a', read_only=True)", ""),
    ],
)
def test_what_an_import_leaves_open_is_a_route_for_every_call(tmp_path, at_import, route):
    write(tmp_path, {"psycopg.py": "", "duckdb.py": "def connect(*_, **__): pass"})
    with app(tmp_path, f"import multiprocessing, subprocess\n{at_import}\ndef run(x): 1") as worker:
        worker.outputs(1)
    assert (worker.read("routes"), worker.host.acts) == (set(route.split()), [])


ACTS = {
    "subprocess.run(['touch', x])": "child",
    "subprocess.run(['/usr/bin/touch', x], close_fds=False)": "child",
    "os.system('touch ' + x)": "child",
    "os.fork() or (open(x, 'w').close(), os._exit(0)); os.wait()": "child",
    "open(x, 'a').close()": "file",
    "pathlib.Path(x).write_text('')": "file",
    "open('draft', 'w').close(); os.replace('draft', x)": "file",
}


@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("act", ACTS)
def test_an_act_is_reported_once_and_a_sealed_call_is_stopped_before_it(tmp_path, act, sealed):
    source = f"""
        import os, pathlib, subprocess
        def run(x):
            try:
                {act}
            except BaseException:
                pass
    """
    outside = tmp_path / "effect"
    with app(tmp_path / "app", source, host=Observer(sealed=sealed)) as worker:
        [answer] = worker.ask(str(outside))
    assert [(call, route) for call, route, _ in worker.host.acts] == [(0, ACTS[act])]
    assert (answer.ended_as("stopped"), outside.exists()) == (sealed, not sealed)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_raw_socket_is_named_and_a_sealed_call_never_connects(tmp_path, sealed):
    source = "import socket\ndef run(x): socket.create_connection(('localhost', x)).close()"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with app(tmp_path, source, host=Observer(sealed=sealed)) as worker:
            worker.ask(port)
        assert worker.host.acts[0] == (0, "socket", f"localhost:{port}")
        assert bool(select.select([listener], [], [], 0)[0]) != sealed


STATEMENTS = {
    "insert into a values (1)": True,
    "/* later */ WITH x AS (select 2) REPLACE INTO a select * from x": True,
    "create table c (d)": True,
    "create table if not exists a (b)": False,
    "select replace(b, 'insert', 'delete') as updated from a -- update": False,
}


@pytest.mark.parametrize("sealed", [False, True])
def test_a_write_to_sqlite_is_an_act_and_a_sealed_call_never_makes_it(tmp_path, sealed):
    path = tmp_path / "orders.db"
    source = f"""
        import sqlite3
        def run(x):
            database, seen = sqlite3.connect({str(path)!r}, isolation_level=None), []
            database.set_trace_callback(seen.append)
            database.execute(x)
            return len(seen)
    """
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table a (b)")
    with app(tmp_path / "app", source, host=Observer(sealed=sealed)) as worker:
        for statement, writes in STATEMENTS.items():
            worker.host.forget()
            before = path.read_bytes()
            [answer] = worker.ask(statement)
            assert worker.host.acts == [(0, "database", str(path))] * writes
            assert (path.read_bytes() != before) == (writes and not sealed)
            assert answer.output == (None if writes and sealed else "1")


def test_temporary_files_are_no_act_and_a_sealed_process_adds_nothing_to_a_log(tmp_path):
    source = f"""
        import logging, pathlib, tempfile
        logging.basicConfig(filename={str(tmp_path / "app.log")!r})
        def run(x):
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as file:
                pathlib.Path(folder, "a").write_text("a"), file.write(b"b")
            tempfile.NamedTemporaryFile().close()
            logging.warning("called")
    """
    for sealed in (False, True):
        with app(tmp_path / "app", source, host=Observer(sealed=sealed)) as worker:
            worker.outputs(1)
        assert (worker.host.acts, (tmp_path / "app.log").read_text().count("called")) == ([], 1)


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
