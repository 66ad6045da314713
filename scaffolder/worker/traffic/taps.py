"""Wrappers for a client's methods, which show an `Exchange` what is sent, read and closed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from ..patching import Original, around
from .exchange import Exchange, begin
from .ownership import Gate, await_unowned, owner, run_for

_COROUTINE = 0x80
"""The flag of an `async def`. `inspect` knows it too, but is slow to import."""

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
    """Observe an async method, as `tap_send` does a sync one."""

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


def tap_close(kind: type, name: str, exchanges: Callable[[Any], Iterable[Exchange]]) -> None:
    """Put off a closing method until the object's exchanges have been read to their end."""
    is_async = getattr(getattr(kind, name), "__code__", _close.__code__).co_flags & _COROUTINE

    @around(kind, name)
    def close(original: Original, closing: Any, /, *args: Any, **kw: Any) -> Any:
        work = partial(original, closing, *args, **kw)
        return (
            _close_async(work, exchanges(closing)) if is_async else _close(work, exchanges(closing))
        )


def _is_put_off(close: Callable[[], Any], exchanges: Iterable[Exchange]) -> bool:
    for exchange in exchanges:
        exchange.read_on()
        if exchange.drain and exchange.drain.put_off(close):
            return True
    return False


def _close(close: Callable[[], Any], exchanges: Iterable[Exchange]) -> Any:
    return None if _is_put_off(close, exchanges) else close()


async def _close_async(close: Callable[[], Any], exchanges: Iterable[Exchange]) -> Any:
    return None if _is_put_off(close, exchanges) else await close()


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

    def close(self) -> None:
        _close(self._source.close, [self._exchange])

    def __next__(self) -> Any:
        self._exchange.can_read_on(self._source)
        with self._exchange:
            chunk = next(self._source)
        self._exchange.feed(chunk)
        return chunk


class AsyncChunks(Chunks):
    def __aiter__(self) -> AsyncChunks:
        return self

    async def aclose(self) -> None:
        await _close_async(self._source.aclose, [self._exchange])

    async def __anext__(self) -> Any:
        self._exchange.can_read_on(self._source)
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
        self._taken: set[int] = set()

    def attach(self, response: Any, exchange: Exchange, body: Any = None) -> None:
        """Follow `body`, by default the response itself, for as long as the response lives."""
        identity = id(self._key(response if body is None else body))
        weakref.finalize(response, self._forget, identity)
        self._exchanges[identity] = exchange

    def _forget(self, identity: int) -> None:
        self._exchanges.pop(identity, None)
        self._taken.discard(identity)

    def of(self, body: Any) -> list[Exchange]:
        """Find the exchange of a body, if it has one."""
        exchange = self._exchanges.get(id(self._key(body)))
        return [exchange] if exchange else []

    def being_drained(self) -> list[Exchange]:
        """List the current call's exchanges whose rest is being read, or has been."""
        return [each for each in self._exchanges.copy().values() if each.drain and each.is_ours]

    def take(self, body: Any) -> Exchange | None:
        """Get a body's exchange, unless an outer read has it already."""
        identity = id(self._key(body))
        if identity in self._taken or (exchange := self._exchanges.get(identity)) is None:
            return None
        self._taken.add(identity)
        return exchange

    def _put_back(self, body: Any) -> None:
        self._taken.discard(id(self._key(body)))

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
                self._put_back(body)
            filled_a_buffer = isinstance(data, int) and args
            if not filled_a_buffer:
                exchange.can_read_on(iter(partial(original, body, *args, **kw), b""))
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
                self._put_back(body)
            exchange.can_read_on(body.iter_any())
            exchange.feed(data[0] if isinstance(data, tuple) else data)
            return data
