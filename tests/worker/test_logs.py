"""What each call printed, logged and left uncaught."""

import random

import pytest

from scaffolder.apps.output import LOG_KEPT, Output
from support.workers import app, oldest_python

pytestmark = pytest.mark.usefixtures("forked_workers")

BUSY = """
    import asyncio, logging, sys, threading, time, warnings
    from concurrent.futures import ThreadPoolExecutor
    print("at import")
    logging.basicConfig(level="INFO", format="%(message)s")
    filed = logging.getLogger("filed")
    filed.propagate = False
    filed.addHandler(logging.FileHandler("app.log"))
    pool, together = ThreadPoolExecutor(2), threading.Barrier(8)
    async def task(x): print("task", x)
    def run(x):
        together.wait()
        print("print", x)
        sys.stderr.buffer.write(f"bytes {x}\\n".encode())
        logging.info("logged %s", x), logging.debug("hidden"), filed.info("to a file %s", x)
        thread = threading.Thread(target=print, args=("thread", x))
        thread.start(), thread.join()
        pool.submit(print, "pool", x).result()
        asyncio.run(task(x))
        together.wait()
"""


@pytest.mark.parametrize("oldest", [False, True])
def test_each_of_many_calls_gets_its_own_log(tmp_path, oldest):
    with app(tmp_path, BUSY, **({"python": oldest_python()} if oldest else {})) as worker:
        answers = worker.ask(*range(8))
    lines = ("print", "bytes", "logged", "INFO filed: to a file", "thread", "pool", "task")
    assert [each.log for each in answers] == [
        "".join(f"{line} {x}\n" for line in lines) for x in range(8)
    ]


def test_a_stream_that_the_app_wraps_and_its_warnings(tmp_path):
    source = """
        import asyncio, io, sys, warnings
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
        async def run(x):
            print("é", x)
            await asyncio.sleep(0.01)
            warnings.warn(f"careful {x}")
    """
    with app(tmp_path, source) as worker:
        for x, answer in enumerate(worker.ask(0, 1)):
            assert answer.log.startswith(f"é {x}\napp.py:")
            assert f"careful {x}" in answer.log


def test_a_childs_output_is_kept_only_for_a_call_that_runs_alone(tmp_path):
    source = "import os\ndef run(x): print('own'); os.system(f'printf child{x}')"
    with app(tmp_path, source) as worker:
        assert [each.log for each in worker.ask(1, 2)] == ["own\n", "own\n"]
        assert [each.log for each in worker.ask(3)] == ["own\nchild3"]


def test_a_call_that_crashes_keeps_its_log_and_last_prints(tmp_path):
    with app(tmp_path, "import os\ndef run(x): print('last words'); os._exit(3)") as worker:
        [answer] = worker.ask(1)
    assert (answer.log, answer.failure.detail) == ("last words\n", "last words")


def test_a_long_log_keeps_its_ends_and_only_whole_words(tmp_path):
    source = "def run(x): print('first', 'sk-0123456789abcdefg ' * 50_000, 'last')"
    with app(tmp_path, source) as worker:
        log = worker.ask(1, 2)[0].log
    head, _, tail = log.split("\n", 2)
    assert len(log) < LOG_KEPT + 100
    assert set(head.split()) == {"first", "sk-0123456789abcdefg"}
    assert set(tail.split()) == {"last", "sk-0123456789abcdefg"}


def test_output_is_sorted_however_the_pipe_splits_it(tmp_path):
    chance = random.Random(0)
    for _ in range(100):
        pieces = [(chance.randrange(3), b"%d " % chance.randrange(999)) for _ in range(20)]
        data = b"".join(b"\xff%d\xfe%s\xfd\xffnoise" % piece for piece in pieces)
        output = Output(tmp_path, range(3))
        while data:
            size = chance.randint(1, 30)
            output.add(data[:size])
            data = data[size:]
        for call in range(3):
            assert output.take_log(call) == "".join(t.decode() for c, t in pieces if c == call)


STRAYS = """
    import asyncio, contextlib, threading
    from concurrent.futures import ThreadPoolExecutor, wait
    from multiprocessing.pool import ThreadPool
    pool, old_pool = ThreadPoolExecutor(), ThreadPool(2)
    def fail(x): raise ValueError(x)
    async def fail_soon(x): fail(x)
    async def run(x):
        with contextlib.suppress(ValueError):
            {}
        await asyncio.sleep(0.05)
        return "fine"
"""


@pytest.mark.parametrize(
    "work",
    [
        "thread = threading.Thread(target=fail, args=[x]); thread.start(); thread.join()",
        "wait([pool.submit(fail, x)])",
        "old_pool.apply_async(fail, [x]).wait()",
        "asyncio.create_task(fail_soon(x))",
        "await asyncio.wait([asyncio.get_running_loop().run_in_executor(None, fail, x)])",
    ],
)
def test_an_exception_that_nobody_saw_is_a_stray_of_its_call(tmp_path, work):
    with app(tmp_path, STRAYS.format(work)) as worker:
        answers = worker.ask("a", "b")
    for x, answer in zip("ab", answers, strict=True):
        [stray] = answer.strays
        assert (answer.output, stray.message) == ('"fine"', f"ValueError: {x}")
        assert 'File "app.py", line' in stray.detail
        assert answer.log.count("ValueError: ") == 1
        assert stray.detail in answer.log


def test_a_stray_stays_out_of_the_log_of_a_later_call(tmp_path):
    work = "asyncio.create_task(fail_soon(x)) if x == 'a' else __import__('gc').collect()"
    with app(tmp_path, STRAYS.format(work)) as worker:
        [first], [second] = worker.ask("a"), worker.ask("b")
    assert (len(first.strays), second.strays, second.log) == (1, (), "")


def test_an_exception_that_the_app_saw_is_no_stray(tmp_path):
    seen = [
        "pool.submit(fail, x).result()",
        "pool.submit(fail, x).exception()",
        "old_pool.apply_async(fail, [x]).get()",
        "old_pool.map(fail, [x])",
        "await asyncio.to_thread(fail, x)",
        "await asyncio.gather(fail_soon(x), fail_soon(x))",
        "await asyncio.wait_for(fail_soon(x), 5)",
        "asyncio.create_task(asyncio.sleep(5)).cancel()",
    ]
    work = "\n        with contextlib.suppress(ValueError):\n            ".join(seen)
    with app(tmp_path, STRAYS.format(work)) as worker:
        [answer] = worker.ask(1)
    assert (answer.failure, answer.strays, answer.log) == (None, (), "")


def test_a_traceback_names_files_from_the_root(tmp_path):
    with app(tmp_path, "def run(x): 1 / 0") as worker:
        [answer] = worker.ask(1)
    assert 'File "app.py", line 1' in answer.failure.detail
