"""A chat assistant. It knows nothing of the eval."""

from pathlib import Path

from openai import OpenAI

PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
_client = OpenAI()


def reply(messages: list[dict[str, str]]) -> str:
    response = _client.chat.completions.create(
        model="gpt-4.1-mini-2025-04-14",
        messages=[{"role": "system", "content": PROMPT}, *messages],
    )
    return response.choices[0].message.content or ""
