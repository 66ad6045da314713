"""A row acts on the world once, and a replayed request is the request."""

import socket
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from scaffolder.apps.messages import Answer
from scaffolder.models.exchange import Exchange
from scaffolder.models.requests import Request
from scaffolder.run.calls.call_result import blame, was_disturbed_by_waiting
from scaffolder.run.exchanges.tape import Entry, Tape
from support.evals import CLIENT, new_is_better, number_in, prompts_sent
from support.repos import commit, write
from support.server import ModelServer, Reply

POST = """
import json, urllib.request, uuid
def post(path, **body):
    sent = urllib.request.Request(os.environ["BANK"] + path, json.dumps(body).encode())
    with urllib.request.urlopen(sent) as reply:
        return reply.headers
"""
REFUNDS = f"""{POST}
def answer(question):
    ask(f"plan {{question}}")
    post("/refunds", order=question, prompt=PROMPT)
    return ask(f"{{PROMPT}} {{question}}")
"""


@pytest.fixture
def bank():
    with ModelServer() as running:
        yield running


@pytest.fixture
def make_agent(make_eval, bank):
    def make(app=REFUNDS, **more):
        shop = make_eval(app=app, **{"count": 4} | more)
        shop.env["BANK"] = bank.root
        return shop

    return make


def refunds(bank):
    """How many orders were refunded once, twice, and so on, by one arm."""
    return Counter(Counter((x.body["order"], x.body["prompt"]) for x in bank.requests).values())


def errors(result):
    return [arm["errors"] for arm in result["arms"].values()]


def test_checks_and_provider_faults_repeat_no_effect(make_agent, server, bank):
    failed = set()

    def respond(request):
        if request.text.startswith("new") and request.text not in failed:
            failed.add(request.text)
            return Reply("Overloaded", status=503, headers={"retry-after": "0"})
        return Reply(new_is_better(request), delay=0.05)

    server.respond = respond
    result = make_agent(count=8).run(expect=0)
    assert (refunds(bank), errors(result), result["calls"]["ran"]) == ({1: 16}, [0, 0], 16)
    assert result["calls"]["outside"] == {bank.root.removeprefix("http://"): 16}
    assert "Checking some rows alone" in result["said"]
    assert all(result["proofs"].values())


@pytest.mark.parametrize(("second_key", "kind"), [(b"first", "fine"), (b"second", "transient")])
def test_a_failed_vote_is_made_good_by_its_retry_and_not_by_another_vote(second_key, kind):
    tape, vote = Tape("row", "own"), Request("gpt-4o", "gpt-4o", digest="alike", status=200)
    for key, error in ((b"first", "IncompleteRead"), (second_key, None)):
        tape.add(Entry(Exchange("", b"", key=key), replace(vote, error=error), None, True))
    assert blame(Answer(0, "1", None, 0), tape, "gpt-4o").kind == kind


def test_a_report_sent_as_a_call_returns_does_not_restart_one_that_was_held():
    tape = Tape("row", "own", was_held=True)
    report = Entry(Exchange("http://127.0.0.1/analytics", b"", method="POST"), None, None, True)
    tape.add(report)
    report.began += 3600  # However slow this machine is.
    assert not was_disturbed_by_waiting(Answer(0, "1", None, 0), tape)
    report.began -= 7200
    assert was_disturbed_by_waiting(Answer(0, "1", None, 0), tape)


def test_a_live_service_is_asked_again_in_a_new_run_but_not_for_a_new_score(make_agent, bank):
    shop = make_agent()
    shop.run()
    shop.replan(("output == case.answer", "case.answer in output"))
    rescored = shop.run()
    assert refunds(bank) == {1: 8}
    assert any("8 rows that used live services did not run again" in x for x in rescored["notes"])
    assert (shop.run()["sent"], refunds(bank)) == ([], {2: 8})


def test_a_run_that_goes_on_after_a_cap_repeats_no_effect(make_agent, bank):
    shop = make_agent()
    shop.run("--max-cost", 0.00002, "--concurrency", 4, expect=3)
    assert (errors(shop.run()), refunds(bank)) == ([0, 0], {1: 8})


