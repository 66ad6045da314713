"""Read what a request sent and what the model replied, in one shape for every provider.

The providers' formats differ mostly in their names for the same few things. So documents are read
by their shape and not by their address, which also covers hosts that pass another's format on.
A stream is first put together into the message that would have come whole.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from scaffolder.models.providers.dialects import Document, field, objects

_ROLES = {"developer": "system", "model": "assistant", "chatbot": "assistant", "function": "tool"}
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoningContent", "cachePoint")
_RESULT_WRAPPERS = ("result", "output", "return_value", "content")
_ITEM_BOOKKEEPING = ("type", "id", "call_id", "status", "output", "outputs", "result", "results")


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


def instructions_in(request: Document) -> list[Message]:
    """Read the system prompt of a format that keeps it apart from the messages."""
    texts = [_text(request.get(name)) for name in (*_SYSTEM, "documents")]
    return [Message("system", text) for text in texts if text]


def items_in(request: Document) -> list[Document]:
    """List a request's messages as it wrote them."""
    items: list[Document] = []
    for name in ("chat_history", "messages", "contents", "input", "prompt", "inputText", "message"):
        given = request.get(name) or []
        for item in given if isinstance(given, list) else [given]:
            items.append(item if isinstance(item, dict) else {"content": item})
    if "tool_results" in request:
        items.append({"role": "tool", "tool_results": request["tool_results"]})
    return items


def read_messages(items: Iterable[Document]) -> Iterator[Message]:
    """Convert messages. Each result of a tool becomes a message of its own."""
    for item in items:
        kind = str(item.get("type") or "message")
        if kind.endswith("_call_output"):
            yield Message("tool", _result(item.get("output")), call_id=_first_of(item, "call_id"))
        elif kind.endswith("_call"):
            yield Message("assistant", "", (_item_call(item, kind),))
        elif "tool_results" in item:  # Cohere's first version, whose results repeat their calls.
            for each in objects(item, "tool_results"):
                yield Message(
                    "tool", _result(each.get("outputs")), name=_first_of(each["call"], "name")
                )
        elif kind == "message" or "role" in item:
            yield from _read_message(item)


def _read_message(item: Document) -> Iterator[Message]:
    role = str(item.get("role") or "user").lower()
    role = _ROLES.get(role, role)
    content = item.get("content") or item.get("parts") or item.get("message") or item.get("refusal")
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(map(_part_result, parts)):
        name = _first_of(item, "name", "tool_name")
        yield Message(role, _text(content), call_id=_first_of(item, "tool_call_id"), name=name)
        return
    listed = objects(item, "tool_calls") or [item.get("function_call") or {}]
    calls = (*filter(None, map(_part_call, parts)), *map(_call, filter(None, listed)))
    results = list(filter(None, map(_part_result, parts)))
    rest = [part for part in parts if not _part_call(part) and not _part_result(part)]
    # A reply's pieces of text join up, as around a citation or in Gemini's stream.
    text = _text(rest, "" if role == "assistant" else "\n")
    own = [Message(role, text, calls)] if text or calls or not results else []
    yield from [*own, *results] if role == "assistant" else [*results, *own]


def _part_call(part: Any) -> ToolCall | None:
    if str(field(part, "type")).endswith("tool_use"):
        return _call(part)
    call = field(part, "toolUse") or field(part, "functionCall") or field(part, "function_call")
    return _call(call) if call else None


def _call(call: Document) -> ToolCall:
    own = call.get("function") or call.get("custom") or call
    given = (own.get(name) for name in ("arguments", "input", "args", "parameters"))
    arguments: Any = next(filter(None, given), {})
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            arguments = arguments if arguments.strip() else {}
    id = _first_of(call, "call_id", "id", "toolUseId")
    return ToolCall(str(own.get("name") or ""), arguments, id=id)


def _item_call(item: Document, kind: str) -> ToolCall:
    """Read a call of OpenAI's Responses. A tool of the provider's own is named by its type."""
    result = item.get("output") or item.get("outputs") or item.get("results")
    if "name" not in item:
        rest = {name: value for name, value in item.items() if name not in _ITEM_BOOKKEEPING}
        item = {**item, "name": kind.removesuffix("_call"), "arguments": rest.get("action", rest)}
    return _call(item)._replace(result=None if result is None else _result(result))


