"""Reads what a command prints, or what a service or a route handler replies, as an output."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from scaffolder.apps import event_streams
from scaffolder.apps.event_streams import Event, StreamError, UnreadableStreamError
from scaffolder.apps.messages import Failure
from scaffolder.phrases import excerpt

LARGEST_OUTPUT = 64 * 2**20
TOO_LARGE = Failure("raised", f"the output is larger than {LARGEST_OUTPUT >> 20} MB")

_READ_IT_YOURSELF = (
    "To score the events themselves, set `stream: events` under `prompts.service`. "
    "For a function, read them in an adapter."
)


def output_from(printed: bytes) -> str | Failure:
    """Return an output as JSON: data if it is a JSON object or list, and otherwise its text."""
    return from_body(printed.decode("utf-8-sig", errors="replace"), {})


def from_node(result: Mapping[str, Any] | None) -> str | Failure | None:
    """Read what `node/outputs.mjs` made of a returned value, if this is that."""
    match result:
        case {"output": str(output)}:
            return output
        case {"text": text}:
            return from_text_stream(text)
        case {"items": items}:
            return from_item_stream(items)
        case {"response": response}:
            return from_response("the app replied", **response)
    return None


def from_response(
    who: str, status: int, headers: Mapping[str, str], body: str, *, as_events: bool = False
) -> str | Failure:
    """Read an HTTP reply. `who` begins the sentence about a bad status."""
    if not 200 <= status < 300:
        return Failure("raised", f"{who} with HTTP {status}", excerpt(body, 2000))
    lowered = {name.lower(): value for name, value in headers.items()}
    return from_body(body, lowered, as_events=as_events)


def from_body(body: str, headers: Mapping[str, str], *, as_events: bool = False) -> str | Failure:
    try:
        if (events := event_streams.events_in(body, headers)) is None:
            return _data_or_text(body)
        if not as_events:
            return _data_or_text(event_streams.joined(events))
        event_streams.require_no_error(events)
        return _json([{"event": each.name, "data": each.data} for each in events])
    except StreamError as error:
        return _failure(error)


def from_text_stream(text: str) -> str | Failure:
    """Read a function's stream of text. It stays as it is, unless it is a stream of events."""
    try:
        events = event_streams.events_in(text, {})
        return _json(text if events is None else event_streams.joined(events))
    except StreamError as error:
        return _failure(error)


def from_item_stream(items: str) -> str | Failure:
    """Read a function's stream of other values. It is their list, unless they are the AI SDK's."""
    listed: Sequence[Any] = json.loads(items)
    events = [Event("", each) for each in listed]
    try:
        if event_streams.is_ai_sdk(events):
            return _json(event_streams.joined(events))
        event_streams.require_no_error([each for each in events if each.kind])
    except StreamError as error:
        return _failure(error)
    return items


def _failure(error: StreamError) -> Failure:
    message = f"the app's stream {error}"
    fix = _READ_IT_YOURSELF if isinstance(error, UnreadableStreamError) else ""
    return Failure("raised", excerpt(" ".join(message.split()), 300), fix)


def _data_or_text(text: str) -> str:
    text = text.strip()
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return _json(json.loads(text))
    return _json(text)


def _json(data: object) -> str:
    # Half of a surrogate pair could be neither stored nor printed. Two halves make a whole.
    text = json.dumps(data, ensure_ascii=False, allow_nan=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
