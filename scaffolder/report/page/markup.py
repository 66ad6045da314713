"""Building HTML in which every plain string is text.

Every run writes a page, and importing a template engine would cost more than drawing it.
"""

import re
from collections.abc import Iterable, Sequence
from html import escape

# What would hide or reorder its neighbours. `cases.js` spells out the same characters.
_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_QUOTED = re.compile(r"`([^`\n]+)`")


class Html(str):
    """Markup, which is not escaped again."""


def text(value: str) -> Html:
    if isinstance(value, Html):
        return value
    return Html(escape(_HIDDEN.sub(lambda match: f"\\u{ord(match[0]):04x}", value)))


def join(parts: Iterable[str]) -> Html:
    return Html("".join(map(text, parts)))


def tag(selector: str, *children: str, **attributes: object) -> Html:
    """Build an element: `tag("p.quiet", "words", aria_label="x")`. Classes follow dots."""
    name, *classes = selector.split(".")
    if any(classes):
        attributes["class"] = " ".join(filter(None, classes))
    listed = "".join(f' {k.replace("_", "-")}="{text(str(v))}"' for k, v in attributes.items())
    return Html(f"<{name}{listed}>{join(children)}</{name}>")


def prose(sentence: str) -> Html:
    """Set the `quoted` names of a sentence as code."""
    parts = enumerate(_QUOTED.split(sentence))
    return join(tag("code", part) if index % 2 else part for index, part in parts)


def bullets(sentences: Iterable[str]) -> Html:
    """Build a list. A sentence that starts with a space belongs to the one above it."""
    items = [tag("li.under" if each.startswith(" ") else "li", prose(each)) for each in sentences]
    return tag("ul", *items) if items else Html()


def table(kind: str, header: Sequence[str], *groups: Iterable[Sequence[str]]) -> Html:
    """Build a table that scrolls in a narrow window. A row of one cell heads its group."""

    def row(first: str, *rest: str) -> Html:
        if not rest:
            return tag("tr.group", tag("th", first, scope="rowgroup", colspan=len(header)))
        return tag("tr", tag("th", first, scope="row"), *(tag("td", cell) for cell in rest))

    head = tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in header)))
    bodies = (tag("tbody", *(row(*cells) for cells in group)) for group in groups)
    return tag("div.scroll", tag(f"table.{kind}", head, *bodies), tabindex=0)


def shortened(value: str, length: int) -> str:
    if len(value) <= length:
        return value
    return f"{value[:length]}\n[cut here: {len(value) - length:,} more characters]"
