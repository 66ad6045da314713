"""`urllib.request` and bare connections, which send in one step and receive in another."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from ...patching import Original, around
from ..asking import Gate
from ..playback import ReplaySocket
from ..taps import (
    Bodies,
    FailedResponseError,
    attempting,
    has_failed,
    outgoing,
    until_answered,
)
from ..transfer import Outgoing, Transfer
from .describing import DOWN, as_bytes, as_pairs, as_seconds, whole_url


class _HttpClient:
    def __init__(self, gate: Gate, http: ModuleType) -> None:
        self.bodies = Bodies()
        self._gate, self._http = gate, http
        self._waiting: WeakKeyDictionary[Any, tuple[Transfer, Any]] = WeakKeyDictionary()

    def request(self, original: Original, connection: Any, /, *args: Any, **kw: Any) -> Any:
        request = outgoing(self._gate, lambda: self._describe(connection, *args, **kw))
        if request is None:
            return original(connection, *args, **kw)
        send = partial(self._send, original, args, kw)
        sent = until_answered(self._gate, self._gate.ask(request), partial(send, connection))
        self._waiting[connection] = sent, send
        return None

    def getresponse(self, original: Original, connection: Any) -> Any:
        if connection not in self._waiting:
            return original(connection)
        first, send = self._waiting.pop(connection)

        def attempt(transfer: Transfer) -> Any:
            if transfer is not first:
                connection.close()
                send(connection, transfer)
            with attempting(transfer):
                response = self._replay(connection, transfer) or original(connection)
            transfer.head(response.status, response.getheaders(), decodes=False)
            transfer.ends_when(self._is_exhausted, response)
            self.bodies.attach(response, transfer)
            if has_failed(transfer):
                response.read()
                transfer.end("whole")
                raise FailedResponseError
            return response

        return until_answered(self._gate, first, attempt)

    def _send(
        self, original: Original, args: Any, kw: Any, connection: Any, transfer: Transfer
    ) -> Transfer:
        if transfer.reply == "down":
            raise ConnectionRefusedError(111, DOWN)
        if transfer.reply == "go":
            try:
                with attempting(transfer):
                    original(connection, *args, **kw)
            except Exception:
                connection.close()
                raise
        return transfer

    def _replay(self, connection: Any, transfer: Transfer) -> Any:
        if transfer.playback is None:
            return None
        socket = ReplaySocket(transfer.playback, partial(self._http.socket.timeout, "timed out"))
        response = connection.response_class(socket, method=transfer.request.method)
        response.begin()
        return response

    @staticmethod
    def _describe(
        to: Any, /, method: str, url: str, body: Any = None, headers: Any = None, **_: Any
    ) -> Outgoing:
        host, port = (to._tunnel_host, to._tunnel_port) if to._tunnel_host else (to.host, to.port)
        address = whole_url(to.default_port == 443, host, port, url)
        return Outgoing(method, address, as_pairs(headers), as_bytes(body), as_seconds(to.timeout))

    @staticmethod
    def _is_exhausted(response: Any) -> bool:
        return bool(response.length == 0 or response.isclosed()) and not response.closed


def observe(gate: Gate, http: ModuleType) -> None:
    client = _HttpClient(gate, http)
    around(http.HTTPConnection, "request")(client.request)
    around(http.HTTPConnection, "getresponse")(client.getresponse)
    for name in ("read", "read1", "readline", "readinto"):
        client.bodies.tap_read(http.HTTPResponse, name)
    client.bodies.tap_close(http.HTTPResponse, "close")
