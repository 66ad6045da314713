"""An app that asks its model twice. Each line of the prompt file is one step's prompt."""

from light import ask
from request import PROMPT


def answer(question: str, prompts: str = PROMPT) -> str:
    first, second = prompts.splitlines()
    return ask(f"{second} {question} {ask(f'{first} {question}')}")
