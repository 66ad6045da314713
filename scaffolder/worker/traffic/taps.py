"""Wrappers for a client's methods, which show a `Transfer` what is sent, read and closed."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ..patching import Original, around
from .asking import Gate
from .ownership import is_sending, sending
from .playback import Playback
from .transfer import Outgoing, Transfer


class FailedResponseError(Exception):
    """A response with an error's status has been read. The host says what the app gets."""


class Client:
    """What is particular to one HTTP client. `args` and `kw` are those of its sending method.

    For an async client, `replay` and `discard` return awaitables.
    """

    def describe(self, *args: Any, **kw: Any) -> Outgoing | None:
        """Describe the request, or return None to leave it alone."""
        raise NotImplementedError

    def send(self, transfer: Transfer, original: Original, /, *args: Any, **kw: Any) -> Any:
        return original(*args, **kw)

    def replay(self, playback: Playback, original: Original, /, *args: Any, **kw: Any) -> Any:
        """Build the client's response from a playback."""
        raise NotImplementedError

    def attach(self, response: Any, transfer: Transfer) -> None:
        """Give the transfer a response's head, and have it follow the body."""
        raise NotImplementedError

    def discard(self, response: Any, /, *args: Any, **kw: Any) -> Any:
        """Read a response to its end, and leave the client ready to send the request again."""
        raise NotImplementedError

    def unreachable(self, *args: Any, **kw: Any) -> BaseException:
        """Make the exception that the client raises if the host is down."""
        raise NotImplementedError


def outgoing(gate: Gate, describe: Callable[[], Outgoing | None]) -> Outgoing | None:
    """Describe a request that the host should see. Any other counts as use of a raw socket."""
    if is_sending() or not gate.is_reachable:  # One client may be built on another.
        return None
    try:
        request = describe()
    except Exception:  # As when a client's private parts have changed.
        return None
    is_websocket = request and any(name.lower() == "upgrade" for name, _ in request.headers)
    return None if is_websocket else request


@contextmanager
def attempting(transfer: Transfer) -> Iterator[None]:
    with sending(), transfer:
        yield


def until_answered(gate: Gate, transfer: Transfer, attempt: Callable[[Transfer], Any]) -> Any:
    """Make attempts at a request for as long as the host has a failed one sent again."""
    while True:
        try:
            return attempt(transfer)
        except Exception:
            if transfer.reply != "go":
                raise
            transfer = gate.ask(transfer.request, is_resend=True)
            if transfer.reply == "fail":
                raise


async def until_answered_async(
    gate: Gate, transfer: Transfer, attempt: Callable[[Transfer], Awaitable[Any]]
) -> Any:
    while True:
        try:
            return await attempt(transfer)
        except Exception:
            if transfer.reply != "go":
                raise
            transfer = await gate.ask_async(transfer.request, is_resend=True)
            if transfer.reply == "fail":
                raise


def has_failed(transfer: Transfer) -> bool:
    return transfer.reply == "go" and transfer.status >= 400


def tap_send(gate: Gate, owner: type, name: str, client: Client) -> None:
    """Observe a method that sends one request and returns its response."""

    @around(owner, name)
    def send(original: Original, /, *args: Any, **kw: Any) -> Any:
        request = outgoing(gate, lambda: client.describe(*args, **kw))
        if request is None:
            return original(*args, **kw)

        def attempt(transfer: Transfer) -> Any:
            with attempting(transfer):
                response = _sender(client, transfer, original)(*args, **kw)
            client.attach(response, transfer)
            if has_failed(transfer):
                client.discard(response, *args, **kw)
                transfer.end("whole")
                raise FailedResponseError
            return response

        return until_answered(gate, gate.ask(request), attempt)


def tap_async_send(gate: Gate, owner: type, name: str, client: Client) -> None:
    """Observe an async method, as `tap_send` does a sync one."""

    @around(owner, name)
    async def send(original: Original, /, *args: Any, **kw: Any) -> Any:
        request = outgoing(gate, lambda: client.describe(*args, **kw))
        if request is None:
            return await original(*args, **kw)

        async def attempt(transfer: Transfer) -> Any:
            with attempting(transfer):
                response = await _sender(client, transfer, original)(*args, **kw)
            client.attach(response, transfer)
            if has_failed(transfer):
                await client.discard(response, *args, **kw)
                transfer.end("whole")
                raise FailedResponseError
            return response

        return await until_answered_async(gate, await gate.ask_async(request), attempt)


