import asyncio
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from scaffolder.apps import supervisor
from scaffolder.apps.messages import Call
from scaffolder.errors import ScaffoldError
from support.repos import write
from support.workers import PATIENCE, Session, app


def kinds(answers):
    return [answer.failure and answer.failure.kind for answer in answers]


def test_hundreds_of_sync_calls_run_at_once(tmp_path):
    source = """
        import threading
        everyone = threading.Barrier(300)
        def run(x):
            everyone.wait()
            return x
    """
    with app(tmp_path, source) as worker:
        assert worker.outputs(*range(300)) == list(range(300))
        assert worker.outputs(*range(300)) == list(range(300))


def test_a_finished_answer_does_not_wait_for_a_slow_one(tmp_path):
    with app(tmp_path, "import time\ndef run(x): time.sleep(x)", timeout=600) as worker:
        worker.submit([Call(1, {"x": 500}), Call(2, {"x": 0})])
        while not (answers := worker.inbox.get(timeout=PATIENCE).answers):
            pass
        assert [answer.id for answer in answers] == [2]


def test_large_inputs_outputs_and_prints_do_not_deadlock(tmp_path):
    texts = [f"{number}é\n" * 30_000 for number in range(60)]
    with app(tmp_path, "def run(x): print(x); return x") as worker:
        assert worker.outputs(*texts) == texts


def test_it_works_inside_a_running_event_loop(tmp_path):
    async def main():
        with app(tmp_path, "async def run(x): return x") as worker:
            return worker.outputs(1)

    assert asyncio.run(main()) == [1]


@pytest.mark.parametrize(
    "crash", ["os._exit(0)", "ctypes.string_at(0)", "os.kill(os.getpid(), signal.SIGKILL)"]
)
def test_only_the_call_that_crashes_the_interpreter_is_charged(tmp_path, crash):
    source = f"""
        import ctypes, os, resource, signal, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        def run(x):
            if x == 3:
                print("last words")
                {crash}
            time.sleep(0.02)
    """
    with app(tmp_path, source) as worker:
        answers = worker.ask(*range(6))
        assert kinds(answers) == [None, None, None, "crashed", None, None]
        assert "last words" in answers[3].failure.detail
        assert worker.reruns <= 6
        assert kinds(worker.ask(0, 1)) == [None, None]


def test_a_crash_among_many_calls_is_narrowed_down_in_groups(tmp_path):
    source = """
        import os, time
        running = set()
        def run(x):
            running.add(x)
            time.sleep(0.02 if x == 40 else 0.1)
            if x == 40:
                os._exit(1)
            company = len(running)
            running.remove(x)
            return company
    """
    with app(tmp_path, source) as worker:
        answers = worker.ask(*range(64))
    assert [answer.id for answer in answers if answer.failure] == [40]
    assert sum(answer.output == "1" for answer in answers) <= 32
    assert worker.reruns <= 64 + 16


def test_calls_that_crash_only_together_are_rerun_and_counted(tmp_path):
    source = """
        import os, time
        running = []
        def run(x):
            running.append(x)
            time.sleep(0.2)
            if len(running) > 1:
                os._exit(1)
            return running.pop()
    """
    with app(tmp_path, source) as worker:
        assert worker.outputs(1, 2, 3) == [1, 2, 3]
        assert worker.reruns == 3


def test_a_crash_is_seen_although_a_forked_child_holds_the_pipes(tmp_path):
    source = """
        import os, time
        def run(x):
            if os.fork() == 0:
                time.sleep(500)
            os._exit(7)
    """
    with app(tmp_path, source) as worker:
        assert worker.ask(1)[0].failure.message == "Python exited with status 7"


@pytest.mark.parametrize(
    "source",
    [
        "def run(x): time.sleep(x); return os.getpid()",
        "async def run(x): await asyncio.sleep(x); return os.getpid()",
    ],
)
def test_a_hung_call_times_out_and_its_process_is_replaced(tmp_path, source):
    with app(tmp_path, f"import asyncio, os, time\n{source}", timeout=1) as worker:
        quick, hung = worker.ask(0, 500)
        assert kinds([quick, hung]) == [None, "timeout"]
        assert worker.ask(0)[0].output not in (quick.output, None)
        assert worker.reruns == 0


