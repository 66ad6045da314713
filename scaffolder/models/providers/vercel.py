"""Vercel's AI Gateway, which speaks the AI SDK's own format and takes the model in a header."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from scaffolder.models.providers.counts import usage_facts
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    amount,
    as_list,
    count,
    field,
    latest,
    objects,
    to_json,
)
from scaffolder.models.providers.endings import read_ending
from scaffolder.models.providers.messages import (
    Message,
    Part,
    Unknown,
    call,
    messages,
    plain_part,
    result,
)

MODEL_HEADERS = ("ai-language-model-id", "ai-model-id")

_KNOWN_USAGE = frozenset(
    {f"inputTokens.{name}" for name in ("total", "noCache", "cacheRead", "cacheWrite")}
    | {f"outputTokens.{name}" for name in ("total", "text", "reasoning")}
    | {"totalTokens", "reasoningTokens", "cachedInputTokens", "raw"}
)
_SILENT = frozenset(
    {"stream-start", "response-metadata", "finish", "raw", "source", "text-start", "text-end"}
    | {"reasoning-start", "reasoning-delta", "reasoning-end", "reasoning-file", "[DONE]"}
    | {"tool-input-start", "tool-input-delta", "tool-input-end"}
    | {"tool-approval-request", "tool-approval-response"}
)
"""A call's pieces say nothing, since a `tool-call` repeats them whole."""


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    end = next((each for each in reversed(documents) if "finishReason" in each), {})
    usage, reason = end.get("usage") or {}, end.get("finishReason")
    # Version 2 of the format has plain numbers where later ones have objects.
    plain = {name for name in ("inputTokens", "outputTokens") if count(usage, name) is not None}
    inputs, outputs = (
        {"total": usage[name]} if name in plain else usage.get(name)
        for name in ("inputTokens", "outputTokens")
    )
    counts = {
        "input_tokens": count(inputs, "total"),
        "output_tokens": count(outputs, "total"),
        "cache_read_tokens": count(inputs, "cacheRead") or count(usage, "cachedInputTokens"),
        "cache_write_tokens": count(inputs, "cacheWrite"),
    }
    return {
        **usage_facts(counts, usage, _KNOWN_USAGE | plain),
        **read_ending(field(reason, "unified") or reason),
        "answered": latest(documents, "modelId") or field(end, "response", "modelId"),
        "reported_cost": reported_cost(end),
    }


def reported_cost(document: Document) -> float | None:
    """Read the dollars. With the user's own key, `cost` is nothing and the maker bills the rest."""
    stated = field(document, "providerMetadata", "gateway")
    costs = []
    for name in ("cost", "marketCost"):
        with suppress(TypeError, ValueError):
            costs.append(amount(float(field(stated, name))))
    return max(filter(None, costs), default=None)


def read_prompt(request: Document) -> list[Message]:
    return [
        each
        for item in objects(request, "prompt")
        for each in messages(item.get("role"), map(read_part, as_list(item.get("content"))))
    ]


def read_part(part: Any) -> Part:
    kind = field(part, "type")
    if kind == "tool-call":
        return call(part.get("toolName"), part.get("input"), part.get("toolCallId"))
    if kind == "tool-result" and not part.get("preliminary"):
        output = part.get("output") or {"value": part.get("result")}
        value = output.get("value", output.get("reason") or "denied")
        is_text = isinstance(value, str) or output.get("type") == "content"
        return result(value if is_text else to_json(value), part.get("toolCallId"))
    if kind == "text-delta":
        return str(part.get("delta") or "")
    return "" if kind == "tool-result" or kind in _SILENT else plain_part(part)


def read_reply(documents: Sequence[Document]) -> list[Message]:
    parts = as_list(documents[0]["content"]) if "content" in documents[0] else documents
    read = (read_part(x) if "type" in x else Unknown("a part with no type") for x in parts)
    return messages("assistant", read)
