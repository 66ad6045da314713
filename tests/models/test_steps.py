"""One conversation in every provider's format, whole and streamed, must read the same."""

import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.models.steps import read_steps
from scaffolder.store.responses import StoredResponse
from scaffolder.store.traces import TracedExchange

SYSTEM, QUESTION, ANSWER = "Be brief.", "Where are 7 and 8?", "7 left. 8 is here."
CALLS = [("a", {"id": 7}, "left"), ("b", {"id": 8}, "here")]
WORDS = ["7 left. ", "8 is here."]


def exchange(request, reply, **more):
    """A dict is a whole reply, a list a stream of events, and a pair a content type and a body."""
    if isinstance(reply, dict):
        reply = "application/json", json.dumps(reply).encode()
    elif isinstance(reply, list):
        reply = "text/event-stream", "".join(f"data: {json.dumps(x)}\n\n" for x in reply).encode()
    response = reply and StoredResponse(1.0, 0.25, None, 200, *reply)
    sent = TracedExchange(
        "http://model/", json.dumps(request).encode(), "m", "generation", b"", response
    )
    return sent._replace(**more)


def halves(arguments):
    text = json.dumps(arguments)
    return text[:4], text[4:]


def function(arguments):
    return {"name": "find", "arguments": json.dumps(arguments)}


OPENING = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
CHAT_CALLS = [{"id": id, "type": "function", "function": function(x)} for id, x, _ in CALLS]
CHAT_CALLED = {"role": "assistant", "content": None, "tool_calls": CHAT_CALLS}
CHAT_RESULTS = [{"role": "tool", "tool_call_id": id, "content": x} for id, _, x in CALLS[::-1]]
CHAT_REQUESTS = [{"messages": OPENING}, {"messages": [*OPENING, CHAT_CALLED, *CHAT_RESULTS]}]


def chat(streamed):
    if not streamed:
        replies = CHAT_CALLED, {"role": "assistant", "content": ANSWER}
        return CHAT_REQUESTS, [{"choices": [{"index": 0, "message": x}]} for x in replies]
    parts = [{"index": n, "id": x[0], "function": {"name": "find"}} for n, x in enumerate(CALLS)]
    parts += [
        {"index": n, "function": {"arguments": halves(x[1])[half]}}
        for half in (0, 1)
        for n, x in enumerate(CALLS)
    ]
    deltas = [{"tool_calls": [x]} for x in parts], [{"content": x} for x in WORDS]
    return CHAT_REQUESTS, [[{"choices": [{"delta": x}]} for x in own] for own in deltas]


def chat_with_one_index(streamed):
    requests, replies = chat(streamed)
    if streamed:
        replies[0] = [{"choices": [{"delta": {"tool_calls": [x]}}]} for x in CHAT_CALLS]
    return requests, replies


def responses(streamed, quote=lambda items: {"input": [OPENING[1], *items]}):
    called = [{"type": "reasoning", "id": "rs", "summary": []}]
    called += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, **function(x)}
        for id, x, _ in CALLS
    ]
    results = [{"type": "function_call_output", "call_id": id, "output": x} for id, _, x in CALLS]
    second = quote(called)
    second["input"] += results
    said = [{"type": "output_text", "text": ANSWER}]
    replies = [
        {"id": "resp_1", "output": called},
        {"id": "resp_2", "output": [{"type": "message", "role": "assistant", "content": said}]},
    ]
    if streamed:
        replies = [
            [
                {"type": "response.created", "response": {**x, "output": []}},
                {"type": "response.completed", "response": x},
            ]
            for x in replies
        ]
    return [{"instructions": SYSTEM, **x} for x in ({"input": QUESTION}, second)], replies


def responses_chained(streamed):
    return responses(streamed, lambda _: {"previous_response_id": "resp_1", "input": []})


def responses_by_reference(streamed):
    def quote(items):
        return {"input": [OPENING[1], *({"type": "item_reference", "id": x["id"]} for x in items)]}

    return responses(streamed, quote)


def anthropic(streamed):
    uses = [{"type": "tool_use", "id": id, "name": "find", "input": x} for id, x, _ in CALLS]
    called = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, *uses]}
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": x}]}
        for id, _, x in CALLS
    ]
    requests = [
        {"system": [{"type": "text", "text": SYSTEM}], "messages": [OPENING[1], *more]}
        for more in ([], [called, {"role": "user", "content": results}])
    ]
    if not streamed:
        said = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
        return requests, [{"type": "message", **x} for x in (called, said)]

    def stream(*blocks):
        events = [{"type": "message_start", "message": {"role": "assistant", "content": []}}]
        for n, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": n, "content_block": block})
            events += [{"type": "content_block_delta", "index": n, "delta": x} for x in deltas]
        return [*events, {"type": "message_stop"}]

    thought = {"type": "thinking", "thinking": ""}, [{"thinking": "Hm."}]
    using = [({**x, "input": {}}, [{"partial_json": h} for h in halves(x["input"])]) for x in uses]
    saying = {"type": "text", "text": ""}, [{"text": x} for x in WORDS]
    return requests, [stream(thought, *using), stream(saying)]


