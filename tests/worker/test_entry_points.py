import json
import sys
from pathlib import Path

import pytest

from scaffolder.errors import ScaffoldError
from support.repos import write
from support.server import ModelServer
from support.workers import Session, app, oldest_python, virtual_environment

pytestmark = pytest.mark.usefixtures("forked_workers")


@pytest.fixture(params=["running", "oldest"])
def python(request):
    return Path(sys.executable) if request.param == "running" else oldest_python()


SHAPES = """
    import asyncio, functools
    def plain(x): return x
    async def coroutine(x): await asyncio.sleep(0); return x
    def generator(x): yield None; yield from x
    async def async_generator(x):
        for letter in x: yield letter
    async def returns_stream(x): return async_generator(x)
    @functools.wraps(coroutine)
    def wrapper(*args, **kwargs): return coroutine(*args, **kwargs)
    def split_bytes(x): return (bytes([byte]) for byte in x.encode())
    partial = functools.partial(lambda y, x: x, 1)
    class Router:
        async def __call__(self, x): return x
        def method(self, *, x, other=1): return x
    router = Router()
"""


@pytest.mark.parametrize(
    "name",
    [
        *("plain", "coroutine", "generator", "async_generator", "returns_stream", "wrapper"),
        *("split_bytes", "partial", "router", "router.method"),
    ],
)
def test_every_shape_of_entry_point_answers(tmp_path, python, name):
    with app(tmp_path, SHAPES, entry_point=f"app:{name}", python=python) as worker:
        assert worker.outputs("Δ日本", "b") == ["Δ日本", "b"]


def test_async_calls_share_one_loop_and_run_at_once(tmp_path, python):
    source = """
        import asyncio, threading
        gate, threads, loops = asyncio.Event(), threading.Barrier(40), []
        async def run(x):
            loops.append(asyncio.get_running_loop())
            if len(loops) == 40:
                gate.set()
            await gate.wait()
            await asyncio.to_thread(threads.wait)
            return len(set(loops))
    """
    with app(tmp_path, source, python=python) as worker:
        assert worker.outputs(*range(40)) == [1] * 40
        assert worker.outputs(*range(40)) == [1] * 40


def test_an_unruly_app_disturbs_neither_the_host_nor_its_next_call(tmp_path, python):
    source = """
        import os, sys
        print('{"ready": true}')
        def run(x):
            os.write(1, b"\\xff\\n"); os.write(2, b"noise"); print("\\ud800 日本")
            os.chdir("/")
            x.append(1)
            return [x, sys.stdin.read(), sys.argv[1:]]
    """
    shared = []
    with app(tmp_path, source, python=python, env={"LC_ALL": "C"}) as worker:
        assert worker.outputs(shared, shared) == [[[1], "", []]] * 2


@pytest.mark.parametrize(
    "source",
    [
        "def run(x): sys.exit(3)",
        "async def run(x): sys.exit(3)",
        "async def leave(): sys.exit(3)\nasync def run(x): await asyncio.gather(leave())",
    ],
)
def test_sys_exit_fails_only_that_call(tmp_path, source):
    with app(tmp_path, f"import asyncio, sys\n{source}") as worker:
        assert [each.failure.message for each in worker.ask(1, 2)] == ["SystemExit: 3"] * 2
        assert worker.reruns == 0


def test_an_exception_comes_with_its_types_and_the_apps_frames(tmp_path, python):
    source = """
        def run(x):
            try:
                raise ConnectionError("down")
            except OSError as error:
                raise KeyError("two\\nlines") from error
    """
    with app(tmp_path, source, python=python) as worker:
        failure = worker.ask(1)[0].failure
    assert failure.kind == "raised"
    assert failure.message.startswith("KeyError") and "\n" not in failure.message
    assert {"KeyError", "LookupError", "ConnectionError", "OSError"} <= set(failure.types)
    assert 'app.py", line 6' in failure.detail and "down" in failure.detail
    assert "scaffolder/worker" not in failure.detail


def test_a_long_message_is_never_cut_inside_a_word(tmp_path):
    with app(tmp_path, "def run(x): raise ValueError(x)") as worker:
        failure = worker.ask("sk-0123456789abcdef " * 1000)[0].failure
    assert set(failure.message.split()) == {"ValueError:", "sk-0123456789abcdef", "..."}


MAIN_THREAD_ONLY = {
    "sqlite at import": (
        "cursor = sqlite3.connect(':memory:').cursor()",
        "cursor.execute('select 1')",
    ),
    "sqlite on first use": (
        "connect = functools.cache(lambda: sqlite3.connect(':memory:'))",
        "time.sleep(x / 20); connect().execute('select 1')",
    ),
    "alarm": ("", "signal.signal(signal.SIGALRM, print); signal.alarm(0)"),
    "current loop": ("", "asyncio.get_event_loop().run_until_complete(asyncio.sleep(0))"),
    "shared loop": (
        "loop = asyncio.new_event_loop()",
        "loop.run_until_complete(asyncio.sleep(0.1))",
    ),
}


@pytest.mark.parametrize("cause", MAIN_THREAD_ONLY)
def test_an_app_tied_to_its_main_thread_works_even_if_it_hides_errors(tmp_path, python, cause):
    setup, use = MAIN_THREAD_ONLY[cause]
    source = f"""
        import asyncio, functools, signal, sqlite3, time
        {setup}
        def run(x):
            try:
                {use}
            except Exception:
                return "fallback"
            return x
    """
    with app(tmp_path, source, python=python) as worker:
        assert worker.outputs(1, 2, 3) == [1, 2, 3]
        assert worker.serial_reason


