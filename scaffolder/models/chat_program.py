"""The entry point of the worker for a prompt with no app. Its folder holds the arm's settings."""

import json
from pathlib import Path
from typing import Any

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import request_from_openai_chat

from scaffolder.models.chat_prompt import SETTINGS_FILE, ChatPrompt, texts_of
from scaffolder.models.judge_client import drop_advice, reply_text
from scaffolder.models.lm import build_lm
from scaffolder.models.thinking import without_thinking

_settings = json.loads(Path(SETTINGS_FILE).read_bytes())
_prompt = ChatPrompt(**_settings["prompt"])
_lm = build_lm(**_settings["lm"])
_instructions = "\n".join(texts_of([*_prompt.system, *_prompt.user]))
dspy.configure(disable_history=True)  # It would keep every request's images in memory.


def reply(**inputs: Any) -> str:
    """Return the model's reply to one case."""
    turns = request_from_openai_chat({"model": _lm.model, "messages": _prompt.messages(inputs)})
    try:
        response = _lm(build_request(_lm, turns))
    except dspy.LMError as error:
        drop_advice(error)
        raise
    text = without_thinking(reply_text(response), _instructions).strip()
    if not text and response.finish_reason == "length":
        raise ValueError(
            "the reply was cut before its answer began: raise `prompts.chat.options.max_tokens`"
        )
    return text
