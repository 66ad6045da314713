"""One step of a logged trace, in the same shape whichever tool logged it."""

import json
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import orjson

Kind = Literal["trace", "model", "tool", "lookup", "other", "event"]
"""A `trace` is a record of the whole. An `event` adds to the span that has its id."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("generation", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("embedding", "embeddings", "retriever", "retrieval", "reranker"), "lookup"),
}


class Span(NamedTuple):
    trace: str
    """Empty for a record that stands alone and has no id."""
    id: str
    kind: Kind
    parent: str | None = None
    start: float | None = None
    """Seconds since 1970."""
    input: Any = None
    """As it was logged, which may be JSON in a text."""
    output: Any = None
    name: str | None = None
    call_id: str | None = None
    session: str | None = None
    error: str | None = None
    feedback: Any = None
    more: dict[str, Any] | None = None
    """Fields that the case gets as they are."""


def kind_of(word: object) -> Kind:
    """Translate any tool's word for a kind of span."""
    return _KINDS.get(str(word).lower(), "other")


def parse_json(data: bytes | str) -> Any:
    """Parse JSON, or raise a ValueError."""
    try:
        return orjson.loads(data)
    except ValueError:  # Logs have NaN, and texts that were cut in the middle of a character.
        try:
            return json.loads(data, parse_constant=lambda _: None)
        except RecursionError:
            raise ValueError("nested too deeply") from None


def decoded(value: Any) -> Any:
    """Read a value that may have been logged as JSON in a text, even twice over."""
    while type(value) is str and value[:9].lstrip()[:1] in ("{", "[", '"'):
        try:
            value = parse_json(value)
        except ValueError:
            break
    return value


def mapping(value: Any) -> dict[str, Any]:
    value = decoded(value)
    return value if type(value) is dict else {}


def name_in(fields: dict[str, Any], *keys: str) -> str | None:
    """Return the first of these fields that holds a name, as text."""
    for key in keys:
        if (value := fields.get(key)) not in (None, "") and not isinstance(value, dict | list):
            return str(value).strip()
    return None


def seconds(time: Any) -> float | None:
    """Read a time in ISO format, taken as UTC if it has no zone, or as a count since 1970."""
    try:
        count = float(time)
    except TypeError:
        return None
    except ValueError:
        try:
            date = datetime.fromisoformat(time.strip('" '))
        except ValueError:
            return None
        return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
    # Seconds, or a thousandth, millionth or billionth: only one of them gives a likely year.
    for unit in (1, 1e3, 1e6, 1e9):
        if 0 < count / unit < 1e11:
            return count / unit
    return None
