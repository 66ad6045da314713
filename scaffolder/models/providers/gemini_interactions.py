"""Gemini's Interactions, whose input and output are lists of steps."""

from collections.abc import Sequence
from typing import Any

from scaffolder.models.providers.counts import plus, price_context, usage_facts
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    as_list,
    count,
    field,
    latest,
    objects,
    string,
)
from scaffolder.models.providers.endings import read_status
from scaffolder.models.providers.messages import (
    Message,
    Unknown,
    call,
    instructions,
    messages,
    plain_part,
    result,
)

_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}
_BY_MODALITY = {
    "input_tokens_by_modality": "input_{}_tokens",
    "tool_use_tokens_by_modality": "input_{}_tokens",
    "cached_tokens_by_modality": "cache_{}_read_tokens",
    "output_tokens_by_modality": "output_{}_tokens",
}
_MODALITIES = {"audio": "audio", "image": "image", "video": "video", "document": "image"}
_KNOWN_USAGE = frozenset(
    {f"total_{kind}_tokens" for kind in ("input", "output", "cached", "thought", "tool_use")}
    | {"total_tokens", "initial_input_tokens"}
    | {"grounding_tool_count.count", "grounding_tool_count.type=google_search"}
    | {f"{name}.tokens" for name in _BY_MODALITY}
    | {f"{name}.modality={each}" for name in _BY_MODALITY for each in ("text", *_MODALITIES)}
)
_BARE_CALL = frozenset({"type", "id", "name", "signature"})
_CLOSING = ("interaction.completed", "interaction.complete")
_SILENT_DELTAS = ("thought_summary", "thought_signature", "text_annotation_delta")


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    interaction = latest(documents, "interaction") or documents[0]
    usage = field(interaction, "usage")
    error = next(iter(objects(interaction, "errors")), None)
    facts = {
        **usage_facts(_counts(usage), usage, _KNOWN_USAGE),
        **read_status(field(interaction, "status"), error),
        "answered": field(interaction, "model") or latest(documents, "interaction", "model"),
        "response_id": string(interaction, "id"),
        "price_context": price_context(service_tier=field(interaction, "service_tier")),
    }
    if any(each.get("event_type") in _CLOSING for each in documents[-3:]):
        facts.update(is_complete=True, is_pending=False)
    return facts


def _counts(usage: Any) -> dict[str, int | None]:
    def total(kind: str) -> int | None:
        return count(usage, f"total_{kind}_tokens")

    searches = (count(each, "count") for each in objects(usage, "grounding_tool_count"))
    counts = {
        "input_tokens": plus(total("input"), total("tool_use")),
        "output_tokens": plus(total("output"), total("thought")),
        "cache_read_tokens": total("cached"),
        "web_searches": plus(0, *searches),
    }
    for name, unit in _BY_MODALITY.items():
        for each in objects(usage, name):
            if modality := _MODALITIES.get(str(each.get("modality"))):
                key = unit.format(modality)
                counts[key] = plus(0, counts.get(key), count(each, "tokens"))
    return counts


def read_prompt(request: Document) -> list[Message]:
    said = [each for step in as_list(request.get("input")) for each in _read_step(step, "user")]
    return [*instructions(request.get("system_instruction")), *said]


def _read_step(step: Any, role: str) -> list[Message]:
    """Read a step, or a bare piece of content, which is by `role`."""
    kind = str(field(step, "type"))
    if kind in _ROLES or field(step, "role"):
        parts = map(plain_part, as_list(step.get("content")))
        return messages(_ROLES.get(kind) or step["role"], parts)
    if kind.endswith("_call") and ("arguments" in step or step.keys() <= _BARE_CALL):
        name = step.get("name") or kind.removesuffix("_call")
        return messages("assistant", [call(name, step.get("arguments"), step.get("id"))])
    if kind.endswith("_result"):
        return [result(step.get("result"), step.get("call_id"))]
    return [] if kind == "thought" else messages(role, [plain_part(step)])


def read_reply(documents: Sequence[Document]) -> list[Message]:
    whole = latest(documents, "interaction") or documents[0]
    steps = _streamed_steps(documents) or objects(whole, "steps") or objects(whole, "outputs")
    if not steps:
        return messages("assistant", [Unknown("a reply with no steps")])
    # A stored interaction repeats its input.
    said = [each for step in steps for each in _read_step(step, "assistant")]
    return [each for each in said if each.role in ("assistant", "tool")]


def _streamed_steps(events: Sequence[Document]) -> list[Document]:
    steps: dict[Any, Document] = {}
    for n, event in enumerate(events):
        kind, index = str(event.get("event_type") or event.get("type")), event.get("index")
        if kind == "step.start":
            steps[index] = dict(event["step"])
        elif kind == "step.delta":
            _extend(steps.setdefault(index, {"type": "model_output"}), event["delta"])
        elif not kind.startswith(("interaction.", "step.stop", "[DONE]")) and len(events) > 1:
            steps["unknown", n] = {"type": "model_output", "content": [{"type": kind}]}
    for step in steps.values():
        if "pieces" in step:
            step["arguments"] = "".join(step["pieces"])
    return list(steps.values())


def _extend(step: Document, delta: Document) -> None:
    kind = delta.get("type")
    if kind == "arguments_delta":
        step.setdefault("pieces", []).append(delta.get("arguments") or "")
    elif kind == step.get("type"):
        step.update(delta)
    elif kind in _SILENT_DELTAS:
        return
    elif step.get("type") == "model_output":
        step["content"] = step.get("content") or []
        step["content"].append(delta)
    else:
        step["type"] = f"{kind} in a step"  # No such type is known, so the step is unknown.
