"""Cut a response's body into its JSON documents: one if it came whole, or a stream's events."""

from binascii import a2b_base64
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from scaffolder.models.providers.documents import Document, as_list, parse

DONE: Document = {"type": "[DONE]"}
"""Stands for the line `data: [DONE]`, which is not JSON."""

UNREADABLE: Document = {"type": "an event that is not JSON"}

_STREAM_TYPES = ("event-stream", "ndjson", "stream+json")
_SSE_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")


class Body(NamedTuple):
    documents: list[Document]
    is_stream: bool


def read_body(content_type: str, body: bytes) -> Body:
    """Read as much as there is. A last event that stops short is left out."""
    if "amazon.eventstream" in content_type:
        return Body(list(_amazon_events(body)), is_stream=True)
    body = body.removeprefix(BOM_UTF8)
    if not any(kind in content_type for kind in _STREAM_TYPES):
        with suppress(ValueError):
            # A list is how Gemini streams without `alt=sse`.
            found: list[Document] = [
                each for each in as_list(parse(body)) if isinstance(each, dict)
            ]
            return Body(found or [{}], is_stream=False)
    # Not every server labels its streams.
    return Body(list(_events(body)), is_stream=True)


def _events(body: bytes) -> Iterator[Document]:
    """Read server-sent events, or a document on each line.

    A document may span lines: that is how Gemini reports an error in mid-stream.
    """
    begun: list[bytes] = []
    for line in body.splitlines():
        is_data = line.startswith(b"data:")
        text = line[5:].removeprefix(b" ") if is_data else line
        if not text or (not is_data and line.startswith(_SSE_FIELDS)):
            continue
        if text.startswith((b"{", b"[DONE]")) and begun:
            begun.clear()
            yield UNREADABLE
        if text.startswith(b"[DONE]"):
            yield DONE
            continue
        begun.append(text)
        may_close = text.rstrip().endswith(b"}") and (len(begun) == 1 or text[:2] != b"  ")
        may_close = may_close and begun[0].lstrip().startswith(b"{")
        if may_close and (document := _object(b"".join(begun))) is not None:
            begun.clear()
            yield document


def _amazon_events(body: bytes) -> Iterator[Document]:
    """Read Bedrock's binary stream, giving each event as `{its type: its payload}`.

    A message is its length, its headers' length and a checksum, of four bytes each, then the
    headers, a JSON payload and another checksum.
    """
    start = 0
    while 16 <= (size := int.from_bytes(body[start : start + 4])) <= len(body) - start:
        message = body[start : start + size]
        start += size
        payload_start = 12 + int.from_bytes(message[4:8])
        headers, payload = message[12:payload_start], _object(message[payload_start:-4]) or {}
        if code := _header(headers, b":exception-type") or _header(headers, b":error-code"):
            yield {"error": {"code": code, "message": payload.get("message")}}
        elif "bytes" in payload:  # The model's own event, passed on.
            yield _object(a2b_base64(payload["bytes"])) or UNREADABLE
        else:
            yield {_header(headers, b":event-type"): payload}


def _header(headers: bytes, name: bytes) -> str:
    """Read a text header: its name's length, its name, the type 7, two bytes of length, text."""
    _, _, rest = headers.partition(bytes([len(name)]) + name + b"\x07")
    return rest[2 : 2 + int.from_bytes(rest[:2])].decode(errors="replace")


def _object(text: bytes) -> Document | None:
    try:
        document = parse(text)
    except ValueError:
        return None
    return document if isinstance(document, dict) else None
