"""The gateway on loopback, through which apps that cannot be observed inside reach their models.

It holds no policy. Like a Python worker, it puts each model request to `admit`, and reads it with
the code in `worker/traffic/`. Headers pass through and are never kept.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import count

import aiohttp
from aiohttp import web
from yarl import URL

from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.messages import Ask, Decision, Failure, Response, Settle
from scaffolder.models.requests import Request
from scaffolder.worker.traffic import draining
from scaffolder.worker.traffic.exchange import Exchange
from scaffolder.worker.traffic.framing import MAX_BUFFER
from scaffolder.worker.traffic.ownership import CallRequests
from scaffolder.worker.traffic.recording import Recording
from scaffolder.worker.traffic.request_reader import read_request

CALL_HEADER = "x-scaffold-call"
"""Node's loader names a request's call in it."""

_NOT_PASSED_ON = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "te", "trailer", "transfer-encoding"}
    | {"upgrade", "expect", "host", "content-length", "accept-encoding", CALL_HEADER}
)
_STOPPED = Failure("stopped", "a request was not allowed")
_attempts = count()


class GatewayCall:
    """One attempt at a call: its requests, and a clock that stops while one is kept waiting."""

    def __init__(self, id: int) -> None:
        self.id, self.attempt = id, next(_attempts)
        self.requests = CallRequests(None)
        self.open: dict[Exchange, asyncio.Task[object]] = {}
        """The requests that have not ended, each with the task that serves it."""
        self.held: set[Exchange] = set()
        """Those that have not been let go."""
        self.was_held = False
        self.cut_short: asyncio.Future[Failure | None] = asyncio.Future()
        """Set to end the call: with its failure, or with None if it must be sent again."""
        self._started = time.monotonic()
        self._paused_at: float | None = None

    @property
    def seconds(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    @property
    def awaits_a_response(self) -> bool:
        return any(each.record["status"] is None for each in self.open)

    def end_early(self, failure: Failure | None) -> None:
        if not self.cut_short.done():
            self.cut_short.set_result(failure)

    def hold(self, exchange: Exchange) -> None:
        self.held.add(exchange)
        self.was_held = True
        self._paused_at = self._paused_at or time.monotonic()

    def release(self, exchange: Exchange) -> None:
        self.held.discard(exchange)
        if self._paused_at and not self.held:
            self._started += time.monotonic() - self._paused_at
            self._paused_at = None

    def forget(self, exchange: Exchange) -> None:
        """Take out a request that never left."""
        exchange.ended = True
        self.requests[:] = [each for each in self.requests if each is not exchange.record]

    async def close(self, *, timed_out: bool) -> list[Request]:
        """End its open requests and return them all. Responses under way are read to their end."""
        for exchange, task in self.open.items():
            if timed_out and not exchange.ended:
                # The provider goes on writing, past any count that its stream has given so far.
                exchange.record.update(error="TimeoutError", output_tokens=None)
            if timed_out or exchange.record["status"] is None:
                task.cancel()
        # An app that has stopped reading may still hold its connection open.
        if self.open:
            await asyncio.wait(self.open.values(), timeout=draining.LIMIT)
        while self.open:
            for task in self.open.values():
                task.cancel()
            await asyncio.wait(self.open.values(), timeout=0.1)
        return [Request(**record) for record in self.requests]


Owner = Callable[[str | None], GatewayCall]
"""Finds the call of a process's request, given its `CALL_HEADER`."""


