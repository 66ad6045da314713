"""A pydantic-ai agent with one tool. It knows nothing of the eval."""

from pathlib import Path

from pydantic_ai import Agent

_STATUSES = ("being packed", "shipped", "delivered")
_prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
_agent = Agent("openai:gpt-4.1-mini-2025-04-14", instructions=_prompt)


@_agent.tool_plain
def find_order(number: str) -> str:
    """Get the status of an order."""
    return _STATUSES[int(number) % len(_STATUSES)] if number.isdecimal() else "no such order"


async def reply(message: str) -> str:
    return (await _agent.run(message)).output
