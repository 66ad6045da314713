"""From a response as it came to the form that is stored, and from that to a script to replay."""

import gzip
import time
from collections.abc import Callable
from http import HTTPStatus
from itertools import pairwise

from scaffolder.apps.permits import Ending, Script
from scaffolder.models.exchange import Response, header
from scaffolder.run.exchanges.identity import unzipped

_GRACE = 0.5
"""Seconds by which an app may outlast the one that made a recording which stops short."""
_FRAMING = frozenset({"content-length", "transfer-encoding", "connection", "keep-alive"})
_REASONS = {status.value: status.phrase for status in HTTPStatus}


def as_received(ending: Ending, timeout: float | None) -> Response | None:
    """Return a live request's response, unzipped. `Content-Encoding` stays if the app got that."""
    response = ending.response
    if response is None:
        return Response(ending.status, is_whole=False) if ending.status else None
    body, headers, arrivals = response.body, response.headers, response.arrivals
    if encoding := header(headers, "content-encoding"):
        if encoding == "gzip" and (plain := unzipped(body)) is not body:
            body, arrivals = plain, [(len(plain), response.seconds)]
        elif ending.is_decoded:
            headers = [pair for pair in headers if pair[0].lower() != "content-encoding"]
    return response._replace(
        headers=headers, body=body, arrivals=arrivals, timeout=timeout, created=time.time()
    )


def with_text_changed(response: Response, change: Callable[[str], str]) -> Response:
    """Redact or restore a response's headers and body."""
    headers = [(name, change(value)) for name, value in response.headers]
    body = change(response.body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return response._replace(headers=headers, body=body)


def without_cookies(response: Response) -> Response:
    return response._replace(headers=[x for x in response.headers if x[0].lower() != "set-cookie"])


def script_of(response: Response, timeout: float | None, *, keeps_time: bool = True) -> Script:
    """Prepare a replay for a client with this timeout. One that stops short always keeps time."""
    keeps_time = keeps_time or not response.is_whole
    pieces = _pieces(response)
    headers = [pair for pair in response.headers if pair[0].lower() not in _FRAMING]
    length = header(response.headers, "content-length")
    if length and response.is_whole:
        # The answer to HEAD gives the length of a body that it does not have.
        size = sum(len(data) for _, data in pieces)
        headers.append(("Content-Length", str(size) if size else length))
    elif pieces or not response.is_whole:
        headers.append(("Transfer-Encoding", "chunked"))
    else:
        headers.append(("Content-Length", "0"))
    return Script(
        status=response.status,
        reason=_REASONS.get(response.status, ""),
        headers=headers,
        waited=response.waited * keeps_time,
        pieces=[(at * keeps_time, data) for at, data in pieces],
        runs_out=None if response.is_whole else response.seconds + _GRACE,
        is_in_time=timeout is None or timeout >= (response.timeout or float("inf")),
    )


def silence(seconds: float) -> Script:
    """Prepare the replay of a request that had no response for this long."""
    return Script(status=0, runs_out=seconds + _GRACE)


def _pieces(response: Response) -> list[tuple[float, bytes]]:
    body = response.body
    if header(response.headers, "content-encoding") == "gzip":
        return [(response.seconds, gzip.compress(body, 1))]
    arrivals = response.arrivals or [(len(body), response.seconds)]
    ends = [0, *(end for end, _ in arrivals[:-1]), len(body)]
    timed = zip(arrivals, pairwise(ends), strict=True)
    return [(at, body[start:end]) for (_, at), (start, end) in timed if body[start:end]]
