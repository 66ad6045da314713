"""The result objects of agent frameworks, as the data that users write expressions over.

Each keeps the framework's own field names. Ids, timestamps and usage are left out, since they
differ between equal answers, and so are the agents, tools and clients that a result points to.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

_VOLATILE = ("id", "call_id", "tool_use_id", "index", "signature", "encrypted_content", "extras")


def _agents_result(result: Any) -> dict[str, Any]:
    if not getattr(result, "is_complete", True):
        raise ValueError("the run is still streaming: return it as the whole output, or finish it")
    return {
        "final_output": result.final_output,
        "last_agent": {"name": result.last_agent.name},
        "interruptions": [
            {"tool_name": each.tool_name} for each in getattr(result, "interruptions", ())
        ],
    }


def _pydantic_ai_message(message: Any) -> dict[str, Any]:
    parts = [_present(part, "part_kind", "tool_name", "content") for part in message.parts]
    for data, part in zip(parts, message.parts):
        if hasattr(part, "args_as_dict"):
            data["args"] = part.args_as_dict()
    return {"kind": message.kind, "parts": parts}


def _langchain_message(message: Any) -> dict[str, Any]:
    content = text = message.content
    if not isinstance(content, str):
        content = [_without_ids(block) for block in content]
        text = "".join(map(_text_of, content))
    calls = getattr(message, "tool_calls", ())
    return {
        **_present(message, "type", "role", "name", "status", "artifact"),
        "content": content,
        "text": text,
        "tool_calls": [{"name": call["name"], "args": call["args"]} for call in calls],
    }


def _without_ids(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    return {key: item for key, item in block.items() if key not in _VOLATILE}


def _text_of(block: Any) -> str:
    if isinstance(block, dict):
        return str(block.get("text", "")) if block.get("type") == "text" else ""
    return str(block)


def _present(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


_READERS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "agents.RunResultBase": _agents_result,
    "pydantic_ai.AgentRunResult": lambda result: {"output": result.output},
    "pydantic_ai.StreamedRunResultSync": lambda result: {"output": result.get_output()},
    "pydantic_ai.ModelRequest": _pydantic_ai_message,
    "pydantic_ai.ModelResponse": _pydantic_ai_message,
    "langchain_core.BaseMessage": _langchain_message,
    "langgraph.GraphOutput": lambda result: _present(result, "value", "interrupts"),
    "langgraph.Interrupt": lambda interrupt: {"value": interrupt.value},
}


def reader_for(lineage: Set[str]) -> Callable[[Any], dict[str, Any]] | None:
    """Find the function that reads a framework's object, by its classes as `package.Name`."""
    return next((read for name, read in _READERS.items() if name in lineage), None)


async def finished(result: Any, lineage: Set[str]) -> object:
    """Let a streamed run end, and return its result. Anything else is returned as it is."""
    if "agents.RunResultStreaming" in lineage:
        async for _ in result.stream_events():
            pass
    elif "pydantic_ai.StreamedRunResult" in lineage:
        return {"output": await result.get_output()}
    return result
