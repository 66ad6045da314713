"""The five conditions of a fair comparison, and apps that must raise no false alarm."""

import re
import socketserver
import threading

import pytest

from scaffolder.run.checks.findings import UNDISTURBED
from scaffolder.store.stored_tables import stored_table
from support.evals import CLIENT, MODEL, cases, new_is_better, prompts_sent
from support.repos import commit, write
from support.server import Reply

PASSAGE = "Answer every question about the shop in one short word"
NO_WORSE = ("min_effect: 10pp", "min_effect: 30pp\n  aim: no_worse")
"""A margin that twenty ties can meet."""


def scores(result):
    return [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()]


def verdict(result):
    return result["comparisons"]["candidate"]["verdict"]


def doubt(result):
    assert verdict(result) == "no_verdict"
    return " ".join(result["comparisons"]["candidate"]["blockers"])


def slowly(request):
    return Reply(new_is_better(request), delay=0.03)


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


def test_rows_that_use_a_raw_socket_run_one_at_a_time_and_again_in_each_run(make_eval, server):
    app = "def answer(question): return ask(f'{PROMPT} {search()} {question}')"
    with World("stale") as world:
        shop = make_eval(app=world.client + app, count=6)
        first = shop.run()
        assert (first["calls"]["outside"], world.calls) == ({world.name: 12}, 12)
        assert any("one call at a time" in note for note in first["notes"])
        assert (shop.run()["sent"], world.calls) == ([], 24)
        world.text = "fresh"
        result = shop.run()
    assert prompts_sent(result) == {"old": 6, "new": 6}
    assert any("baseline has not changed" in note for note in result["notes"])


def test_a_baseline_that_used_only_its_model_does_not_run_again(make_eval):
    shop = make_eval(count=4)
    shop.run()
    for prompt, ran in [("newer", 4), ("new", 0)]:
        write(shop.root, {"shop/prompt.txt": prompt})
        result = shop.run()
        calls = result["calls"]
        assert (calls["ran"], calls["requests_paid"], calls["requests_replayed"]) == (ran, ran, 0)
    assert [arm["median_seconds"] for arm in result["arms"].values()] != [None, None]
    write(shop.root, {"shop/prompt.txt": "newer"})
    assert [arm["median_seconds"] for arm in shop.run()["arms"].values()] == [None, None]


@pytest.mark.parametrize(("start", "made"), [("", 4), ("os.system(':'); ", 8)])
def test_an_unobserved_arm_is_reused_only_if_it_cannot_see_the_world(make_eval, start, made):
    app = f"def answer(question): {start}return question * len(PROMPT)"
    shop = make_eval(app=app, count=4, plan=[("openai/", "local/")])
    shop.run()
    write(shop.root, {"shop/prompt.txt": "newer"})
    result = shop.run()
    assert result["calls"]["made"] == made
    assert [name for name, has in result["proofs"].items() if has] == [UNDISTURBED]


ONE_AGENT = """
history = []
def answer(question):
    history[:] = [question]
    history.append(ask(f"{PROMPT} {question}"))
    return history[1]
"""
SMALL_POOL = """
import threading
pool = threading.Semaphore(2)
def answer(question):
    if not pool.acquire(blocking=False):
        raise RuntimeError("pool exhausted")
    try:
        return ask(f"{PROMPT} {question}")
    finally:
        pool.release()
"""
SHEDS_LOAD = SMALL_POOL.replace('raise RuntimeError("pool exhausted")', 'return "busy"')


@pytest.mark.parametrize("app", [ONE_AGENT, SMALL_POOL, SHEDS_LOAD], ids=["agent", "pool", "busy"])
def test_calls_that_disturb_each_other_are_redone_with_fewer_at_once(make_eval, server, app):
    server.respond = slowly
    shop = make_eval(app=app)
    result = shop.run(expect=0)
    assert (scores(result), len(result["sent"])) == ([10, 20], 40)
    assert "disturb each other" in result["said"]
    write(shop.root, {"shop/prompt.txt": "newer"})
    again = shop.run(expect=0)
    assert scores(again) == [10, 20]
    assert any("one call at a time" in note for note in again["notes"])


def test_a_fallback_that_asks_the_model_something_else_is_a_disturbance(make_eval, server):
    app = SHEDS_LOAD.replace('"busy"', 'ask(f"old {question}")')
    server.respond = slowly
    result = make_eval(app=app, count=12).run()
    assert (scores(result), "asked its model something else" in result["said"]) == ([6, 12], True)


