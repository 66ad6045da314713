"""What makes two requests the same: method, address, body and headers, less what is listed here.

Only a digest is kept, and a credential enters it by its name and never by its value.
"""

import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

import orjson

from scaffolder.models.exchange import Exchange, Headers
from scaffolder.run.redaction import Secrets
from scaffolder.worker.traffic.transfer import LARGEST_BODY

_TRANSPORT = "host connection keep-alive content-length transfer-encoding accept-encoding expect"
_TRACING = (
    "traceparent tracestate baggage b3 sentry-trace uber-trace-id newrelic x-request-id request-id "
    "x-client-request-id x-ms-client-request-id x-correlation-id x-amzn-trace-id "
    "x-cloud-trace-context langsmith-trace idempotency-key x-idempotency-key"
)
_TELEMETRY = "user-agent x-goog-api-client date x-amz-date x-amz-content-sha256 x-server-timeout"
_UNHEARD_HEADERS = frozenset(f"{_TRANSPORT} {_TRACING} {_TELEMETRY}".split())
_UNHEARD_PREFIXES = ("x-stainless-", "x-fern-", "amz-sdk-", "x-b3-", "x-datadog-", "proxy-")
_ADDED_BY_FETCH = (("accept-language", "*"), ("sec-fetch-mode", "cors"))
"""Node's own `fetch` sends these, so they appear when a new release of an SDK moves to it."""
_CREDENTIAL_HEADERS = frozenset(
    {"authorization", "cookie", "api-key", "x-api-key", "x-goog-api-key", "x-amz-security-token"}
)
_CREDENTIAL_PARAMETER = re.compile(
    r"(?i)(?:api|subscription)?[-_]?key|(?:access|auth|api)?[-_]?token|(?:client_)?secret|password"
    r"|sig|signature|x-(?:amz|goog)-.*"
)
_UNHEARD_FIELDS = frozenset({"user", "metadata", "prompt_cache_key", "safety_identifier"})
"""Fields of a request to a model that providers document as not reaching it."""

_FORM_START = re.compile(rb"--([\w'()+,./:=?-]{1,70})\r\n")
_LABEL = re.compile(r"\[[^\]]*\]")
_BOUNDARY = re.compile(r";\s*boundary=.*")


class Identities:
    """`volatile` holds the plan's patterns."""

    def __init__(self, volatile: Sequence[str], secrets: Secrets) -> None:
        self._volatile = [re.compile(pattern) for pattern in volatile]
        self._secrets = secrets

    def of(self, exchange: Exchange, *, asks_a_model: bool) -> str:
        """Return the digest of a request, given with its credentials and with a stable body."""
        # A tool's `key` or `token` may say what it is to look up.
        url = public_url(exchange.url) if asks_a_model else exchange.url
        head = [exchange.method, self.steady(url), *sorted(self._headers(exchange.headers))]
        body = self._body(exchange.request, asks_a_model)
        return hashlib.sha256(b"%b\n%b" % (ascii(head).encode(), body)).hexdigest()[:32]

    def steady(self, value: Any) -> Any:
        """Blank out what the plan declares volatile, in a text or in each text of JSON data."""
        if isinstance(value, str):
            for pattern in self._volatile:
                value = pattern.sub("\0", value)
        elif isinstance(value, list):
            return list(map(self.steady, value))
        elif isinstance(value, dict):
            return {name: self.steady(item) for name, item in value.items()}
        return value

    def _headers(self, headers: Headers) -> Iterator[str]:
        for name, value in telling_headers(headers):
            # A key may be rotated. An arm that sends none, or another variable's, is not the same.
            labels = self._secrets.labels_in(value)
            if name == "cookie" and not labels:  # A client sends back what earlier calls were set.
                continue
            if name in _CREDENTIAL_HEADERS:
                value = ""
            elif labels:
                value = _LABEL.sub("", self._secrets.redact(value))
            yield self.steady(f"{name}: {_BOUNDARY.sub('', value)}") + "".join(labels)

    def _body(self, body: bytes, asks_a_model: bool) -> bytes:
        try:
            data = orjson.loads(body)
            if isinstance(data, dict):
                # Only the top is sorted: the order of a schema's properties steers a model.
                names = data.keys() - _UNHEARD_FIELDS if asks_a_model else data.keys()
                data = {name: data[name] for name in sorted(names)}
            return orjson.dumps(self.steady(data) if self._volatile else data)
        except (ValueError, TypeError, RecursionError):
            if not self._volatile:
                return body
            text: str = self.steady(body.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")


def telling_headers(headers: Headers) -> Iterator[tuple[str, str]]:
    """Yield, with lower-case names, the headers that may bear on the answer."""
    for name, value in headers:
        name = name.lower()
        is_unheard = name in _UNHEARD_HEADERS or name.startswith(_UNHEARD_PREFIXES)
        if not is_unheard and (name, value) not in _ADDED_BY_FETCH:
            yield name, value


def public_url(url: str) -> str:
    """Remove a URL's user, password and default port, and query parameters that hold a key."""
    scheme, host, path, query, _ = urlsplit(url)
    host = host.rpartition("@")[2].lower().removesuffix(":443" if scheme == "https" else ":80")
    kept = [
        pair
        for pair in query.split("&")
        if not _CREDENTIAL_PARAMETER.fullmatch(unquote(pair.partition("=")[0]))
    ]
    return urlunsplit((scheme, host, path, "&".join(kept), ""))


def address_of(exchange: Exchange) -> str:
    """Return where a request goes, whatever it says there: its method, host and path."""
    return f"{exchange.method} {exchange.url.partition('?')[0]}"


def host_of(exchange: Exchange) -> str:
    return urlsplit(exchange.url).netloc


def unzipped(body: bytes) -> bytes:
    """Undo gzip, also for a body that stops short. Any other is returned as it is."""
    with suppress(zlib.error):
        if body.startswith(b"\x1f\x8b"):
            inflater = zlib.decompressobj(wbits=31)
            plain = inflater.decompress(body, LARGEST_BODY)
            return body if inflater.unused_data or inflater.unconsumed_tail else plain
    return body


def stable_body(body: bytes) -> bytes:
    """Undo what differs between two sendings of one body: gzip's timestamp, a form's boundary."""
    body = unzipped(body)
    if form := _FORM_START.match(body):
        return body.replace(b"--" + form[1], b"--boundary")
    return body
