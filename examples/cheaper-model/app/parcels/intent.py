from openai import OpenAI

from parcels.settings import MODEL

PROMPT = "What does this customer want? Reply with one word: track, reschedule, damage or return."


def classify(message: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
    reply = OpenAI().chat.completions.create(model=MODEL, messages=messages)
    return (reply.choices[0].message.content or "").strip(" .\n").lower()
