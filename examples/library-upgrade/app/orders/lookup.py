"""Finds the order in a customer's message. It reads OPENAI_BASE_URL and OPENAI_API_KEY."""

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

from pydantic import BaseModel, ValidationError

MODEL = "gpt-4.1-mini-2025-04-14"

_prompt = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")


class Found(BaseModel):
    order: str | None = None


def find_order(message: str) -> str:
    """The order's number or code, or `none`."""
    try:
        return Found(**json.loads(_ask(message))).order or "none"
    except ValidationError:
        return "none"


def _ask(message: str) -> str:
    body = {
        "model": MODEL,
        "messages": [{"role": "system", "content": _prompt}, {"role": "user", "content": message}],
        "response_format": {"type": "json_object"},
    }
    address = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
    headers = {
        "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
        "Content-Type": "application/json",
    }
    request = Request(f"{address}/chat/completions", json.dumps(body).encode(), headers)
    with urlopen(request, timeout=60) as response:
        return json.load(response)["choices"][0]["message"]["content"]
