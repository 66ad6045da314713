import json

import pytest

CRASHES = """
import time

def answer(question):
    reply = ask(f"{PROMPT} {question}")
    if question == "q1":
        os._exit(9)
    time.sleep(0.4)
    return reply
"""


@pytest.mark.parametrize("cap", [12, 14])
def test_calls_repeated_after_a_crash_stay_within_the_cap(make_eval, server, cap):
    shop = make_eval(app=CRASHES, count=6)
    done = shop.command("--max-calls", cap, "--json")
    assert f"the cap of {cap} calls is reached" in done.stdout + done.stderr
    assert 0 < len(server.requests) <= json.loads(done.stdout)["calls"]["made"] == cap
    assert [arm["errors"] for arm in shop.run()["arms"].values()] == [1, 1]


def test_calls_repeated_after_a_crash_stay_within_the_cap_on_cost(make_eval, server):
    app = """
    import time

    def answer(question):
        reply = ask(f"{PROMPT} {question}")
        time.sleep(0.4)
        if question == "q3":
            os._exit(9)
        time.sleep(0.4)
        return reply
    """
    one_request = 10 * 0.15e-6 + 5 * 0.6e-6
    shop = make_eval(app=app, count=6)
    done = shop.command("--max-cost", f"{13.5 * one_request:.8f}")
    assert 0 < len(server.requests) <= 13
    assert "another call could pass the cap" in done.stderr