def test_a_prompt_that_is_chosen_at_random_is_no_fallback(make_eval, server):
    app = """
    import random
    def answer(question): return ask(f"{PROMPT} {random.choice(['Hi', 'Hello'])} {question}")
    """
    result = make_eval(app=app, count=12).run()
    assert (len(result["sent"]), "disturb each other" in result["said"]) == (24, False)


def test_rows_that_depend_on_earlier_rows_get_no_verdict(make_eval):
    app = """
    earlier = []
    def answer(question):
        earlier.append(question)
        return ask(f"{PROMPT} {' '.join(earlier[-2:])}")
    """
    shop = make_eval(app=app)
    for _ in range(2):
        assert "depend on the rows before them" in doubt(shop.run(expect=3))


RANDOM_AGENT = """
import random, time
now = {}
def answer(question):
    now["question"] = question
    time.sleep(0.02)
    return ask(f"{PROMPT} {random.random()} {now['question']}")
"""
RANDOM_CONVERSATION = """
import random
earlier = []
def answer(question):
    earlier.append(question)
    return ask(f"{PROMPT} {random.random()} {' '.join(earlier)}")
"""


def with_long_questions(shop):
    write(shop.folder, {"cases.csv": re.sub(r",(q\d+)", r",Tell me \1", cases(range(10, 30)))})
    return shop


def test_a_prompt_that_varies_does_not_hide_a_shared_agent(make_eval):
    result = with_long_questions(make_eval(app=RANDOM_AGENT)).run(expect=0)
    assert scores(result) == [10, 20]
    assert result["said"].count("disturb each other.") == 1


def test_a_prompt_that_varies_does_not_hide_a_growing_conversation(make_eval):
    shop = with_long_questions(make_eval(app=RANDOM_CONVERSATION))
    assert "depend on the rows before them" in doubt(shop.run(expect=3))


@pytest.mark.parametrize(("shown", "code"), [("earlier[-1:]", 3), ("nearest(question)", 0)])
def test_rows_that_cannot_be_called_again_are_searched_for_earlier_cases(make_eval, shown, code):
    app = f"""
    earlier = []
    nearest = lambda question: f"Tell me q{{10 + (int(question[9:]) + 3) % 20}}"
    def answer(question):
        os.system(":")
        reply = ask(f"{{PROMPT}} {{{shown}}} {{question}}")
        earlier.append(question)
        return reply
    """
    result = with_long_questions(make_eval(app=app)).run(expect=code)
    assert ("depend on the rows before them" in str(result["comparisons"])) == bool(code)


@pytest.mark.parametrize(
    ("old", "new", "sent"),
    [
        ("Open from 9:00 to 17:00", "Open from 9:00 to 18:00", "PROMPT"),
        ("Say it in one word. Be brief.", "Say it in one word.", "PROMPT"),
        ("Say it in {a} word at most", "Say it in {b} word at most", "PROMPT.format(a=1, b=2)"),
    ],
    ids=["a time", "a removal", "a placeholder"],
)
def test_an_edit_is_found_in_requests_that_also_hold_a_clock(make_eval, old, new, sent):
    app = (
        f"import time\ndef answer(question): return ask(f'{{time.time()}} {{{sent}}} {{question}}')"
    )
    shop = make_eval(app=app, count=4, files={"shop/prompt.txt": old})
    commit(shop.root, {"shop/prompt.txt": old})
    write(shop.root, {"shop/prompt.txt": new})
    assert shop.run(expect=0)["proofs"]["the change reached the model"]


def test_a_setting_that_changes_steady_requests_has_reached_the_model(make_eval):
    app = "def answer(question): return ask(f'{len(PROMPT)} {question}')"
    shop = make_eval(app=app, count=6)
    write(shop.root, {"shop/prompt.txt": "longer"})
    assert shop.run(expect=0)["proofs"]["the change reached the model"]


def test_another_edit_that_adds_the_same_words_is_no_proof(make_eval):
    app = """
    POLICY = Path(__file__).with_name("policy.txt").read_text()
    def answer(question): return ask(f"{POLICY} {question}")
    """
    shop = make_eval(app=app, plan=[NO_WORSE], files={"shop/policy.txt": "Be kind."})
    write(shop.root, {"shop/policy.txt": "Be kind to new buyers."})
    assert "Nothing shows that candidate uses its change" in doubt(shop.run(expect=3))


