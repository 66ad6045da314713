"""What identifies a request for replay, and the forms in which a recorded response is served."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .framing import MAX_BUFFER, framing_for

TOKEN_HEADERS = ("x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count")
"""Some of Bedrock's models report usage nowhere else."""

_SECRET_PARAMETER = (
    r"(?i)key|token|secret|passw|credential|signature|auth|^sig$|^code$|^x-(?:amz|goog)-"
)
_FORM_START = rb"--([\w'()+,./:=?-]{1,70})\r\n"


class Recording(NamedTuple):
    """A whole response, decompressed. The host knows it as `Response`.

    No header is kept but the content type. Bedrock's two token counts travel as parameters of it:
    `application/json; x-amzn-bedrock-input-token-count=12`.
    """

    status: int
    content_type: str
    body: bytes

    @property
    def is_stream(self) -> bool:
        return framing_for(self.content_type).streamed

    def headers(self) -> list[tuple[str, str]]:
        """Give the headers to replay it with."""
        parts = [part.partition("=") for part in self.content_type.split("; ")]
        kind = "; ".join("".join(part) for part in parts if part[0] not in TOKEN_HEADERS)
        headers = [(name, value) for name, _, value in parts if name in TOKEN_HEADERS]
        if kind:
            headers.append(("Content-Type", kind))
        if self.is_stream:
            return [*headers, ("Transfer-Encoding", "chunked")]
        return [*headers, ("Content-Length", str(len(self.body)))]

    def chunks(self) -> list[bytes]:
        """Cut a stream into its events, because some apps take each chunk for one event."""
        return [chunk for chunk in framing_for(self.content_type).split(self.body) if chunk]

    def as_http(self) -> bytes:
        """Write it as a server would, for a client that parses HTTP itself."""
        headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers())
        head = f"HTTP/1.1 {self.status} OK\r\n{headers}\r\n".encode("latin-1", "replace")
        if not self.is_stream:
            return head + self.body
        chunks = (b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*self.chunks(), b""])
        return head + b"".join(chunks)


def content_type_to_keep(header: Callable[[str], Any]) -> str:
    counts = [(name, header(name) or "") for name in TOKEN_HEADERS]
    parameters = [f"{name}={value}" for name, value in counts if value.isdecimal()]
    return "; ".join([header("content-type") or "", *parameters])


class ReplaySocket:
    """Stands in for a connected socket: it discards what is sent, and answers with a recording."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def makefile(self, *_: Any, **__: Any) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self._recording.as_http()))

    def _ignore(self, *_: Any) -> None:
        pass

    sendall = settimeout = shutdown = close = _ignore


def public_url(url: str) -> str:
    """Remove a URL's user, password and default port, and query parameters that may hold a key."""
    from urllib.parse import unquote, urlsplit, urlunsplit

    scheme, host, path, query, _ = urlsplit(url)
    host = host.rpartition("@")[2].lower().removesuffix(":443" if scheme == "https" else ":80")
    kept = [
        pair
        for pair in query.split("&")
        if not re.search(_SECRET_PARAMETER, unquote(pair.partition("=")[0]))
    ]
    return urlunsplit((scheme, host, path, "&".join(kept), ""))


def stable_body(body: bytes) -> bytes:
    """Undo what differs between two sendings of one body: gzip's timestamp, a form's boundary."""
    if body.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            inflater = zlib.decompressobj(wbits=31)
            plain = inflater.decompress(body, MAX_BUFFER)
            body = plain if inflater.eof and not inflater.unused_data else body
    if form := re.match(_FORM_START, body):
        return body.replace(b"--" + form[1], b"--boundary")
    return body
