"""Asks a chat model about a review. The SDK reads OPENAI_BASE_URL and OPENAI_API_KEY."""

import os
import re
from pathlib import Path

from openai import OpenAI

_prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8").strip()
_client = OpenAI()


def classify(review: str) -> str:
    """`positive` or `negative`; `unsure` if the reply names neither, or both."""
    completion = _client.chat.completions.create(
        model=os.environ["SENTIMENT_MODEL"],
        messages=[{"role": "user", "content": _prompt.replace("{review}", review)}],
        temperature=0,
        max_tokens=12,
    )
    reply = completion.choices[0].message.content or ""
    named = set(re.findall("positive|negative", reply.lower()))
    return named.pop() if len(named) == 1 else "unsure"
