"""Where each HTTP client sends one request, and where it hands over the decoded response.

Sending is tapped below the client's retries, so that every attempt is a request of its own.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from ..patching import Original, around
from .exchange import Exchange
from .taps import AsyncChunks, Bodies, SyncChunks, begin_when_allowed, tap_async_send, tap_send


def observe_httpx(httpx: ModuleType) -> None:
    """The OpenAI, Anthropic, Gemini, Mistral and Ollama SDKs, and LiteLLM."""
    bodies = Bodies()

    def describe(client: Any, request: Any) -> tuple[str, Any, Any]:
        # A redirected request has no `content`. Only a body in memory can be read twice.
        in_memory = isinstance(request.stream, httpx.ByteStream)
        return request.method, request.url, b"".join(request.stream) if in_memory else None

    def attach(response: Any, exchange: Exchange) -> None:
        if response.is_stream_consumed:
            exchange.feed(response.content)
            exchange.end()
        else:
            bodies.attach(response, exchange)

    bodies.tap_iterator(httpx.Response, "iter_bytes", SyncChunks)
    bodies.tap_iterator(httpx.Response, "aiter_bytes", AsyncChunks)
    tap_send(httpx.Client, "_send_single_request", describe, attach)
    tap_async_send(httpx.AsyncClient, "_send_single_request", describe, attach)


def observe_lm15(transports: ModuleType) -> None:
    """DSPy's own client, which writes to sockets directly."""

    def describe(transport: Any, request: Any) -> tuple[str, Any, Any]:
        return request.method, request.url, request.body

    def attach(response: Any, exchange: Exchange) -> None:
        chunks = AsyncChunks if hasattr(response, "__aiter__") else SyncChunks
        response._chunks = chunks(response._chunks, exchange)

    tap_send(transports.StdlibTransport, "stream", describe, attach)
    tap_async_send(transports.StdlibAsyncTransport, "_do_stream", describe, attach)


def _whole_url(host: str, port: int | None, target: str) -> str:
    """Put the host before a request's path. A request through a proxy already names its own."""
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return f"//{host}:{port or 80}{target}"


def observe_urllib3(urllib3: ModuleType) -> None:
    """`requests` and boto3. Version 1 sends back a bare response and wraps it later."""
    bodies = Bodies(key=lambda response: getattr(response, "_original_response", None) or response)

    def describe(pool: Any, connection: Any, method: str, url: str, **kw: Any) -> Any:
        return method, _whole_url(pool.host, pool.port, url), kw["body"]

    def is_exhausted(response: Any) -> bool:
        return bool(response.isclosed()) and not len(getattr(response, "_decoded_buffer", ""))

    def attach(response: Any, exchange: Exchange) -> None:
        if preloaded := getattr(response, "_body", None):
            exchange.feed(preloaded)
            exchange.end()
        else:
            exchange.ends_when(is_exhausted, response)
            bodies.attach(response, exchange)

    bodies.tap_read(urllib3.HTTPResponse, "read")
    bodies.tap_iterator(urllib3.HTTPResponse, "read_chunked", SyncChunks)
    tap_send(urllib3.HTTPConnectionPool, "_make_request", describe, attach)
    bodies.tap_read(urllib3.HTTPResponse, "read1")  # Last, because version 1 has none.


def observe_http_client(http: ModuleType) -> None:
    """`urllib.request` and bare connections, which send in one step and receive in another."""
    bodies = Bodies()
    waiting: WeakKeyDictionary[Any, Exchange] = WeakKeyDictionary()

    def describe(to: Any, /, method: str, url: str, body: Any = None, *_: Any, **__: Any) -> Any:
        host, port = (to._tunnel_host, to._tunnel_port) if to._tunnel_host else (to.host, to.port)
        return method, _whole_url(host, port, url), body

    def is_exhausted(response: Any) -> bool:
        return bool(response.length == 0 or response.isclosed()) and not response.closed

    @around(http.HTTPConnection, "request")
    def request(original: Original, connection: Any, /, *args: Any, **kw: Any) -> Any:
        exchange = begin_when_allowed(lambda: describe(connection, *args, **kw))
        if exchange is None:
            return original(connection, *args, **kw)
        with exchange:
            original(connection, *args, **kw)
        waiting[connection] = exchange
        return None

    @around(http.HTTPConnection, "getresponse")
    def getresponse(original: Original, connection: Any) -> Any:
        exchange = waiting.pop(connection, None)
        if exchange is None:
            return original(connection)
        with exchange:
            response = original(connection)
        exchange.head(response)
        exchange.ends_when(is_exhausted, response)
        bodies.attach(response, exchange)
        return response

    for name in ("read", "read1", "readline", "readinto"):
        bodies.tap_read(http.HTTPResponse, name)


def observe_aiohttp(aiohttp: ModuleType) -> None:
    bodies = Bodies()

    def describe(session: Any, method: str, url: Any, **kw: Any) -> tuple[str, Any, Any]:
        return method, session._build_url(url), kw.get("data") or kw.get("json")

    def attach(response: Any, exchange: Exchange) -> None:
        exchange.ends_when(lambda response: response.content.at_eof(), response)
        bodies.attach(response, exchange, response.content)

    for name in ("read", "readany", "readuntil", "readchunk"):
        bodies.tap_async_read(aiohttp.StreamReader, name)
    tap_async_send(aiohttp.ClientSession, "_request", describe, attach)
