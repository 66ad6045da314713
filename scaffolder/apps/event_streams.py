"""Joins a stream of events to the text that a user would have read.

What is not understood is an error, never text: a score of the wire format would look believable.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")
_FIELD = re.compile(r"(data|event|id|retry)?:")
_JSON_LINES = ("ndjson", "jsonl", "json-lines")
_AI_SDK_4_HEADER = "x-vercel-ai-data-stream"

_AI_SDK_PART = re.compile(
    r"(reasoning|tool|source|data|steering|message)-.+|text-(start|end)|(start|finish)(-step)?"
    r"|file|custom|source|raw|ping"
)
_BESIDE_A_PROVIDERS_TEXT = re.compile(
    r"response\.(reasoning.*|\w+_call\w*\..*|\w+\.done)|content_block_\w+"
    r"|(RUN|STEP|TOOL_CALL|STATE|THINKING|REASONING)_\w+|TEXT_MESSAGE_(START|END)"
)
_TEXT_FIELDS = ("delta", "text", "content", "token", "chunk", "response", "answer", "data")
_NOT_THE_ANSWER = re.compile(
    r"start|status|progress|ping|heartbeat|meta(data)?|usage|sources?|thinking|reasoning"
    r"|tool([-_].*)?|done|end|close|finish|complete"
)
"""Names that apps give to the events around their text."""
_ERRORS = ("error", "run_error", "response.failed")


class StreamError(Exception):
    """A stream reports a failure, or cannot be read as text. The message ends a sentence."""


class UnreadableStreamError(StreamError):
    """A stream's format is not understood, so the app may well have worked."""


class Event(NamedTuple):
    name: str
    """From a server-sent event's `event` line. Usually empty."""
    data: Any
    """Parsed, if it is JSON."""

    @property
    def kind(self) -> str:
        own = self.data.get("type") or self.data.get("event") if self.is_object else None
        return own if isinstance(own, str) else self.name

    @property
    def is_object(self) -> bool:
        return isinstance(self.data, dict)


def events_in(body: str, headers: Mapping[str, str]) -> list[Event] | None:
    """Split a reply into its events. Return None if it is no stream. Header names are lowercase."""
    kind = headers.get("content-type", "").lower()
    if _AI_SDK_4_HEADER in headers:
        return [_ai_sdk_4_event(line) for line in _LINE_END.split(body) if line]
    if any(name in kind for name in _JSON_LINES):
        return [Event("", _parsed(line)) for line in _LINE_END.split(body) if line.strip()]
    if "text/event-stream" not in kind and not _FIELD.match(body):
        return None
    lines = _LINE_END.split(body)
    # Apps send events with no content type, and bare text with this one.
    if not all(_FIELD.match(line) for line in lines if line):
        if "text/event-stream" in kind and any(line.startswith("data:") for line in lines):
            raise UnreadableStreamError("has lines that belong to no event")
        return None
    events = _server_sent(lines)
    is_framed = lines[-2:] == ["", ""] and (len(events) > 1 or any(x.is_object for x in events))
    return events if "text/event-stream" in kind or is_framed else None


def _server_sent(lines: Sequence[str]) -> list[Event]:
    events, name, data = [], "", list[str]()
    for line in [*lines, ""]:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if (data or name) and data != ["[DONE]"]:
                events.append(Event("" if name == "message" else name, "\n".join(data)))
            name, data = "", []
    # Among pieces of plain text, `"yes"` with its quotes and `42` are text too.
    parsed = [Event(name, _parsed(data)) for name, data in events]
    is_plain = [
        old.data == new.data != "" and not old.name for old, new in zip(events, parsed, strict=True)
    ]
    if any(is_plain):
        return [new if new.is_object else old for old, new in zip(events, parsed, strict=True)]
    return parsed


def _parsed(text: str) -> Any:
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _ai_sdk_4_event(line: str) -> Event:
    code, colon, rest = line.partition(":")
    if not colon or len(code) != 1:
        raise UnreadableStreamError("has lines that belong to no event")
    kind = {"0": "text-delta", "3": "error", "2": "data-part"}.get(code, "start-step")
    return Event("", {"type": kind, "delta" if code == "0" else "value": _parsed(rest)})


def is_ai_sdk(events: Sequence[Event]) -> bool:
    return any(each.kind in ("text-delta", "text-start", "start-step") for each in events)


def require_no_error(events: Sequence[Event]) -> None:
    for event in events:
        data = event.data if event.is_object else {}
        if event.kind.lower() in _ERRORS or event.name == "error" or data.get("error"):
            if event.kind.startswith("tool-"):  # The model is told, and goes on.
                continue
            said = next(filter(None, map(data.get, ("errorText", "error", "message"))), event.data)
            raise StreamError(f"reports an error: {said if isinstance(said, str) else _json(said)}")
        if event.kind == "abort" or data.get("finishReason") == "error":
            raise StreamError("was broken off")