def _part_result(part: Any) -> Message | None:
    if str(field(part, "type")).endswith("tool_result"):
        return Message("tool", _result(part.get("content")), call_id=_first_of(part, "tool_use_id"))
    if found := field(part, "toolResult"):
        return Message("tool", _result(found.get("content")), call_id=_first_of(found, "toolUseId"))
    if found := field(part, "functionResponse") or field(part, "function_response"):
        result = found.get("response")
        # Gemini takes only an object, so its clients wrap what the tool returned.
        if isinstance(result, dict) and len(result) == 1 and next(iter(result)) in _RESULT_WRAPPERS:
            [result] = result.values()
        text = result if isinstance(result, str) else _json(result)
        return Message("tool", text, call_id=_first_of(found, "id"), name=_first_of(found, "name"))
    return None


def _result(content: Any) -> str:
    return _json(content) if isinstance(content, dict) else _text(content)


def _text(content: Any, separator: str = "\n") -> str:
    """Return the text in a message's content, or in one part of it."""
    if isinstance(content, list):
        return separator.join(filter(None, map(_text, content)))
    if isinstance(content, dict):
        return _part_text(content)
    return "" if content is None else str(content)


def _part_text(content: Document) -> str:
    kind = str(content.get("type") or next(iter(content), ""))
    if kind in _THOUGHTS or content.get("thought") or content.keys() <= {"thoughtSignature"}:
        return ""
    for name in ("text", "refusal", "parts", "content"):
        if content.get(name) is not None:
            return _text(content[name])
    if "json" in content:
        return _json(content["json"])
    source = content.get("source")
    if field(source, "type") in ("text", "content"):  # Anthropic's documents.
        return _text(field(source, "data") or field(source, "content"))
    if data := field(content, "document", "data"):  # Cohere's.
        return _result(data)
    for medium in ("image", "audio", "video", "document", "file", "inline"):
        if medium in kind.lower():
            return f"[{'file' if medium == 'inline' else medium}]"
    return _json(content)


def _first_of(fields: Document, *names: str) -> str | None:
    return next((str(fields[name]) for name in names if fields.get(name)), None)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def reply_items(documents: Sequence[Document]) -> list[Document] | None:
    """Put a response together as a request would quote it. Return None for an unknown format.

    Of several answers to one request, the first is read.
    """
    for assemble in (_openai_chat, _openai_responses, _gemini, _whole_messages, _blocks, _plain):
        if (items := assemble(documents)) is not None:
            return items
    return None


def _assistant(content: Any, calls: Iterable[Document] = ()) -> list[Document]:
    return [{"role": "assistant", "content": content, "tool_calls": list(calls)}]


def _first_answers(documents: Sequence[Document], name: str) -> list[Document]:
    return [each for one in documents for each in objects(one, name) if not each.get("index")]


def _openai_chat(documents: Sequence[Document]) -> list[Document] | None:
    if not (choices := _first_answers(documents, "choices")):
        return None
    texts: list[Any] = []
    calls: list[Document] = []
    open_calls: dict[Any, Document] = {}
    for choice in choices:
        piece = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        texts.append(piece.get("content") or piece.get("refusal"))
        if "delta" not in choice and piece.get("tool_calls"):
            calls += objects(piece, "tool_calls")
            continue
        old_style = [{"function": piece["function_call"]}] if piece.get("function_call") else []
        for part in objects(piece, "tool_calls") or old_style:
            index, name = part.get("index"), field(part, "function", "name")
            call = open_calls.get(index)
            # Some hosts give every call the same index, or none. A new id or name then tells.
            is_same = call and (part["id"] == call["id"] if part.get("id") else not name)
            if call is None or (name and not is_same):
                call = open_calls[index] = {"id": part.get("id"), "name": name, "pieces": []}
                calls.append(call)
            call["pieces"].append(field(part, "function", "arguments"))
    return _assistant(_text(texts, ""), map(_with_arguments, calls))


