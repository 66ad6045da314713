"""How a script, a route or a framework's object seems to be called, for a first plan.

The file is searched as text, so these are guesses, and the plan says so.
"""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal

HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DESTRUCTURED = r"\{([^{}()\[\]\"'`]*)\}\s*(?::\s*(\{[^{}]*\}))?"
_BODY = re.compile(r"\b(?:const|let)\s*\{([^{}()]*)\}[^=]{0,500}=\s*\(?await\s+\w+\.json\(")
_UI_MESSAGES = re.compile(r"\b(UIMessage|convertToModelMessages|createAgentUIStreamResponse)\b")
_GRAPH_OF_MESSAGES = re.compile(
    r"\b(Messages(Annotation|State|ZodState|Value)|add_messages|create_?(react_?|deep_?)?agent)\b",
    re.IGNORECASE,
)

Glue = Literal["ui_messages", "messages", "agent"]


@dataclass(frozen=True)
class GuessedCall:
    keys: dict[str, bool] = field(default_factory=dict)
    """The inputs, each with whether it is required."""
    glue: Glue | None = None
    """What a JavaScript adapter has to do, if one is needed."""
    answer: str = "output"
    """Where the answer is."""


def guess_object(text: str) -> GuessedCall:
    """Guess at an entry point that is no function. LangGraph takes plain text as `messages`."""
    if _GRAPH_OF_MESSAGES.search(text):
        return GuessedCall({"messages": True}, answer="output.messages[-1].text")
    return GuessedCall()


def guess_script(text: str, name: str, fields: Container[str]) -> GuessedCall:
    """Guess at the export `name` of a script, for cases with these fields."""
    if name in HTTP_METHODS:
        body = _BODY.search(_COMMENT.sub("", text))
        keys = _keys(body[1] if body else "", "")
        if "messages" in keys and "messages" not in fields:
            glue: Glue = "ui_messages" if _UI_MESSAGES.search(text) else "messages"
            return GuessedCall({"message": True}, glue)
        return GuessedCall(keys)
    own = re.escape(name)
    if "@openai/agents" in text and re.search(rf"\b{own}\b[^=\n]*=\s*(new Agent|Agent\.)", text):
        return GuessedCall({"message": True}, "agent", "output.final_output")
    start = rf"function\s+{own}|(?:const|let)\s+{own}\s*=\s*(?:async\s*)?(?:function)?"
    if name == "default":
        start = r"export\s+default\s+(?:async\s*)?(?:function\s*[\w$]*)?"
    starts = list(re.finditer(rf"\b(?:{start})\s*\(", text))
    if not starts:
        return guess_object(text)
    parameters = _COMMENT.sub("", text[starts[0].end() :][:2000])
    found = re.match(rf"\s*{_DESTRUCTURED}", parameters) if len(starts) == 1 else None
    return GuessedCall(_keys(found[1], found[2] or "") if found else {})


def _keys(pattern: str, declared: str) -> dict[str, bool]:
    """Read a pattern like `a, b = 1`, with its type. An only key is taken to be required."""
    if "..." in pattern:
        return {}
    required = re.findall(r"([\w$]+)\s*:", declared)
    entries = {key[0]: each for each in pattern.split(",") if (key := re.findall(r"[\w$]+", each))}
    is_only = len(entries) == 1
    return {key: is_only or (key in required and "=" not in each) for key, each in entries.items()}
