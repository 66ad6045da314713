"""Caps, Ctrl-C and `kill -9` keep what was paid for."""

import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest

from support.evals import ANSWER, new_is_better
from support.server import Reply


def test_a_cap_on_calls_is_exact_and_the_run_resumes(make_eval):
    shop = make_eval()
    stopped = shop.run("--max-calls", 15, expect=3)
    assert len(stopped["sent"]) == 15
    assert stopped["comparisons"]["candidate"]["verdict"] == "no_verdict"
    resumed = shop.run("--max-calls", 25, expect=0)
    assert (resumed["calls"]["made"], resumed["calls"]["cached"]) == (25, 15)


def test_a_cap_on_cost_is_not_passed(make_eval, server):
    fifteen_cents = {"input_tokens": 1_000_000, "output_tokens": 1}
    server.respond = lambda request: Reply(new_is_better(request), **fifteen_cents)
    stopped = make_eval().run("--max-cost", 1, expect=3)
    assert len(stopped["sent"]) == 6, stopped["said"]
    assert stopped["calls"]["cost"] == pytest.approx(0.9, abs=1e-4)


def test_a_cap_on_cost_stops_a_run_whose_cost_is_unknown(make_eval):
    shop = make_eval(app="def answer(question): os.system(':'); return 'a1'")
    stopped = shop.run("--max-cost", 1, expect=3)
    assert stopped["calls"]["made"] == 1
    assert "--max-calls" in stopped["said"]


def test_calls_that_skip_the_model_do_not_stop_a_capped_run(make_eval):
    app = "def answer(question): return ask(f'{PROMPT} {question}') if question == 'q1' else 'a0'"
    assert len(make_eval(app=app, count=12).run("--max-cost", 1, expect=0)["sent"]) == 2


def is_running(pid):
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/stat")
        return not status.exists() or status.read_text().rpartition(")")[2].split()[0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


def test_a_second_ctrl_c_leaves_no_worker_and_keeps_the_answers(
    make_eval, server, tmp_path_factory
):
    pids = tmp_path_factory.mktemp("log") / "pids"
    app = f"print(os.getpid(), file=open({str(pids)!r}, 'a'), flush=True)" + ANSWER
    shop, all_hung = make_eval(app=app), threading.Event()

    def respond(request):
        if request.number == 13:
            all_hung.set()
        return Reply(new_is_better(request), hang=request.number >= 10)

    server.respond = respond
    run = shop.start("--concurrency", "4")
    assert all_hung.wait(60)
    run.send_signal(signal.SIGINT)
    run.wait_until_it_says("Ctrl-C again")
    run.send_signal(signal.SIGINT)
    _, said = run.communicate(timeout=60)
    assert (run.returncode, "Traceback" in said) == (130, False)
    workers = map(int, pids.read_text().split())
    assert [is_running(pid) for pid in workers] == [False, False]
    server.respond = new_is_better
    assert len(shop.run()["sent"]) == 30


@pytest.mark.parametrize("more", ["", "import signal; signal.alarm(0); "], ids=["threads", "turns"])
def test_the_first_ctrl_c_lets_calls_finish_so_that_none_is_paid_twice(make_eval, server, more):
    app = f"def answer(question): {more}ask('plan'); return ask(f'{{PROMPT}} {{question}}')"
    shop, reached, pressed = make_eval(app=app), threading.Event(), threading.Event()

    def respond(request):
        if request.number >= 6:
            reached.set()
            pressed.wait(60)
        return "ok" if request.text == "plan" else new_is_better(request)

    server.respond = respond
    run = shop.start("--concurrency", "16")
    assert reached.wait(60)
    run.send_signal(signal.SIGINT)
    run.wait_until_it_says("Ctrl-C again")
    pressed.set()
    run.communicate(timeout=60)
    assert run.returncode == 130
    assert len(server.requests) <= (16 if more else 44)
    shop.run()
    assert len(server.requests) == 60, "both arms share the first request of each case"


def test_runs_killed_at_twenty_random_moments_add_up_to_the_uninterrupted_one(make_eval, server):
    shop, chance, in_flight = make_eval(count=200), random.Random(7), 4
    whole = shop.run()
    shop.command("--fresh", "--max-calls", 0, expect=3)
    start, reached, goal = len(server.requests), threading.Event(), 0

    def respond(request):
        if request.number >= goal:
            reached.set()
        return Reply(new_is_better(request), delay=0.004)

    server.respond = respond
    for _ in range(20):
        goal = len(server.requests) + chance.randrange(8)
        reached.clear()
        run = shop.start("--concurrency", str(in_flight))
        # One time in four it dies while it starts up.
        reached.wait(60 if chance.random() < 0.75 else chance.uniform(0, 0.3))
        time.sleep(chance.uniform(0, 0.005))
        run.kill()
        run.communicate()
    resumed = shop.run()
    assert resumed["comparisons"] == whole["comparisons"]
    assert 0 < resumed["calls"]["made"] < 400
    assert len(server.requests) - start <= 400 + 20 * in_flight
