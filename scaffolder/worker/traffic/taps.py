"""Let an exchange see a request leave, and the bytes of its response as the app reads them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..patching import Original, around
from .exchange import Exchange, begin
from .ownership import Gate, await_unowned, owner, run_for

Describe = Callable[..., tuple[str, Any, Any]]
Attach = Callable[[Any, Exchange], None]
Replay = Callable[..., Any]
"""Builds a client's response from a `Recording`, the original method and its arguments."""


def begin_when_allowed(describe: Callable[[], tuple[str, Any, Any]]) -> Exchange | None:
    """Record a request to a model, and wait until it may leave."""
    exchange = begin(describe)
    if exchange is not None and (gate := _gate()):
        gate.ask(exchange)
    return exchange


def _gate() -> Gate | None:
    requests = owner()
    return None if requests is None else requests.gate


def tap_send(client: type, name: str, describe: Describe, attach: Attach, replay: Replay) -> None:
    """Observe a method that sends one request and returns its response.

    `describe` gets the method's arguments. The method runs on behalf of no call, so that a client
    built upon another one counts each request once.
    """

    @around(client, name)
    def send(original: Original, /, *args: Any, **kw: Any) -> Any:
        exchange = begin_when_allowed(lambda: describe(*args, **kw))
        if exchange is None:
            return original(*args, **kw)
        with exchange:
            response = run_for(None, _sender(original, replay, exchange), *args, **kw)
        return _received(response, exchange, attach)


def tap_async_send(
    client: type, name: str, describe: Describe, attach: Attach, replay: Replay
) -> None:
    @around(client, name)
    async def send(original: Original, /, *args: Any, **kw: Any) -> Any:
        exchange = begin(lambda: describe(*args, **kw))
        if exchange is None:
            return await original(*args, **kw)
        if gate := _gate():
            await gate.ask_async(exchange)
        with exchange:
            response = await await_unowned(_sender(original, replay, exchange), *args, **kw)
        return _received(response, exchange, attach)


def _sender(original: Original, replay: Replay, exchange: Exchange) -> Original:
    return original if exchange.replay is None else partial(replay, exchange.replay, original)


def _received(response: Any, exchange: Exchange, attach: Attach) -> Any:
    exchange.head(response)
    with suppress(AttributeError, TypeError):  # Of an unknown class, only the status can be told.
        attach(response, exchange)
    return response


class Chunks:
    """Stands in for a generator of bytes, sync or async.

    A second generator would not do: it would change when and how the first one is closed.
    """

    def __init__(self, source: Any, exchange: Exchange) -> None:
        self._source = source
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


class SyncChunks(Chunks):
    def __iter__(self) -> SyncChunks:
        return self

    def __next__(self) -> Any:
        with self._exchange:
            chunk = next(self._source)
        self._exchange.feed(chunk)
        return chunk


class AsyncChunks(Chunks):
    def __aiter__(self) -> AsyncChunks:
        return self

    async def __anext__(self) -> Any:
        with self._exchange:
            chunk = await self._source.__anext__()
        self._exchange.feed(chunk)
        return chunk


class Bodies:
    """The exchanges of one client's living responses, and taps on the methods that read them.

    `key` leads from the object that is read to the one that was attached. An exchange is taken
    out during a read, because read methods call each other and the bytes must count once.
    """

    def __init__(self, key: Callable[[Any], Any] = lambda body: body) -> None:
        self._key = key
        self._exchanges: dict[int, Exchange] = {}

    def attach(self, response: Any, exchange: Exchange, body: Any = None) -> None:
        """Follow `body`, by default the response itself, for as long as the response lives."""
        identity = id(self._key(response if body is None else body))
        weakref.finalize(response, self._exchanges.pop, identity, None)
        self._exchanges[identity] = exchange

    def take(self, body: Any) -> Exchange | None:
        return self._exchanges.pop(id(self._key(body)), None)

    def _put_back(self, body: Any, exchange: Exchange) -> None:
        self._exchanges[id(self._key(body))] = exchange

    def tap_iterator(self, kind: type, name: str, chunks: type[Chunks]) -> None:
        @around(kind, name)
        def iterate(original: Original, body: Any, /, *args: Any, **kw: Any) -> Any:
            source, exchange = original(body, *args, **kw), self.take(body)
            return source if exchange is None else chunks(source, exchange)

    def tap_read(self, kind: type, name: str) -> None:
        @around(kind, name)
        def read(original: Original, body: Any, /, *args: Any, **kw: Any) -> Any:
            if (exchange := self.take(body)) is None:
                return original(body, *args, **kw)
            try:
                with exchange:
                    data = original(body, *args, **kw)
            finally:
                self._put_back(body, exchange)
            filled_a_buffer = isinstance(data, int) and args
            exchange.feed(memoryview(args[0])[:data] if filled_a_buffer else data)
            return data

    def tap_async_read(self, kind: type, name: str) -> None:
        @around(kind, name)
        async def read(original: Original, body: Any, /, *args: Any, **kw: Any) -> Any:
            if (exchange := self.take(body)) is None:
                return await original(body, *args, **kw)
            try:
                with exchange:
                    data = await original(body, *args, **kw)
            finally:
                self._put_back(body, exchange)
            exchange.feed(data[0] if isinstance(data, tuple) else data)
            return data
