"""A row's tool calls: those that its model asked for, and those of the functions in the plan."""

import json
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from scaffolder.models.exchange import FUNCTION, Exchange
from scaffolder.models.steps import Step, ToolCall


def tool_calls(exchanges: Sequence[Exchange], steps: Sequence[Step]) -> list[ToolCall]:
    """List them in order. A listed function that runs because the model asked counts once."""
    calls: list[ToolCall] = []
    unanswered: list[str] = []
    by_place = {step.place: step for step in steps}
    for place, exchange in enumerate(exchanges):
        if step := by_place.get(place):
            calls += step.tool_calls
            unanswered += [call.name for call in step.tool_calls]
        elif exchange.url.startswith(FUNCTION):
            call = _call_in(exchange)
            if call.name in unanswered:
                unanswered.remove(call.name)
            else:
                calls.append(call)
    return calls


def _call_in(exchange: Exchange) -> ToolCall:
    arguments = result = None
    with suppress(ValueError):  # Removing a key from a body may have spoilt it.
        arguments = json.loads(exchange.request)
        if exchange.response and exchange.response.body:
            body = json.loads(exchange.response.body)
            value = body.get("raised", body.get("result"))
            result = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return ToolCall(unquote(exchange.url.rpartition("/")[2]), arguments, result, None)
