"""Retrieves the passages that share most words with a question, and asks a model."""

import re
from pathlib import Path

from openai import OpenAI

_prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
_passages = Path(__file__).with_name("pages.txt").read_text(encoding="utf-8").splitlines()
_client = OpenAI()


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def answer(question: str) -> str:
    ranked = sorted(_passages, key=lambda passage: -len(_words(passage) & _words(question)))
    completion = _client.chat.completions.create(
        model="gpt-4.1-mini-2025-04-14",
        messages=[
            {"role": "system", "content": "\n".join([_prompt, *ranked[:2]])},
            {"role": "user", "content": question},
        ],
    )
    return completion.choices[0].message.content or ""
