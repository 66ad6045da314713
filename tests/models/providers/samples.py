"""One conversation in every provider's format, whole and streamed. The contents are made up.

Each function gives two requests and their replies. A dict is a whole reply, and a list a stream.
"""

import json
import struct
import zlib

from scaffolder.models.exchange import Exchange, Response
from scaffolder.models.providers.reading import read_request, read_response

MODEL = "gpt-4o-mini"
SYSTEM, QUESTION, ANSWER = "Be brief.", "Where are 7 and 8?", "7 left. 8 is here."
CALLS = [("a", {"id": 7}, "left"), ("b", {"id": 8}, "here")]
WORDS = ["7 left. ", "8 is here."]
JSON, SSE, AMAZON = "application/json", "text/event-stream", "application/vnd.amazon.eventstream"


def exchange(request, reply, path="/v1/chat/completions", **more):
    """Make an exchange. The reply may also be a pair of a content type and a body."""
    if isinstance(reply, dict):
        reply = JSON, json.dumps(reply).encode()
    elif isinstance(reply, list) and path.endswith("/converse"):
        reply = AMAZON, b"".join(amazon(*pair) for x in reply for pair in x.items())
    elif isinstance(reply, list):
        reply = SSE, "".join(f"data: {json.dumps(x)}\n\n" for x in reply).encode()
    response = reply and Response(200, [("content-type", reply[0])], reply[1], seconds=0.25)
    body = json.dumps({"model": MODEL, **request}).encode()
    made = Exchange(f"https://api.openai.com{path}", body, "m", "generation", response=response)
    return made._replace(**more)


def facts(exchange):
    return read_response(read_request(exchange), exchange)


def amazon(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": JSON, ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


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


CHAT = {"id": "c", "created": 1, "model": MODEL, "object": "chat.completion"}
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
USAGE = {"input_tokens": 1000, "output_tokens": 100}


def chat_stream(deltas):
    choices = [[{"index": 0, "delta": x}] for x in deltas]
    choices.append([{"index": 0, "delta": {}, "finish_reason": "stop"}])
    chunk = {**CHAT, "object": "chat.completion.chunk"}
    return [
        *({**chunk, "choices": x} for x in choices),
        {**chunk, "choices": [], "usage": CHAT_USAGE},
    ]


def chat(streamed):
    if not streamed:
        replies = CHAT_CALLED, {"role": "assistant", "content": ANSWER}
        choices = [{"index": 0, "message": x, "finish_reason": "stop"} for x in replies]
        return CHAT_REQUESTS, [{**CHAT, "choices": [x], "usage": CHAT_USAGE} for x in choices]
    parts = [{"index": n, "id": x[0], "function": {"name": "find"}} for n, x in enumerate(CALLS)]
    parts += [
        {"index": n, "function": {"arguments": halves(x[1])[half]}}
        for half in (0, 1)
        for n, x in enumerate(CALLS)
    ]
    deltas = [{"tool_calls": [x]} for x in parts], [{"content": x} for x in WORDS]
    return CHAT_REQUESTS, [chat_stream(own) for own in deltas]


def chat_with_one_index(streamed):
    requests, replies = chat(streamed)
    if streamed:
        replies[0] = chat_stream({"tool_calls": [x]} for x in CHAT_CALLS)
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
    replies = [{**x, "status": "completed", "usage": USAGE} for x in replies]
    if streamed:
        replies = [
            [
                {"type": "response.created", "response": {"id": x["id"], "status": "in_progress"}},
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
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "usage": USAGE,
    }
    if not streamed:
        said = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
        return requests, [{**message, **x, "stop_reason": "end_turn"} for x in (called, said)]

    def stream(*blocks):
        events = [{"type": "message_start", "message": {**message, "content": []}}]
        for n, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": n, "content_block": block})
            events += [{"type": "content_block_delta", "index": n, "delta": x} for x in deltas]
            events.append({"type": "content_block_stop", "index": n})
        end = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}}
        return [*events, {"type": "message_delta", **end}, {"type": "message_stop"}]

    thought = {"type": "thinking", "thinking": ""}, [{"type": "thinking_delta", "thinking": "Hm."}]
    using = [
        (
            {**x, "input": {}},
            [{"type": "input_json_delta", "partial_json": h} for h in halves(x["input"])],
        )
        for x in uses
    ]
    saying = {"type": "text", "text": ""}, [{"type": "text_delta", "text": x} for x in WORDS]
    return requests, [stream(thought, *using), stream(saying)]


def anthropic_thread(streamed):
    (first, second), replies = anthropic(streamed)
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    later = {**second, "messages": second["messages"][-1:], "thread": thread}
    return [{**first, "thread": {"type": "create"}}, later], replies


def gemini(streamed):
    called = [{"text": "Hm.", "thought": True}]
    called += [{"functionCall": {"name": "find", "args": x}} for _, x, _ in CALLS]
    results = [{"functionResponse": {"name": "find", "response": {"result": x}}} for *_, x in CALLS]
    first = [{"role": "user", "parts": [{"text": QUESTION}]}]
    more = [{"role": "model", "parts": called}, {"role": "user", "parts": results}]
    system = {"parts": [{"text": SYSTEM}], "role": "user"}

    def reply(parts, **end):
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
        candidate = {"content": {"role": "model", "parts": parts}, **end}
        return {"candidates": [candidate], "usageMetadata": usage}

    return [{"systemInstruction": system, "contents": x} for x in (first, first + more)], [
        [*(reply([part]) for part in parts), reply([], finishReason="STOP")]
        if streamed
        else reply(parts, finishReason="STOP")
        for parts in (called, [{"text": x} for x in WORDS])
    ]


