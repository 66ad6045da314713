import json

import dspy
import pytest

from scaffolder.models.judge_client import JudgeClient
from scaffolder.models.judge_reply import (
    PASS_OR_FAIL,
    CutReplyError,
    RejectedRequestError,
    UnreadableReplyError,
)
from scaffolder.models.lm import build_lm
from support.judged_project import fair, verdict
from support.server import ModelServer, Reply

PASS = json.dumps({"reason": "Why.", "passed": True})
WIRES = [
    ("openai/judge-1", {}),
    ("openai/judge-1", {"model_type": "responses"}),
    ("hosted_vllm/judge-1", {}),
    ("anthropic/claude-haiku-4-5", {}),
]


@pytest.fixture
def server():
    with ModelServer(fair, key="judge-key-7c1d9e") as server:
        yield server


def asking(server, model="openai/judge-1", **options):
    environment = {"URL": server.url, "KEY": server.key}
    client = JudgeClient(build_lm(model, options, "URL", "KEY", environment=environment))
    return lambda: client.ask("Is it polite?", PASS_OR_FAIL)


def has_schema(request):
    return b'"json_schema"' in request.raw


@pytest.mark.parametrize(("model", "options"), WIRES)
@pytest.mark.parametrize("reply", [PASS, verdict(True, "Why.")])
def test_a_schema_is_sent_and_a_server_may_ignore_it(server, model, options, reply):
    server.respond = lambda request: reply
    assert asking(server, model, **options)() == (True, "Why.")
    assert [has_schema(request) for request in server.requests] == [True]


@pytest.mark.parametrize(
    ("status", "said"), [(400, "Bad input"), (422, "Extra field"), (500, "No response_format here")]
)
def test_a_server_that_refuses_the_schema_is_not_sent_it_again(server, status, said):
    server.respond = lambda request: Reply(said, status) if has_schema(request) else PASS
    ask = asking(server)
    assert ask() == ask() == (True, "Why.")
    assert [has_schema(request) for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("status", "error"), [(400, RejectedRequestError), (500, dspy.LMServerError)]
)
def test_another_fault_does_not_cost_later_calls_their_schema(server, status, error):
    server.respond = lambda request: Reply("Not this one", status)
    ask = asking(server)
    with pytest.raises(error, match="Not this one"):
        ask()
    server.respond = lambda request: PASS
    assert ask() == (True, "Why.")
    assert has_schema(server.requests[-1])


def test_the_plan_may_turn_the_schema_off(server):
    server.respond = lambda request: PASS
    assert asking(server, response_format=None)() == (True, "Why.")
    assert "response_format" not in server.requests[0].body


def test_a_provider_with_no_schemas_gives_a_verdict(server):
    server.respond = lambda request: PASS
    assert asking(server, "deepseek/deepseek-chat")() == (True, "Why.")


@pytest.mark.parametrize(
    ("options", "cap"), [({"max_tokens": 50}, "cap of 50 tokens"), ({}, "after 5 tokens")]
)
def test_a_cut_reply_is_no_verdict_and_names_the_cap(server, options, cap):
    server.respond = lambda request: Reply(PASS, finish="length")
    with pytest.raises(CutReplyError, match=cap):
        asking(server, **options)()


def test_a_filtered_reply_is_no_verdict(server):
    server.respond = lambda request: Reply(PASS, finish="content_filter")
    with pytest.raises(UnreadableReplyError):
        asking(server)()
