"""Cut a response's body into JSON documents as its bytes arrive, however they are chunked."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from scaffolder.models.providers.dialects import DONE, Document

MAX_BUFFER = 64 * 2**20
"""A longer response, or event of a stream, passes through unread and is not recorded."""

_BLIND_TRIES = 16
_SSE_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")


class Framing:
    """Holds the bytes that are not yet a whole document."""

    streamed = True

    def __init__(self) -> None:
        self.buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Document]:
        raise NotImplementedError

    def end(self) -> Iterator[Document]:
        """Give what only the end of the body completes."""
        return iter(())

    def split(self, body: bytes) -> list[bytes]:
        """Cut a whole body into the pieces that a server would send."""
        return [body]


def framing_for(content_type: str) -> Framing:
    if "amazon.eventstream" in content_type:
        return AmazonEvents()
    if any(kind in content_type for kind in ("event-stream", "ndjson", "stream+json")):
        return Lines()
    return Whole()


class Whole(Framing):
    """One JSON object, or a list of them, which is how Gemini streams without `alt=sse`."""

    streamed = False

    def __init__(self) -> None:
        super().__init__()
        self._depth = 0
        self._tries = 0

    def feed(self, data: bytes) -> Iterator[Document]:
        """Parse whenever the body may be whole, since an app need not read on to its end.

        Braces inside strings spoil the count, hence some tries whatever the count says.
        """
        self.buffer += data
        self._depth += data.count(b"{") - data.count(b"}")
        if data.rstrip().endswith((b"}", b"]")):
            self._tries += 1
            if self._depth == 0 or self._tries <= _BLIND_TRIES:
                yield from self._parse()

    def end(self) -> Iterator[Document]:
        yield from self._parse()
        if self.buffer.startswith(_SSE_FIELDS) or b"}\n{" in self.buffer:
            self.streamed = True  # A stream that its server did not label as one.
            yield from Lines().feed(bytes(self.buffer) + b"\n")

    def _parse(self) -> Iterator[Document]:
        body = _parse(self.buffer)
        if body is not None:
            self.buffer.clear()
            parts = body if isinstance(body, list) else [body]
            yield from [part for part in parts if isinstance(part, dict)] or [{}]


class Lines(Framing):
    """Server-sent events, or a document on each line.

    A document may span lines: that is how Gemini reports an error in mid-stream.
    """

    def __init__(self) -> None:
        super().__init__()
        self._scanned = 0
        """Where the unfinished line starts. The lines before it begin a document."""

    def feed(self, data: bytes) -> Iterator[Document]:
        self.buffer += data
        if b"\n" not in data and b"\r" not in data:
            return
        begun, lines = self.buffer, self.buffer[self._scanned :].splitlines(keepends=True)
        del begun[self._scanned :]
        rest = b"" if lines[-1].endswith((b"\n", b"\r")) else lines.pop()
        for line in lines:
            text = line[5:].removeprefix(b" ") if line.startswith(b"data:") else line
            if text.startswith(b"[DONE]"):
                yield DONE
            elif text.startswith(b"{") or (begun and not text.startswith(_SSE_FIELDS)):
                if text.startswith(b"{"):
                    begun.clear()
                begun += text
                closes = text.rstrip().endswith(b"}") and not text.startswith(b"  ")
                if closes and isinstance(document := _parse(begun), dict):
                    begun.clear()
                    yield document
        self._scanned = len(begun)
        self.buffer += rest

    def end(self) -> Iterator[Document]:
        return self.feed(b"\n")

    def split(self, body: bytes) -> list[bytes]:
        if body.startswith(b"{"):
            return body.splitlines(keepends=True)
        return re.split(rb"(?<=\n\n)|(?<=\r\n\r\n)", body)


class AmazonEvents(Framing):
    """Bedrock's binary stream.

    A message is its length, its headers' length and a checksum, of four bytes each, then the
    headers, a JSON payload and another checksum.
    """

    def feed(self, data: bytes) -> Iterator[Document]:
        self.buffer += data
        while len(self.buffer) >= max(size := int.from_bytes(self.buffer[:4], "big"), 16):
            if size < 16:
                raise ValueError("not an event stream")
            message = bytes(self.buffer[:size])
            del self.buffer[:size]
            payload_start = 12 + int.from_bytes(message[4:8], "big")
            headers, payload = message[12:payload_start], _parse(message[payload_start:-4])
            payload = payload if isinstance(payload, dict) else {}
            if code := _header(headers, b":exception-type") or _header(headers, b":error-code"):
                yield {"error": {"code": code, "message": payload.get("message")}}
            elif "bytes" in payload:  # The model's own event, passed on.
                from binascii import a2b_base64

                yield from Whole().feed(a2b_base64(payload["bytes"]))
            else:
                yield payload


def _header(headers: bytes, name: bytes) -> str:
    """Read a text header: its name's length, its name, the type 7, two bytes of length, text."""
    _, _, rest = headers.partition(bytes([len(name)]) + name + b"\x07")
    return rest[2 : 2 + int.from_bytes(rest[:2], "big")].decode(errors="replace")


def _parse(text: bytes | bytearray) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return None
