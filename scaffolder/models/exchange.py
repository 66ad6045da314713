"""The one record of anything that crosses a call's boundary: a request, and its response."""

from collections.abc import Sequence
from typing import NamedTuple

Headers = Sequence[tuple[str, str]]

TOOL = "tool"
"""The task of an exchange that asks no model."""
FUNCTION, SOCKET = "function://", "socket://"
"""How the address begins for a call of a function in `prompts.tools`, and for a raw socket."""
RAISED = 422
"""The status of a function's call that raised an exception."""
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
"""By HTTP's own rules these change nothing."""
BATCHED = "x-scaffold-batched"
"""The header of a response that came in a batch, and so says nothing about time."""
TIMED_OUT = "TimeoutError"
"""An exchange's error if its client stopped waiting, whatever that client calls it."""


def header(headers: Headers, name: str) -> str | None:
    """Return the first header of this lower-case name."""
    return next((value for each, value in headers if each.lower() == name), None)


class Response(NamedTuple):
    """A response as the app got it, with when each part of it came."""

    status: int
    """0 if the app gave up before the response began."""
    headers: Headers = ()
    body: bytes = b""
    """Decompressed."""
    seconds: float = 0
    """From sending the request until the last byte, or until the app stopped reading."""
    waited: float = 0
    """From sending the request until the headers."""
    arrivals: Sequence[tuple[int, float]] = ()
    """For each piece of the body, where it ends and after how many seconds it came."""
    is_whole: bool = True
    """False if the body stops short: the app left it, or the connection broke."""
    timeout: float | None = None
    """The client's own limit on each wait, which this response is known to have met."""
    created: float = 0
    """When it ended, in seconds since 1970."""
    answered: str | None = None
    """The model that it named."""

    @property
    def content_type(self) -> str:
        return header(self.headers, "content-type") or ""


class Exchange(NamedTuple):
    """One HTTP request of a call, to its model or to any other service, and how it ended."""

    url: str
    request: bytes
    """The request's body, unzipped. Empty if it cannot be read, like a file being uploaded."""
    model: str | None = None
    task: str = TOOL
    """What is asked of a model, as in `Request.task`, or else `TOOL`."""
    key: bytes = b""
    """What its response is recorded under."""
    response: Response | None = None
    replayed: bool = False
    error: str | None = None
    """Why it failed: the provider's code, or the class name of the client's exception."""
    method: str = "POST"
    headers: Headers = ()
    """The request's. They may hold credentials, so a stored exchange has none."""
    identity: str = ""
    """A digest that is equal for two requests that must get the same answer."""


def socket_to(target: str) -> Exchange:
    """Make the request for a socket to `host:port`, which is asked for and never recorded."""
    return Exchange(SOCKET + target, b"", method="CONNECT")