def _with_arguments(call: Document) -> Document:
    """Join the pieces in which a stream sent a call's arguments."""
    pieces = [
        each if isinstance(each, str) else _json(each) for each in call.get("pieces", ()) if each
    ]
    return {**call, "arguments": "".join(pieces)} if pieces else call


def _openai_responses(documents: Sequence[Document]) -> list[Document] | None:
    last = [each.get("response", each) for each in documents]
    whole = [each for each in last if isinstance(field(each, "output"), list)]
    if not whole:
        return None
    done = [each["item"] for each in documents if each.get("type") == "response.output_item.done"]
    if whole[-1].get("status") in ("queued", "in_progress"):  # It goes on in the background.
        return None
    return objects(whole[-1], "output") or done


def _gemini(documents: Sequence[Document]) -> list[Document] | None:
    if not any("candidates" in each or "promptFeedback" in each for each in documents):
        return None
    contents = [each.get("content") for each in _first_answers(documents, "candidates")]
    parts = [part for content in contents for part in objects(content, "parts")]
    if any(field(part, "functionCall", "willContinue") for part in parts):
        return None  # Vertex AI can stream arguments as edits to paths, which are not read.
    return _assistant(parts)


def _whole_messages(documents: Sequence[Document]) -> list[Document] | None:
    """Read a message that came whole, or Ollama's stream, which is a message on each line."""
    found = [field(each, "output", "message") or each.get("message") or each for each in documents]
    messages = [each for each in found if field(each, "role") is not None]
    is_stream_of_blocks = any("delta" in each or "content_block" in each for each in documents)
    if is_stream_of_blocks or not any({"content", "tool_calls"} & each.keys() for each in messages):
        return None
    contents = [each.get("content") for each in messages]
    parts = [part for each in contents for part in (each if isinstance(each, list) else [each])]
    return _assistant(parts, (call for each in messages for call in objects(each, "tool_calls")))


def _blocks(documents: Sequence[Document]) -> list[Document] | None:
    """Read a stream of numbered blocks: Anthropic's, Bedrock's or Cohere's."""
    blocks: dict[tuple[bool, Any], Document] = {}
    has_ended = False
    for document in documents:
        event = document.get("contentBlockStart") or document.get("contentBlockDelta") or document
        has_ended |= bool({"stopReason", "messageStop"} & event.keys())
        has_ended |= event.get("type") in ("message_stop", "message_delta", "message-end")
        index, delta = event.get("index", event.get("contentBlockIndex")), event.get("delta")
        if index is None:
            continue
        call = field(delta, "message", "tool_calls")  # Cohere numbers its calls apart.
        block = blocks.setdefault((bool(call), index), {"pieces": [], "texts": []})
        block.update(event.get("content_block") or {})
        if start := field(event, "start", "toolUse") or (field(call, "id") and call):
            name = start.get("name") or field(start, "function", "name")
            block.update(type="tool_use", name=name, id=start.get("toolUseId") or start.get("id"))
        block["texts"].append(field(delta, "text") or field(delta, "message", "content", "text"))
        block["pieces"].append(
            field(delta, "partial_json")
            or field(delta, "toolUse", "input")
            or field(call, "function", "arguments")
        )
    parts = [
        _with_arguments(block)
        if str(block.get("type")).endswith(("tool_use", "tool_result"))
        else _text([block.get("text"), *block["texts"]], "")
        for block in blocks.values()
    ]
    return _assistant(parts) if has_ended else None


def _plain(documents: Sequence[Document]) -> list[Document] | None:
    """Read the formats that reply with bare text: Ollama's generate, Cohere's first, and others."""
    if isinstance(last := documents[-1].get("response") if documents else None, dict):
        documents = [last]
    found = [x for each in documents for x in objects(each, "results") or [each]]
    names = ("response", "text", "generation", "completion", "outputText", "content")
    texts = [each[name] for each in found for name in names if isinstance(each.get(name), str)]
    calls = [call for each in found for call in objects(each, "tool_calls")]
    return _assistant("".join(texts), calls) if texts else None
