"""A reasoning model's thinking, which a server with no parser for it leaves in the reply."""

import re

_WORD = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
THINKING_STARTS = re.compile(
    rf"[<\[◁]{_WORD}[>\]▷]|<\|begin_of_thought\|>|<\|channel\|>analysis", re.I
)
THINKING_ENDS = re.compile(
    rf"[<\[◁]/{_WORD}[>\]▷]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>", re.I
)


def without_thinking(reply: str, prompt: str) -> str:
    """Return what follows the thinking that a reply begins with, which is nothing if it never ends.

    Tags that the prompt itself speaks of were asked for, and stay. Many chat templates write the
    opening tag for the model, so the reply may have only the closing one.
    """
    opening, closing = THINKING_STARTS.search(reply), THINKING_ENDS.search(reply)
    if opening and closing and closing.start() < opening.start():
        opening = None
    if opening and reply[: opening.start()].strip():
        return reply
    tags = [each[0].lower() for each in (opening, closing) if each]
    if not tags or any(tag.replace("/", "") in prompt.lower().replace("/", "") for tag in tags):
        return reply
    return reply[closing.end() :] if closing else ""