@pytest.mark.parametrize(
    ("held", "act", "unknown"),
    [
        ("model", "post('/refunds', order=question, prompt=PROMPT)", 0),
        ("bank", "post('/refunds', order=question, prompt=PROMPT)", 1),
        ("model", "post('/refunds', order=question, prompt=PROMPT, id=uuid.uuid4().hex)", 1),
        ("model", "os.system(':'); post('/refunds', order=question, prompt=PROMPT)", 1),
    ],
    ids=["recorded", "in flight", "never the same", "not recordable"],
)
def test_a_row_that_was_killed_after_it_acted_does_not_act_again(
    make_agent, server, bank, held, act, unknown
):
    reached, hung = threading.Event(), {"model": server, "bank": bank}[held]
    usual = hung.respond
    hung.respond = lambda request: reached.set() or Reply(hang=True)
    app = f"{POST}\ndef answer(question):\n    {act}\n    return ask(f'{{PROMPT}} {{question}}')"
    shop = make_agent(app, count=2)
    with shop.start("--concurrency", "1") as run:
        assert reached.wait(60)
        run.kill()
    hung.respond = usual
    assert (errors(shop.run()), refunds(bank)) == ([unknown, 0], {1: 4})


def test_a_first_call_that_may_have_used_a_helper_is_not_made_again(make_agent, server, tmp_path):
    app = f"""
    import subprocess
    HELPER = subprocess.Popen("cat >> {tmp_path}/outbox", shell=True, stdin=-1, bufsize=0)
    def answer(question):
        HELPER.stdin.write(f"{{PROMPT}}-{{question}} ".encode())
        return ask(f"{{PROMPT}} {{question}}")
    """
    reached, usual, shop = threading.Event(), server.respond, make_agent(app, count=2)
    server.respond = lambda request: reached.set() or Reply(hang=True)
    with shop.start("--concurrency", "1") as run:
        assert reached.wait(60)
        run.kill()
    server.respond = usual
    assert errors(shop.run()) == [1, 0]
    assert set(Counter((tmp_path / "outbox").read_text().split()).values()) == {1}


def test_a_refusal_after_a_redirect_repeats_no_effect(make_agent, bank):
    app = """
    import aiohttp
    async def answer(question):
        async with aiohttp.ClientSession() as session:
            await session.post(os.environ["BANK"] + "/refunds", json={"order": question})
        return ask(f"{PROMPT} {question}")
    """

    def respond(request):
        if request.path == "/refunds":
            return Reply(status=307, headers={"Location": "/receipt"})
        is_busy = request.number in range(14, 18)
        return Reply(status=429 if is_busy else 200, headers={"retry-after": "0"})

    bank.respond = respond
    make_agent(app, count=8).run()
    assert sum(each.path == "/refunds" for each in bank.requests) == 16


def test_a_login_that_is_in_no_trace_is_no_sign_of_disturbance(make_agent, server, bank):
    app = f"""{POST}
import functools
log_in = functools.cache(lambda: post("/login", order=None, prompt=PROMPT))
def answer(question):
    is_first = not log_in.cache_info().currsize
    log_in()
    if is_first:
        raise ConnectionError  # The call is made again, and then needs no login.
    return ask(f"{{PROMPT}} {{question}}")
"""
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    result = make_agent(app, count=8).run()
    assert (scores(result), refunds(bank)) == ([4, 8], {1: 2})


def test_a_redirect_to_a_host_that_is_down_counts_as_a_call(make_agent, bank):
    app = """
    import aiohttp, contextlib
    async def answer(question):
        async with aiohttp.ClientSession() as session:
            with contextlib.suppress(aiohttp.ClientConnectorError):
                await session.post(os.environ["BANK"] + "/refunds", json={"order": question})
        return ask(f"{PROMPT} {question}")
    """
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{deaf.getsockname()[1]}/receipt"
        bank.respond = lambda request: Reply(status=307, headers={"Location": down})
        result = make_agent(app, count=2).run()
    assert result["calls"]["outside"] == {bank.root.removeprefix("http://"): 4}
    assert len(bank.requests) == 4


def test_a_file_that_the_apps_own_child_changes_is_no_change(make_agent, tmp_path):
    (outbox := tmp_path / "outbox").touch()
    app = f"""
    def answer(question):
        os.system(f"echo {{question}} >> {outbox}")
        return ask(f"{{PROMPT}} {{question}}")
    """
    shop = make_agent(app)
    shop.run("--max-calls", 4, expect=3)
    assert scores(shop.run(expect=0)) == [2, 4]
    assert len(outbox.read_text().split()) == 8