def joined(events: Sequence[Event]) -> str:
    """Return the text of a stream, or raise `StreamError`."""
    require_no_error(events)
    if is_ai_sdk(events):
        return _ai_sdk_text(events)
    known = [_providers_text(event.data) for event in events]
    if all(piece is None for piece in known):
        return _own_text(events)
    for event, piece in zip(events, known, strict=True):
        if piece is None and any(_pieces(event)):
            raise _not_understood(event)
    return "".join(filter(None, known))


def _ai_sdk_text(events: Sequence[Event]) -> str:
    """Read the UI message stream. Its blocks of text may be written side by side."""
    blocks: list[list[str]] = []
    by_id: dict[str, list[str]] = {}
    step_began = 0
    for event in events:
        id = str(event.data.get("id")) if event.is_object else ""
        if event.kind == "text-start" or (event.kind == "text-delta" and id not in by_id):
            blocks.append([])
            by_id[id] = blocks[-1]
        if event.kind == "text-delta":
            fields = map(event.data.get, ("delta", "text", "textDelta")) if event.is_object else ()
            if (piece := next((x for x in fields if isinstance(x, str)), None)) is None:
                raise _not_understood(event)
            by_id[id].append(piece)
        elif event.kind == "start-step":
            step_began = len(blocks)
        elif event.kind == "reset-step":
            del blocks[step_began:]
            by_id.clear()
        elif not _AI_SDK_PART.fullmatch(event.kind) and any(_pieces(event)):
            raise _not_understood(event)
    if not blocks and (own := [x for x in events if x.kind.startswith("data-")]):
        raise UnreadableStreamError(f"has no text, only the app's own `{own[0].kind}`")
    return "".join(piece for block in blocks for piece in block)


def _providers_text(data: Any) -> str | None:
    """Read an event that an app passes on from its provider, or from AG-UI. Else return None."""
    match data:
        case {"choices": [{"index": int(index)}, *_]} if index:
            return ""
        case {"choices": [{"delta": {"content": str(text)}} | {"text": str(text)}, *_]}:
            return text
        case {"choices": [{"delta": {"content": list()}} | {"message": dict()}, *_]}:
            raise _not_understood(Event("", data))
        case (
            {"type": "response.output_text.delta", "delta": str(text)}
            | {"type": "content_block_delta", "delta": {"type": "text_delta", "text": str(text)}}
            | {"type": "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK", "delta": str(text)}
            | {"message": {"content": str(text)}, "done": bool()}
        ):
            return text
        case {"candidates": [{"content": {"parts": list(parts)}}, *_]}:
            said = [x for x in parts if isinstance(x, dict) and not x.get("thought")]
            return "".join(str(part.get("text", "")) for part in said)
        case {"choices": [] | [{"delta": dict()}, *_]} | {"candidates": list()}:
            return ""
        case {"type": str(kind)} if _BESIDE_A_PROVIDERS_TEXT.fullmatch(kind):
            return ""
    return None


def _own_text(events: Sequence[Event]) -> str:
    """Read a format of the app's own, if all of its text is in one field of one kind of event."""
    found: dict[tuple[str, str], list[str]] = {}
    for event in events:
        for field, piece in _pieces(event):
            found.setdefault((event.kind, field), []).append(piece)
    # A last event may give the whole text once more.
    if len(found) == 2 and (places := list(found.values()))[1] == ["".join(places[0])]:
        found.popitem()
    if len(found) > 1:
        named = [f"`{'.'.join(filter(None, place)) or 'data'}`" for place in found]
        raise UnreadableStreamError(f"has text in more than one place: {', '.join(named[:5])}")
    if not found:
        if events:
            raise _not_understood(max(events, key=lambda event: len(_json(event.data))))
        return ""
    [pieces] = found.values()
    if len(pieces) > 2 and all(a != b and b.startswith(a) for a, b in pairwise(pieces)):
        raise UnreadableStreamError("seems to repeat all of its text in each event")
    return "".join(pieces)


def _pieces(event: Event) -> Iterator[tuple[str, str]]:
    """Yield what may be text of the answer, each with its field."""
    if _NOT_THE_ANSWER.fullmatch(event.kind.lower()):
        return
    if isinstance(event.data, str) and event.data:
        yield "", event.data
    for field in _TEXT_FIELDS if event.is_object else ():
        if isinstance(piece := event.data.get(field), str) and piece:
            yield field, piece


def _not_understood(event: Event) -> UnreadableStreamError:
    return UnreadableStreamError(f"has an event that is not understood: {_json(event.data)}")


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)
