"""One request to a model and its response, whichever client carries them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from .ownership import Requests, owner
from .recording import Recording
from .response_reader import Reading, read_request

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
        reading = read_request(str(url), body, _model_hosts) if method.upper() == "POST" else None
    except Exception:
        return None
    if reading is None:
        return None
    _model_hosts.add(reading.record["host"])
    return Exchange(requests, reading)


class Exchange:
    """Passes on to a `Reading` what a client does with one request.

    No method raises. As a context manager it notes a failure to send or read, and lets it pass.
    """

    def __init__(self, requests: Requests, reading: Reading) -> None:
        self.record = reading.record
        self.ended = False
        """Whether the record is final. Set between reads, because other threads look at it."""
        self.last_read = 0.0
        self.reading = reading
        self.replay: Recording | None = None
        """The response to serve in place of sending the request."""
        self.on_close: Callable[[], None] = lambda: None
        """Called when no more of the response can come."""
        self._requests = requests
        self._is_exhausted: Callable[[], bool] = lambda: False
        self.occurrence = self._take_number()
        requests.append(self.record)

    def _take_number(self) -> int:
        """Count the call's identical requests. A retry takes over the failed attempt's number."""
        with _numbering:
            key = self.reading.url, self.record["digest"]
            identical = self._requests.identical.setdefault(key, [])
            number = next((n for n, each in enumerate(identical) if each._failed), len(identical))
            identical[number : number + 1] = [self]
        return number

    @property
    def _failed(self) -> bool:
        status = self.record["status"]
        return bool(self.record["error"]) or (self.ended if status is None else status >= 300)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind in (StopIteration, StopAsyncIteration):
            self.end()
        # Cancelling is the app's choice, and a fault after a whole answer does no harm.
        elif kind and issubclass(kind, Exception) and not self.reading.is_whole:
            # Only the name is kept: a message can quote a header.
            self.record["error"] = self.record["error"] or kind.__name__
        if kind is not None:
            self._close()

    def head(self, response: Any) -> None:
        self.last_read = monotonic()
        with suppress(Exception):
            status = int(getattr(response, "status_code", None) or response.status)
            self.reading.head(status, getattr(response, "header", None) or response.headers.get)
            if 300 <= status < 400:
                self._requests.remove(self.record)  # The redirected request gets its own record.
            self.ended = status >= 300 or self.reading.is_over

    def ends_when(self, is_exhausted: Callable[[Any], bool], response: Any) -> None:
        """Say how to tell the end of a body that is read like a file, and not iterated over."""
        alive = weakref.ref(response)  # The response's life must stay the app's to end.
        self._is_exhausted = lambda: is_exhausted(alive())

    def feed(self, chunk: Any) -> None:
        """Take what one read of the response's body gave."""
        self.last_read = monotonic()
        with suppress(Exception):
            self.reading.feed(bytes(chunk or b""))
            if self._is_exhausted():
                self.end()
        self.ended = self.ended or self.reading.is_over

    def end(self) -> None:
        self.reading.end()
        self._close()

    def _close(self) -> None:
        self.ended = True
        self.on_close()
