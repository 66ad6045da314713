from pathlib import Path

from openai import OpenAI

PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")


def summarise(ticket: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
    reply = OpenAI().chat.completions.create(model="gpt-4.1-mini-2025-04-14", messages=messages)
    return reply.choices[0].message.content or ""