def test_an_app_that_remembers_its_answers_raises_no_alarm(make_eval, server):
    app = "import functools\n@functools.cache\ndef answer(question): return ask(PROMPT + question)"
    server.respond = slowly
    shop = make_eval(app=app, count=3, plan=[("  act_at", "  repeats: 3\n  act_at")])
    assert "disturb" not in shop.run()["said"]


def test_an_app_that_times_itself_raises_no_alarm_and_feels_the_time_under_replay(
    make_eval, server
):
    app = """
    import time
    def answer(question):
        start = time.time()
        return {"text": ask(f"{PROMPT} {question}"), "latency": round(time.time() - start, 1)}
    """
    server.respond = lambda request: Reply(new_is_better(request), delay=0.2)
    shop = make_eval(app=app, count=4, plan=[("output ==", "output.text ==")])
    assert "disturb" not in shop.run()["said"]
    gate = "  also: [{name: wait, value: mean(output.latency), at_most: 9}]\n  act_at"
    shop.replan(("  act_at", gate))
    write(shop.root, {"shop/client.py": CLIENT + "# More"})
    result = shop.run()
    assert (result["sent"], result["calls"]["ran"]) == ([], 4)
    arms = result["arms"].values()
    assert all(arm["numbers"]["wait"]["value"] >= 0.15 for arm in arms)


def test_a_prompt_that_holds_a_set_and_the_apps_path_is_not_paid_for_again(make_eval):
    app = "def answer(question): return ask(f'{PROMPT} {set(\"abcdefgh\")} {__file__} {question}')"
    shop = make_eval(app=app, count=2)
    assert len(shop.run()["sent"]) == 4
    commit(shop.root, {"README.md": "More", "shop/prompt.txt": "old"})
    write(shop.root, {"shop/prompt.txt": "new", "README.md": "Still more"})
    assert shop.run()["sent"] == []


PLANS = "ask(f'{PROMPT} plan {question}')"


@pytest.mark.parametrize(
    ("first_step", "ending"), [("pass", "''"), (PLANS, "''"), (PLANS, "uuid.uuid4().hex")]
)
def test_a_file_that_both_arms_write_is_named(make_eval, server, outside, first_step, ending):
    server.respond = lambda request: f"The reply to {request.text}"
    app = f"""
    import uuid
    def answer(question):
        {first_step}
        kept = Path({str(outside)!r}) / question
        if not kept.exists():
            kept.write_text(ask(f"{{PROMPT}} {{question}}"))
        return kept.read_text() + {ending}
    """
    assert str(outside) in doubt(make_eval(app=app, count=4).run("--concurrency", 1, expect=3))


@pytest.mark.parametrize("caches", [True, False])
def test_a_log_that_every_row_writes_neither_hides_a_cache_nor_is_one(make_eval, outside, caches):
    app = f"""
    def answer(question):
        log, kept = (Path({str(outside)!r}) / name for name in ("asked.txt", question))
        with log.open("a+") as file:
            file.write(question)
        {PLANS}
        if not {caches}:
            return ask(f"{{PROMPT}} {{question}}") if PROMPT == "old" else "a" + question[1:]
        if not kept.exists():
            kept.write_text(ask(f"{{PROMPT}} {{question}}"))
        return kept.read_text()
    """
    result = make_eval(app=app, count=4).run()
    assert ("share state through" in str(result["doubts"])) == caches


@pytest.mark.parametrize(
    "varying",
    [
        "datetime.now().isoformat()",
        "datetime.now().strftime('%A %H%M%S')",
        "random.choice('ab')",
        "random.random() < 0.15",
        "seeded.random()",
        "uuid.uuid4()",
        "log.execute('INSERT INTO calls VALUES (1)').rowcount",
    ],
)
def test_an_app_that_varies_by_itself_or_logs_raises_no_alarm(make_eval, outside, varying):
    app = f"""
    import random, sqlite3, uuid
    from datetime import datetime
    seeded = random.Random(7)
    def answer(question):
        log = sqlite3.connect({str(outside / "usage.db")!r}, timeout=30, isolation_level=None)
        if "log" in {varying!r}:
            log.execute("CREATE TABLE IF NOT EXISTS calls (n)")
        return ask(f"{{PROMPT}} {{{varying}}} {{question}}")
    """
    result = make_eval(app=app).run(expect=0)
    assert (scores(result), verdict(result), len(result["sent"])) == ([10, 20], "better", 40)
    assert "disturb" not in result["said"]


