"""Anthropic's Messages, which Bedrock, Vertex AI and several other hosts pass on too."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from scaffolder.models.providers.counts import (
    extract,
    extracted_fields,
    price_context,
    usage_facts,
)
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    as_list,
    field,
    latest,
    objects,
    string,
)
from scaffolder.models.providers.endings import read_ending
from scaffolder.models.providers.messages import (
    Message,
    Part,
    ToolCall,
    Unknown,
    call,
    instructions,
    messages,
    plain_part,
    result,
    text_in,
)
from scaffolder.models.providers.openai_chat import read_message
from scaffolder.models.providers.openai_usage import reported_cost
from scaffolder.models.requests import Request

_TIERS = ("service_tier", "speed", "inference_geo")
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_KNOWN_USAGE = frozenset(
    {*_TIERS, "iterations", "fallback_credit", "server_tool_use.web_fetch_requests"}
    | {"type", "model", "total_tokens", "cost", "is_byok", "cost_details"}
)
_SILENT_BLOCKS = ("fallback", "mcp_tool_listing", "tool_addition", "tool_removal")
_SILENT_DELTAS = ("thinking_delta", "signature_delta", "citations_delta")
_SILENT_EVENTS = ("message_delta", "message_stop", "ping", "vertex_event")


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    start = field(documents[0], "message") or latest(documents, "message") or documents[0]
    # A stream's first event holds the input, and a placeholder for the output.
    usage = dict(field(start, "usage") or {})
    updates = [each for each in documents if each.get("type") == "message_delta"]
    for update in updates:
        usage.update(_stated(update.get("usage") or {}))
    passes = objects(usage, "iterations")
    stand_in = latest((x for x in passes if x.get("type") == "fallback_message"), "model")
    answered = stand_in or field(start, "model")
    reason = latest(updates, "delta", "stop_reason") or documents[0].get("stop_reason")
    facts = {
        **_read_usage(usage),
        "answered": answered,
        "response_id": string(start, "id") if request.get("thread") else None,
        "price_context": price_context(**{x: usage.get(x) or request.get(x) for x in _TIERS}),
        "reported_cost": reported_cost(usage),
        "extra_passes": tuple(_extra_passes(passes, stand_in)),
        "is_complete": any(each.get("type") == "message_stop" for each in documents[-3:]),
        **read_ending(reason),
    }
    is_stream = start is not documents[0]
    if is_stream and latest(updates, "usage") is None and not field(start, "stop_reason"):
        facts["output_tokens"] = None
    return facts


def _stated(later: Document) -> Document:
    """Keep what a stream's later usage states. Some proxies put zeros for all of the input."""
    blank = () if any(map(later.get, _INPUTS)) else _INPUTS
    return {name: x for name, x in later.items() if x is not None and name not in blank}


def _read_usage(usage: Document) -> Facts:
    known = _KNOWN_USAGE | extracted_fields("anthropic", "default")
    return usage_facts(extract("anthropic", "default", usage), usage, known)


def _extra_passes(passes: list[Document], stand_in: str | None) -> Iterator[Request]:
    """Read the iterations whose tokens the main counts leave out."""
    for each in passes:
        kind, model = each.get("type"), string(each, "model")
        # After a fallback, the main counts are those of the model that answered.
        has_declined = kind == "message" and stand_in and model not in (None, stand_in)
        if has_declined or kind in ("compaction", "advisor_message"):
            yield Request(answered=model, **_read_usage(each))
        elif kind not in ("message", "fallback_message"):
            yield Request(unpriced=f"an iteration of the type {kind}"[:80])


def read_prompt(request: Document) -> list[Message]:
    said = [x for item in objects(request, "messages") for x in read_message(item, read_part)]
    return [*instructions(request.get("system")), *said]


def read_part(block: Any) -> Part:
    kind = str(field(block, "type"))
    if kind.endswith("tool_use"):
        return call(block.get("name"), block.get("input"), block.get("id"))
    if kind.endswith("tool_result"):
        return result(block.get("content"), block.get("tool_use_id"))
    if kind == "compaction":  # The summary stands in for earlier messages, and answers nothing.
        return Message("system", text_in(block.get("content")))
    if kind == "search_result":
        return text_in(block.get("content"))
    if kind == "container_upload":
        return "[file]"
    return "" if kind in _SILENT_BLOCKS else plain_part(block)


def read_reply(documents: Sequence[Document]) -> list[Message]:
    if documents[0].get("type") in ("message", None) and "content" in documents[0]:
        parts = [read_part(block) for block in as_list(documents[0]["content"])]
    else:
        parts = _streamed_parts(documents)
    reason = latest(documents, "delta", "stop_reason") or documents[0].get("stop_reason")
    if reason == "tool_use" and not any(isinstance(part, ToolCall) for part in parts):
        parts.append(Unknown("a call that the reply does not hold"))
    return messages("assistant", parts)


def _streamed_parts(events: Sequence[Document]) -> list[Part]:
    blocks: list[Document] = []
    places: dict[Any, int] = {}
    deltas: defaultdict[int, list[Document]] = defaultdict(list)
    unknown: list[Part] = []
    for event in events:
        kind, index = event.get("type"), event.get("index")
        if kind == "message_start":  # It holds a call that was put off by an earlier turn.
            blocks += objects(event.get("message"), "content")
        elif kind == "content_block_start":
            places[index] = len(blocks)
            blocks.append(event["content_block"])
        elif kind == "content_block_delta":
            if index not in places:
                places[index] = len(blocks)
                blocks.append({"type": "text"})
            deltas[places[index]].append(event["delta"])
        elif kind == "content_block_stop":
            if event.get("incomplete") and index in places:  # The reply leaves this block out.
                blocks[places[index]] = {"type": "thinking"}
        elif kind not in _SILENT_EVENTS and event.keys() != {"type"}:
            unknown.append(Unknown(str(kind)))
    return [*(_joined(block, deltas[n]) for n, block in enumerate(blocks)), *unknown]


def _joined(block: Document, deltas: list[Document]) -> Part:
    """Read a block with the pieces that followed it."""
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    for delta in deltas if block.get("type") != "thinking" else ():
        kind = delta.get("type")
        if kind == "text_delta":
            pieces["text"].append(delta["text"])
        elif kind == "input_json_delta" and str(block.get("type")).endswith("tool_use"):
            pieces["input"].append(delta["partial_json"])
        elif kind == "compaction_delta":
            pieces["content"] = [delta.get("content") or ""]
        elif kind not in _SILENT_DELTAS:
            return Unknown(str(kind))
    pieces["text"].insert(0, block.get("text") or "")
    texts = {name: "".join(each) for name, each in pieces.items()}
    return read_part({**block, **{name: text for name, text in texts.items() if text}})
