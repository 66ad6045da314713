"""No error is hidden, and none that was paid for is paid for again."""

import random
import subprocess
import sys
import time
from collections import Counter
from threading import Lock

import pytest

from support.evals import cases, new_is_better, number_in
from support.repos import git, write
from support.server import Reply

SWALLOWS = """
def answer(question):
    try:
        return ask(f"{PROMPT} {question}")
    except Exception:
        return "a0"
"""
SOON = {"Retry-After": "0"}


def errors(result):
    return [arm["errors"] for arm in result["arms"].values()]


def with_only_the_cases_asked(shop):
    write(shop.folder, {"cases.csv": cases(sorted(set(map(number_in, shop.server.requests))))})
    return shop


def test_an_arm_that_raises_on_the_hardest_cases_does_not_win(make_eval, server):
    app = """
    def answer(question):
        if PROMPT == "new" and int(question[1:]) >= 15:
            raise ValueError("too hard")
        return ask(f"{PROMPT} {question}")
    """
    server.respond = lambda request: f"a{number_in(request)}" if number_in(request) < 15 else "no"
    result = make_eval(app=app).run()
    assert errors(result) == [0, 5]
    assert result["comparisons"]["candidate"]["verdict"] in ("no_verdict", "inside_noise")


def test_the_apps_own_errors_are_kept_until_asked_for_again(make_eval):
    app = """
    import random
    def answer(question):
        text = ask(f"{PROMPT} {question}")
        if random.random() < 1 / 3:
            raise ValueError("unlucky")
        return text
    """
    shop = make_eval(app=app, count=16)
    first = errors(shop.run())
    for _ in range(2):
        again = shop.run()
        assert (errors(again), again["sent"]) == (first, [])
    retried = shop.run("--retry-errors")
    assert len(retried["sent"]) == retried["calls"]["errors_replaced"] == sum(first) > 0


def test_retry_after_is_honoured_within_the_concurrency_limit(make_eval, server):
    arrivals = []

    def respond(request):
        if request.text == "new q3":
            arrivals.append(time.monotonic())
            if len(arrivals) <= 2:
                return Reply(status=429, headers={"Retry-After": "1"})
        return Reply(new_is_better(request), delay=0.01)

    server.respond = respond
    result = make_eval().run("--concurrency", 3, expect=0)
    assert errors(result) == [0, 0]
    assert server.peak_concurrency <= 3
    assert arrivals[1] >= arrivals[0] + 1
    assert arrivals[2] >= arrivals[1] + 1


def test_concurrency_backs_off_to_what_the_provider_allows(make_eval, server):
    state, lock = Counter(), Lock()

    def respond(request):
        with lock:
            if state["open"] >= 4:
                state["refused"] += 1
                return Reply(status=429, headers={"Retry-After": "0.05"})
            state["open"] += 1
        time.sleep(0.02)
        with lock:
            state["open"] -= 1
        return new_is_better(request)

    server.respond = respond
    assert errors(make_eval(count=100).run()) == [0, 0]
    assert state["refused"] < 150


def test_a_flaky_provider_and_a_hang_leave_every_row_scored_or_reported(make_eval, server):
    def respond(request):
        if request.text == "new q19":
            return Reply(hang=True)
        luck = random.Random(request.number).random()
        status = 429 if luck < 0.1 else 500 if luck < 0.2 else 200
        return Reply(new_is_better(request), status=status, headers=SOON)

    server.respond = respond
    shop = make_eval(count=50)
    result = shop.run("--timeout", 3)
    for arm in result["arms"].values():
        assert arm["numbers"]["right"]["denominator"] + arm["errors"] == 50
    assert errors(result)[1] >= 1
    server.respond = new_is_better
    healed = shop.run(expect=0)
    assert len(healed["sent"]) == sum(errors(result))
    assert "new q19" in healed["sent"]
    assert errors(healed) == [0, 0]


def test_a_failure_that_the_app_swallows_is_an_error_and_not_an_answer(make_eval, server):
    server.respond = lambda request: (
        Reply(status=503, headers=SOON) if number_in(request) == 0 else new_is_better(request)
    )
    assert errors(make_eval(app=SWALLOWS, count=4).run()) == [1, 1]


def test_a_refused_key_stops_the_run_early_and_keeps_no_errors(make_eval, server):
    shop = make_eval(app=SWALLOWS, count=200)
    server.key = "another-key"
    assert "refused the key" in shop.command(expect=2).stderr
    assert len(server.requests) <= 16
    server.key = None
    assert errors(with_only_the_cases_asked(shop).run(expect=0)) == [0, 0]


