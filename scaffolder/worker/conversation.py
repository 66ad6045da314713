"""The app's side of a conversation: `user` for an adapter that drives it, or else the loop.

A reply goes to the host as the `output` in a request to `USER_URL`. The response holds the user's
next `message`, which is null at the end, and all the `messages` so far.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .conversation_names import USER_URL
from .outputs import to_json
from .runners import Target, awaited, is_awaited
from .running_call import RunningCall
from .traffic.asking import Gate
from .traffic.ownership import owner
from .traffic.transfer import Outgoing, Transfer

_CLIENTS = (
    *("urllib.", "http.", "urllib3.", "requests.", "httpx.", "aiohttp."),
    *("openai.", "anthropic.", "google.genai.", "mistralai.", "cohere.", "groq.", "ollama."),
    *("litellm.", "botocore."),
)
"""Packages that send what they are given, and so are never the app themselves."""


class Conversations:
    """Serves the calls of one arm."""

    def __init__(self, gate: Gate, settings: dict[str, Any]) -> None:
        self.parameter: str = settings["messages"] or ""
        """The app's name for the messages so far. Empty if its calls are no conversations."""
        self._gate, self._snapshot = gate, settings["folder"] + os.sep
        self._helpers = settings["helper_folder"]
        self._adapter_file = ""

    def played(self, target: Target, *, is_async: bool) -> Target:
        """Return a function that calls `target` once for each turn, and gives the messages."""
        if not self.parameter:
            return target

        def play(values: dict[str, Any]) -> object:
            turn = self._ask("null")
            while turn["message"] is not None:
                reply = target({**values, self.parameter: turn["messages"]})
                if is_awaited(reply):
                    return play_async(values, reply)
                turn = self._ask(to_json(reply))
            return turn["messages"]

        async def play_async(values: dict[str, Any], reply: object = None) -> object:
            turn = await self._ask_async(await awaited(reply))
            while turn["message"] is not None:
                reply = target({**values, self.parameter: turn["messages"]})
                turn = await self._ask_async(await awaited(reply))
            return turn["messages"]

        return play_async if is_async else play

    def user_for(self, adapter: Any, *, is_async: bool) -> Callable[..., Any]:
        """Return the `user` of an adapter that drives the talk, and tell its requests apart."""
        self._adapter_file = getattr(sys.modules.get(adapter.__module__), "__file__", None) or ""
        self._gate.is_adapters = self._is_adapters

        def user(reply: object = None) -> Any:
            return self._ask(to_json(reply))["message"]

        async def async_user(reply: object = None) -> Any:
            return (await self._ask_async(await awaited(reply)))["message"]

        return async_user if is_async else user

    def _ask(self, reply: str) -> dict[str, Any]:
        return _turn_in(self._gate.ask(_request(reply)))

    async def _ask_async(self, reply: str) -> dict[str, Any]:
        return _turn_in(await self._gate.ask_async(_request(reply)))

    def _is_adapters(self, call: RunningCall) -> bool:
        """Tell from the stack whether the request that is being sent is the adapter's own.

        The app may be a framework's object, with none of its own code on the stack. So during the
        talk only a request that the adapter hands straight to a client is known not to be its.
        """
        frame: FrameType | None = sys._getframe()
        called, above = None, ""
        while frame:
            file = frame.f_code.co_filename
            if file == self._adapter_file or os.path.dirname(file) == self._helpers:
                called = called or above
            elif file.startswith(self._snapshot):
                return False
            above = f"{frame.f_globals.get('__name__')}."
            frame = frame.f_back
        if called is None:
            return False
        return call.has_talked or called.startswith((*_CLIENTS, f"{__package__}."))


def _request(reply: str) -> Outgoing:
    return Outgoing("POST", USER_URL, [], json.dumps({"output": reply}).encode(), None)


def _turn_in(transfer: Transfer) -> dict[str, Any]:
    assert transfer.playback is not None
    turn: dict[str, Any] = json.loads(transfer.playback.body()[0][1] or b"")
    transfer.end("whole")
    if turn["message"] is None and (call := owner()):
        call.has_talked = True
    return turn