def test_time_that_gates_is_measured_live_warm_and_with_no_queue(make_eval, server):
    app = """
    import functools, time
    load = functools.cache(lambda: time.sleep(1.5))
    def answer(question):
        load()
        return ask(f"{PROMPT} {question}")
    """
    gate = "  also: [{name: slow, value: mean(late), at_most: 5}]\n  act_at"
    plan = [("  act_at", gate), ("  columns:", "  columns:\n    late: seconds * 2")]
    shop = make_eval(app=app, count=4, plan=plan)
    assert len(shop.run()["sent"]) == 8
    assert server.peak_concurrency == 1
    assert max(stored_table(shop.folder).column("candidate", "seconds")) < 1.5
    write(shop.root, {"shop/prompt.txt": "newer"})
    assert prompts_sent(shop.run()) == {"old": 4, "newer": 4}


def test_a_timed_run_goes_on_if_the_case_that_warms_it_up_fails(make_eval):
    app = "def answer(question): return 1 / 0 if question == 'q0' else ask(f'{PROMPT} {question}')"
    gate = "  also: [{name: slow, value: mean(seconds), at_most: 5}]\n  act_at"
    result = make_eval(app=app, count=4, plan=[("  act_at", gate)]).run()
    assert [arm["errors"] for arm in result["arms"].values()] == [1, 1]


def test_an_arm_that_hides_an_error_and_never_asks_is_shown_with_its_log(make_eval):
    app = """
    def answer(question):
        try:
            return ask(f"{PROMPT.format()} {question}")
        except KeyError as error:
            print("no value for", error)
            return ""
    """
    shop = make_eval(app=app, count=4)
    write(shop.root, {"shop/prompt.txt": "new {tone}"})
    assert "no value for 'tone'" in shop.command("--check", expect=2).stderr
    said = doubt(shop.run(expect=3))
    assert f"never asked `openai/{MODEL}`" in said
    assert "no value for 'tone'" in said


@pytest.mark.parametrize(
    ("first_step", "handler"), [("pass", "pass"), ("ask(question)", "print(repr(error))")]
)
def test_an_arm_that_gains_by_an_error_that_it_hides_gets_no_verdict(
    make_eval, first_step, handler
):
    app = f"""
    def answer(question):
        {first_step}
        try:
            return ask((PROMPT.format() if int(question[1:]) % 2 else PROMPT) + " " + question)
        except KeyError as error:
            {handler}
    """
    shop = make_eval(app=app, plan=[("output == case.answer", 'output != "wrong"')])
    write(shop.root, {"shop/prompt.txt": "new {tone}"})
    result = shop.run(expect=3)
    assert "left out a model request that baseline made, on 10 rows" in doubt(result)
    assert ("KeyError('tone')" in doubt(result)) == (handler != "pass")
    assert "Fairness checks: 2 of 3. In doubt: each arm asked" in shop.command().stdout
    for file in shop.folder.glob(".scaffold/traces.sqlite*"):
        file.unlink()
    assert "left out a model request" in doubt(shop.run(expect=3))


def test_a_new_rule_that_wins_by_sparing_the_model_ships_once_the_plan_says_so(make_eval):
    shop = make_eval()
    app = (shop.root / "shop/app.py").read_text()
    rule = "if int(question[1:]) % 2: return 'a' + question[1:]\n    return ask"
    write(shop.root, {"shop/app.py": app.replace("return ask", rule)})
    assert "waive `skipped-model`" in doubt(shop.run(expect=3))
    shop.replan(
        ("credentials:", "ignore: {skipped-model: Odd questions have a rule.}\ncredentials:")
    )
    result = shop.run(expect=0)
    assert (verdict(result), result["sent"]) == ("better", [])
    assert any("Odd questions have a rule." in note for note in result["notes"])


def test_rows_that_hide_an_error_cannot_be_the_ties_that_show_no_worse(make_eval):
    shop = make_eval(plan=[NO_WORSE])
    app = (shop.root / "shop/app.py").read_text()
    rule = "if question != 'q0': return 'a' + question[1:]\n    return ask"
    write(shop.root, {"shop/app.py": app.replace("return ask", rule)})
    assert "waive `skipped-model`" in doubt(shop.run(expect=3))


