"""One request to a model and its response, whichever client carries them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from .. import lazy
from .draining import Drain
from .ownership import CallRequests, owner
from .recording import Recording
from .request_reader import read_request
from .response_reader import ResponseReader

_model_hosts: set[str] = set()
"""Where this process has sent requests to models."""
_numbering = threading.Lock()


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
        reader = read_request(str(url), body, _model_hosts) if method.upper() == "POST" else None
    except Exception:
        return None
    if reader is None:
        return None
    _model_hosts.add(reader.record["host"])
    return Exchange(requests, reader)


class Exchange:
    """Follows one request: the taps tell it what the client does, and it feeds a `ResponseReader`.

    No method raises. As a context manager it notes a failure to send or read, and lets it pass.
    """

    def __init__(self, requests: CallRequests, reader: ResponseReader) -> None:
        self.record = reader.record
        self.ended = False
        """Whether the record is final. Set between reads, because other threads look at it."""
        self.last_read = 0.0
        self.reader = reader
        self.replay: Recording | None = None
        """The response to serve in place of sending the request."""
        self.on_close: Callable[[], None] | None = None
        """Called when no more of the response can come. Set while the host waits for it."""
        self.drain: Drain | None = None
        """Set once the app has stopped reading, and the rest is read for it."""
        self._unread: tuple[Any, Any] | None = None
        """An iterator over the rest of the body, and its event loop if it is async."""
        self._in_a_read = False
        self._requests = requests
        self._is_exhausted: Callable[[], bool] = lambda: False
        self.occurrence = self._take_number()
        requests.append(self.record)

    def _take_number(self) -> int:
        """Count the call's identical requests. A retry takes over the failed attempt's number."""
        with _numbering:
            key = self.reader.url, self.record["digest"]
            identical = self._requests.identical.setdefault(key, [])
            number = next((n for n, each in enumerate(identical) if each._failed), len(identical))
            identical[number : number + 1] = [self]
        return number

    @property
    def is_ours(self) -> bool:
        """Tell whether it belongs to the call on whose behalf this code runs."""
        return self._requests is owner()

    @property
    def _failed(self) -> bool:
        status = self.record["status"]
        return bool(self.record["error"]) or (self.ended if status is None else status >= 300)

    def __enter__(self) -> None:
        self._in_a_read = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._in_a_read = False
        if self.drain:
            return
        if kind in (StopIteration, StopAsyncIteration):
            self.end()
        # Cancelling is the app's choice, and a fault after a whole answer does no harm.
        elif kind and issubclass(kind, Exception) and not self.reader.is_whole:
            # Only the name is kept: a message can quote a header.
            self.record["error"] = self.record["error"] or kind.__name__
        if kind is not None:
            self._close()

    def head(self, response: Any) -> None:
        """Take the status and headers of any client's response."""
        self.last_read = monotonic()
        with suppress(Exception):
            status = int(getattr(response, "status_code", None) or response.status)
            self.reader.head(status, getattr(response, "header", None) or response.headers.get)
            if 300 <= status < 400:
                self._requests.remove(self.record)  # The redirected request gets its own record.
            self.ended = status >= 300 or self.reader.is_over

    def ends_when(self, is_exhausted: Callable[[Any], bool], response: Any) -> None:
        """Say how to tell the end of a body that is read like a file, and not iterated over."""
        alive = weakref.ref(response)  # The response's life must stay the app's to end.
        self._is_exhausted = lambda: is_exhausted(alive())

    def feed(self, chunk: Any) -> None:
        """Take what one read of the response's body gave."""
        if self.drain:
            return
        self.last_read = monotonic()
        with suppress(Exception):
            self.reader.feed(bytes(chunk or b""))
            if self._is_exhausted():
                self.end()
        self.ended = self.ended or self.reader.is_over

    def end(self) -> None:
        """Note that the body was read to its end."""
        self.reader.end()
        self._close()

    def _close(self) -> None:
        self.ended = True
        if on_close := self.on_close:
            on_close()

    def can_read_on(self, chunks: Any) -> None:
        """Keep an iterator over the rest of the body, in case the app stops reading."""
        if self.on_close and self._unread is None:
            with suppress(RuntimeError):  # Trio.
                is_async = hasattr(chunks, "__anext__")
                self._unread = chunks, lazy.asyncio.get_running_loop() if is_async else None

    def read_on(self) -> None:
        """Get the rest of the response, because the app is done with it."""
        if self.drain or self._in_a_read or not (self.on_close and (unread := self._unread)):
            return
        chunks, loop = unread
        if self.replay is not None:
            self._finish_with(self.replay.body[self.reader.size :])
        elif self.reader.saw_done:
            self._close()
        elif not self._failed and (loop is None or loop.is_running()):
            self.drain = Drain(chunks, loop, self._finish_with)
            self.drain.start()

    def _finish_with(self, rest: bytes | None) -> None:
        if self.on_close and rest is not None:
            self.reader.end_unseen(rest)
        self._close()

    def take_recording(self) -> Recording | None:
        """Give the response if it is new, whole and no failure. Call it once."""
        self.on_close = self._unread = None
        recording = self.reader.take_recording()
        return None if self.replay else recording
