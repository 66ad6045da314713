"""Finding the messages in a logged input or output.

The providers' own formats are read by `models.conversation`. This takes off what tracing tools wrap
around them, and translates the two formats that no provider has: OpenTelemetry's and LangChain's.
"""

from typing import Any

from scaffolder.cases.labels import as_text
from scaffolder.models.conversation import Message, ToolCall, read_messages
from scaffolder.trace_import.span import decoded

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    **dict.fromkeys(("ai", "gpt", "model"), "assistant"),
    "human": "user",
    "function": "tool",
    "developer": "system",
}
_MEDIA = ("blob", "file", "uri")


def messages_given(value: Any) -> list[Message] | None:
    """Read a logged input as a conversation, or return None if it is something else."""
    value = decoded(value)
    if type(value) is not dict or _is_message(value):
        return _conversation(value)
    listed = value.get("messages") or value.get("contents")
    if listed is None and ("model" in value or "instructions" in value):
        listed = value.get("input") or value.get("prompt")
    if type(listed := decoded(listed)) is str:
        listed = [{"role": "user", "content": listed}]
    if (said := _conversation(listed)) is None:
        return None
    system = value.get("system") or value.get("instructions")
    return [*_read({"role": "system", "content": system}), *said] if system else said


def messages_said(value: Any) -> list[Message] | None:
    """Read a logged output as a model's reply, or return None if it is something else."""
    match value := decoded(value):
        case {"choices": [{"message": dict(message)}, *_]}:
            value = {"role": "assistant", **message}
        case {"generations": [[{"message": message}, *_], *_] | [{"message": message}, *_]}:
            value = message
        case {"choices": [{"text": text}, *_]} | {"generations": [[{"text": text}, *_], *_]}:
            value = {"role": "assistant", "content": text}
        case {"candidates": [{"content": dict(message)}, *_]}:
            value = {"role": "assistant", **message}
        case {"output": {"message": listed}} | {"output": list(listed)} | {"messages": listed}:
            value = listed
        case [{"finish_reason": _} as first, *_]:  # Each is another answer to one request.
            value = first
    return _conversation(value)


def _conversation(value: Any) -> list[Message] | None:
    if type(value) is list and len(value) == 1 and type(value[0]) is list:
        value = value if _is_message(value[0]) else value[0]  # LangChain logs a batch of one.
    items = value if type(value) is list else [value]
    if not any(map(_is_message, items)):
        return None
    return [message for item in items for message in _read(item)]


def _is_message(item: Any) -> bool:
    if type(item) is list:
        return len(item) == 2 and type(item[0]) is str and item[0] in _ROLES
    if type(item) is not dict:
        return False
    if "role" in item:
        return not item.keys().isdisjoint(("content", "parts", "tool_calls", "function_call"))
    kind = str(item.get("type"))
    is_langchains = kind in _ROLES and ("content" in item or "data" in item)
    is_call = kind.endswith("_call") and "call_id" in item
    return is_langchains or is_call or "lc" in item or item.keys() >= {"from", "value"}


def _read(item: Any) -> list[Message]:
    if type(item) is not dict:
        return _read({"role": item[0], "content": item[1]}) if _is_message(item) else []
    if "role" not in item and "role" not in (item := _with_role(item)):
        return list(read_messages([item]))
    role, content = str(item["role"]).strip().lower(), item.get("content") or item.get("parts")
    role = _ROLES.get(role, role)
    if role == "tool" and type(content) is dict and content.keys() == {"type", "function"}:
        return []  # Langfuse lists the tools on offer as if they had answered.
    if "tool_calls" not in item and "function_call" not in item:
        if type(content) is str and role != "tool":
            return [Message(role, content)]
        if type(content) is list and (said := _from_parts(role, content)):
            return said
    own = {key: value for key, value in item.items() if key not in ("type", "parts")}
    calls = decoded(item.get("tool_calls")) or None
    return list(read_messages([own | {"role": role, "content": content, "tool_calls": calls}]))


def _with_role(item: dict[str, Any]) -> dict[str, Any]:
    """Translate a message of LangChain's or ShareGPT's. Anything else is left as it is."""
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(own)}:
            return {"role": name.removesuffix("Chunk").removesuffix("Message"), **own}
        case {"type": str(kind), "data": dict(own)} if kind in _ROLES:
            return {**own, "role": kind}
        case {"type": str(kind), "content": _} if kind in _ROLES or kind == "AIMessageChunk":
            return {**item, "role": kind.removesuffix("MessageChunk")}
        case {"from": role, "value": content}:
            return {"role": role, "content": content}
    return item


def _from_parts(role: str, parts: list[Any]) -> list[Message] | None:
    """Read a message of OpenTelemetry's. Return None if its parts are in a provider's format."""
    texts, calls, results = [], [], []
    for part in parts:
        # The conventions keep gaining kinds of part. Like reasoning, those are passed over.
        kind = str(part.get("type")).removeprefix("server_") if type(part) is dict else None
        if kind == "text" and "content" in part:
            texts.append(as_text(part["content"] or ""))
        elif kind == "tool_call":
            given = part.get("arguments") or part.get("args") or part.get("server_tool_call")
            calls.append(ToolCall(str(part.get("name")), decoded(given) or {}, id=_id(part)))
        elif kind == "tool_call_response":
            result = part.get("response", part.get("result", part.get("server_tool_call_response")))
            results.append(Message("tool", as_text(result), call_id=_id(part)))
        elif kind in _MEDIA and "modality" in part:
            texts.append(f"[{part['modality']}]")
        elif kind == "text":
            return None
    if not (texts or calls or results):
        return None
    text = ("" if role == "assistant" else "\n").join(filter(None, texts))
    own = [Message(role, text, tuple(calls))] if text or calls or not results else []
    return [*own, *results] if role == "assistant" else [*results, *own]


def _id(part: dict[str, Any]) -> str | None:
    return str(part["id"]) if part.get("id") else None
