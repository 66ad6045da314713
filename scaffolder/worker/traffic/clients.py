"""Where each HTTP client sends one request, and where it hands over the decoded response.

Sending is tapped below the client's retries, so that every attempt is a request of its own.

To add a client, write a function like those here and list it in `observer.py`. It gives `tap_send`
three functions: `describe` finds the method, URL and body, `attach` follows the response's body,
and `replay` builds the client's response from a recording.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from .. import lazy
from ..patching import Original, around
from .exchange import Exchange
from .recording import Recording, ReplaySocket
from .request_reader import is_media_path
from .taps import (
    AsyncChunks,
    Bodies,
    Replay,
    SyncChunks,
    begin_when_allowed,
    tap_async_send,
    tap_close,
    tap_send,
)


def observe_httpx(httpx: ModuleType) -> None:
    """Tap the client of the OpenAI, Anthropic, Gemini, Mistral and Ollama SDKs, and LiteLLM."""
    bodies = Bodies()

    def describe(client: Any, request: Any) -> tuple[str, Any, Any]:
        if type(request.stream).__name__ == "MultipartStream" and is_media_path(request.url.path):
            request.read()  # The upload is what tells this request from another.
        # A redirected request has no `content`. Only a body in memory can be read twice.
        in_memory = isinstance(request.stream, httpx.ByteStream)
        return request.method, request.url, b"".join(request.stream) if in_memory else None

    def attach(response: Any, exchange: Exchange) -> None:
        if response.is_stream_consumed:
            exchange.feed(response.content)
            exchange.end()
        else:
            bodies.attach(response, exchange)

    replay = _httpx_replay(httpx)

    async def replay_async(*args: Any, **kw: Any) -> Any:
        return replay(*args, **kw)

    bodies.tap_iterator(httpx.Response, "iter_bytes", SyncChunks)
    bodies.tap_iterator(httpx.Response, "aiter_bytes", AsyncChunks)
    tap_send(httpx.Client, "_send_single_request", describe, attach, replay)
    tap_async_send(httpx.AsyncClient, "_send_single_request", describe, attach, replay_async)
    tap_close(httpx.Response, "close", bodies.of)
    tap_close(httpx.Response, "aclose", bodies.of)
    for name in ("close", "__exit__"):
        tap_close(httpx.HTTPTransport, name, lambda _: bodies.being_drained())
    for name in ("aclose", "__aexit__"):
        tap_close(httpx.AsyncHTTPTransport, name, lambda _: bodies.being_drained())


def _httpx_replay(httpx: ModuleType) -> Replay:
    """Make the function that builds this httpx's response from a recording."""

    class ReplayStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc,name-defined]
        def __init__(self, recording: Recording) -> None:
            self._chunks = recording.chunks()

        def __iter__(self) -> Iterator[bytes]:
            return iter(self._chunks)

        def __aiter__(self) -> AsyncIterator[bytes]:
            return _async_chunks(self._chunks)

    def replay(recording: Recording, _: Original, client: Any, request: Any) -> Any:
        from datetime import timedelta

        response = httpx.Response(
            recording.status,
            headers=recording.headers(),
            stream=ReplayStream(recording),
            request=request,
        )
        response.default_encoding = getattr(client, "_default_encoding", "utf-8")
        response.elapsed = timedelta()
        return response

    return replay


