"""The entry points of the judge's worker, which has the judge's settings in its environment."""

import json
import os

from scaffolder.judge.client import JudgeClient
from scaffolder.judge.lm import build_lm
from scaffolder.judge.prompt import grading_prompt
from scaffolder.judge.question import SETTINGS_VARIABLE
from scaffolder.judge.reply import PASS_OR_FAIL

_client = JudgeClient(build_lm(**json.loads(os.environ[SETTINGS_VARIABLE])))


def grade(question: str, fields: dict[str, str], output: str) -> tuple[bool, str]:
    """Return whether the output passes, and why."""
    return _client.ask(grading_prompt(question, fields, output), PASS_OR_FAIL)
