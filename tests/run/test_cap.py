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
