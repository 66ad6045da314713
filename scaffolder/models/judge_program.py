"""The entry points of the judge's worker, which has the judge's settings in its environment."""

import json
import os
from typing import Any

from scaffolder.models.judge_client import JudgeClient, reply_text
from scaffolder.models.judge_prompt import SETTINGS_VARIABLE, comparing_prompt, grading_prompt
from scaffolder.models.judge_reply import FIRST_OR_SECOND, PASS_OR_FAIL, structured_output
from scaffolder.models.lm import build_lm

_client = JudgeClient(build_lm(**json.loads(os.environ[SETTINGS_VARIABLE])))


def compare(question: str, fields: dict[str, str], first: str, second: str) -> tuple[float, str]:
    """Return 1 if the first output is better, 0 if the second is and 0.5 for a tie, and why."""
    return _client.ask(comparing_prompt(question, fields, first, second), FIRST_OR_SECOND)


def grade(question: str, fields: dict[str, str], output: str) -> tuple[bool, str]:
    """Return whether the output passes, and why."""
    return _client.ask(grading_prompt(question, fields, output), PASS_OR_FAIL)


def write(prompt: str, schema: dict[str, Any] | None) -> tuple[str, bool]:
    """Return the reply to any prompt, and whether a cap on tokens cut it short."""
    response = _client.respond(prompt, structured_output("reply", schema) if schema else None)
    return reply_text(response), response.finish_reason == "length"
