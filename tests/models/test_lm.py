from importlib.util import find_spec

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.models.lm import build_lm
from support.server import ModelServer, Reply


@pytest.mark.parametrize(
    ("model", "variable", "options", "path"),
    [
        ("openai/judge-1", "OPENAI_BASE_URL", {}, "/v1/chat/completions"),
        ("openai/judge-1", "OPENAI_BASE_URL", {"model_type": "responses"}, "/v1/responses"),
        ("hosted_vllm/judge-1", "HOSTED_VLLM_API_BASE", {}, "/v1/chat/completions"),
        ("anthropic/claude-haiku-4-5", "ANTHROPIC_API_BASE", {}, "/v1/messages"),
    ],
)
def test_a_private_server_needs_no_key_and_is_asked_every_time(model, variable, options, path):
    with ModelServer() as server:
        lm = build_lm(model, {**options, "cache": True}, environment={variable: server.url})
        assert lm("Hello") == lm("Hello")
    assert [request.path for request in server.requests] == [path, path]


@pytest.mark.parametrize("ending", ["", "/", "/v1"])
@pytest.mark.parametrize("named", [None, "ANTHROPIC_BASE_URL"])
def test_anthropics_address_may_be_written_as_its_sdk_expects(ending, named):
    with ModelServer() as server:
        environment = {"ANTHROPIC_BASE_URL": server.root + ending}
        build_lm("anthropic/claude-haiku-4-5", {}, named, environment=environment)("Hello")
    assert [request.path for request in server.requests] == ["/v1/messages"]


def test_a_failed_request_is_not_retried_behind_the_budgets_back():
    with ModelServer(lambda request: Reply(status=500)) as server:
        lm = build_lm("openai/judge-1", {}, "URL", environment={"URL": server.url})
        with pytest.raises(Exception, match="judge-1"):
            lm("Hello")
    assert len(server.requests) == 1


@pytest.mark.skipif(find_spec("litellm") is not None, reason="LiteLLM is installed")
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("mistral/mistral-large-2411", {}),
        ("openai/judge-1", {"extra_headers": {"a": "b"}}),
        ("openai/judge-1", {"temprature": 0}),
    ],
)
def test_what_needs_litellm_is_refused_when_the_model_is_built(model, options):
    with pytest.raises(ScaffoldError, match=r"dspy\[litellm\]"):
        build_lm(model, options, environment={"OPENAI_API_KEY": "test-key"})


def test_a_missing_key_and_a_bad_option_are_named():
    with pytest.raises(ScaffoldError, match="ANTHROPIC_API_KEY is not set"):
        build_lm("anthropic/claude-haiku-4-5", {}, environment={})
    with pytest.raises(ScaffoldError, match="max_tokens >= 16000"):
        build_lm("openai/gpt-5", {"max_tokens": 9}, environment={"OPENAI_API_KEY": "test-key"})


@pytest.mark.parametrize("address", ["localhost:8000/v1", "models.test", "http://", "ftp://x"])
@pytest.mark.parametrize(("variable", "named"), [("MINE", "MINE"), ("OPENAI_BASE_URL", None)])
def test_an_address_with_no_scheme_is_refused_by_its_variables_name(address, variable, named):
    with pytest.raises(ScaffoldError, match=f"^{variable} holds an address that does not begin"):
        build_lm("openai/judge-1", {}, named, environment={variable: address})
