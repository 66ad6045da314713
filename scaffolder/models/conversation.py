"""Read messages whose format is not known, such as those that an app returns."""

from collections.abc import Iterable, Iterator
from typing import Any

from scaffolder.models.providers import (
    anthropic,
    bedrock,
    gemini,
    openai_chat,
    openai_responses,
    vercel,
)
from scaffolder.models.providers.documents import Document, field
from scaffolder.models.providers.messages import Message, Part, ToolCall, Unknown, text_in

__all__ = ["Message", "ToolCall", "read_messages"]


def read_messages(items: Iterable[Document]) -> Iterator[Message]:
    """Convert messages for people to read. Each result of a tool becomes a message of its own."""
    for item in items:
        if item.get("type") and "role" not in item:
            yield from openai_responses.read_item(item)
        else:
            content = item.get("content") or item.get("parts") or item.get("message")
            yield from openai_chat.read_message({**item, "content": content}, _any_part)


def _any_part(part: Any) -> Part:
    """Read a part as the first provider that knows it would, or else show its JSON."""
    for reader in (anthropic, vercel) if field(part, "type") else (gemini, bedrock):
        if not isinstance(read := reader.read_part(part), Unknown):
            return read  # type: ignore[no-any-return]
    return text_in(part)
