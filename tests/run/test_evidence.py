"""What was seen under some conditions vouches for a row only under the same ones."""

import pytest

from scaffolder.models.exchange import Response
from scaffolder.run.exchanges.scripts import script_of
from scaffolder.store.effects import Effect, Effects
from support.evals import cases, new_is_better, prompts_sent
from support.repos import commit, write
from support.server import ModelServer, Reply

TIME_GATE = "  also: [{name: slow, value: mean(seconds), at_most: 60}]\n"


def scores(result):
    return [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()]


@pytest.mark.parametrize(
    ("then", "now", "is_in_time"),
    [(60, 60, True), (60, 90, True), (60, None, True), (60, 1, False), (None, 60, False)],
)
def test_a_recording_is_known_to_meet_only_a_timeout_as_long_as_its_own(then, now, is_in_time):
    recorded = Response(200, body=b"{}", seconds=2, timeout=then)
    assert script_of(recorded, now).is_in_time == is_in_time


def test_a_request_that_was_refused_takes_no_other_effect_with_it(tmp_path):
    refund, mail = Effect("POST /refunds", b"1"), Effect("POST /mail", b"2")
    effects = Effects(tmp_path)
    for row, effect in [("one", refund), ("one", mail), ("other", mail)]:
        effects.begin(row, effect)
    effects.withdraw("one", mail.key)
    later = Effects(tmp_path)
    assert (later.of("one"), later.of("other")) == ([refund], [mail])


def test_times_from_different_runs_are_not_compared(make_eval):
    shop = make_eval(count=2, plan=[("  act_at", f"{TIME_GATE}  act_at")])
    for prompt in ("new", "newer", "new"):
        write(shop.root, {"shop/prompt.txt": prompt})
        assert prompts_sent(shop.run()) == {"old": 2, prompt: 2}


def test_a_check_of_few_calls_at_once_does_not_vouch_for_many(make_eval, server):
    app = """
    import threading
    pool = threading.Semaphore(4)
    def answer(question):
        if not pool.acquire(blocking=False):
            return "busy"
        try:
            return ask(f"{PROMPT} {question}")
        finally:
            pool.release()
    """
    server.respond = lambda request: Reply(new_is_better(request), delay=0.1)
    shop = make_eval(app=app, count=6)
    assert scores(shop.run("--concurrency", 4)) == [3, 6]
    write(shop.folder, {"cases.csv": cases(range(20))})
    assert scores(shop.run("--concurrency", 32)) == [10, 20]


def test_a_random_reference_in_a_scored_output_is_no_disturbance(make_eval, server):
    app = """
    import uuid
    def answer(question):
        return {"text": ask(f"{PROMPT} {question}"), "reference": uuid.uuid4().hex}
    """
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    columns = "output.text == case.answer\n    reference: output.reference"
    shop = make_eval(app=app, count=8, plan=[("output == case.answer", columns)])
    result = shop.run("--concurrency", 8)
    assert (scores(result), "disturb each other" in result["said"]) == ([4, 8], False)


def test_an_arm_that_asks_a_tool_for_something_else_is_not_unchanged(make_eval):
    app = """
    import urllib.request
    def answer(question):
        urllib.request.urlopen(os.environ["BANK"] + "/refunds", b'{"dollars": 5}').read()
        return ask(f"{PROMPT} {question}")
    """
    shop = make_eval(app=app, count=2)
    code = (shop.root / "shop/app.py").read_text().replace(": 5}", ": 500}")
    write(shop.root, {"shop/app.py": code, "shop/prompt.txt": "old"})
    with ModelServer() as bank:
        result = shop.run(env={"BANK": bank.root})
    assert sorted(each.body["dollars"] for each in bank.requests) == [5, 5, 500, 500]
    assert result["comparisons"]["candidate"]["verdict"] == "inside_noise"


@pytest.mark.parametrize(
    ("ending", "gate", "is_unchanged"),
    [("  # More", "", True), ("  # More", TIME_GATE, False), (" + ' '", "", False)],
    ids=["the same outputs", "time counts", "other outputs"],
)
def test_other_code_with_the_same_requests_is_unchanged_only_if_nothing_else_can_differ(
    make_eval, ending, gate, is_unchanged
):
    shop = make_eval(count=2, plan=[("  act_at", f"{gate}  act_at")])
    code = (shop.root / "shop/app.py").read_text().rstrip() + ending
    write(shop.root, {"shop/app.py": code, "shop/prompt.txt": "old"})
    assert (shop.run()["comparisons"]["candidate"]["verdict"] == "unchanged") == is_unchanged


def test_whether_an_edit_was_sent_is_asked_anew_of_other_cases(make_eval):
    app = "def answer(question): return ask(f'{PROMPT if question > \"q1\" else 0} {question}')"
    shop = make_eval(app=app)
    for count, is_reached in [(2, False), (4, True), (2, False)]:
        write(shop.folder, {"cases.csv": cases(range(count))})
        assert shop.run()["proofs"]["the change reached the model"] == is_reached


def test_a_number_that_turns_up_elsewhere_does_not_show_that_an_edit_was_sent(make_eval):
    app = "from shop.client import ask\ndef answer(question): return ask(f'build 5 {question}')"
    shop = make_eval(count=2)
    commit(shop.root, {"shop/app.py": app, "shop/prompt.txt": "Allow 5 days"})
    write(shop.root, {"shop/app.py": app.replace("5", "7"), "shop/prompt.txt": "Allow 7 days"})
    blockers = shop.run(expect=3)["comparisons"]["candidate"]["blockers"]
    assert "never reached the model" in " ".join(blockers)
