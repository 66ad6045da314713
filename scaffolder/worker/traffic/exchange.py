"""One request to a model and its response, whichever client carries them."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import dialects
from .ownership import owner

MAX_BUFFER = 64 * 2**20
"""A longer response, or line of a stream, passes through unread."""

_BLIND_TRIES = 16
_WORTH_PARSING = re.compile(rb'"(?:usage|usageMetadata|error|prompt_eval_count)"(?!: ?null)')


def begin(describe: Callable[[], tuple[str, Any, Any]]) -> Exchange | None:
    """Record a request if it is a call's and goes to a model.

    `describe` gives its method, URL and body. It is a function so that it may fail, as it will
    when a client's private parts change.
    """
    requests = owner()
    if requests is None:
        return None
    try:
        method, url, body = describe()
        asked = dialects.read_request(str(url), body) if method.upper() == "POST" else None
    except Exception:
        return None
    return Exchange(requests, asked) if asked else None


class Exchange:
    """Keeps a request's record current, since an app may stop reading at any point.

    No method raises. As a context manager it notes a failure to send or read, and lets it pass.
    """

    def __init__(self, requests: list[dict[str, Any]], asked: dict[str, Any]) -> None:
        self._record: dict[str, Any] = {
            **asked,
            "answered": None,
            "status": None,
            "error": None,
            "retry_after": None,
            "input_tokens": None,
            "cache_read_tokens": 0,
            "cache_write_tokens": 0,
            "output_tokens": None,
        }
        self._requests = requests
        self._buffer = bytearray()
        self._streamed = False
        self._reading = True
        self._complete = False
        self._fresh = True
        self._inflater: Any = None
        self._depth = 0
        self._tries = 0
        requests.append(self._record)

    @property
    def record(self) -> dict[str, Any]:
        return self._record

    @property
    def ended(self) -> bool:
        """Whether the response has no more to say about what the request cost."""
        status = self._record["status"] or 0
        return bool(status >= 300 or self._record["error"] or self._complete or not self._reading)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind in (None, StopIteration, StopAsyncIteration) or self._complete:
            return
        # Cancelling is the app's choice. Only the name is kept: a message can quote a header.
        if kind and issubclass(kind, Exception):
            self._record["error"] = self._record["error"] or kind.__name__

    def head(self, response: Any) -> None:
        with suppress(Exception):
            status = int(getattr(response, "status_code", None) or response.status)
            header = getattr(response, "header", None) or response.headers.get
            self._record["status"] = status
            kind = header("content-type") or ""
            self._streamed = status < 300 and ("event-stream" in kind or "ndjson" in kind)
            if status >= 400:
                self._record["error"] = f"HTTP {status}"
                self._record["retry_after"] = dialects.retry_delay(header)
            elif status >= 300:
                self._requests.remove(self._record)  # The redirected request gets its own record.

    def feed(self, chunk: Any) -> None:
        """Take the next bytes of the response's body."""
        if not self._reading or not chunk:
            return
        try:
            data = self._inflate(bytes(chunk))
            self._buffer += data
            if len(self._buffer) > MAX_BUFFER:
                self._stop()
            elif self._streamed:
                self._read_lines(data)
            else:
                self._read_whole(data)
        except Exception:
            self._stop()

    def _stop(self) -> None:
        self._reading = False
        self._buffer.clear()

    def _inflate(self, data: bytes) -> bytes:
        """Most clients have done this already; `http.client` leaves it to the app."""
        if self._fresh and data.startswith(b"\x1f"):
            self._inflater = zlib.decompressobj(wbits=31)
        self._fresh = False
        return self._inflater.decompress(data, MAX_BUFFER + 1) if self._inflater else data

    def _read_lines(self, data: bytes) -> None:
        if b"\n" not in data:
            return
        *lines, self._buffer = self._buffer.split(b"\n")
        for line in lines:
            # SDKs read on after this, to reuse the connection, and ignore what goes wrong.
            self._complete = self._complete or line.startswith(b"data: [DONE]")
            if self._record["answered"] is None or _WORTH_PARSING.search(line):
                event = line.removeprefix(b"data:").lstrip()
                if event.startswith(b"{"):
                    with suppress(ValueError):
                        dialects.read_response(json.loads(event), self._record)

    def _read_whole(self, data: bytes) -> None:
        """Not every client says when a body ends, so parse it whenever it may be whole.

        Braces inside strings spoil the count, hence some tries whatever the count says.
        """
        self._depth += data.count(b"{") - data.count(b"}")
        if not data.rstrip().endswith((b"}", b"]")):
            return
        self._tries += 1
        if self._depth == 0 or self._tries <= _BLIND_TRIES:
            with suppress(ValueError):
                document = json.loads(self._buffer)
                for part in document if isinstance(document, list) else [document]:
                    dialects.read_response(part, self._record)
                self._stop()
