"""The entry point of the simulated user's worker, which has its settings in its environment."""

import json
import os
from typing import Any

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import request_from_openai_chat

from scaffolder.models.judge_client import drop_advice, reply_text
from scaffolder.models.judge_prompt import SETTINGS_VARIABLE
from scaffolder.models.lm import build_lm
from scaffolder.models.talk import Said
from scaffolder.models.thinking import without_thinking
from scaffolder.models.user_prompt import message_in, request_for

_TRIES = 2

_lm = build_lm(**json.loads(os.environ[SETTINGS_VARIABLE]))
dspy.configure(disable_history=True)


def speak(goal: Any, messages: list[Said]) -> str | None:
    """Return the user's next message, or None to end the talk."""
    turns = request_from_openai_chat({"model": _lm.model, "messages": request_for(goal, messages)})
    is_opening = all(each["role"] != "user" for each in messages)
    for tries in range(1, _TRIES + 1):
        try:
            response = _lm(build_request(_lm, turns))
        except dspy.LMError as error:
            # The reply may have broken off. Failing would make the app start its talk again.
            if isinstance(error, dspy.LMTransportError) and tries < _TRIES:
                continue
            drop_advice(error)
            raise
        message = message_in(without_thinking(reply_text(response), ""), is_opening=is_opening)
        if message is not None and response.finish_reason == "length":
            raise ValueError("its message was cut off: raise `models.user.options.max_tokens`")
        if message != "":
            return message
    raise ValueError("its model wrote no message")