def gemini(streamed):
    called = [{"text": "Hm.", "thought": True}]
    called += [{"functionCall": {"name": "find", "args": x}} for _, x, _ in CALLS]
    results = [{"functionResponse": {"name": "find", "response": {"result": x}}} for *_, x in CALLS]
    first = [{"role": "user", "parts": [{"text": QUESTION}]}]
    more = [{"role": "model", "parts": called}, {"role": "user", "parts": results}]
    system = {"parts": [{"text": SYSTEM}], "role": "user"}

    def reply(parts):
        return {"candidates": [{"content": {"role": "model", "parts": parts}}]}

    return [{"systemInstruction": system, "contents": x} for x in (first, first + more)], [
        [reply([part]) for part in parts] if streamed else reply(parts)
        for parts in (called, [{"text": x} for x in WORDS])
    ]


def bedrock(streamed):
    uses = [{"toolUse": {"toolUseId": id, "name": "find", "input": x}} for id, x, _ in CALLS]
    results = [{"toolResult": {"toolUseId": id, "content": [{"text": x}]}} for id, _, x in CALLS]
    first = [{"role": "user", "content": [{"text": QUESTION}]}]
    more = [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    system = [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}]
    requests = [{"system": system, "messages": x} for x in (first, first + more)]
    if not streamed:
        replies = more[0], {"role": "assistant", "content": [{"text": ANSWER}]}
        return requests, [{"output": {"message": x}, "stopReason": "end_turn"} for x in replies]

    def stream(events):
        payloads = [{"role": "assistant"}, *events, {"stopReason": "end_turn"}]
        bodies = [json.dumps(x).encode() for x in payloads]
        framed = [struct.pack(">III", len(x) + 16, 0, 0) + x + bytes(4) for x in bodies]
        return "application/vnd.amazon.eventstream", b"".join(framed)

    using = []
    for n, (id, arguments, _) in enumerate(CALLS):
        events = [{"start": {"toolUse": {"toolUseId": id, "name": "find"}}}]
        events += [{"delta": {"toolUse": {"input": x}}} for x in halves(arguments)]
        using += [{"contentBlockIndex": n, **x} for x in events]
    saying = [{"contentBlockIndex": 0, "delta": {"text": x}} for x in WORDS]
    return requests, [stream(using), stream(saying)]


def ollama(streamed):
    calls = [{"function": {"name": "find", "arguments": x}} for _, x, _ in CALLS]
    called = {"role": "assistant", "content": "", "tool_calls": calls}
    results = [{"role": "tool", "content": x} for *_, x in CALLS]
    requests = [{"messages": OPENING}, {"messages": [*OPENING, called, *results]}]
    if not streamed:
        return requests, [
            {"message": x} for x in (called, {"role": "assistant", "content": ANSWER})
        ]
    lines = [{**called, "tool_calls": [x]} for x in calls], [{"content": x} for x in WORDS]
    bodies = [
        "".join(json.dumps({"message": {"role": "assistant", **x}}) + "\n" for x in own)
        for own in lines
    ]
    return requests, [("application/x-ndjson", x.encode()) for x in bodies]


def cohere(streamed):
    if not streamed:
        called = {"role": "assistant", "tool_plan": "Look.", "tool_calls": CHAT_CALLS}
        said = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
        return CHAT_REQUESTS, [{"message": x} for x in (called, said)]

    def event(kind, n, **message):
        return {"type": kind, "index": n, "delta": {"message": message}}

    using = []
    for n, (id, arguments, _) in enumerate(CALLS):
        start = {"id": id, "function": {"name": "find", "arguments": ""}}
        using.append(event("tool-call-start", n, tool_calls=start))
        for half in halves(arguments):
            using.append(event("tool-call-delta", n, tool_calls={"function": {"arguments": half}}))
    saying = [event("content-delta", 0, content={"text": x}) for x in WORDS]
    start = {"type": "message-start", "delta": {"message": {"role": "assistant", "tool_calls": []}}}
    return CHAT_REQUESTS, [[start, *x, {"type": "message-end"}] for x in (using, saying)]