@pytest.mark.parametrize(
    "source",
    [
        "async def run(x): await asyncio.sleep(0.05); time.sleep(x); await asyncio.sleep(0.05)",
        "def run(x): time.sleep(0.05); ctypes.PyDLL(None).sleep(x); time.sleep(0.05)",
    ],
    ids=["blocks the loop", "holds the GIL"],
)
def test_a_call_that_blocks_the_others_is_the_only_one_to_time_out(tmp_path, source):
    with app(tmp_path, f"import asyncio, ctypes, time\n{source}", timeout=0.7) as worker:
        assert kinds(worker.ask(0, 500, 0)) == [None, "timeout", None]


def test_a_timeout_counts_from_the_start_of_the_call_and_not_of_the_import(tmp_path):
    source = """
        import time
        time.sleep(1)
        async def run(x):
            time.sleep(0.2)
    """
    with app(tmp_path, source, timeout=0.8) as worker:
        assert kinds(worker.ask(*range(6))) == [None] * 6
        assert worker.reruns == 0


def test_a_worker_that_cannot_start_again_ends_the_run(tmp_path):
    source = """
        import os
        open("started", "x").close()
        def run(x): os._exit(1)
    """
    with app(tmp_path, source) as worker:
        assert kinds(worker.ask(1)) == ["crashed"]
        with pytest.raises(ScaffoldError, match="FileExistsError"):
            worker.ask(1)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\n1 / 0", ['app.py", line 2', "ZeroDivisionError"]),
        ("def run(:", ["SyntaxError", "app.py"]),
        ("import absent_library", ["absent_library", "prompts.python"]),
        ("import sys; sys.exit(2)", ["SystemExit: 2", "__main__"]),
        ("import os; print('bye'); os._exit(3)", ["status 3", "bye"]),
        ("def route(x): pass", ["there is no `run`", "route"]),
    ],
)
def test_a_failed_import_names_the_arm_the_step_and_the_cause(tmp_path, source, said):
    with app(tmp_path, source) as worker, pytest.raises(ScaffoldError) as caught:
        worker.wait_ready()
    for part in ("baseline: ", "importing the entry point `app:run`", *said):
        assert part in str(caught.value)
    assert "scaffolder/worker" not in caught.value.message


def test_an_import_that_hangs_is_bounded_and_shows_where(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "IMPORT_LIMIT", 0.5)
    with app(tmp_path, "import time\ntime.sleep(500)") as worker:
        expected = r'(?s)importing the entry point.*app.py", line 2'
        with pytest.raises(ScaffoldError, match=expected):
            worker.wait_ready()


def test_a_missing_interpreter_is_explained(tmp_path):
    with (
        Session(tmp_path, python=tmp_path / "python") as worker,
        pytest.raises(ScaffoldError, match=r"prompts\.python"),
    ):
        worker.wait_ready()


HOST = """
    import sys, time
    from pathlib import Path
    from scaffolder.apps.messages import Call
    from support.workers import Session

    with Session(Path.cwd(), timeout=500) as worker:
        worker.submit([Call(1, {"x": 1})])
        sys.stdin.readline()
    time.sleep(500)
"""
STUBBORN_APP = """
    import ctypes, os, signal, subprocess
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    def run(x):
        alive = os.open("alive", os.O_WRONLY)
        subprocess.Popen(["sleep", "500"], pass_fds=[alive])
        os.write(alive, b".")
        ctypes.PyDLL(None).sleep(500)
"""


@pytest.mark.parametrize("end", [None, signal.SIGINT, signal.SIGKILL])
def test_neither_the_worker_nor_its_children_outlive_the_host(tmp_path, end):
    write(tmp_path, {"host.py": HOST, "app.py": STUBBORN_APP})
    os.mkfifo(tmp_path / "alive")
    with subprocess.Popen(
        [sys.executable, "host.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as host:
        try:
            with open(tmp_path / "alive", "rb", buffering=0) as alive:
                assert alive.read(1) == b"."
                host.send_signal(end) if end else host.stdin.close()
                assert select.select([alive], [], [], PATIENCE)[0]
                assert alive.read(1) == b""
        finally:
            host.kill()


def test_workers_leave_no_open_files_behind(tmp_path):
    before = len(os.listdir("/dev/fd"))
    with app(tmp_path, "import os\ndef run(x): os._exit(1)") as worker:
        worker.ask(1, 2)
    assert len(os.listdir("/dev/fd")) <= before
