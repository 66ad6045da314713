"""The OpenAI SDK's clients, each made when it is first used."""

from functools import cache

import openai
from request import MODEL, URL, messages, untagged


@cache
def _client(kind: type) -> openai.OpenAI | openai.AsyncOpenAI:
    return kind(base_url=URL, api_key="none")


def answer(question: str) -> str:
    reply = _client(openai.OpenAI).chat.completions.create(model=MODEL, messages=messages(question))
    return untagged(reply.choices[0].message.content)


async def answer_async(question: str) -> str:
    completions = _client(openai.AsyncOpenAI).chat.completions
    reply = await completions.create(model=MODEL, messages=messages(question))
    return untagged(reply.choices[0].message.content)
