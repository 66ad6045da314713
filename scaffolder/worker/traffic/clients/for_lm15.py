"""DSPy's own client, which writes to sockets directly."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

from ..asking import Gate
from ..playback import Playback
from ..taps import (
    AsyncChunks,
    Bodies,
    Client,
    SyncChunks,
    tap_async_send,
    tap_send,
)
from ..transfer import Outgoing, Transfer
from .describing import DOWN


class _Lm15(Client):
    def __init__(self, transports: ModuleType, bodies: Bodies) -> None:
        self._transports, self._bodies = transports, bodies
        self._timed_out = partial(transports.ReadTimeout, "timed out")

    def describe(self, transport: Any, request: Any) -> Outgoing:
        timeout = request.read_timeout or transport._read_timeout
        return Outgoing(request.method, request.url, list(request.headers), request.body, timeout)

    def replay(self, playback: Playback, *_: Any, **__: Any) -> Any:
        next(playback.play(playback.head(), self._timed_out))
        chunks = playback.play(playback.body(), self._timed_out)
        return self._transports.TransportResponse(
            **self._head(playback), chunks=chunks, release=lambda _: None
        )

    def attach(self, response: Any, transfer: Transfer) -> None:
        transfer.head(response.status, response.headers, decodes=True)
        chunks = AsyncChunks if hasattr(response, "__aiter__") else SyncChunks
        response._chunks = chunks(response._chunks, transfer)
        self._bodies.attach(response, transfer)

    def discard(self, response: Any, /, *_: Any, **__: Any) -> Any:
        return response.read()

    def unreachable(self, *_: Any, **__: Any) -> BaseException:
        return self._transports.ConnectError(DOWN)  # type: ignore[no-any-return]

    def _head(self, playback: Playback) -> dict[str, Any]:
        start = {"http_version": "HTTP/1.1", "status": playback.status, "reason": playback.reason}
        return {**start, "headers": playback.headers}


class _AsyncLm15(_Lm15):
    async def replay(self, playback: Playback, *_: Any, **__: Any) -> Any:
        async def release(consumed: bool) -> None:
            pass

        async for _piece in playback.play_async(playback.head(), self._timed_out):
            pass
        chunks = playback.play_async(playback.body(), self._timed_out)
        return self._transports.AsyncTransportResponse(
            **self._head(playback), chunks=chunks, release=release
        )


def observe(gate: Gate, transports: ModuleType) -> None:
    bodies = Bodies()
    bodies.tap_close(transports.TransportResponse, "_release_once")
    bodies.tap_close(transports.AsyncTransportResponse, "_release_once")
    tap_send(gate, transports.StdlibTransport, "stream", _Lm15(transports, bodies))
    tap_async_send(
        gate, transports.StdlibAsyncTransport, "_do_stream", _AsyncLm15(transports, bodies)
    )