def test_a_file_that_a_child_only_reads_is_an_input(make_agent, tmp_path):
    (notes := tmp_path / "notes").write_text("first")
    app = f"""
    def answer(question):
        return ask(f"{{PROMPT}} {{os.popen('cat {notes}').read()}} {{question}}")
    """
    shop = make_agent(app, count=2)
    shop.run()
    notes.write_text("second")
    assert f"the file {notes} changed" in shop.run()["said"]


def scores(result):
    return [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()]


@pytest.mark.parametrize("stamp", ["0", "uuid.uuid4().hex"])
def test_calls_that_would_refund_each_others_orders_never_overlap(make_agent, server, bank, stamp):
    app = f"""{POST}
now = {{}}
def answer(question):
    now["order"] = question
    reply = ask(f"{{PROMPT}} {{question}}")
    post("/refunds", order=now["order"], prompt=PROMPT, stamp={stamp})
    return reply
"""
    server.respond = lambda request: Reply(new_is_better(request), delay=0.02)
    result = make_agent(app, count=10).run()
    assert "Going on one call at a time" in result["said"]
    assert (scores(result), refunds(bank)) == ([5, 10], {1: 20})


def test_an_app_whose_first_cases_use_no_tool_is_tried_before_it_overlaps(make_agent, server, bank):
    app = f"""{POST}
CURRENT = {{}}
def answer(question):
    CURRENT["order"] = question
    said = ask(f"{{PROMPT}} {{question}}")
    if said.endswith(" "):
        post("/refunds", order=CURRENT["order"], prompt=PROMPT)
    return said.strip() + " for " + CURRENT["order"]
"""

    def refund_later_cases(request):
        is_late = number_in(request) not in map(number_in, server.requests[:4])
        return Reply(new_is_better(request) + " " * is_late, delay=0.03)

    server.respond = refund_later_cases
    assert "In a trial" in make_agent(app, count=8).run()["said"]
    assert set(refunds(bank)) == {1}


def test_a_sound_agent_overlaps_after_a_trial_that_leaves_its_set_up_alone(make_agent, server):
    adapter = """
def setup(entry, scratch):
    global NOTE
    (NOTE := scratch / "note").write_text(__import__("uuid").uuid4().hex)
    setup.written = NOTE.read_text()
def call(entry, question):
    assert NOTE.read_text() == setup.written
    return entry(question)
"""
    keys = "  baseline: main\n  adapter: adapter:call\n  setup: adapter:setup"
    app = REFUNDS.replace("order=question", "order=question, id=uuid.uuid4().hex")
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    files, plan = {"evals/shop/adapter.py": adapter}, [("  baseline: main", keys)]
    result = make_agent(app, count=12, files=files, plan=plan).run()
    assert (scores(result), "disturb" in result["said"]) == ([6, 12], False)
    assert server.peak_concurrency > 2


def test_rows_that_are_redone_one_at_a_time_do_not_act_or_log_in_again(make_agent, server, bank):
    app = f"""{POST}
import functools, threading
pool = threading.Semaphore(3)  # Enough for a trial, and not for the run.
log_in = functools.cache(lambda: post("/login", order="none", prompt=PROMPT))
def answer(question):
    log_in()
    post("/refunds", order=question, prompt=PROMPT)
    if not pool.acquire(blocking=False):
        return "busy"
    reply = ask(f"{{PROMPT}} {{question}}")
    pool.release()
    return reply
"""
    server.respond = lambda request: Reply(new_is_better(request), delay=0.1)
    result = make_agent(app, count=10).run()
    assert "Running the rows again" in result["said"]
    assert (scores(result), refunds(bank)) == ([5, 10], {1: 22})


def test_a_check_sends_nothing_that_the_row_had_not_sent(make_agent, server, bank):
    app = REFUNDS.replace('"/refunds"', 'f"/refunds/{uuid.uuid4()}"')
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    result = make_agent(app, count=8).run()
    assert "Checking some rows alone" in result["said"]
    assert (refunds(bank), "disturb each other" in result["said"]) == ({1: 16}, False)


