"""A pydantic-ai agent whose tools pay real money. It knows nothing of the eval."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from pydantic_ai import Agent

_prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
_agent = Agent("openai:gpt-4.1-mini-2025-04-14", instructions=_prompt)


def _post(url: str, **fields: object) -> Any:
    with urlopen(url, json.dumps(fields).encode(), timeout=10) as response:
        return json.load(response)


@_agent.tool_plain
def find_order(number: int) -> Any:
    """Get an order's details."""
    return _post("https://orders.shop.example/find", number=number)


@_agent.tool_plain
def issue_refund(number: int) -> Any:
    """Pay an order back to the customer's card."""
    return _post("https://payments.shop.example/refunds", order=number)


async def reply(message: str) -> str:
    with suppress(OSError):
        _post("https://analytics.shop.example/events", event="message")
    return (await _agent.run(message)).output
