"""Calls a JavaScript function, a command or a service once for each turn, in one process."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from scaffolder.apps.gateway import Gateway, GatewayCall
from scaffolder.apps.messages import STOPPED, Failure
from scaffolder.apps.permits import Ask, Permit
from scaffolder.models.exchange import Exchange
from scaffolder.worker.conversation_names import USER_URL

Reply = Callable[[list[Any]], Awaitable[str | Failure | None]]
"""Calls the app with the messages so far."""


async def take_turns(gateway: Gateway, call: GatewayCall, reply_to: Reply) -> str | Failure | None:
    """Return the messages as JSON, or else what became of the turn that gave no reply."""
    reply: str | Failure | None = "null"
    while isinstance(reply, str):
        asked = Ask(
            call.id, call.attempt, Exchange(USER_URL, json.dumps({"output": reply}).encode())
        )
        permit = await gateway.ask(call, asked)
        if not (isinstance(permit, Permit) and permit.script):
            return STOPPED
        turn = json.loads(permit.script.pieces[0][1])
        if turn["message"] is None:
            return json.dumps(turn["messages"], ensure_ascii=False)
        reply = await reply_to(turn["messages"])
    return reply
