"""Picks the route whose description has the sentence that is nearest to the message."""

import re
from pathlib import Path
from typing import TypedDict

from router.encoder import encode

MIN_SIMILARITY = 0.45


class Routing(TypedDict):
    route: str
    similarity: float


_routes = Path(__file__).with_name("routes.md").read_text(encoding="utf-8")
_sentences = [
    (name, encode(sentence))
    for name, description in re.findall(r"^- (\w+): (.+)$", _routes, re.MULTILINE)
    for sentence in re.split(r"(?<=[.?]) ", description)
]


def route(message: str) -> Routing:
    """The route is `none` if no description is near enough, and a person reads the message."""
    vector = encode(message)
    similarity, name = max((float(vector @ each), name) for name, each in _sentences)
    return {
        "route": name if similarity >= MIN_SIMILARITY else "none",
        "similarity": round(similarity, 3),
    }
