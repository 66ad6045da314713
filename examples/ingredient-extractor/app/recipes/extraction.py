"""Asks a model for the ingredients in one step of a recipe."""

import json
from pathlib import Path

from openai import OpenAI

_prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
_client = OpenAI()


def ingredients(step: str) -> list[str]:
    completion = _client.chat.completions.create(
        model="gpt-4.1-mini-2025-04-14",
        messages=[{"role": "system", "content": _prompt}, {"role": "user", "content": step}],
        response_format={"type": "json_object"},
    )
    return json.loads(completion.choices[0].message.content or "{}")["ingredients"]