def test_a_run_that_a_cap_stops_says_what_the_app_had_reached(make_agent, bank):
    stopped, host = make_agent().run("--max-calls", 3), bank.root.removeprefix("http://")
    assert stopped["calls"]["outside"] == {host: len(bank.requests)}
    assert f"The app has called `{host}` {len(bank.requests)} times." in stopped["said"]


@pytest.mark.parametrize(("spared", "is_stopped"), [(2, False), (8, True)])
def test_a_first_call_that_spares_the_model_does_not_make_the_cost_unknown(
    make_agent, spared, is_stopped
):
    app = f"""{POST}
seen = []
def answer(question):
    post("/refunds", order=question, prompt=PROMPT)
    seen.append(question)
    return "none" if len(seen) <= {spared} else ask(f"{{PROMPT}} {{question}}")
"""
    result = make_agent(app, count=8).run("--max-cost", 5, "--concurrency", 1)
    assert ("stopped" in result, result["calls"]["cost"] is None) == (is_stopped, is_stopped)


def test_a_tools_own_failure_is_the_apps_to_handle(make_agent, bank):
    bank.respond = lambda request: Reply("Broken", status=500)
    app = REFUNDS.replace(
        "    post(", "    import contextlib\n    with contextlib.suppress(OSError): post("
    )
    assert (errors(make_agent(app).run()), refunds(bank)) == ([0, 0], {1: 8})


def with_new_client(shop, old, new):
    commit(shop.root, {"shop/prompt.txt": "old"})
    write(shop.root, {"shop/client.py": CLIENT.replace(old, new)})
    return shop


def test_a_header_that_the_provider_rejects_is_not_hidden_by_replay(make_eval, server):
    server.respond = lambda request: (
        Reply("Unknown beta", status=400) if "x-beta" in request.headers else "a0"
    )
    shop = with_new_client(make_eval(count=3), '{"Auth', '{"X-Beta": "1", "Auth')
    assert "400" in shop.command(expect=2).stderr


def test_a_timeout_that_is_too_short_is_not_hidden_by_replay(make_eval, server):
    server.respond = lambda request: Reply("a0", delay=0.6 if number_in(request) == 1 else 0)
    shop = with_new_client(make_eval(count=3), "urlopen(request)", "urlopen(request, timeout=0.4)")
    assert errors(shop.run())[1] >= 1


def test_a_replayed_response_has_its_headers_and_takes_its_time(make_eval, server):
    server.respond = lambda request: Reply("a0", delay=0.2, headers={"X-Region": "north"})
    app = """
    import time
    def answer(question):
        began, region = time.monotonic(), ask(question)
        return "a0" if (region, time.monotonic() - began >= 0.19) == ("north", True) else "wrong"
    """
    text = 'json.load(response)["choices"][0]["message"]["content"]'
    client = CLIENT.replace(text, 'response.read() and response.headers["X-Region"]')
    result = make_eval(app=app, count=1, files={"shop/client.py": client}).run()
    right = [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()]
    assert (right, len(result["sent"])) == ([1, 1], 1)


def test_what_the_provider_looked_up_is_shared_in_a_run_and_asked_again_in_the_next(make_eval):
    client = CLIENT.replace('{"model"', '{"web_search_options": {}, "model"')
    app = "def answer(question): ask(f'search {question}'); return ask(f'{PROMPT} {question}')"
    shop = make_eval(app=app, count=2, files={"shop/client.py": client})
    for _ in range(2):
        assert prompts_sent(shop.run()) == {"search": 2, "old": 2, "new": 2}


def test_a_clock_is_paid_for_again_until_the_plan_has_the_printed_line(make_agent):
    app = REFUNDS.replace("plan {question}", "The time is {__import__('time').time()} {question}")
    shop = make_agent(app, count=2)
    shop.run()
    said = " ".join(shop.run()["notes"])
    line = said.partition("add `")[2].partition("` under")[0]
    shop.replan(("  baseline: main", f"  baseline: main\n  {line}"))
    assert prompts_sent(shop.run()) == {"The": 2}
    assert shop.run()["sent"] == []