def test_a_rule_that_spares_the_model_and_gains_nothing_raises_no_alarm(make_eval):
    shop = make_eval()
    app = (shop.root / "shop/app.py").read_text()
    rule = "if int(question[1:]) % 2 == 0: return 'a' + question[1:]\n    return ask"
    write(shop.root, {"shop/app.py": app.replace("return ask", rule)})
    assert verdict(shop.run(expect=0)) == "better"


def test_a_cache_that_answers_most_rows_cannot_show_no_worse(make_eval):
    app = """
    def answer(question):
        kept = Path("local") / question
        return kept.read_text() if kept.exists() else ask(f"{PROMPT} {question}")
    """
    shop = make_eval(app=app, plan=[NO_WORSE])
    write(shop.root, {f"local/q{n}": f"a{n}" for n in range(19)})
    assert "19 of 20 cases without asking" in doubt(shop.run(expect=3))


@pytest.mark.parametrize(("dies_if", "errors"), [("PROMPT == 'new'", [0, 4]), ("True", [0, 0])])
def test_a_thread_that_dies_is_an_error_unless_it_does_in_every_arm(make_eval, dies_if, errors):
    app = f"""
    import threading
    def answer(question):
        thread = threading.Thread(target=lambda: 1 / (not {dies_if}))
        thread.start(), thread.join()
        return ask(f"{{PROMPT}} {{question}}")
    """
    result = make_eval(app=app, count=4).run()
    assert [arm["errors"] for arm in result["arms"].values()] == errors


def test_a_change_that_reaches_no_request_gets_no_verdict(make_eval):
    app = """
    import time
    def answer(question): return ask(f"new {time.time()} {os.getcwd()} {question}")
    """
    assert "never reached the model" in doubt(make_eval(app=app, count=8).run(expect=3))


def test_arms_that_get_their_prompt_from_one_place_get_no_verdict(make_eval):
    with World(PASSAGE) as registry:
        app = registry.client + "def answer(question): return ask(f'{search()} {question}')"
        shop = make_eval(app=app, count=4)
        write(shop.root, {"shop/prompt.txt": PASSAGE})
        assert "never reached the model" in doubt(shop.run(expect=3))


def test_no_worse_needs_evidence_that_an_unobserved_app_read_its_prompt(make_eval):
    plan = [("openai/", "local/"), NO_WORSE]
    shop = make_eval(
        plan=plan,
        files={"shop/app.py": "def answer(question): return 'a' + question[1:]"},
    )
    assert "never opened `shop/prompt.txt`" in doubt(shop.run(expect=3))


def test_the_preflight_calls_the_baseline_for_free(make_eval, server):
    shop = make_eval(
        plan=[("  baseline: main", "  baseline: main\n  adapter: adapter:call")],
        files={"evals/shop/adapter.py": "def call(entry, question): return entry(question)"},
    )
    assert "first model request, which was not sent" in shop.command("--check", expect=0).stdout
    app = (shop.root / "shop/app.py").read_text().replace("(question):", "(question, tone):")
    write(shop.root, {"shop/app.py": app})
    write(shop.folder, {"adapter.py": "def call(entry, question): return entry(question, 'warm')"})
    assert "failed at the baseline: it cannot be called" in shop.command("--check", expect=2).stderr
    assert len(server.requests) == 2


class World(socketserver.ThreadingTCPServer):
    """A service behind the app, such as a search index, which answers with `text`."""

    request_queue_size = 128

    def __init__(self, text):
        super().__init__(("127.0.0.1", 0), lambda link, *_: link.sendall(self.say().encode()))
        self.text, self.calls, self.name = text, 0, "{}:{}".format(*self.server_address)
        connect = f"socket.create_connection({self.server_address})"
        self.client = f"import socket\ndef search(): return {connect}.recv(999).decode()\n"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def say(self):
        self.calls += 1
        return self.text

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def test_a_step_that_is_asked_once_beside_a_prompt_that_varies_raises_no_alarm(make_eval, server):
    app = """
    import functools, random
    guide = functools.cache(lambda: ask(f"guide {random.random()} q99"))
    def answer(question): return ask(f"{PROMPT} {guide()} {random.random()} {question}")
    """
    server.respond = slowly
    result = make_eval(app=app, count=8).run(expect=0)
    assert (scores(result), len(result["sent"])) == ([4, 8], 18)