def test_an_error_that_names_the_thread_moves_calls_to_the_main_one(tmp_path):
    source = """
        import threading
        local = threading.local()
        local.answer = 42
        def run(x): return local.answer
    """
    with app(tmp_path, source) as worker:
        assert worker.outputs(1, 2) == [42, 42]


def test_a_connection_or_loop_for_each_call_stays_concurrent(tmp_path):
    source = """
        import asyncio, sqlite3, threading
        both = threading.Barrier(2)
        def run(x):
            sqlite3.connect(":memory:").execute("select 1")
            asyncio.run(asyncio.sleep(0))
            return both.wait()
    """
    with app(tmp_path, source) as worker:
        assert sorted(worker.outputs(1, 2)) == [0, 1]
        assert worker.serial_reason is None


def test_a_context_variable_set_at_import_reaches_calls_which_cannot_share_changes(tmp_path):
    source = """
        import contextvars
        tone = contextvars.ContextVar("tone")
        tone.set("polite")
        def run(x):
            found = tone.get()
            tone.set(x)
            return found
    """
    with app(tmp_path, source) as worker:
        assert worker.outputs("rude") + worker.outputs("rude") == ["polite"] * 2


def test_the_app_may_use_the_names_of_our_modules_and_standard_ones(tmp_path, python):
    names = ["worker", "scaffolder", "channel", "json", "token", "queue", "inspect", "signal"]
    write(tmp_path, {f"{name}.py": "MINE = True" for name in names})
    source = """
        async def run(*, x):
            return __import__(x).MINE
    """
    with app(tmp_path, source, python=python, env={"PYTHONPATH": str(tmp_path)}) as worker:
        assert worker.outputs(*names) == [True] * len(names)
        assert "No module named 'ledger'" in worker.ask("ledger")[0].failure.message


def test_nothing_of_the_hosts_environment_can_be_imported(tmp_path):
    python, _ = virtual_environment(tmp_path / "venv")
    with app(tmp_path, "def run(x): __import__(x)", python=python, env={}) as worker:
        for answer in worker.ask("scaffolder", "pydantic", "traffic"):
            assert "ModuleNotFoundError" in answer.failure.types


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def run(message): pass", "message"),
        ("def run(x, tone): pass", "tone"),
        ("def run(x, /): pass", "positional"),
        ("run = 3", "not a function"),
        ("import functools\n@functools.cache\ndef run(text): pass", "text"),
        (
            "import functools\ndef inner(text): pass\n"
            "run = functools.wraps(inner)(lambda **given: inner(**given))",
            "text",
        ),
    ],
)
def test_a_signature_that_does_not_fit_is_refused_before_any_call(tmp_path, source, said):
    with app(tmp_path, source) as worker, pytest.raises(ScaffoldError) as caught:
        worker.wait_ready()
    assert said in caught.value.message
    assert "data.inputs" in caught.value.help


def test_a_decorator_may_supply_an_argument(tmp_path):
    source = """
        import functools
        def inner(client, x): return [client, x]
        run = functools.wraps(inner)(lambda **given: inner("client", **given))
    """
    with app(tmp_path, source) as worker:
        assert worker.outputs(1) == [["client", 1]]


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_an_adapter_gets_the_entry_point_and_shadows_nothing(tmp_path, keyword):
    files = {
        "app/adapter.py": "NAME = 'app'",
        "app/columns/names.py": "NAME = 'app'",
        "app/app.py": """
            import adapter, columns.names
            class Router:
                def route(self, text): return [text, adapter.NAME, columns.names.NAME]
        """,
        "eval/columns.py": "",
        "eval/shouting.py": "shout = str.upper",
        "eval/adapter.py": f"""
            from shouting import shout
            {keyword} call(entry, x): return entry().route(shout(x))
        """,
    }
    write(tmp_path, files)
    settings = {"entry_point": "app:Router", "helper_folder": tmp_path / "eval"}
    with Session(tmp_path / "app", adapter="adapter:call", **settings) as worker:
        assert worker.outputs("a") == [["A", "app", "app"]]


def test_an_adapter_may_live_in_the_app_and_must_fit(tmp_path):
    source = "def run(): return 1\ndef call(entry, x): return entry() + x\ndef bad(x): pass"
    with app(tmp_path, source, adapter="app:call", helper_folder=tmp_path / "eval") as worker:
        assert worker.outputs(2) == [3]
    with (
        app(tmp_path, source, adapter="app:bad") as worker,
        pytest.raises(ScaffoldError, match=r"def call\(entry, x\)"),
    ):
        worker.wait_ready()


def test_dspy_never_answers_a_repeat_from_its_cache(tmp_path):
    source = """
        import os, dspy
        dspy.configure_cache(enable_disk_cache=True, enable_memory_cache=True)
        lm = dspy.LM("hosted_vllm/m", api_base=os.environ["SERVER"], cache=True)
        def run(x):
            dspy.cache.put({"a": 1}, "kept")
            return [lm(x, cache=True)[0], dspy.cache.get({"a": 1})]
    """
    replies = iter("12")
    with (
        ModelServer(lambda _: next(replies)) as server,
        app(tmp_path, source, env={"SERVER": server.env()["OPENAI_BASE_URL"]}) as worker,
    ):
        answers = worker.ask("same") + worker.ask("same")
        assert not worker.read_whole_environment
    assert [json.loads(answer.output) for answer in answers] == [["1", None], ["2", None]]
    assert [request.answered for request in worker.host.requests[0]] == ["m"]


def test_an_app_that_needs_no_heavy_module_gets_none(tmp_path):
    source = """
        import os, sys
        def run(x):
            return set(x) & set(sys.modules), os.environ["LITELLM_LOCAL_MODEL_COST_MAP"]
    """
    with app(tmp_path, source, env={}) as worker:
        assert worker.outputs(["dspy", "asyncio", "inspect"]) == [[[], "True"]]