def test_a_server_that_takes_one_request_at_a_time_causes_no_timeout(make_eval, server):
    turn = threading.Lock()

    def respond(request):
        with turn:
            time.sleep(0.3)
        return new_is_better(request)

    server.respond = respond
    assert errors(make_eval(count=8).run("--timeout", 3)) == [0, 0]
    assert server.peak_concurrency <= 8


@pytest.mark.parametrize(
    "step",
    [
        'post("/refunds", order=question, prompt=PROMPT)["set-cookie"].split(";")',
        'id = uuid.uuid4().hex; assert post("/refunds", id=id, order=question, prompt=PROMPT)'
        '["x-id"] == id',
    ],
    ids=["a cookie", "its own id back"],
)
def test_an_app_that_needs_a_tools_very_reply_keeps_its_rows(make_agent, server, bank, step):
    bank.respond = lambda sent: Reply(headers={"Set-Cookie": "s=1", "X-Id": sent.body.get("id")})
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    app = f"{POST}\ndef answer(question):\n    {step}\n    return ask(f'{{PROMPT}} {{question}}')"
    result = make_agent(app, count=8).run(expect=0)
    assert (errors(result), refunds(bank)) == ([0, 0], {1: 16})
    assert "disturb each other" not in result["said"]


def test_an_apps_own_writes_to_a_database_do_not_make_a_new_score_run_it(
    make_eval, tmp_path_factory
):
    orders = tmp_path_factory.mktemp("outside") / "orders.db"
    with closing(sqlite3.connect(orders)) as database:
        database.execute("CREATE TABLE orders (question)")
        app = f"""
        import contextlib, sqlite3
        def answer(question):
            with contextlib.closing(sqlite3.connect({str(orders)!r})) as orders, orders:
                orders.execute("INSERT INTO orders VALUES (?)", [question])
            return ask(f"{{PROMPT}} {{question}}")
        """
        shop = make_eval(app=app, count=3)
        shop.run()
        shop.replan(("act_at: 60%", "act_at: 70%"))
        shop.run()
        assert database.execute("SELECT count(*) FROM orders").fetchone() == (6,)


def test_a_kill_during_the_first_write_to_a_database_does_not_repeat_it(
    make_eval, server, tmp_path_factory
):
    orders, reached = tmp_path_factory.mktemp("outside") / "orders.db", threading.Event()
    server.respond = lambda request: reached.set() or Reply(hang=True)
    with closing(sqlite3.connect(orders)) as database:
        database.execute("CREATE TABLE orders (question, prompt)")
        app = f"""
        import sqlite3, time
        orders = sqlite3.connect({str(orders)!r}, check_same_thread=False, isolation_level=None)
        def answer(question):
            time.sleep(0.3)  # The other arm has opened the file by then.
            orders.execute("INSERT INTO orders VALUES (?, ?)", [question, PROMPT])
            return ask(f"{{PROMPT}} {{question}}")
        """
        shop = make_eval(app=app, count=2)
        with shop.start("--concurrency", "1") as run:
            assert reached.wait(60)
            run.kill()
        server.respond = new_is_better
        result = shop.run()
        assert list(Counter(database.execute("SELECT * FROM orders")).values()) == [1] * 4
    assert (errors(result), result["calls"]["outside"]) == ([1, 0], {str(orders): 3})


def test_a_logins_token_in_every_request_does_not_prove_an_edit(make_agent, bank):
    bank.respond = lambda sent: Reply(
        headers={"X-Token": f"t{sent.number}"}, model=str(sent.number)
    )
    app = f"""{POST}
import functools
token = functools.cache(lambda: post("/login")["x-token"])
def answer(question): return ask(f"new {{token()}} {{question}}")
"""
    no_worse = ("min_effect: 10pp", "min_effect: 30pp\n  aim: no_worse")
    shop = make_agent(app, count=20, plan=[no_worse])
    assert shop.run(expect=3)["comparisons"]["candidate"]["verdict"] == "no_verdict"


def test_a_random_id_in_a_prompt_is_pointed_out_once(make_agent):
    shop = make_agent(REFUNDS.replace("plan {", "Your ticket is {uuid.uuid4()} {"))
    shop.command()
    said = " ".join(shop.command().stdout.split())
    assert said.count(r"add `volatile: ['Your ticket is \S+']`") == 1
    assert "baseline has not changed, but sent new requests on 4 rows" in said
