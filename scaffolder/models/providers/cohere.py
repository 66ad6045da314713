"""Cohere's chat, in both its versions."""

from collections.abc import Sequence

from scaffolder.models.providers import openai_chat
from scaffolder.models.providers.counts import usage_facts
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    as_list,
    count,
    field,
    latest,
    new_structures,
    objects,
)
from scaffolder.models.providers.endings import read_ending, read_error
from scaffolder.models.providers.messages import (
    Message,
    Part,
    Unknown,
    call,
    instructions,
    messages,
    plain_part,
    result,
)

_KNOWN_USAGE = frozenset(
    {"billed_units.input_tokens", "billed_units.output_tokens", "tokens", "cached_tokens"}
    | {"api_version", "warnings"}
)
_MESSAGE_FIELDS = ("content", "tool_calls", "citations")
_SILENT_EVENTS = frozenset(
    {"content-end", "tool-plan-delta", "tool-call-end", "citation-start"}
    | {"citation-end", "message-end", "debug"}
)


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    """Read the last event, which holds the result in `delta`, or in version 1 in `response`."""
    last = next(x for x in reversed([{}, *documents]) if x.get("type") != "[DONE]")
    end = {**last, **(last.get("delta") or last.get("response") or {})}
    usage = end.get("usage") or end.get("meta")
    tokens = field(usage, "billed_units") or field(usage, "tokens")
    counts = {name: count(tokens, name) for name in ("input_tokens", "output_tokens")}
    return {
        **usage_facts(counts, usage, _KNOWN_USAGE),
        "is_complete": last.get("type") == "message-end",
        **(read_error(end["error"]) if end.get("error") else {}),
        **read_ending(end.get("finish_reason")),
    }


def read_prompt(request: Document) -> list[Message]:
    if "messages" in request:
        return openai_chat.read_prompt(request)
    turns = [*objects(request, "chat_history"), request]
    said = [each for turn in turns for each in _read_turn(turn)]
    return [*instructions(request.get("preamble")), *instructions(request.get("documents")), *said]


def _read_turn(turn: Document) -> list[Message]:
    """Read a turn of version 1, whose results repeat their calls."""
    results = [
        result(each.get("outputs"), name=field(each, "call", "name"))
        for each in objects(turn, "tool_results")
    ]
    calls = map(openai_chat.read_call, objects(turn, "tool_calls"))
    return messages(turn.get("role"), [plain_part(turn.get("message")), *calls, *results])


def read_reply(documents: Sequence[Document]) -> list[Message]:
    whole = latest(documents, "response") or documents[0]
    if isinstance(whole.get("text"), str) and "event_type" not in whole:
        turn = {"role": "assistant", "message": whole["text"]}
        return _read_turn({**turn, "tool_calls": whole.get("tool_calls")})
    if isinstance(message := whole.get("message"), dict):
        parts = [
            *map(plain_part, as_list(message.get("content"))),
            *map(openai_chat.read_call, objects(message, "tool_calls")),
            *map(Unknown, new_structures(message, _MESSAGE_FIELDS)),
        ]
        return messages("assistant", parts)
    return messages("assistant", _streamed_parts(documents))


def _streamed_parts(events: Sequence[Document]) -> list[Part]:
    parts: list[Part] = []
    calls: dict[int | None, list[Document]] = {}
    for event in events:
        kind, piece = str(event.get("type")), field(event, "delta", "message")
        if kind in ("content-start", "content-delta"):
            parts.append(plain_part(field(piece, "content")))
        elif kind in ("tool-call-start", "tool-call-delta"):
            calls.setdefault(event.get("index"), []).append(piece["tool_calls"])
        elif kind == "message-start":
            parts += map(Unknown, new_structures(piece or {}, ()))
        elif kind not in _SILENT_EVENTS and event.keys() != {"type"}:
            parts.append(Unknown(kind))
    for pieces in calls.values():
        text = "".join(field(each, "function", "arguments") or "" for each in pieces)
        parts.append(call(field(pieces[0], "function", "name"), text, pieces[0].get("id")))
    return parts