def test_an_arm_whose_first_calls_all_fail_stops_the_run_and_keeps_no_errors(make_eval, server):
    app = "def answer(question): return ask(f'{PROMPT} {question}').split(':')[1]"
    shop = make_eval(app=app, count=200)
    said = shop.command(expect=2).stderr
    assert "each of the first 10 calls" in said
    assert "IndexError" in said
    assert len(server.requests) < 200
    server.respond = lambda request: f":{new_is_better(request)}"
    assert errors(with_only_the_cases_asked(shop).run(expect=0)) == [0, 0]


def test_an_outage_ends_the_run_without_trying_every_row(make_eval, server):
    server.respond = lambda request: (
        new_is_better(request) if request.number < 30 else Reply(status=500, headers=SOON)
    )
    result = make_eval(count=1000).run(expect=3)
    assert sum(errors(result)) == 2000 - 30
    assert len(server.requests) < 1000


def test_a_crashed_interpreter_costs_only_its_own_row(make_eval):
    app = "def answer(question): return os._exit(9) if question == 'q4' else f'a{question[1:]}'"
    assert errors(make_eval(app=app, count=6).run()) == [1, 1]


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ("len(output) == case.answer", "data.types"),
        ('{function: "scorers:nan", type: bool}', "it gave NaN"),
        ("output.text == case.answer", "no fields"),
    ],
)
def test_a_column_that_cannot_be_computed_is_an_error_and_never_false(make_eval, column, said):
    app = "def answer(question): return 3 if PROMPT == 'never' else ask(f'{PROMPT} {question}')"
    shop = make_eval(app=app, count=3)
    write(shop.folder, {"scorers.py": "def nan(case, output):\n    return float('nan')\n"})
    shop.replan(("output == case.answer", column))
    done = shop.command()
    assert done.returncode in (2, 3)
    assert said in done.stdout + done.stderr


def test_a_number_in_the_output_is_not_compared_with_text_in_the_case(make_eval):
    done = make_eval(app="def answer(question): return 3", count=3).command(expect=3)
    assert "data.types" in done.stdout


def test_arms_that_send_identical_requests_draw_a_warning(make_eval):
    shop = make_eval(app="def answer(question): return ask(f'fixed {question}')", count=3)
    assert "sent identical requests" in shop.command().stdout


def test_a_change_that_is_already_in_the_baseline_draws_a_warning(make_eval):
    shop = make_eval(count=3)
    assert "tests no change" not in shop.command().stdout
    git(shop.folder, "commit", "--all", "--message", "Change the prompt")
    assert "tests no change" in " ".join(shop.command().stdout.split())


def test_a_missing_variable_stops_the_run_before_any_call(make_eval, server):
    done = make_eval().command(env={"OPENAI_API_KEY": ""}, expect=2)
    assert "OPENAI_API_KEY is not set" in done.stderr
    assert server.requests == []


def test_a_baseline_that_cannot_import_stops_the_run_before_any_call(make_eval, server):
    app = "assert PROMPT == 'new', 'the old one is broken'\ndef answer(question): return ask('q1')"
    assert "the old one is broken" in make_eval(app=app).command(expect=2).stderr
    assert server.requests == []


def test_a_plan_that_changed_since_generation_stops_the_run(make_eval):
    shop = make_eval()
    plan = shop.folder / "plan.yaml"
    plan.write_text(plan.read_text().replace("60%", "70%"))
    assert "scaffold generate" in shop.command(expect=2).stderr


def test_a_verdict_says_when_the_generated_code_has_left_the_plan(make_eval):
    shop = make_eval(count=3)
    assert "edited by hand" not in shop.command().stdout
    code = shop.folder / "experiment.py"
    code.write_text(code.read_text().replace("act_at=0.6", "act_at=0.1"))
    assert "experiment.py has been edited by hand" in shop.command().stdout


def test_a_crash_of_the_eval_itself_is_not_the_exit_code_for_harm():
    script = "from scaffolder import main; main(None)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 2


def test_a_bare_client_shows_why_the_provider_rejected_its_request(make_eval, server):
    key = "sk-a1b2c3d4e5f6g7h8i9j0"
    server.respond = lambda request: Reply(f"Unknown parameter `seed` for {key}.", status=400)
    said = make_eval(count=2).command(env={"OPENAI_API_KEY": key}, expect=2).stderr
    assert said.count("Unknown parameter `seed`") == 1 and key not in said
