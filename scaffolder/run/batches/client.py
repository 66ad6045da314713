"""Requests to a provider's batch API, with the headers of the app's own request."""

import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

import orjson

from scaffolder.apps.proxies import proxy_for
from scaffolder.errors import ScaffoldError
from scaffolder.models.exchange import Headers

_TIMEOUT = 300
_PASSING = (408, 409, 429)
_LONGEST_MESSAGE = 300


class UnavailableError(Exception):
    """A fault that may pass. The provider may have acted on the request all the same."""


class RefusedError(ScaffoldError):
    def __init__(self, message: str, status: int) -> None:
        help = "check the key and the account's limits, or run without --batch"
        if status in (404, 405):
            help = "this host seems to have no batch API, so run without --batch"
        super().__init__(message, help=help)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """Keep the key from going to any other address."""


class Client:
    """`environment` names the proxies, as it does for the app."""

    def __init__(self, base: str, headers: Headers, environment: Mapping[str, str]) -> None:
        self.host = urlsplit(base).netloc
        self._base, self._headers = base, dict(headers)
        proxy = proxy_for(base, environment)
        proxies = {urlsplit(base).scheme: proxy} if proxy else {}
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler(proxies), _NoRedirects
        )

    def get(self, path: str) -> Any:
        return self._document("GET", path)

    def post(self, path: str, body: bytes, content_type: str = "application/json") -> Any:
        return self._document("POST", path, body, {"Content-Type": content_type})

    def delete(self, path: str) -> None:
        """Delete something, unless it is gone already."""
        try:
            with self._response("DELETE", path):
                pass
        except RefusedError as error:
            if error.status != 404:
                raise

    def lines(self, path: str) -> Iterator[Any]:
        """Read a file of JSON lines."""
        with self._response("GET", path) as response:
            yield from (orjson.loads(line) for line in response if line.strip())
            if response.length:
                raise UnavailableError("a download broke off")

    def _document(
        self, method: str, path: str, body: bytes | None = None, more: dict[str, str] | None = None
    ) -> Any:
        with self._response(method, path, body, more) as response:
            return orjson.loads(response.read())

    @contextmanager
    def _response(
        self, method: str, path: str, body: bytes | None = None, more: dict[str, str] | None = None
    ) -> Iterator[HTTPResponse]:
        headers = {"User-Agent": "plan-to-eval", **self._headers, **(more or {})}
        request = urllib.request.Request(self._base + path, body, headers, method=method)
        try:
            with self._opener.open(request, timeout=_TIMEOUT) as response:
                yield response
        except HTTPError as error:
            with error:
                said = " ".join(error.read(_LONGEST_MESSAGE).decode(errors="replace").split())
            if error.code >= 500 or (error.code in _PASSING and "quota" not in said):
                raise UnavailableError(f"HTTP {error.code}") from None
            asked = f"{method} {path.partition('?')[0]}"
            message = f"{self.host} answered `{asked}` with HTTP {error.code}: {said}"
            raise RefusedError(message, error.code) from None
        except (OSError, HTTPException, orjson.JSONDecodeError) as error:
            raise UnavailableError(type(error).__name__) from None