async def _async_chunks(chunks: list[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk


def observe_lm15(transports: ModuleType) -> None:
    """Tap DSPy's own client, which writes to sockets directly."""
    bodies = Bodies()

    def describe(transport: Any, request: Any) -> tuple[str, Any, Any]:
        return request.method, request.url, request.body

    def attach(response: Any, exchange: Exchange) -> None:
        chunks = AsyncChunks if hasattr(response, "__aiter__") else SyncChunks
        response._chunks = chunks(response._chunks, exchange)
        bodies.attach(response, exchange)

    def head(recording: Recording) -> dict[str, Any]:
        start = {"http_version": "HTTP/1.1", "status": recording.status, "reason": "OK"}
        return {**start, "headers": recording.headers()}

    def replay(recording: Recording, *_: Any, **__: Any) -> Any:
        chunks = (chunk for chunk in recording.chunks())
        return transports.TransportResponse(
            **head(recording), chunks=chunks, release=lambda _: None
        )

    async def replay_async(recording: Recording, *_: Any, **__: Any) -> Any:
        async def release(consumed: bool) -> None:
            pass

        chunks = _async_chunks(recording.chunks())
        return transports.AsyncTransportResponse(**head(recording), chunks=chunks, release=release)

    tap_send(transports.StdlibTransport, "stream", describe, attach, replay)
    tap_async_send(transports.StdlibAsyncTransport, "_do_stream", describe, attach, replay_async)
    tap_close(transports.TransportResponse, "_release_once", bodies.of)
    tap_close(transports.AsyncTransportResponse, "_release_once", bodies.of)


def _whole_url(secure: bool, host: str, port: int | None, target: str) -> str:
    """Put the host before a request's path. A request through a proxy already names its own."""
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return (
        f"https://{host}:{port or 443}{target}" if secure else f"http://{host}:{port or 80}{target}"
    )


def observe_urllib3(urllib3: ModuleType) -> None:
    """Tap the client of `requests` and boto3. Version 1 wraps its bare response later."""
    bodies = Bodies(key=lambda response: getattr(response, "_original_response", None) or response)

    def describe(pool: Any, connection: Any, method: str, url: str, **kw: Any) -> Any:
        return method, _whole_url(pool.scheme == "https", pool.host, pool.port, url), kw["body"]

    def is_exhausted(response: Any) -> bool:
        return bool(response.isclosed()) and not len(getattr(response, "_decoded_buffer", ""))

    def attach(response: Any, exchange: Exchange) -> None:
        if preloaded := getattr(response, "_body", None):
            exchange.feed(preloaded)
            exchange.end()
        else:
            exchange.ends_when(is_exhausted, response)
            bodies.attach(response, exchange)

    def replay(
        recording: Recording, send: Original, pool: Any, _: Any, *args: Any, **kw: Any
    ) -> Any:
        connection = urllib3.connection.HTTPConnection(pool.host, pool.port)
        connection.sock, connection.is_verified = ReplaySocket(recording), True
        return send(pool, connection, *args, **kw)

    bodies.tap_read(urllib3.HTTPResponse, "read")
    bodies.tap_iterator(urllib3.HTTPResponse, "read_chunked", SyncChunks)
    tap_send(urllib3.HTTPConnectionPool, "_make_request", describe, attach, replay)
    for name in ("close", "release_conn"):
        tap_close(urllib3.HTTPResponse, name, bodies.of)
    bodies.tap_read(urllib3.HTTPResponse, "read1")  # Last, because version 1 has none.


def observe_http_client(http: ModuleType) -> None:
    """Tap `urllib.request` and bare connections, which send in one step and receive in another."""
    bodies = Bodies()
    waiting: WeakKeyDictionary[Any, Exchange] = WeakKeyDictionary()

    def describe(to: Any, /, method: str, url: str, body: Any = None, *_: Any, **__: Any) -> Any:
        host, port = (to._tunnel_host, to._tunnel_port) if to._tunnel_host else (to.host, to.port)
        return method, _whole_url(to.default_port == 443, host, port, url), body

    def is_exhausted(response: Any) -> bool:
        return bool(response.length == 0 or response.isclosed()) and not response.closed

    @around(http.HTTPConnection, "request")
    def request(original: Original, connection: Any, /, *args: Any, **kw: Any) -> Any:
        exchange = begin_when_allowed(lambda: describe(connection, *args, **kw))
        if exchange is None:
            return original(connection, *args, **kw)
        if exchange.replay is None:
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
            if exchange.replay is None:
                response = original(connection)
            else:
                response = connection.response_class(ReplaySocket(exchange.replay), method="POST")
                response.begin()
        exchange.head(response)
        exchange.ends_when(is_exhausted, response)
        bodies.attach(response, exchange)
        return response

    for name in ("read", "read1", "readline", "readinto"):
        bodies.tap_read(http.HTTPResponse, name)
    tap_close(http.HTTPResponse, "close", bodies.of)


def observe_aiohttp(aiohttp: ModuleType) -> None:
    """Tap the Gemini SDK's async client, which some apps also use directly."""
    bodies = Bodies()
    bodies = Bodies()
    replaying: ContextVar[Recording | None] = ContextVar("replaying", default=None)

    def describe(session: Any, method: str, url: Any, **kw: Any) -> tuple[str, Any, Any]:
        return method, session._build_url(url), kw.get("data") or kw.get("json")

    def attach(response: Any, exchange: Exchange) -> None:
        exchange.ends_when(lambda response: response.content.at_eof(), response)
        bodies.attach(response, exchange, response.content)

    async def replay(recording: Recording, send: Original, /, *args: Any, **kw: Any) -> Any:
        token = replaying.set(recording)
        try:
            return await send(*args, **kw)
        finally:
            replaying.reset(token)

    @around(aiohttp.BaseConnector, "connect")
    def connect(original: Original, connector: Any, /, *args: Any, **kw: Any) -> Any:
        if (recording := replaying.get()) is None:
            return original(connector, *args, **kw)
        return original(_replay_connector(aiohttp, recording), *args, **kw)

    for name in ("read", "readany", "readuntil", "readchunk"):
        bodies.tap_async_read(aiohttp.StreamReader, name)
    tap_async_send(aiohttp.ClientSession, "_request", describe, attach, replay)
    for name in ("__aexit__", "close"):
        tap_close(aiohttp.ClientSession, name, lambda _: bodies.being_drained())
    for name in ("__aexit__", "close"):
        tap_close(aiohttp.ClientResponse, name, lambda response: bodies.of(response.content))


def _replay_connector(aiohttp: ModuleType, recording: Recording) -> Any:
    """Make a connector for one connection, which answers what is written with the recording."""
    loop = lazy.asyncio.get_running_loop()
    protocol = aiohttp.client_proto.ResponseHandler(loop)
    unsent = [recording.as_http()]

    class Transport(lazy.asyncio.Transport):
        def write(self, _: Any) -> None:
            # Soon, not now: older versions raise if the response overtakes the request's body.
            if unsent:
                loop.call_soon(protocol.data_received, unsent.pop())

        def _ignore(self) -> Any:
            return None

        close = abort = is_closing = pause_reading = resume_reading = _ignore

    async def create_connection(*_: Any, **__: Any) -> Any:
        protocol.connection_made(Transport())
        return protocol

    connector = aiohttp.BaseConnector(force_close=True)
    connector._create_connection = create_connection
    return connector
