"""Complete a request's record from its response, and keep the response for recording.

This knows no HTTP client, so the same bytes give the same record whether live or replayed.
"""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from .dialects import DONE, UNKNOWN, Dialect, Document, Facts, read_error
from .framing import MAX_BUFFER, Framing, Lines, Whole, framing_for
from .recording import Recording, content_type_to_keep

Header = Callable[[str], Any]

_ENDED_EARLY = "ended early"


class ResponseReader:
    """Reads a response as it arrives. It keeps the record current, since an app may stop early.

    Call `head`, then `feed` with each piece of the body, then `end` if the body was read to its
    end. A reader that stops early by its own choice does not call `end`, and that is no fault.
    """

    def __init__(
        self, dialect: Dialect, record: dict[str, Any], answers: int, url: str, body: bytes
    ) -> None:
        self.record = record
        self.url = url
        self.body = body
        """The request's body. Empty if it cannot be read, like a file that is being uploaded."""
        self._content_type = ""
        self._received: bytearray | None = bytearray() if body else None
        """The response's body so far. None if it is not to be recorded."""
        self._read_to_end = False
        self.size = 0
        """How many bytes of the response have come."""
        self.saw_done = False
        """Whether a stream has said `[DONE]`, after which nothing comes."""
        self._dialect = dialect
        self._unfinished = answers
        self._framing: Framing | None = None
        self._first = True
        self._encoded = False
        self._inflater: Any = None

    @property
    def is_whole(self) -> bool:
        """Tell whether every answer asked for has arrived, so that a later fault does no harm."""
        return self._unfinished <= 0

    @property
    def is_over(self) -> bool:
        """Tell whether the record is final. A stream's usage may follow the end of its answer."""
        if self._framing is None:
            return self.record["status"] is not None
        counted = self.record["output_tokens"] is not None
        return self.is_whole and (counted or not self._framing.streamed)

    def head(self, status: int, header: Header) -> None:
        self.record["status"] = status
        self._encoded = bool(header("content-encoding"))
        kind = header("content-type") or ""
        self._content_type = content_type_to_keep(header)
        if status >= 400:
            amazons = (header("x-amzn-errortype") or "").partition(":")[0]
            self.record["error"] = amazons if amazons.isalpha() else f"HTTP {status}"
            self.record["retry_after"] = _retry_delay(header)
            self._framing = Whole()
        elif self._dialect is not UNKNOWN and not kind.startswith(("image/", "audio/")):
            self._framing = framing_for(kind)
            for way in ("input", "output"):  # Some of Bedrock's models count nowhere else.
                if (tokens := header(f"x-amzn-bedrock-{way}-token-count") or "").isdecimal():
                    self.record[f"{way}_tokens"] = int(tokens)

    def feed(self, data: bytes) -> None:
        """Take the next bytes of the body. What cannot be read is left unknown."""
        if not data or (self._framing is None and self._received is None):
            return
        self.size += len(data)
        try:
            data = self._decode(data)
            if self._received is not None:
                self._received += data
                if len(self._received) > MAX_BUFFER:
                    self._received = None
            if self._framing is not None:
                if len(self._framing.buffer) + len(data) > MAX_BUFFER:
                    raise ValueError("too long to keep")
                self._read(self._framing, self._framing.feed(data))
        except Exception:
            self._framing = self._received = None

    def take_recording(self) -> Recording | None:
        """Give the response if it is whole and no failure, and let go of both bodies."""
        body, self._received, self.body = self._received, None, b""
        status = self.record["status"]
        if not body or self.record["error"] or not status or status >= 300:
            return None
        if not self._read_to_end:
            if not (self.is_whole and isinstance(self._framing, Lines)):
                return None
            # The answer is all here. Drop an unfinished line, and finish the last event.
            del body[body.rfind(b"\n") + 1 :]
            if not body.startswith(b"{") and not body.endswith((b"\n\n", b"\r\n\r\n")):
                body += b"\n"
        return Recording(status, self._content_type, bytes(body))

    def end(self) -> None:
        """Note that no more will come. An answer that is not whole by then broke off."""
        self._read_to_end = True
        if self._framing is None:
            return
        with suppress(Exception):
            self._read(self._framing, self._framing.end())
            if not self.is_whole and not self.record["error"]:
                self.record["error"] = _ENDED_EARLY
        self._framing = None

    def end_unseen(self, rest: bytes) -> None:
        """Take the rest of the body, which the app never read. A failure there is not the app's."""
        before = dict(self.record)
        self.feed(rest)
        self.end()
        if self.record["error"] and not before["error"]:
            self._received = None
            for name in self.record.keys() - before.keys():
                del self.record[name]
            self.record.update(before)

    def _decode(self, data: bytes) -> bytes:
        """Unzip the body, which most clients have done already and `http.client` has not."""
        if self._first and data.startswith(b"\x1f") and (self._encoded or self._framing):
            self._inflater = zlib.decompressobj(wbits=31)
        elif self._first and self._encoded and not data[:4].isascii():
            raise ValueError("compressed in a way that cannot be read here")
        self._first = False
        return self._inflater.decompress(data, MAX_BUFFER + 1) if self._inflater else data

    def _read(self, framing: Framing, documents: Iterable[Document]) -> None:
        for document in documents:
            facts = self._facts(document)
            closed = facts.pop("closed", False)
            self.saw_done = document is DONE
            if not framing.streamed or (closed and document is DONE):
                self._unfinished = 0
            elif closed:
                self._unfinished -= 1
            elif document is DONE and not self.is_whole and not self.record["error"]:
                facts["error"] = _ENDED_EARLY  # SDKs stop here, so `end` may never be called.
            self._update(facts)

    def _facts(self, document: Document) -> Facts:
        """Read a document. Every API reports a failure in one of the same few ways."""
        if self.record["status"] >= 400 or document.get("type") == "error":
            return read_error(document.get("error") or document)
        facts = self._dialect.read(document)
        return {**facts, **read_error(document["error"])} if document.get("error") else facts

    def _update(self, facts: Facts) -> None:
        record = self.record
        if not isinstance(facts.get("answered"), str) or not facts["answered"]:
            facts["answered"] = None
        if facts.get("input_tokens") is not None:
            # A later event may repeat the input count and leave out the cache's share.
            facts["input_tokens"] = max(facts["input_tokens"], record["input_tokens"] or 0)
        if facts.get("error") == "error" and str(record["error"]).endswith("Exception"):
            facts["error"] = None  # Amazon's header says more than its body.
        if record.get("retry_after") is not None:
            facts["retry_after"] = max(facts.get("retry_after") or 0, record["retry_after"])
        record.update({name: value for name, value in facts.items() if value is not None})


def _retry_delay(header: Header) -> float | None:
    """Read the wait from `retry-after-ms`, or from `Retry-After`, which may be a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(header(name) or "") / per_second) < float("inf"):
                return seconds
    if text := header("retry-after"):
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(text):
            return max(0.0, mktime_tz(date) - time.time())
    return None