class Gateway:
    """Serves the processes of one arm. Each gets an address with a secret token of its own."""

    def __init__(self, urls: BaseUrls, admit: Callable[[Ask], Decision]) -> None:
        self.waiting: dict[Ask, asyncio.Future[Decision]] = {}
        """In the order of asking."""
        self._urls, self._admit = urls, admit
        self._proxies = [urls.proxy_for(origin) for origin in urls.origins]
        self._owners: dict[str, Owner] = {}
        self._model_hosts: set[str] = set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        # The app's bytes go on as they are, zipped or not.
        server = web.Server(
            self._handle, handler_cancellation=True, access_log=None, auto_decompress=False
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        ) as self.client:
            await runner.setup()
            try:
                await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
                self._address = f"http://127.0.0.1:{runner.addresses[0][1]}"
                yield
            finally:
                await runner.cleanup()

    def open_door(self, owner: Owner) -> str:
        """Return a new address for one process."""
        token = secrets.token_hex(12)
        self._owners[token] = owner
        return f"{self._address}/{token}"

    def close_door(self, address: str) -> None:
        self._owners.pop(address.rpartition("/")[2], None)

    def decide(self) -> None:
        """Put every waiting request to `admit` again, oldest first."""
        for ask, decided in list(self.waiting.items()):
            if not decided.done() and (decision := self._admit(ask)) != "wait":
                decided.set_result(decision)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        token, _, rest = request.raw_path[1:].partition("/")
        number, slash, path = rest.partition("/")
        owner = self._owners.get(token)
        if owner is None or number not in map(str, range(len(self._proxies))):
            return _refusal(404, "this address is not one that the eval gave to its app")
        url, proxy = self._urls.upstream(int(number), slash + path), self._proxies[int(number)]
        body = await request.clone(client_max_size=4 * MAX_BUFFER).read()
        reader = read_request(url, body, self._model_hosts) if request.method == "POST" else None
        if reader is None:
            return await self._forward(request, url, proxy, body, None)
        call = owner(request.headers.get(CALL_HEADER))
        if call.cut_short.done():
            return _refusal(403, "the eval has ended the call that this request belongs to")
        self._model_hosts.add(reader.record["host"])
        exchange = Exchange(call.requests, reader)
        call.open[exchange] = asyncio.current_task()  # type: ignore[assignment]
        try:
            decision = await self._ask(call, exchange)
            if isinstance(decision, Response):
                return await _replay(request, exchange, Recording(*decision))
            if not callable(decision):
                call.forget(exchange)
                call.end_early(_STOPPED)
                return _refusal(403, "the eval did not allow this request")
            try:
                return await self._forward(request, url, proxy, body, exchange)
            finally:
                _settle(decision, exchange)
        finally:
            del call.open[exchange]

    async def _ask(self, call: GatewayCall, exchange: Exchange) -> Decision:
        reader, record = exchange.reader, Request(**exchange.record)
        ask = Ask(call.id, call.attempt, exchange.occurrence, record, reader.url, reader.body)
        # Listed before it is decided, or a wake from another thread could pass it by.
        decided = self.waiting[ask] = asyncio.Future()
        try:
            self.decide()
            if not decided.done():
                call.hold(exchange)
            return await decided
        except asyncio.CancelledError:
            call.forget(exchange)
            if not decided.cancelled() and callable(settle := decided.result()):
                settle(None, None)
            raise
        finally:
            del self.waiting[ask]
            call.release(exchange)

    async def _forward(
        self,
        request: web.BaseRequest,
        url: str,
        proxy: str | None,
        body: bytes,
        exchange: Exchange | None,
    ) -> web.StreamResponse:
        """Send a request on, and pass each piece of its response back as it comes."""
        response = None
        try:
            async with self.client.request(
                request.method,
                URL(url, encoded=True),
                headers=_passed_on(request.headers),
                data=body or None,
                proxy=proxy,
                allow_redirects=False,
            ) as upstream:
                headers = _passed_on(upstream.headers, "content-encoding")
                response = web.StreamResponse(status=upstream.status, headers=headers)
                if "content-encoding" not in upstream.headers:
                    response.content_length = upstream.content_length
                await _relay(request, upstream, response, exchange)
                return response
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Only the name is kept: a message can quote a header.
            name = type(error).__name__
            if exchange and not exchange.reader.is_whole:
                exchange.record["error"] = exchange.record["error"] or name
            if response is None:
                return _refusal(502, f"the provider could not be reached: {name}")
            if request.transport:  # A clean end would pass half an answer off as a whole one.
                request.transport.close()
            return response


async def _relay(
    request: web.BaseRequest,
    upstream: aiohttp.ClientResponse,
    response: web.StreamResponse,
    exchange: Exchange | None,
) -> None:
    """Copy a response to the app. If the app leaves, read the rest so that it can be recorded."""
    if exchange:
        exchange.head(upstream)
    try:
        await response.prepare(request)
        async for chunk in upstream.content.iter_any():
            if exchange:
                exchange.feed(chunk)
            await response.write(chunk)
    except (asyncio.CancelledError, ConnectionResetError):
        if exchange and not exchange.record["error"] and not exchange.reader.saw_done:
            with suppress(aiohttp.ClientError, OSError):
                rest = await asyncio.wait_for(upstream.content.read(), draining.LIMIT)
                exchange.reader.end_unseen(rest)
        raise asyncio.CancelledError from None
    if exchange:
        exchange.end()


async def _replay(
    request: web.BaseRequest, exchange: Exchange, recording: Recording
) -> web.StreamResponse:
    headers = [pair for pair in recording.headers() if pair[0] != "Transfer-Encoding"]
    response = web.StreamResponse(status=recording.status, headers=headers)
    exchange.head(response)
    exchange.feed(recording.body)
    exchange.end()
    with suppress(ConnectionResetError):
        await response.prepare(request)
        for chunk in recording.chunks():
            await response.write(chunk)
    return response


def _settle(settle: Settle, exchange: Exchange) -> None:
    exchange.ended = True
    recording = exchange.take_recording()
    settle(Request(**exchange.record), Response(*recording) if recording else None)


def _passed_on(headers: Mapping[str, str], *also_dropped: str) -> list[tuple[str, str]]:
    dropped = _NOT_PASSED_ON.union(also_dropped)
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"type": "gateway", "message": message}}, status=status)
