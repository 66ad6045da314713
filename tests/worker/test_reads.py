import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.repos import write
from support.server import ModelServer
from support.workers import Checkout, app, oldest_python, virtual_environment


def test_variables_are_reported_once_and_no_later_than_the_answer(tmp_path):
    source = """
        import os
        os.getenv("AT_IMPORT")
        def run(x): return [x in os.environ, os.environb.get(b"AS_BYTES")]
    """
    with app(tmp_path, source, env={"SET": "1", "UNREAD": "1"}) as worker:
        worker.ask("SET")
        assert worker.read("variables") == {"AT_IMPORT", "AS_BYTES", "SET"}
        worker.batches.clear()
        worker.ask("SET", "UNSET")
        assert worker.read("variables") == {"UNSET"}
        assert not worker.read_whole_environment


@pytest.mark.parametrize(
    "use",
    [
        "dict(os.environ)",
        "os.environ.copy()",
        "[name for name, _ in os.environ.items()]",
        "subprocess.run(['true'])",
        "os.system('true')",
        "(lambda p: p.start() or p.join())(multiprocessing.get_context('spawn').Process())",
        "import pydantic.v1; pydantic.v1.BaseSettings()",
    ],
)
def test_enumerating_or_passing_on_the_environment_reads_all_of_it(tmp_path, use):
    with app(tmp_path, f"import multiprocessing, os, subprocess\ndef run(x): {use}") as worker:
        worker.outputs(1)
        assert worker.read_whole_environment


def test_the_proxy_scan_and_platform_questions_do_not(tmp_path):
    source = """
        import platform, urllib.request
        def run(x): return [urllib.request.getproxies_environment(), platform.processor()]
    """
    env = {"PATH": os.environ["PATH"], "TERM_SESSION": "1"}
    for python in (Path(sys.executable), oldest_python()):
        with app(tmp_path, source, python=python, env=env) as worker:
            worker.outputs(1)
            assert not worker.read_whole_environment
            assert "TERM_SESSION" not in worker.read("variables")


def test_a_usual_app_depends_only_on_its_env_file_and_what_it_names(tmp_path):
    source = """
        import dotenv, openai
        dotenv.load_dotenv()
        client = openai.OpenAI()
        def run(x):
            reply = client.chat.completions.create(model="m", messages=[])
            return reply.choices[0].message.content
    """
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    checkout.ignore({".env": "OPENAI_API_KEY=unused\nOPENAI_BASE_URL=${SERVER}"})
    with ModelServer() as server:
        env = {"SERVER": server.env()["OPENAI_BASE_URL"], "TERM_SESSION": "1"}
        with checkout.session(env=env) as worker:
            assert worker.outputs(1) == ["ok"]
    assert not worker.read_whole_environment
    assert {"SERVER", "OPENAI_API_KEY"} <= worker.read("variables")
    assert "TERM_SESSION" not in worker.read("variables")
    assert existing(worker) == {checkout.live / ".env"}
    assert worker.read("folders") == set()


def existing(worker):
    return {Path(file) for file in worker.read("files") if os.path.exists(file)}


def test_files_outside_the_snapshot_are_reported_by_their_lasting_paths(tmp_path):
    source = f"""
        import glob, library, os, pathlib, settings, sqlite3, third_party
        try:
            import local_settings
        except ImportError:
            pass
        def run(x):
            open("prompt.md"), open("data/a.txt"), open(os.devnull), open(os.__file__)
            pathlib.Path(".env.local").exists(), os.path.isfile("added.md")
            pathlib.Path("~/.apprc").expanduser().read_text()
            sqlite3.connect("file:{tmp_path}/facts%20one.db?mode=ro", uri=True)
            glob.glob("data/*")
    """
    checkout = Checkout(tmp_path, old={"app.py": source, "prompt.md": ""}, new={"added.md": ""})
    checkout.ignore({"settings.py": "", "data/a.txt": "", "data/unread.txt": ""})
    write(checkout.evals, {"adapter.py": "from helper import call", "other.py": ""})
    write(checkout.evals, {"helper.py": "def call(entry, x): entry(x)"})
    write(tmp_path, {"home/.apprc": "", "editable/library.py": ""})
    with closing(sqlite3.connect(tmp_path / "facts one.db")) as database:
        database.execute("create table facts (fact)")
    python, site = virtual_environment(checkout.live / ".venv")
    write(site, {"third_party.py": "", "library.pth": str(tmp_path / "editable")})
    expected = {
        *("live/settings.py", "live/data/a.txt", "home/.apprc", "editable/library.py"),
        *("live/evals/one/adapter.py", "live/evals/one/helper.py", "facts one.db"),
    }
    settings = {"python": python, "adapter": "adapter:call", "env": {"HOME": f"{tmp_path}/home"}}
    for _ in ("from source", "from bytecode"):
        with checkout.session(**settings) as worker:
            worker.outputs(1)
        assert existing(worker) == {tmp_path / name for name in expected}
        absent = {str(checkout.live / name) for name in (".env.local", "local_settings.py")}
        assert absent | {f"{tmp_path}/facts one.db-wal"} <= worker.read("files")
        assert worker.read("folders") == {str(checkout.live / "data")}


def test_an_ignored_link_is_reported_with_its_target(tmp_path):
    checkout = Checkout(tmp_path, old={"app.py": "def run(x): open('model/weights')"}, new={})
    write(tmp_path, {"v1/weights": ""})
    for tree in (checkout.live, checkout.snapshot):
        (tree / "model").symlink_to(tmp_path / "v1")
    with checkout.session() as worker:
        worker.outputs(1)
    assert existing(worker) == {checkout.live / "model/weights", tmp_path / "v1/weights"}


def test_what_the_worker_wrote_itself_is_not_a_read(tmp_path):
    source = f"""
        import os, pathlib, shutil, sqlite3, tempfile
        def run(x):
            with tempfile.NamedTemporaryFile() as file:
                open(file.name).read()
            folder = tempfile.mkdtemp()
            shutil.copy2(__file__, folder)
            open(folder + "/app.py").read()
            pathlib.Path("draft").write_text("a")
            os.replace("draft", "final")
            open("final").read()
            open("{tmp_path}/log", "a").write("line")
            sqlite3.connect("{tmp_path}/new.db").execute("create table a (b)")
            open("{tmp_path}/state", "r+").read()
    """
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    write(tmp_path, {"log": "", "state": ""})
    with checkout.session(env={"TMPDIR": str(tmp_path)}) as worker:
        worker.outputs(1)
    assert existing(worker) == {tmp_path / "state"}
    assert str(checkout.live / "final") not in worker.read("files")


def test_the_oldest_pathlib_is_watched_and_still_works(tmp_path):
    source = "from pathlib import Path\ndef run(x): return Path(x).exists()"
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    with checkout.session(python=oldest_python()) as worker:
        assert worker.outputs("app.py", "local.toml") == [True, False]
    assert str(checkout.live / "local.toml") in worker.read("files")
