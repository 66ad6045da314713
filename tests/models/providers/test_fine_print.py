"""What the providers' fields mean, where their types alone do not say. Prices are by hand."""

import pytest

from models.providers.samples import CHAT_USAGE, USAGE, exchange, facts
from models.providers.sdks import accumulated, sdk
from scaffolder.models.prices import cost, why_unpriced
from scaffolder.models.steps import read_steps

OPUS = "claude-opus-4-8"
SAID = [{"message": {"content": "Yes."}}]
REFUND = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"}
SEARCH = {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": "rules"}}


def test_what_a_compaction_retains_is_not_called_or_billed_again():
    first = {"object": "response", "output": [SEARCH, REFUND], "usage": USAGE}
    history = [SEARCH, REFUND, {"type": "function_call_output", "call_id": "a", "output": "done"}]
    kept = [*history, {"type": "compaction", "id": "c", "encrypted_content": "x"}]
    compacted = {"object": "response.compaction", "output": kept, "usage": USAGE}
    exchanges = [
        exchange({"input": "Refund me."}, first, "/v1/responses"),
        exchange({"input": history}, compacted, "/v1/responses/compact"),
    ]
    steps = read_steps(exchanges)
    calls = [(call.name, call.result) for step in steps for call in step.tool_calls]
    assert calls == [("web_search", None), ("refund", "done")]
    assert all(step.is_read for step in steps)
    assert [facts(each).web_searches for each in exchanges] == [1, 0]
    assert facts(exchanges[1]).input_tokens == 1000


def claude_stream(at_start, at_end):
    message = {"id": "m", "type": "message", "role": "assistant", "model": OPUS, "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": at_start}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": at_end},
        {"type": "message_stop"},
    ]


def inputs(fresh, read, written):
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return {**dict(zip(names, (fresh, read, written), strict=True)), "output_tokens": 100}


@pytest.mark.parametrize("at_start", [(10, 5000, 0), (10, 0, 5000), (5010, 0, 0)])
@pytest.mark.parametrize("at_end", [(10, 5000, 0), (10, 0, 5000), (5010, 0, 0), (0, 5010, 0)])
def test_a_streams_last_counts_replace_its_first_as_in_the_sdk(at_start, at_end):
    """They differ after a fallback, whose model has another cache."""
    events = claude_stream(inputs(*at_start), inputs(*at_end))
    whole, streamed = (
        facts(exchange({}, x, "/v1/messages")) for x in (accumulated(events), events)
    )
    assert streamed == whole
    assert streamed.input_tokens == 5010


def test_a_proxys_zeros_at_a_streams_end_replace_nothing():
    events = claude_stream(inputs(10, 5000, 0), inputs(0, 0, 0))
    request = facts(exchange({}, events, "/v1/messages"))
    assert (request.input_tokens, request.cache_read_tokens) == (5010, 5000)


@pytest.mark.parametrize(("served", "dollars"), [(None, 0.015), ("standard", 0.0075)])
def test_the_speed_asked_for_holds_unless_the_response_states_another(served, dollars):
    usage = {**USAGE, "service_tier": "standard", "speed": served}
    reply = {"model": OPUS, "content": [], "usage": usage}
    request = facts(exchange({"model": OPUS, "speed": "fast"}, reply, "/v1/messages"))
    assert cost([request]) == pytest.approx(dollars)


@pytest.mark.parametrize(
    "asked",
    [
        {"model": "gpt-4o-mini-search-preview"},
        {"model": "gpt-5-search-api"},
        {"model": "gpt-5", "web_search_options": {}},
    ],
)
def test_a_chat_that_searches_does_not_cost_its_tokens_alone(asked):
    reply = {"model": asked["model"], "choices": SAID, "usage": CHAT_USAGE}
    request = facts(exchange(asked, reply))
    assert cost([request]) is None
    assert "web_search" in why_unpriced(request)


def test_a_chat_that_counts_its_searches_has_a_cost():
    usage = {**CHAT_USAGE, "server_tool_use": {"web_search_requests": 2}}
    reply = {"model": "gpt-5", "choices": SAID, "usage": usage}
    request = facts(exchange({"model": "gpt-5", "web_search_options": {}}, reply))
    assert cost([request]) == pytest.approx(0.00225 + 0.02)


@pytest.mark.parametrize(
    ("model", "region", "dollars"),
    [
        ("gpt-5.4", "global", 0.004),
        ("gpt-5.4", "eu", 0.0044),
        ("gpt-5.4", "us", 0.0044),
        ("gpt-5.4", "jp", None),
        ("gpt-4o", "eu", 0.0035),
    ],
)
def test_openais_regions_add_their_surcharge(model, region, dollars):
    client = sdk("openai").OpenAI(api_key="unused", data_residency=region)
    url = f"{client.base_url}chat/completions"
    reply = {"model": model, "choices": SAID, "usage": CHAT_USAGE}
    assert cost([facts(exchange({"model": model}, reply, url=url))]) == pytest.approx(dollars)


def test_an_unknown_api_in_one_of_openais_regions_is_not_free():
    url = "https://eu.api.openai.com/v1/threads/runs"
    request = facts(exchange({"model": None, "assistant_id": "a"}, {"id": "run"}, url=url))
    assert (request.task, cost([request])) == ("unknown", None)


def grounded(*groundings):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
    said = {"content": {"parts": [{"text": "Yes."}]}, "finishReason": "STOP"}
    events = [
        {"candidates": [{**said, "groundingMetadata": each}], "usageMetadata": usage}
        for each in groundings
    ]
    return exchange({}, events, "/v1beta/models/gemini-2.5-flash:streamGenerateContent")


def test_geminis_search_is_in_the_trace_whichever_event_names_its_queries():
    chunks = {"groundingChunks": [{"web": {"title": "Rules"}}]}
    asked = grounded({"webSearchQueries": ["rules"]}, chunks)
    [step] = read_steps([asked])
    assert [call.name for call in step.tool_calls] == ["google_search"]
    assert cost([facts(asked)]) == pytest.approx(0.00055 + 0.035)


def test_geminis_grounding_in_maps_does_not_cost_its_tokens_alone():
    asked = grounded({"groundingChunks": [{"maps": {"title": "A cafe"}}]})
    [step] = read_steps([asked])
    assert [call.name for call in step.tool_calls] == ["google_maps"]
    assert cost([facts(asked)]) is None
