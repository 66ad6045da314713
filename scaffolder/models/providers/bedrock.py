"""Bedrock's Converse, which is also the format of Amazon's own Nova models."""

from collections.abc import Sequence
from typing import Any

from scaffolder.models.providers.counts import (
    extract,
    extracted_fields,
    price_context,
    usage_facts,
)
from scaffolder.models.providers.documents import Document, Facts, field, latest, objects
from scaffolder.models.providers.endings import read_ending
from scaffolder.models.providers.messages import (
    Message,
    Part,
    Unknown,
    call,
    messages,
    plain_part,
    result,
    text_in,
)
from scaffolder.models.providers.openai_chat import read_message

_CACHE_ALIASES = {
    f"cache{way}InputTokenCount": f"cache{way}InputTokens" for way in ("Read", "Write")
}
_SILENT_BLOCKS = ("reasoningContent", "cachePoint", "citation", "toolAddition", "toolRemoval")
_TEXT_BLOCKS = ("citationsContent", "searchResult", "guardContent")
_SILENT_EVENTS = frozenset(
    {"messageStart", "contentBlockStop", "messageStop", "metadata"}
    | {"amazon-bedrock-invocationMetrics"}
)


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    totals = latest(documents, "metadata") or documents[0]
    usage = {_CACHE_ALIASES.get(name, name): x for name, x in (totals.get("usage") or {}).items()}
    known = {"totalTokens", *extracted_fields("aws", "default")}
    reason = latest(documents, "messageStop", "stopReason") or documents[0].get("stopReason")
    return {
        **usage_facts(extract("aws", "default", usage), usage, known),
        **read_ending(reason),
        "price_context": price_context(
            service_tier=field(totals, "serviceTier", "type"),
            latency=field(totals, "performanceConfig", "latency"),
        ),
    }


def read_prompt(request: Document) -> list[Message]:
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    items = [*system, *objects(request, "messages")]
    return [each for item in items for each in read_message(item, read_part)]


def read_part(block: Any) -> Part:
    """Read a block, whose kind is the name of its one field."""
    if not isinstance(block, dict) or len(block) != 1:
        return Unknown(", ".join(block)) if isinstance(block, dict) and block else plain_part(block)
    [(kind, own)] = block.items()
    if kind == "toolUse":
        return call(own.get("name"), own.get("input"), own.get("toolUseId"))
    if kind == "toolResult":
        return result(own.get("content"), own.get("toolUseId"))
    if kind in _TEXT_BLOCKS:
        return text_in(own.get("content") or own.get("text"))
    return "" if kind in _SILENT_BLOCKS else plain_part(block)


def read_reply(documents: Sequence[Document]) -> list[Message]:
    if message := field(documents[0], "output", "message"):
        return read_message({"role": "assistant", **message}, read_part)
    parts: list[Part] = []
    tools: dict[Any, tuple[str, Document, list[Any]]] = {}
    """For each block of a call or a result: its kind, how it began, and its pieces."""
    for name, event in (pair for each in documents for pair in each.items()):
        if name in ("contentBlockStart", "contentBlockDelta"):
            index = event.get("contentBlockIndex")
            for kind, own in (event.get("start") or event.get("delta") or {}).items():
                if kind not in ("toolUse", "toolResult"):
                    parts.append(read_part({kind: own}))
                elif name == "contentBlockStart":
                    tools[index] = kind, own, []
                else:
                    tools[index][2].extend(own if kind == "toolResult" else [own.get("input", "")])
        elif name not in _SILENT_EVENTS:
            parts.append(Unknown(name))
    for kind, start, pieces in tools.values():
        rest = {"input": "".join(pieces)} if kind == "toolUse" else {"content": pieces}
        parts.append(read_part({kind: {**start, **rest}}))
    return messages("assistant", parts)
