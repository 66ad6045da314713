"""The request that every client sends."""

import os
from pathlib import Path

MODEL = "gpt-4o-mini-2024-07-18"
PORT = int(os.environ["MODEL_PORT"])
URL = f"http://127.0.0.1:{PORT}/v1"
PROMPT = Path(__file__).with_name("prompt.txt").read_text()


def messages(question: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": f"{PROMPT} {question}"}]


def untagged(reply: str) -> str:
    """The server answers in the form that DSPy asks for."""
    return reply.removeprefix("<answer>").removesuffix("</answer>")
