"""Building HTML in which every plain string is text.

Every run writes a page, and importing a template engine would cost more than drawing it.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import orjson

from scaffolder.cases.case import map_text
from scaffolder.cases.formats.writing import to_json
from scaffolder.verdict.result import Result

# What would hide or reorder its neighbours. `values.js` spells out the same characters.
_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_QUOTED = re.compile(r"`([^`\n]+)`")
_TEMPLATES = Path(__file__).parents[2] / "templates"


class Html(str):
    """Markup, which is not escaped again."""


def template(*names: str) -> str:
    """Read files under `templates/`, one after another."""
    return "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names)


def source_hash(source: str) -> str:
    """Name a style or a script for the page's content security policy, which allows no other."""
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"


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
    items = [
        tag("li.under" if x.startswith(" ") else "li", x if isinstance(x, Html) else prose(x))
        for x in sentences
    ]
    return tag("ul", *items) if items else Html()


def table(kind: str, header: Sequence[str], *groups: Iterable[Sequence[str]]) -> Html:
    """Build a table. A row of one cell heads its group.

    Each cell carries its column's name, which a narrow window shows in place of the header.
    """

    def row(first: str, *rest: str) -> Html:
        if not rest:
            return tag("tr.group", tag("th", first, scope="rowgroup", colspan=len(header)))
        cells = (tag("td", x, data_name=name) for x, name in zip(rest, header[1:], strict=True))
        return tag("tr", tag("th", first, scope="row"), *cells)

    head = tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in header)))
    bodies = (tag("tbody", *(row(*cells) for cells in group)) for group in groups)
    return tag("div.scroll", tag(f"table.{kind}", head, *bodies), tabindex=0)


def to_cases(result: Result, content: str, **view: str) -> Html:
    """Link to a view of the cases, such as `slice="team: billing"`. A holdout lists none."""
    if result.run.split == "holdout" or not content:
        return text(content)
    return tag("a", content, href=f"#cases?{urlencode(view, errors='replace')}")


def script_json(value: Any) -> bytes:
    """Encode data on one line, safe to stand inside a script element."""
    try:
        # A decimal goes as text, or the browser would show 0.30 as 0.3.
        data = orjson.dumps(value, default=str)
    except TypeError:
        # Integers beyond 64 bits and halves of characters. A browser would refuse a bare NaN.
        data = json.dumps(json.loads(json.dumps(value, default=str), parse_constant=str)).encode()
    return data.replace(b"<", b"\\u003c")


def shortened_data(value: Any, length: int) -> Any:
    """Cut each text in a value. One that is still several times too long becomes cut JSON."""
    short = map_text(value, lambda each, _: shortened(each, length))
    if isinstance(short, dict | list) and len(whole := to_json(short)) > 5 * length:
        return shortened(whole, length)
    return short


def shortened(value: str, length: int) -> str:
    if len(value) <= length:
        return value
    return f"{value[:length]}\n[cut here: {len(value) - length:,} more characters]"
