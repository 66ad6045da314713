"""A batch's result, as the response that the same request would have had live."""

import time
from collections.abc import Iterator

import orjson

from scaffolder.models.exchange import BATCHED, Response
from scaffolder.run.batches.apis import Document

_JSON, _EVENTS = "application/json", "text/event-stream; charset=utf-8"
_STREAM_FIELDS = ("stream", "stream_options")
_TEXTS = {"output_text": "text", "refusal": "refusal"}
"""Each kind of part in a message of the Responses API, and the field that holds its text."""


def unstreamed(request: Document) -> Document:
    return {name: value for name, value in request.items() if name not in _STREAM_FIELDS}


def as_response(body: Document) -> Response:
    """Make a whole response. It names the standard tier, as a row's cost is production's."""
    usage = body.get("usage") or {}
    for place, standard in ((body, "default"), (usage, "standard")):
        if place.get("service_tier") == "batch":
            place["service_tier"] = standard
    return _with_body(Response(200, created=time.time()), _JSON, orjson.dumps(body))


def as_asked_for(response: Response, path: str, request: Document) -> Response:
    """Turn a whole response into a stream, if the request was for one."""
    if not request.get("stream"):
        return response
    body = orjson.loads(response.body)
    if path == "/chat/completions":
        with_usage = bool((request.get("stream_options") or {}).get("include_usage"))
        chunks = [*map(orjson.dumps, _chat_chunks(body, with_usage)), b"[DONE]"]
        events = [b"data: %b\n\n" % chunk for chunk in chunks]
    else:
        named = _message_events(body) if path == "/messages" else _numbered(_response_events(body))
        events = [b"event: %b\ndata: %b\n\n" % (x["type"].encode(), orjson.dumps(x)) for x in named]
    return _with_body(response, _EVENTS, b"".join(events))


def _with_body(response: Response, content_type: str, body: bytes) -> Response:
    headers = [("Content-Type", content_type), (BATCHED, "true")]
    if content_type == _JSON:
        headers.append(("Content-Length", str(len(body))))
    return response._replace(headers=headers, body=body)


def _chat_chunks(whole: Document, with_usage: bool) -> Iterator[Document]:
    chunk = {name: value for name, value in whole.items() if name != "usage"}
    chunk["object"] = "chat.completion.chunk"
    for choice in whole["choices"]:
        delta = {name: value for name, value in choice["message"].items() if value}
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{"index": n, **call} for n, call in enumerate(calls)]
        opening = {"role": delta.pop("role", "assistant"), "content": None if calls else ""}
        for part in (
            {"delta": opening},
            {"delta": delta, "logprobs": choice.get("logprobs")},
            {"delta": {}, "finish_reason": choice["finish_reason"]},
        ):
            yield chunk | {"choices": [{"index": choice["index"], "finish_reason": None} | part]}
    if with_usage:
        yield chunk | {"choices": [], "usage": whole.get("usage")}


def _message_events(whole: Document) -> Iterator[Document]:
    ending = {name: value for name, value in whole.items() if name.startswith("stop_")}
    yield {"type": "message_start", "message": whole | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(whole["content"]):
        empty, deltas = _block_in_parts(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": x} for x in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _block_in_parts(block: Document) -> tuple[Document, list[Document]]:
    """Return the fields of a content block that start empty, and the deltas that fill them."""
    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": x} for x in block.get("citations") or ()]
        empty: Document = {"text": "", "citations": []} if cited else {"text": ""}
        return empty, [*cited, {"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        names = ("thinking", "signature")
        return dict.fromkeys(names, ""), [{"type": f"{x}_delta", x: block[x]} for x in names]
    if block["type"].endswith("tool_use"):
        arguments = orjson.dumps(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    return {}, []


def _numbered(events: Iterator[Document]) -> Iterator[Document]:
    return (event | {"sequence_number": n} for n, event in enumerate(events))


def _event(kind: str, **fields: object) -> Document:
    return {"type": f"response.{kind}", **fields}


def _response_events(whole: Document) -> Iterator[Document]:
    begun: Document = whole | {"status": "in_progress", "output": [], "usage": None}
    yield _event("created", response=begun)
    yield _event("in_progress", response=begun)
    for index, item in enumerate(whole["output"]):
        at = {"item_id": item.get("id"), "output_index": index}
        empty: Document = {}
        events: list[Document] = []
        if item["type"] == "message":
            empty = {"content": [], "status": "in_progress"}
            for n, part in enumerate(item["content"]):
                events += _part_events(part, at | {"content_index": n})
        elif item["type"] == "function_call":
            empty, kind, text = {"arguments": ""}, "function_call_arguments", item["arguments"]
            events.append(_event(f"{kind}.delta", **at, delta=text))
            events.append(_event(f"{kind}.done", **at, arguments=text))
        elif item["type"] == "reasoning":
            empty = {"summary": []}
            for n, part in enumerate(item.get("summary") or ()):
                events += _summary_events(part, at | {"summary_index": n})
        yield _event("output_item.added", output_index=index, item=item | empty)
        yield from events
        yield _event("output_item.done", output_index=index, item=item)
    yield _event("incomplete" if whole["status"] == "incomplete" else "completed", response=whole)


def _part_events(part: Document, at: Document) -> Iterator[Document]:
    kind = part["type"]
    field = _TEXTS.get(kind)
    yield _event("content_part.added", **at, part=part | ({field: ""} if field else {}))
    if field:
        more = {"logprobs": part.get("logprobs") or []} if kind == "output_text" else {}
        yield _event(f"{kind}.delta", **at, **more, delta=part[field])
        yield _event(f"{kind}.done", **at, **more, **{field: part[field]})
    yield _event("content_part.done", **at, part=part)


def _summary_events(part: Document, at: Document) -> Iterator[Document]:
    yield _event("reasoning_summary_part.added", **at, part=part | {"text": ""})
    yield _event("reasoning_summary_text.delta", **at, delta=part["text"])
    yield _event("reasoning_summary_text.done", **at, text=part["text"])
    yield _event("reasoning_summary_part.done", **at, part=part)
