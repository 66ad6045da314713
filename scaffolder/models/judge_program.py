"""The entry points of the judge's worker, which has the judge's settings in its environment."""

import json
import os

from scaffolder.models.judge_client import JudgeClient
from scaffolder.models.judge_prompt import SETTINGS_VARIABLE, grading_prompt
from scaffolder.models.judge_reply import PASS_OR_FAIL
from scaffolder.models.lm import build_lm

_client = JudgeClient(build_lm(**json.loads(os.environ[SETTINGS_VARIABLE])))


def grade(question: str, fields: dict[str, str], output: str) -> tuple[bool, str]:
    """Return whether the output passes, and why."""
    return _client.ask(grading_prompt(question, fields, output), PASS_OR_FAIL)
