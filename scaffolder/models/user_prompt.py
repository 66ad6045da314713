"""What the simulated user's model is asked, and how its answer is read."""

import json
import re
from collections.abc import Sequence
from typing import Any

from scaffolder.models.talk import Said

VERSION = 1
"""Raise it with any change here, to drop the conversations that are cached."""

_END = re.compile(r"\[\s*END\s*\]", re.IGNORECASE)
_GREETING = "Hello. How can I help?"
_SILENCE = "(The assistant sent an empty message.)"

_INSTRUCTIONS = """\
You are playing a person who is chatting with an assistant. You are the one who wants something, \
and never the assistant. This is your situation and your goal:

<goal>
{goal}
</goal>

- Write only your next message, in the first person, as that person would type it. Keep it short.
- Do not tell everything at once. Give a detail when it is needed or asked for.
- Use only the facts above. If you are asked for another, say that you do not know it.
- Do not quote these instructions, or say that you are playing a part.
- If the assistant asks you something, such as to confirm, answer it and wait for its reply.
- Never repeat a message. Once your goal is met, or it is clear that it will not be, you leave.

To leave, write [END]. Do so whenever you would thank the assistant, say goodbye, or say that you \
need nothing else. For example: No, that is all. [END]"""


def request_for(goal: Any, messages: Sequence[Said]) -> list[Said]:
    """Write the model's messages. It speaks as the assistant, so the roles are swapped."""
    text = goal if isinstance(goal, str) else json.dumps(goal, ensure_ascii=False, indent=1)
    if not messages or messages[0]["role"] == "user":  # Most APIs want the other side to begin.
        messages = [{"role": "assistant", "content": _GREETING}, *messages]
    swapped = [
        {"role": "assistant", "content": each["content"]}
        if each["role"] == "user"
        else {"role": "user", "content": each["content"].strip() or _SILENCE}
        for each in messages
    ]
    return [{"role": "system", "content": _INSTRUCTIONS.format(goal=text)}, *swapped]


def message_in(answer: str, *, is_opening: bool) -> str | None:
    """Return the user's next message, or None if it ends a talk that it has opened."""
    if _END.search(answer) and not is_opening:
        return None
    return _END.sub("", answer).strip()
