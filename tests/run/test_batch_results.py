"""Streams made from a batch's results, as the official SDKs read them, and a batch's limits."""

import json
import random

import httpx2
import pytest

from scaffolder.models.exchange import Exchange
from scaffolder.models.providers.reading import read_request, read_response
from scaffolder.run.batches.items import item_for
from scaffolder.run.batches.results import as_asked_for, as_response
from scaffolder.run.batches.waves import within_limits
from support import wire
from support.batch_server import checked
from support.server import Received, Reply

ASKED = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
REPLIES = [Reply("Grüß dich.\n\ndata: no event"), Reply(tool_calls=[("a", {"n": 1}), ("b", {})])]


def whole(path, reply):
    return wire.dialect(path)(Received(0, path, {}, b"", ASKED, ""), reply).whole()


def streaming(sdk, path, body):
    """Make a client that gets this result as a stream, and list the stream's events."""
    request = {"stream": True, "stream_options": {"include_usage": True}}
    response = as_asked_for(as_response(body), path, request)
    served = httpx2.Response(200, headers=response.headers, content=response.body)
    transport = httpx2.MockTransport(lambda _: served)
    client = sdk(api_key="key", http_client=httpx2.Client(transport=transport))
    lines = response.body.decode().splitlines()
    return client, [json.loads(x[6:]) for x in lines if x.startswith("data: {")]


@pytest.mark.parametrize("reply", REPLIES)
def test_a_chat_completion_streams(reply):
    from openai import OpenAI
    from openai.types.chat import ChatCompletionChunk

    body = whole("/chat/completions", reply)
    client, events = streaming(OpenAI, "/chat/completions", body)
    assert all(checked(ChatCompletionChunk, event) for event in events)
    with client.chat.completions.stream(**ASKED) as stream:
        final = stream.get_final_completion()
    message = final.choices[0].message
    calls = [(x.function.name, json.loads(x.function.arguments)) for x in message.tool_calls or ()]
    assert (message.content or "", calls) == (reply.text, list(reply.tool_calls))
    assert final.usage.total_tokens == 15


@pytest.mark.parametrize("reply", REPLIES)
def test_a_response_streams(reply):
    from openai import OpenAI
    from openai.types.responses import ResponseStreamEvent

    body = whole("/responses", reply)
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    body["usage"]["input_tokens_details"]["cache_write_tokens"] = 0
    thought = {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hm"}]}
    body["output"].insert(0, thought)
    client, events = streaming(OpenAI, "/responses", body)
    assert all(checked(ResponseStreamEvent, event) for event in events)
    with client.responses.stream(model="gpt-4o", input="Hi") as stream:
        seen = list(stream)
    assert "".join(x.delta for x in seen if x.type == "response.output_text.delta") == reply.text
    arguments = [x.snapshot for x in seen if x.type == "response.function_call_arguments.delta"]
    assert list(map(json.loads, arguments)) == [given for _, given in reply.tool_calls]


@pytest.mark.parametrize("reply", REPLIES)
def test_a_message_streams(reply):
    from anthropic import Anthropic
    from anthropic.types import RawMessageStreamEvent

    body = whole("/messages", reply)
    body["content"].insert(0, {"type": "thinking", "thinking": "Hm", "signature": "abc"})
    client, events = streaming(Anthropic, "/messages", body)
    assert all(checked(RawMessageStreamEvent, event) for event in events)
    with client.messages.stream(**ASKED, max_tokens=9) as stream:
        assert stream.get_final_message().model_dump(exclude_none=True) == body


@pytest.mark.parametrize("path", ["/chat/completions", "/responses", "/messages"])
def test_a_stream_has_the_usage_of_its_result(path):
    asked = ASKED | {"stream": True, "stream_options": {"include_usage": True}}
    exchange = Exchange(f"http://127.0.0.1/v1{path}", json.dumps(asked).encode())
    response = as_asked_for(as_response(whole(path, Reply("Hi"))), path, asked)
    read = read_response(read_request(exchange), exchange._replace(response=response))
    assert (read.is_complete, read.error, read.input_tokens, read.output_tokens) == (
        True,
        None,
        10,
        5,
    )


def item(url="https://api.openai.com/v1/chat/completions", **fields):
    exchange = Exchange(url, json.dumps(ASKED | fields).encode())
    return item_for(exchange, b"", read_request(exchange), "openai/gpt-4o")


@pytest.mark.parametrize(
    "odd",
    [
        {"service_tier": "priority"},
        {"background": True},
        {"model": "llama-3.3-70b"},
        {"url": "https://openrouter.ai/api/v1/chat/completions"},
        {"url": "https://shop.openai.azure.com/openai/v1/chat/completions"},
        {"url": "https://api.openai.com/v1/embeddings"},
    ],
)
def test_what_no_batch_takes_is_not_held(odd):
    assert item() is not None
    assert item(**odd) is None


def test_batches_keep_the_limits_on_count_and_size(monkeypatch):
    draw = random.Random(1)
    items = [item(prompt="x" * draw.choice([1, 1, 1, 900])) for _ in range(200)]
    monkeypatch.setattr(type(items[0].route.api), "most_requests", 7)
    monkeypatch.setattr(type(items[0].route.api), "most_bytes", 3000)
    batches = list(within_limits(items))
    assert [each for _, part, _ in batches for each in part] == items
    assert max(len(lines) for *_, lines in batches) == 7
    assert 2500 < max(len(b"\n".join(lines)) for *_, lines in batches) < 3000
