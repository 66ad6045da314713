"""What Bedrock's `InvokeModel` and Vertex AI's `rawPredict` pass on in the maker's own format."""

from collections.abc import Sequence
from types import ModuleType

from scaffolder.models.providers import anthropic, bedrock, cohere, openai_chat, openai_responses
from scaffolder.models.providers.counts import plus
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    count,
    field,
    latest,
    objects,
    string,
)
from scaffolder.models.providers.endings import read_ending
from scaffolder.models.providers.messages import Message, Unknown, messages

_TEXT_FIELDS = ("generation", "text", "outputText", "completion")


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    if reader := _reader_of(documents):
        facts: Facts = reader.read_facts(request, documents)
    else:
        reasons = (string(x, "stop_reason", "completionReason") for x in _results(documents))
        facts = read_ending(next(filter(None, reasons), None))
    if metrics := latest(documents, "amazon-bedrock-invocationMetrics"):
        read, written = (count(metrics, f"cache{way}InputTokenCount") for way in ("Read", "Write"))
        stated = {
            "input_tokens": plus(count(metrics, "inputTokenCount"), read, written),
            "output_tokens": count(metrics, "outputTokenCount"),
            "cache_read_tokens": read,
            "cache_write_tokens": written,
        }
        facts.update({name: n for name, n in stated.items() if not facts.get(name)})
        facts["is_complete"] = True
    return facts


def _reader_of(documents: Sequence[Document]) -> ModuleType | None:
    """Tell the format by its fields. None is bare text, as Llama, Mistral and Titan send."""
    first = documents[0]
    if "choices" in first:
        return openai_chat
    if isinstance(first.get("output") or field(first, "response", "output"), list):
        return openai_responses
    if "content" in first or str(first.get("type")).startswith("message"):
        return anthropic
    if first.keys() & {"output", "messageStart", "contentBlockDelta", "stopReason"}:
        return bedrock
    return cohere if first.keys() & {"generation_id", "event_type", "tool_calls"} else None


def _results(documents: Sequence[Document]) -> list[Document]:
    lists = (objects(each, "outputs") or objects(each, "results") or [each] for each in documents)
    return [result for each in lists for result in each]


def read_prompt(request: Document) -> list[Message]:
    if "inputText" in request:
        return messages("user", [str(request["inputText"])])
    if "input" in request:
        return openai_responses.read_prompt(request)
    if "message" in request:
        return cohere.read_prompt(request)
    if "prompt" in request:
        return openai_chat.read_prompt(request)
    blocks = (block for item in objects(request, "messages") for block in objects(item, "content"))
    is_nova = any("type" not in block for block in blocks)
    return (bedrock if is_nova else anthropic).read_prompt(request)  # type: ignore[no-any-return]


def read_reply(documents: Sequence[Document]) -> list[Message]:
    if reader := _reader_of(documents):
        return list(reader.read_reply(documents))
    texts = [x[name] for x in _results(documents) for name in _TEXT_FIELDS if name in x]
    is_text = texts and all(isinstance(text, str) for text in texts)
    return messages("assistant", texts if is_text else [Unknown("the reply's format")])
