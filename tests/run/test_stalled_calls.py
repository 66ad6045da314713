"""Calls that do not end by themselves: what they cost, and why they did not end."""

import pytest

from support.server import Reply

STUBBORN = """
import time
def answer(question):
    while True:
        try:
            return ask(question)
        except OSError:
            time.sleep(0.3)
"""


def test_an_app_that_retries_an_unknown_model_for_ever_fails_the_preflight(make_eval, server):
    server.respond = lambda request: Reply(status=404, code="model_not_found")
    said = make_eval(app=STUBBORN).command("--check", expect=2).stderr
    assert "HTTP 404" in said
    assert "the app kept sending it" in said
    assert "check the model's id" in said


@pytest.mark.parametrize(("status", "fix"), [(401, "check the key"), (503, "--timeout")])
def test_a_timeout_names_the_failure_that_the_app_was_retrying(make_eval, server, status, fix):
    server.respond = lambda request: Reply(status=status)
    said = make_eval(app=STUBBORN).command("--check", "--timeout", 1, expect=2).stderr
    assert f"HTTP {status}" in said
    assert "no answer within 1 s" in said
    assert fix in said


@pytest.mark.parametrize("stall", ["await asyncio.sleep(500)", "time.sleep(500)", "os._exit(1)"])
def test_requests_made_before_a_call_stalls_or_crashes_are_in_the_cost(make_eval, stall):
    app = f"""
    import asyncio, time
    async def answer(question):
        text = await asyncio.to_thread(ask, f"{{PROMPT}} {{question}}")
        await asyncio.sleep(0.5)
        if (PROMPT, question) == ("new", "q1"):
            {stall}
        return text
    """
    result = make_eval(app=app, count=2).run("--timeout", 1.5)
    assert result["arms"]["candidate"]["errors"] == 1
    one_request = 10 * 0.15e-6 + 5 * 0.6e-6
    assert result["calls"]["cost"] == pytest.approx(len(result["sent"]) * one_request)
