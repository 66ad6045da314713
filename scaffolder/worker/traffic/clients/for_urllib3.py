"""urllib3, the client of `requests` and boto3."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

from ...patching import Original, around
from ..asking import Gate
from ..ownership import sending
from ..playback import Playback, ReplaySocket
from ..taps import (
    Bodies,
    Client,
    SyncChunks,
    tap_send,
)
from ..transfer import Outgoing, Transfer
from .describing import DOWN, as_bytes, as_pairs, as_seconds, whole_url


class _Urllib3(Client):
    def __init__(self, urllib3: ModuleType, bodies: Bodies) -> None:
        self._urllib3, self._bodies = urllib3, bodies

    def describe(self, pool: Any, connection: Any, method: str, url: str, **kw: Any) -> Outgoing:
        address = whole_url(pool.scheme == "https", pool.host, pool.port, url)
        timeout = pool._get_timeout(kw["timeout"])
        limit = as_seconds(timeout._read) or as_seconds(timeout.total)
        return Outgoing(method, address, as_pairs(kw["headers"]), as_bytes(kw["body"]), limit)

    def replay(
        self, playback: Playback, send: Original, /, pool: Any, real: Any, *args: Any, **kw: Any
    ) -> Any:
        connection = self._urllib3.connection.HTTPConnection(pool.host, pool.port)
        timed_out = partial(self._urllib3.connection.SocketTimeout, "timed out")
        connection.sock, connection.is_verified = ReplaySocket(playback, timed_out), True
        return send(pool, connection, *args, **kw)

    def attach(self, response: Any, transfer: Transfer) -> None:
        decodes = hasattr(response, "_original_response")  # Version 1 wraps its response later.
        transfer.head(response.status, as_pairs(response.headers), decodes=decodes)
        transfer.feed(getattr(response, "_body", None))
        transfer.ends_when(self._is_exhausted, response)
        self._bodies.attach(response, transfer)

    def discard(self, response: Any, /, *_: Any, **__: Any) -> Any:
        response._connection = None  # Or reading would give the pool a connection still in use.
        if transfer := self._bodies.of(response):
            with transfer:
                is_wrapped = hasattr(response, "_original_response")
                data = response.read(decode_content=True) if is_wrapped else response.read()
            if not is_wrapped:
                transfer.feed(data)

    def unreachable(self, pool: Any, connection: Any, *_: Any, **__: Any) -> BaseException:
        return self._urllib3.exceptions.NewConnectionError(connection, DOWN)  # type: ignore[no-any-return]

    def send(
        self, _: Transfer, original: Original, /, pool: Any, connection: Any, *args: Any, **kw: Any
    ) -> Any:
        try:
            return original(pool, connection, *args, **kw)
        except Exception:
            connection.close()  # As the pool would. Sending again then opens a new one.
            raise

    @staticmethod
    def _is_exhausted(response: Any) -> bool:
        is_empty = getattr(response, "length_remaining", None) == 0 or response.isclosed()
        return bool(is_empty) and not len(getattr(response, "_decoded_buffer", ""))


def observe(gate: Gate, urllib3: ModuleType) -> None:
    bodies = Bodies(key=lambda response: getattr(response, "_original_response", None) or response)

    @around(urllib3.HTTPSConnectionPool, "_prepare_proxy")
    def tunnel(original: Original, /, *args: Any) -> Any:
        with sending():  # It connects ahead of the request.
            return original(*args)

    bodies.tap_read(urllib3.HTTPResponse, "read")
    bodies.tap_iterator(urllib3.HTTPResponse, "read_chunked", SyncChunks)
    bodies.tap_close(urllib3.HTTPResponse, "close")
    tap_send(gate, urllib3.HTTPConnectionPool, "_make_request", _Urllib3(urllib3, bodies))
    bodies.tap_read(urllib3.HTTPResponse, "read1")  # Last, because version 1 has none.
