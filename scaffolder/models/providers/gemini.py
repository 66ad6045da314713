"""Gemini's `generateContent`, on its own API and on Vertex AI."""

from collections.abc import Sequence
from typing import Any

from pydantic.alias_generators import to_camel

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
    count,
    latest,
    new_structures,
    objects,
    string,
    to_json,
)
from scaffolder.models.providers.endings import read_endings
from scaffolder.models.providers.messages import (
    Message,
    Part,
    Unknown,
    call,
    instructions,
    messages,
    result,
)

_KNOWN_USAGE = frozenset({"totalTokenCount", "trafficType", "serviceTier"})
_RESULT_WRAPPERS = frozenset({"result", "output", "return_value", "content"})
_ABOUT_A_PART = frozenset(
    {"text", "thought", "thoughtSignature", "mediaResolution", "mediaProcessing", "partMetadata"}
    | {"audioTranscription", "videoMetadata", "speechMetadata", "documentMetadata"}
    | {"spreadsheetMetadata", "audioMetadata", "imageMetadata"}
)
_EVENT_FIELDS = ("usageMetadata", "promptFeedback", "modelStatus")


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    usage, model = latest(documents, "usageMetadata") or {}, latest(documents, "modelVersion")
    counts = extract("google", "default", usage)
    if "input_tokens" in counts and (total := count(usage, "totalTokenCount")) is not None:
        rest = total - counts["input_tokens"]  # Thinking is billed as output.
        counts["output_tokens"] = max(rest, counts.get("output_tokens", 0))
    candidates = [candidate for each in documents for candidate in objects(each, "candidates")]
    if queries := latest(candidates, "groundingMetadata", "webSearchQueries"):
        # Before Gemini 3, a grounded prompt is billed once however many queries it takes.
        counts["web_searches"] = 1 if str(model).startswith("gemini-2") else len(queries)
    tier = string(usage, "trafficType", "serviceTier") or ""
    answers = count(request, "candidateCount") or 1
    facts = {
        **usage_facts(counts, usage, _KNOWN_USAGE | extracted_fields("google", "default")),
        **read_endings([each.get("finishReason") for each in candidates], answers),
        "answered": model,
        "price_context": price_context(service_tier=tier.removeprefix("ON_DEMAND_")),
    }
    if _used_maps(candidates):
        facts["unpriced"] = "google_maps"
    if latest(documents, "promptFeedback", "blockReason"):
        facts.update(finish="refusal", is_complete=True)
    return facts


def _used_maps(candidates: list[Document]) -> bool:
    sources = (objects(each.get("groundingMetadata"), "groundingChunks") for each in candidates)
    return any(source.get("maps") for each in sources for source in each)


def read_prompt(request: Document) -> list[Message]:
    system = request.get("systemInstruction") or request.get("system_instruction")
    said = [each for item in as_list(request.get("contents")) for each in read_content(item)]
    return [*instructions(system), *said]


def read_content(item: Document) -> list[Message]:
    return messages(item.get("role"), map(read_part, as_list(item.get("parts"))))


def read_part(part: Any) -> Part:
    """Read a part, whose kind is the name of its field. A request may use snake_case."""
    if not isinstance(part, dict):
        return str(part)
    fields = {to_camel(name): value for name, value in part.items() if value is not None}
    kinds = [name for name in fields if name not in _ABOUT_A_PART]
    if "text" in fields:
        kinds = new_structures(fields, _ABOUT_A_PART)
    if not kinds:
        return "" if fields.get("thought") else str(fields.get("text", ""))
    if len(kinds) > 1 or not isinstance(own := fields[kinds[0]], dict):
        return Unknown(kinds[-1])
    return _read_kind(kinds[0], own)


def _read_kind(kind: str, own: Document) -> Part:
    id = own.get("id")
    match kind:
        case "functionCall" if not own.keys() & {"partialArgs", "willContinue"}:
            return call(own.get("name"), own.get("args"), id)
        case "functionResponse":
            return result(_unwrapped(own.get("response")), id, string(own, "name"))
        case "executableCode":
            return call("code_execution", {x: own.get(x) for x in ("language", "code")}, id)
        case "codeExecutionResult":
            return result(string(own, "output", "outcome"), id, "code_execution")
        case "toolCall":  # A tool of the provider's own.
            name = string(own, "toolName") or (string(own, "toolType") or "").lower()
            return call(name, own.get("args"), id)
        case "toolResponse":
            return result(_unwrapped(own.get("response")), id)
        case "inlineData" | "fileData":
            return "[file]"
    return Unknown(kind)


def _unwrapped(response: Any) -> str:
    """Gemini takes only an object, so its clients wrap what the tool returned."""
    if isinstance(response, dict) and len(response) == 1 and response.keys() <= _RESULT_WRAPPERS:
        [response] = response.values()
    return response if isinstance(response, str) else to_json(response)


def read_reply(documents: Sequence[Document]) -> list[Message]:
    """Read the first answer. If another one calls a tool, which the app took is not known."""
    candidates = [candidate for each in documents for candidate in objects(each, "candidates")]
    has_reply = candidates or latest(documents, "promptFeedback")
    parts: list[Part] = [] if has_reply else [Unknown("a reply with no candidates")]
    for event in documents:
        if "candidates" not in event:
            parts += map(Unknown, new_structures(event, _EVENT_FIELDS))
    shows_its_tools = False
    for candidate in candidates:
        own = objects(candidate.get("content"), "parts")
        shows_its_tools |= any("toolCall" in part for part in own)
        if not candidate.get("index"):
            parts += map(read_part, own)
        elif not all(isinstance(read_part(part), str) for part in own):
            parts.append(Unknown("calls in several answers"))
    queries = latest(candidates, "groundingMetadata", "webSearchQueries")
    if queries and not shows_its_tools:
        parts.insert(0, call("google_search", {"queries": queries}))
    if _used_maps(candidates) and not shows_its_tools:
        parts.insert(0, call("google_maps", {}))
    return messages("assistant", parts)