def bedrock(streamed):
    uses = [{"toolUse": {"toolUseId": id, "name": "find", "input": x}} for id, x, _ in CALLS]
    results = [{"toolResult": {"toolUseId": id, "content": [{"text": x}]}} for id, _, x in CALLS]
    first = [{"role": "user", "content": [{"text": QUESTION}]}]
    more = [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    system = [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}]
    requests = [{"system": system, "messages": x} for x in (first, first + more)]
    end, usage = {"stopReason": "end_turn"}, {"usage": {"inputTokens": 1000, "outputTokens": 100}}
    if not streamed:
        replies = more[0], {"role": "assistant", "content": [{"text": ANSWER}]}
        return requests, [{"output": {"message": x}, **end, **usage} for x in replies]

    def stream(events):
        named = [{"contentBlockStart" if "start" in x else "contentBlockDelta": x} for x in events]
        return [
            {"messageStart": {"role": "assistant"}},
            *named,
            {"messageStop": end},
            {"metadata": usage},
        ]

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
    end = {"done": True, "prompt_eval_count": 1000, "eval_count": 100}
    if not streamed:
        said = {"role": "assistant", "content": ANSWER}
        return requests, [{"message": x, **end} for x in (called, said)]
    lines = [{**called, "tool_calls": [x]} for x in calls], [{"content": x} for x in WORDS]
    return requests, [[*({"message": x, "done": False} for x in own), end] for own in lines]


def cohere(streamed):
    end = {"finish_reason": "COMPLETE", "usage": {"billed_units": USAGE}}
    if not streamed:
        called = {"role": "assistant", "tool_plan": "Look.", "tool_calls": CHAT_CALLS}
        said = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
        return CHAT_REQUESTS, [{"message": x, **end} for x in (called, said)]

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
    return CHAT_REQUESTS, [
        [start, *x, {"type": "message-end", "delta": end}] for x in (using, saying)
    ]


def cohere_first_version(streamed):
    calls = [{"name": "find", "parameters": x} for _, x, _ in CALLS]
    history = [{"role": "USER", "message": QUESTION}, {"role": "CHATBOT", "tool_calls": calls}]
    results = [
        {"call": call, "outputs": [{"text": x}]} for call, (*_, x) in zip(calls, CALLS, strict=True)
    ]
    requests = [{"message": QUESTION}, {"chat_history": history, "tool_results": results}]
    replies = [{"text": "", "tool_calls": calls}, {"text": ANSWER}]
    replies = [{**x, "finish_reason": "COMPLETE", "meta": {"billed_units": USAGE}} for x in replies]
    if streamed:
        replies = [[{"text": "7"}, {"event_type": "stream-end", "response": x}] for x in replies]
    return [{"preamble": SYSTEM, **x} for x in requests], replies


def gemini_interactions(streamed):
    called = [{"type": "thought", "signature": "x"}]
    called += [
        {"type": "function_call", "id": id, "name": "find", "arguments": x} for id, x, _ in CALLS
    ]
    results = [{"type": "function_result", "call_id": id, "result": x} for id, _, x in CALLS]
    requests = [{"input": QUESTION}, {"input": results, "previous_interaction_id": "i"}]
    requests = [{"system_instruction": SYSTEM, **x} for x in requests]
    usage = {"total_input_tokens": 1000, "total_output_tokens": 100}
    end = {"id": "i", "status": "completed", "usage": usage}
    said = [{"type": "text", "text": x} for x in WORDS]
    if not streamed:
        return requests, [
            {**end, "steps": x} for x in (called, [{"type": "model_output", "content": said}])
        ]

    def stream(*steps):
        events = []
        for n, (step, deltas) in enumerate(steps):
            events.append({"event_type": "step.start", "index": n, "step": step})
            events += [{"event_type": "step.delta", "index": n, "delta": x} for x in deltas]
        return [*events, {"event_type": "interaction.completed", "interaction": end}]

    using = [
        (
            {**x, "arguments": {}},
            [{"type": "arguments_delta", "arguments": h} for h in halves(x["arguments"])],
        )
        for x in called[1:]
    ]
    return requests, [stream(*using), stream(({"type": "model_output"}, said))]


def vercel(streamed):
    calls = [
        {"type": "tool-call", "toolCallId": id, "toolName": "find", "input": x}
        for id, x, _ in CALLS
    ]
    results = [
        {"type": "tool-result", "toolCallId": id, "output": {"type": "text", "value": x}}
        for id, _, x in CALLS
    ]
    more = [{"role": "assistant", "content": calls}, {"role": "tool", "content": results}]
    requests = [{"prompt": x} for x in (OPENING, OPENING + more)]
    usage = {"inputTokens": {"total": 1000, "noCache": 1000}, "outputTokens": {"total": 100}}
    end = {"finishReason": {"unified": "stop"}, "usage": usage}
    called = [{**x, "input": json.dumps(x["input"])} for x in calls]
    if not streamed:
        return requests, [
            {"content": x, **end} for x in (called, [{"type": "text", "text": ANSWER}])
        ]
    said = [{"type": "text-delta", "id": "0", "delta": x} for x in WORDS]
    return requests, [
        [{"type": "stream-start"}, *x, {"type": "finish", **end}] for x in (called, said)
    ]


PATHS = {
    **dict.fromkeys([chat, chat_with_one_index], "/v1/chat/completions"),
    **dict.fromkeys([responses, responses_chained, responses_by_reference], "/v1/responses"),
    **dict.fromkeys([anthropic, anthropic_thread], "/v1/messages"),
    gemini: f"/v1beta/models/{MODEL}:generateContent",
    gemini_interactions: "/v1beta/interactions",
    bedrock: f"/model/{MODEL}/converse",
    ollama: "/api/chat",
    cohere: "/v2/chat",
    cohere_first_version: "/v1/chat",
    vercel: "/v3/ai/language-model",
}
