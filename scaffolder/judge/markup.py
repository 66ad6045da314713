"""The tags around what the judge is shown and what it replies, and keeping text apart from them."""

import re
from collections.abc import Mapping
from html import escape

VERSION = 1
"""Of the judge's instructions and this markup. Raising it retires every cached verdict."""

_OUR_TAG = re.compile(r"<(?=\s*(?:/\s*)?(?:criterion|case|field|output|reason|passed)\b)", re.I)
_THOUGHT = re.compile(r"\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_TAGGED = r"<passed>([^<]*)</passed>"
_VERDICT = re.compile(_TAGGED)
_LEADS = re.compile(rf"^[ \t]*{_TAGGED}\s*\Z", re.MULTILINE)
_FOLLOWS = re.compile(rf"\s*{_TAGGED}[ \t\r`]*$", re.MULTILINE)
_MEANINGS = {
    **dict.fromkeys(("true", "yes", "pass", "1"), True),
    **dict.fromkeys(("false", "no", "fail", "0"), False),
}


class UnreadableReplyError(Exception):
    """Its text is the judge's whole reply."""


def inert(text: str) -> str:
    """The text, unable to open or close one of our tags. Other markup is left as it is."""
    return _OUR_TAG.sub("&lt;", text)


def tagged_fields(fields: Mapping[str, str]) -> str:
    return "\n".join(
        f'<field name="{escape(name)}">\n{inert(text)}\n</field>' for name, text in fields.items()
    )


def read_verdict(reply: str) -> tuple[bool, str]:
    """Whether the output passed, and why. A reply that leaves any doubt is an error.

    The reason runs to its last closing tag, so that nothing which it quotes is taken as a verdict.
    """
    thought = _THOUGHT.match(reply)
    before, _, rest = reply[thought.end() if thought else 0 :].partition("<reason>")
    reason, closed, after = rest.rpartition("</reason>")
    # A reason that closes and opens again may be two answers, and then they must agree.
    between = reason.partition("</reason>")[2].rpartition("<reason>")[0]
    words = _VERDICT.findall(f"{before}\n{between}\n{after}")
    verdicts = {_MEANINGS.get(word.strip().rstrip(".").lower()) for word in words}
    in_place = closed and (_FOLLOWS.match(after) or _LEADS.search(before))
    if not in_place or verdicts not in ({True}, {False}):
        raise UnreadableReplyError(reply)
    return verdicts == {True}, reason.strip()