def _sender(client: Client, transfer: Transfer, original: Original) -> Original:
    def down(*args: Any, **kw: Any) -> Any:
        raise client.unreachable(*args, **kw)

    if transfer.playback:
        return partial(client.replay, transfer.playback, original)
    return down if transfer.reply == "down" else partial(client.send, transfer, original)


class Chunks:
    """Stands in for a generator of bytes, sync or async.

    A second generator would not do: it would change when and how the first one is closed.
    """

    def __init__(self, source: Any, transfer: Transfer) -> None:
        self._source = source
        self._transfer = transfer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


class SyncChunks(Chunks):
    def __iter__(self) -> SyncChunks:
        return self

    def __next__(self) -> Any:
        with self._transfer:
            chunk = next(self._source)
        self._transfer.feed(chunk)
        return chunk


class AsyncChunks(Chunks):
    def __aiter__(self) -> AsyncChunks:
        return self

    async def __anext__(self) -> Any:
        with self._transfer:
            chunk = await self._source.__anext__()
        self._transfer.feed(chunk)
        return chunk


class Bodies:
    """The transfers of one client's living responses, and taps on the methods that read them.

    `key` leads from the object that is read to the one that was attached. A transfer is taken
    out during a read, because read methods call each other and the bytes must count once.
    """

    def __init__(self, key: Callable[[Any], Any] = lambda body: body) -> None:
        self._key = key
        self._transfers: dict[int, Transfer] = {}
        self._taken: set[int] = set()

    def attach(self, response: Any, transfer: Transfer, body: Any = None) -> None:
        """Follow `body`, by default the response itself, for as long as the response lives."""
        if transfer.is_open:
            identity = id(self._key(response if body is None else body))
            weakref.finalize(response, self._forget, identity)
            self._transfers[identity] = transfer

    def _forget(self, identity: int) -> None:
        self._taken.discard(identity)
        if transfer := self._transfers.pop(identity, None):
            transfer.leave()

    def of(self, body: Any) -> Transfer | None:
        return self._transfers.get(id(self._key(body)))

    def _take(self, body: Any) -> Transfer | None:
        """Get a body's transfer, unless an outer read has it already."""
        identity = id(self._key(body))
        if identity in self._taken or (transfer := self._transfers.get(identity)) is None:
            return None
        self._taken.add(identity)
        return transfer

    def _put_back(self, body: Any) -> None:
        self._taken.discard(id(self._key(body)))

    def tap_close(self, kind: type, name: str, body_of: Callable[[Any], Any] = lambda x: x) -> None:
        @around(kind, name)
        def close(original: Original, response: Any, /, *args: Any, **kw: Any) -> Any:
            with suppress(AttributeError):  # It was never fully made.
                if transfer := self.of(body_of(response)):
                    transfer.leave()
            return original(response, *args, **kw)

    def tap_iterator(self, kind: type, name: str, chunks: type[Chunks]) -> None:
        @around(kind, name)
        def iterate(original: Original, body: Any, /, *args: Any, **kw: Any) -> Any:
            source, transfer = original(body, *args, **kw), self._take(body)
            return source if transfer is None else chunks(source, transfer)

    def tap_read(self, kind: type, name: str) -> None:
        @around(kind, name)
        def read(original: Original, body: Any, /, *args: Any, **kw: Any) -> Any:
            if (transfer := self._take(body)) is None:
                return original(body, *args, **kw)
            try:
                with transfer:
                    data = original(body, *args, **kw)
            finally:
                self._put_back(body)
            filled_a_buffer = isinstance(data, int) and args
            transfer.feed(memoryview(args[0])[:data] if filled_a_buffer else data)
            return data

    def tap_async_read(self, kind: type, name: str) -> None:
        @around(kind, name)
        async def read(original: Original, body: Any, /, *args: Any, **kw: Any) -> Any:
            if (transfer := self._take(body)) is None:
                return await original(body, *args, **kw)
            try:
                with transfer:
                    data = await original(body, *args, **kw)
            finally:
                self._put_back(body)
            transfer.feed(data[0] if isinstance(data, tuple) else data)
            return data
