"""The one shape that every provider's messages are read into, and the parts that they share."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from scaffolder.models.providers.documents import as_list, field, parse, string, to_json

_ROLES = {"developer": "system", "model": "assistant", "chatbot": "assistant", "function": "tool"}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "thought")
_MEDIA = {
    kind: f"[{medium}]"
    for medium in ("image", "audio", "video", "document", "file")
    for kind in (medium, f"{medium}_url", f"input_{medium}", f"output_{medium}")
}


class ToolCall(NamedTuple):
    """A tool that the model called."""

    name: str
    arguments: Any
    """As data. Arguments that are not valid JSON stay text."""
    result: str | None = None
    """What was sent back, as text. None if nothing was."""
    id: str | None = None


class Message(NamedTuple):
    """One message of a conversation."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    content: str
    """Its text, with a mark such as `[image]` for what is not text. A tool's is its result."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The calls that an assistant's message makes."""
    call_id: str | None = None
    """For a tool's message, the call that it answers, where the format has ids."""
    name: str | None = None
    """For a tool's message, the tool's name, where the format gives it."""
    unknown: str | None = None
    """What in it was not understood, such as a new type of part."""


class Unknown(NamedTuple):
    """A part or an event that is not understood. It could be anything, a tool's call included."""

    what: str


Part = str | ToolCall | Message | Unknown
"""A piece of a message. A `Message` stands on its own, as a tool's result does."""


def messages(role: Any, parts: Iterable[Part]) -> list[Message]:
    """Put parts together as a message, with each result of a tool as a message beside it."""
    role = str(role or "user").lower()
    role, parts = _ROLES.get(role, role), list(parts)
    calls = tuple(part for part in parts if isinstance(part, ToolCall))
    apart = [part for part in parts if isinstance(part, Message)]
    unknown = next((part.what[:80] for part in parts if isinstance(part, Unknown)), None)
    # A reply's pieces of text join up, as around a citation or in a stream.
    separator = "" if role == "assistant" else "\n"
    text = separator.join(part for part in parts if isinstance(part, str) and part)
    if apart and not (text or calls or unknown):
        return apart
    results = [each for each in apart if each.role == "tool" and role == "assistant"]
    before = [each for each in apart if each.role != "tool" or role != "assistant"]
    return [*before, Message(role, text, calls, unknown=unknown), *results]


def instructions(content: Any) -> list[Message]:
    """Read a system prompt, or documents, that a format keeps apart from the messages."""
    text = text_in(content)
    return [Message("system", text)] if text else []


def call(name: Any, arguments: Any, id: Any = None, result: Any = None) -> ToolCall | Unknown:
    """Make a call from arguments that are data, or JSON text."""
    if not name or not isinstance(name, str):
        return Unknown("a call with no name")
    if isinstance(arguments, str) and arguments.strip():
        with suppress(ValueError):
            arguments = parse(arguments)
    elif not arguments or isinstance(arguments, str):
        arguments = {}
    text = None if result is None else result_text(result)
    return ToolCall(name, arguments, text, str(id) if id else None)


def result(content: Any, id: Any = None, name: str | None = None) -> Message:
    return Message("tool", result_text(content), call_id=str(id) if id else None, name=name)


def result_text(content: Any) -> str:
    return to_json(content) if isinstance(content, dict) else text_in(content)


def plain_part(part: Any) -> str | Unknown:
    """Read text, a thought or a medium, which most formats write as `{"type": ...}`."""
    if not isinstance(part, dict):
        return "" if part is None else str(part)
    kind = str(part.get("type") or ("text" if "text" in part else next(iter(part), "text")))
    if kind in _TEXTS:
        return string(part, "text", "refusal") or ""
    if kind in _THOUGHTS:
        return ""
    source = part.get("source")
    if kind == "document" and field(source, "type") in ("text", "content"):  # Anthropic's.
        return text_in(field(source, "data") or field(source, "content"))
    if data := field(part, "document", "data"):  # Cohere's.
        return result_text(data)
    return _MEDIA.get(kind) or Unknown(kind)


def text_in(content: Any) -> str:
    """Give content that can only be data, such as a tool's result, as text or else as JSON."""
    return "\n".join(filter(None, map(_text_of, as_list(content))))


def _text_of(part: Any) -> str:
    if isinstance(text := plain_part(part), str):
        return text
    for name in ("text", "parts", "content"):
        if part.get(name) is not None:
            return text_in(part[name])
    return to_json(part.get("json", part))
