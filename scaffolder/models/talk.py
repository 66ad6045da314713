"""A conversation between a user and the app, as plain data, and how its texts are read."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

Said = dict[str, str]
"""One message: its `role`, which is `user` or `assistant`, and its `content`."""


class Talk(NamedTuple):
    """What was said in one call, as far as the call got."""

    messages: Sequence[Said] = ()
    ended: bool = False
    """Whether the user ended it. If not, `max_turns`, the adapter or an error did."""

    @property
    def script(self) -> list[str]:
        """List the user's messages."""
        return [each["content"] for each in self.messages if each["role"] == "user"]

    @property
    def replies(self) -> list[str]:
        """List the app's messages."""
        return [each["content"] for each in self.messages if each["role"] == "assistant"]


def shared_start(talks: Sequence[Talk]) -> int:
    """Count the messages before some talks part."""
    together = zip(*(talk.messages for talk in talks), strict=False)
    return sum(1 for _ in takewhile(lambda said: said.count(said[0]) == len(said), together))


def text_of(reply: Any) -> str:
    """Return what a user would read of a reply, which is JSON data.

    Of a list of messages that is the last, of a message its content, and of a record with one
    field that field. Other data is shown as JSON.
    """
    match reply:
        case None:
            return ""
        case str():
            return reply
        case [*_, {"role": _} | {"content": _} as last]:
            return text_of(last)
        case [{"type": _}, *_] if texts := [x["text"] for x in reply if _is_text_part(x)]:
            return "".join(texts)
        case {"content": content} | {"role": _, "parts": content}:
            return text_of(content)
        case {"messages": [*_, dict()] as messages}:
            return text_of(messages)
        case dict() if len(reply) == 1 and isinstance(only := next(iter(reply.values())), str):
            return only
    return json.dumps(reply, ensure_ascii=False)


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def script_in(value: Any) -> list[str]:
    """Read a case's fixed turns: texts, or a logged conversation. Raise a ValueError if neither."""
    if isinstance(value, str):  # A table holds them as JSON.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, list):
        raise ValueError("is not a list of the user's messages")
    turns = []
    for number, each in enumerate(value, 1):
        if isinstance(each, Mapping) and "role" in each:
            if str(each["role"]).casefold() not in ("user", "human"):
                continue
            each = text_of(each)
        if isinstance(each, bool) or not isinstance(each, str | int | float):
            raise ValueError(f"has a turn that is not text (number {number})")
        turns.append(str(each))
    if not turns:
        raise ValueError("has no message from the user")
    return turns
