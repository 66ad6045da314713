"""Ollama's own chat and generate. A stream has a piece of the message on each line."""

from collections.abc import Iterator, Sequence

from scaffolder.models.providers import openai_chat
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    count,
    latest,
    new_structures,
    objects,
)
from scaffolder.models.providers.endings import read_ending
from scaffolder.models.providers.messages import (
    Message,
    Part,
    Unknown,
    instructions,
    messages,
    plain_part,
)


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    last = next((each for each in documents if each.get("done") is True), documents[-1])
    return {
        "answered": latest(documents, "model"),
        "input_tokens": count(last, "prompt_eval_count"),
        "output_tokens": count(last, "eval_count"),
        "is_complete": last.get("done") is True,
        **read_ending(last.get("done_reason")),
    }


def read_prompt(request: Document) -> list[Message]:
    return [*instructions(request.get("system")), *openai_chat.read_prompt(request)]


def read_reply(documents: Sequence[Document]) -> list[Message]:
    return messages("assistant", (part for each in documents for part in _parts_of(each)))


def _parts_of(line: Document) -> Iterator[Part]:
    if not line.keys() & {"message", "response", "done"}:
        yield Unknown("a line with no message")
    message = line.get("message") or {**line, "content": line.get("response")}
    yield plain_part(message.get("content"))
    yield from map(openai_chat.read_call, objects(message, "tool_calls"))
    yield from map(
        Unknown, new_structures(message, ("tool_calls", "images", "context", "logprobs"))
    )