def cohere_first_version(streamed):
    calls = [{"name": "find", "parameters": x} for _, x, _ in CALLS]
    history = [{"role": "USER", "message": QUESTION}, {"role": "CHATBOT", "tool_calls": calls}]
    results = [
        {"call": call, "outputs": [{"text": x}]} for call, (*_, x) in zip(calls, CALLS, strict=True)
    ]
    requests = [{"message": QUESTION}, {"chat_history": history, "tool_results": results}]
    replies = [{"text": "", "tool_calls": calls}, {"text": ANSWER}]
    if streamed:
        replies = [[{"text": "7"}, {"event_type": "stream-end", "response": x}] for x in replies]
    return [{"preamble": SYSTEM, **x} for x in requests], replies


FORMATS = [chat, chat_with_one_index, responses, responses_chained, responses_by_reference]
FORMATS += [anthropic, gemini, bedrock, ollama, cohere, cohere_first_version]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("written", FORMATS)
def test_every_format_reads_the_same(written, streamed):
    first, last = read_steps(list(map(exchange, *written(streamed))))
    assert [call[:3] for call in first.tool_calls] == [("find", *x[1:]) for x in CALLS]
    assert (first.text, last.text, last.tool_calls) == ("", ANSWER, ())
    assert (first.model, first.seconds, first.is_read, last.is_read) == ("m", 0.25, True, True)
    said = [message[:2] for message in last.messages if message.content]
    assert said[:2] == [("system", SYSTEM), ("user", QUESTION)]
    assert sorted(said[2:]) == [("tool", "here"), ("tool", "left")]
    quoted = [call.arguments for message in last.messages for call in message.tool_calls]
    assert quoted == [{"id": 7}, {"id": 8}]


def test_retries_and_embeddings_are_no_steps_and_a_last_failure_is_one():
    requests, replies = chat(False)
    steps = read_steps(
        [
            exchange({"input": "x"}, {"data": []}, task="embedding"),
            exchange(requests[0], None, error="rate_limit_exceeded"),
            exchange(requests[0], replies[0]),
            exchange(requests[0], replies[1]),
            *[exchange(requests[1], None, error="HTTP 500")] * 3,
        ]
    )
    assert [step.error for step in steps] == [None, None, "HTTP 500"]


@pytest.mark.parametrize("id", [None, "call_0"])
def test_a_call_that_repeats_gets_its_own_result_each_time(id):
    called = {"role": "assistant", "tool_calls": [{"id": id, "function": function({})}]}
    messages, exchanges = list(OPENING), []
    for result in ("wait", "wait more", "done", "never sent"):
        exchanges.append(exchange({"messages": messages}, {"choices": [{"message": called}]}))
        messages += [called, {"role": "tool", "tool_call_id": id, "content": result}]
    results = [call.result for step in read_steps(exchanges) for call in step.tool_calls]
    assert results == ["wait", "wait more", "done", None]


def test_the_providers_own_tools_are_calls_too():
    search = {"type": "web_search_call", "id": "ws", "action": {"query": "tides"}}
    remote = {"type": "mcp_call", "id": "m", "name": "roll", "arguments": "{broken", "output": "4"}
    [step] = read_steps([exchange({"input": "x"}, {"output": [search, remote]})])
    assert [call[:3] for call in step.tool_calls] == [
        ("web_search", {"query": "tides"}, None),
        ("roll", "{broken", "4"),
    ]


def test_an_image_is_a_mark_and_a_document_is_its_text():
    content = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"inlineData": {"data": "AAAA"}},
        {"type": "document", "source": {"type": "text", "data": "Open at nine."}},
    ]
    [step] = read_steps([exchange({"messages": [{"role": "user", "content": content}]}, None)])
    assert step.messages[0].content == "[image]\n[file]\nOpen at nine."


@pytest.mark.parametrize(
    "reply",
    [None, {"answer": "new format"}, {"status": "queued", "output": []}, ("text/plain", b"\xff")],
)
def test_a_reply_that_cannot_be_read_is_not_taken_for_one_without_calls(reply):
    [step] = read_steps([exchange({"messages": OPENING}, reply)])
    assert not step.is_read


_NAMES = "messages input role content type choices delta message tool_calls function id index name"
_NAMES += " output candidates parts functionCall arguments tool_call_id text call_id response"
_DOCUMENTS = st.recursive(
    st.sampled_from([None, 1, "", "tool", "assistant", "function_call", "message_stop"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(_NAMES.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(_DOCUMENTS, _DOCUMENTS)
def test_no_body_makes_the_reader_raise(request, reply):
    called = exchange(CHAT_REQUESTS[0], chat(False)[1][0])
    assert len(read_steps([called, exchange({"messages": [request]}, [reply])])) == 2
