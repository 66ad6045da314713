"""httpx, the client of the OpenAI, Anthropic, Gemini, Mistral and Ollama SDKs, and of LiteLLM."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from ...patching import Original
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
from ..transfer import LARGEST_BODY, Outgoing, Transfer
from .describing import DOWN, as_pairs

_IN_PROCESS = ("ASGITransport", "WSGITransport", "MockTransport", "_TestClientTransport")
"""httpx's transports that call a function. What that function sends is the request."""


class _Httpx(Client):
    def __init__(self, httpx: ModuleType, bodies: Bodies) -> None:
        self._httpx, self._bodies = httpx, bodies

        class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc,name-defined]
            def __init__(self, playback: Playback, timed_out: Any) -> None:
                self._playback, self._timed_out = playback, timed_out

            def __iter__(self) -> Iterator[bytes]:
                return self._playback.play(self._playback.body(), self._timed_out)

            def __aiter__(self) -> AsyncIterator[bytes]:
                return self._playback.play_async(self._playback.body(), self._timed_out)

        self._stream = Stream

    def describe(self, client: Any, request: Any) -> Outgoing | None:
        if type(client._transport_for_url(request.url)).__name__ in _IN_PROCESS:
            return None
        is_form = type(request.stream).__name__ == "MultipartStream"
        if is_form and 0 < int(request.headers.get("content-length", 0)) <= LARGEST_BODY:
            request.read()  # The upload is what tells this request from another.
        # A redirected request has no `content`. Only a body in memory can be read twice.
        in_memory = isinstance(request.stream, self._httpx.ByteStream)
        body = b"".join(request.stream) if in_memory else None
        timeout = request.extensions.get("timeout", {}).get("read")
        return Outgoing(
            request.method, str(request.url), as_pairs(request.headers.raw), body, timeout
        )

    def replay(self, playback: Playback, _: Original, /, client: Any, request: Any) -> Any:
        next(playback.play(playback.head(), self._timed_out(request)))
        return self._response(playback, client, request)

    def attach(self, response: Any, transfer: Transfer) -> None:
        transfer.head(response.status_code, as_pairs(response.headers.raw), decodes=True)
        if response.is_stream_consumed:
            transfer.feed(response.content)
            transfer.end("whole")
        self._bodies.attach(response, transfer)

    def discard(self, response: Any, /, *_: Any, **__: Any) -> Any:
        return response.read()

    def unreachable(self, client: Any, request: Any) -> BaseException:
        return self._httpx.ConnectError(DOWN, request=request)  # type: ignore[no-any-return]

    def _timed_out(self, request: Any) -> Any:
        return partial(self._httpx.ReadTimeout, "timed out", request=request)

    def _response(self, playback: Playback, client: Any, request: Any) -> Any:
        from datetime import timedelta

        response = self._httpx.Response(
            playback.status,
            headers=[(n.encode("latin-1"), v.encode("latin-1")) for n, v in playback.headers],
            stream=self._stream(playback, self._timed_out(request)),
            request=request,
        )
        response.default_encoding = getattr(client, "_default_encoding", "utf-8")
        response.elapsed = timedelta(seconds=playback.seconds)
        client.cookies.extract_cookies(response)
        return response


class _AsyncHttpx(_Httpx):
    async def replay(self, playback: Playback, _: Original, /, client: Any, request: Any) -> Any:
        async for _piece in playback.play_async(playback.head(), self._timed_out(request)):
            pass
        return self._response(playback, client, request)

    def discard(self, response: Any, /, *_: Any, **__: Any) -> Any:
        return response.aread()


def observe(gate: Gate, httpx: ModuleType) -> None:
    bodies = Bodies()
    bodies.tap_iterator(httpx.Response, "iter_bytes", SyncChunks)
    bodies.tap_iterator(httpx.Response, "aiter_bytes", AsyncChunks)
    bodies.tap_close(httpx.Response, "close")
    bodies.tap_close(httpx.Response, "aclose")
    tap_send(gate, httpx.Client, "_send_single_request", _Httpx(httpx, bodies))
    tap_async_send(gate, httpx.AsyncClient, "_send_single_request", _AsyncHttpx(httpx, bodies))
