"""aiohttp, the Gemini SDK's async client, which some apps also use directly."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from ... import lazy
from ...patching import Original, around
from ...running_call import CallStopped
from ..asking import Gate
from ..playback import Playback
from ..taps import (
    Bodies,
    Client,
    tap_async_send,
)
from ..transfer import Outgoing, Transfer
from .describing import DOWN, as_bytes, as_pairs


class _Aiohttp(Client):
    """A replay goes through the client's own parser, so its own timeouts apply."""

    def __init__(self, aiohttp: ModuleType, bodies: Bodies) -> None:
        self.replaying: ContextVar[Playback | None] = ContextVar("replaying", default=None)
        self.sending: ContextVar[Transfer | None] = ContextVar("sending", default=None)
        self._aiohttp, self._bodies = aiohttp, bodies

    def describe(self, session: Any, method: str, url: Any, **kw: Any) -> Outgoing:
        address, data = session._build_url(url), kw.get("data")
        if kw.get("params"):
            address = address.with_query(
                [*address.query.items(), *address.with_query(kw["params"]).query.items()]
            )
        if kw.get("json") is not None or isinstance(data, Mapping):
            data = json.dumps(kw.get("json", data), default=lambda value: type(value).__name__)
        headers = as_pairs(session._prepare_headers(kw.get("headers")))
        timeout = kw["timeout"] if hasattr(kw.get("timeout"), "total") else session.timeout
        limit = timeout.sock_read or timeout.total
        return Outgoing(method.upper(), str(address), headers, as_bytes(data), limit)

    async def send(self, transfer: Transfer, original: Original, /, *args: Any, **kw: Any) -> Any:
        token = self.sending.set(transfer)
        try:
            # An error's status is raised when the host hands that response back.
            return await original(*args, **{**kw, "raise_for_status": False})
        finally:
            self.sending.reset(token)

    async def replay(self, playback: Playback, send: Original, /, *args: Any, **kw: Any) -> Any:
        token = self.replaying.set(playback)
        try:
            return await send(*args, **kw)
        finally:
            self.replaying.reset(token)

    def attach(self, response: Any, transfer: Transfer) -> None:
        transfer.head(response.status, as_pairs(response.raw_headers), decodes=True)
        transfer.ends_when(lambda response: response.content.at_eof(), response)
        self._bodies.attach(response, transfer, response.content)

    def discard(self, response: Any, /, *_: Any, **__: Any) -> Any:
        return response.read()

    def unreachable(self, *_: Any, **__: Any) -> BaseException:
        return self._aiohttp.ClientOSError(111, DOWN)  # type: ignore[no-any-return]

    def connector(self, playback: Playback) -> Any:
        """Make a connector for one connection, which answers what is written with the playback."""
        protocol = self._aiohttp.client_proto.ResponseHandler(lazy.asyncio.get_running_loop())

        class Transport(_Answering, lazy.asyncio.Transport):
            pass

        async def create_connection(*_: Any, **__: Any) -> Any:
            protocol.connection_made(Transport(playback, protocol))
            return protocol

        connector = self._aiohttp.BaseConnector(force_close=True)
        connector._create_connection = create_connection
        return connector


class _Answering:
    """The methods of a transport that feeds a playback to its protocol, each step when due."""

    def __init__(self, playback: Playback, protocol: Any) -> None:
        super().__init__()
        self._playback, self._protocol = playback, protocol
        self._steps = playback.as_http()[::-1]
        self._has_begun = self._is_closed = False

    def write(self, _: Any) -> None:
        # Soon, not now: older versions raise if the response overtakes the request's body.
        if not self._has_begun:
            self._has_begun = True
            self._schedule()

    def close(self) -> None:
        self._is_closed = True

    def is_closing(self) -> bool:
        return self._is_closed

    def _ignore(self) -> None:
        pass

    abort = close
    pause_reading = resume_reading = _ignore

    def _schedule(self) -> None:
        if self._steps:
            delay = self._playback.delay_until(self._steps[-1][0])
            lazy.asyncio.get_running_loop().call_later(delay, self._answer)

    def _answer(self) -> None:
        if self._is_closed:
            return
        if (data := self._steps.pop()[1]) is not None:
            self._protocol.data_received(data)
            self._schedule()
            return
        with suppress(CallStopped):
            self._playback.on_overrun()
        self._protocol.connection_lost(ConnectionResetError())


def observe(gate: Gate, aiohttp: ModuleType) -> None:
    bodies = Bodies()
    client = _Aiohttp(aiohttp, bodies)

    @around(aiohttp.BaseConnector, "connect")
    def connect(original: Original, connector: Any, /, *args: Any, **kw: Any) -> Any:
        if transfer := client.sending.get():  # Each redirect that it follows asks for another.
            transfer.connections += 1
        playback = client.replaying.get()
        return original(client.connector(playback) if playback else connector, *args, **kw)

    for name in ("read", "readany", "readuntil", "readchunk"):
        bodies.tap_async_read(aiohttp.StreamReader, name)
    for name in ("release", "close"):
        bodies.tap_close(aiohttp.ClientResponse, name, lambda response: response.content)
    tap_async_send(gate, aiohttp.ClientSession, "_request", client)
