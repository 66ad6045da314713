"""The gateway on loopback, through which apps that cannot be observed inside reach the outside.

It holds no policy. Like a Python worker, it puts each request to the host, and says how it ended.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import aiohttp
from aiohttp import web
from yarl import URL

from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.messages import STOPPED, Failure
from scaffolder.apps.permits import Ask, Decision, Ending, Permit, Script, Sender
from scaffolder.models.exchange import Exchange, Response
from scaffolder.models.providers.reading import read_request
from scaffolder.worker.running_call import Clock
from scaffolder.worker.traffic.transfer import LARGEST_BODY, Arrivals

CALL_HEADER = "x-scaffold-call"
"""Node's loader names a request's call in it."""
LATE_HEADER = "x-scaffold-late"
"""Marks a request that was sent after that call had returned."""
URL_HEADER = "x-scaffold-url"
"""With the path `any`, it holds the address that the loader's `fetch` was given."""

ADAPTER_HEADER = "x-scaffold-adapter"
"""Marks a request of an adapter that drives a conversation."""

_NOT_PASSED_ON = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "te", "trailer", "transfer-encoding"}
    | {"upgrade", "expect", "host", "content-length", "accept-encoding", CALL_HEADER, URL_HEADER}
    | {ADAPTER_HEADER, LATE_HEADER}
)
_TIME_TO_END = 0.05
"""Seconds for the responses of a finished call to reach their end, which the app need not read."""
_GLANCE = 0.005
"""Seconds between two looks at the calls that may wait on a request."""


class GatewayCall:
    """One attempt at a call: its open requests, and a clock that stops while one must wait."""

    def __init__(self, id: int, key: str = "", attempt: int = 0) -> None:
        self.id, self.key, self.attempt = id, key, attempt
        self.clock = Clock()
        self.open: dict[asyncio.Task[object], Exchange] = {}
        """The task that serves each request that has not ended."""
        self.unanswered: dict[_Passage, Exchange] = {}
        """Those that have no response yet."""
        self.has_sent = self.has_returned = False
        self.last_heard = time.monotonic()
        """When it began, or one of its requests last ended."""
        self.on_request: Callable[[Exchange], None] = lambda exchange: None
        self.has_failed_request = False
        self.cut_short: asyncio.Future[Failure | None] = asyncio.Future()
        """Set to end the call: with its failure, or with None if it must be sent again."""

    async def has_asked_for(self, calls: Collection["GatewayCall"]) -> bool:
        """Tell whether one of the running calls waits on a request that this one left behind.

        A call that waits is silent from before the request until its answer. A slow one speaks up.
        """

        def may_be_waited_on(passage: _Passage) -> bool:
            silent = (each for each in calls if not (each.open or each.has_returned))
            return any(each.last_heard <= passage.began for each in silent)

        while suspects := [
            passage
            for passage, exchange in self.unanswered.items()
            if may_be_waited_on(passage) and read_request(exchange)
        ]:
            await asyncio.sleep(_GLANCE)
            if any(passage not in self.unanswered for passage in suspects):
                return True
        return False

    def end_early(self, failure: Failure | None) -> None:
        if not self.cut_short.done():
            self.cut_short.set_result(failure)

    async def close(self, *, is_process_kept: bool) -> None:
        """End its open requests, unless its process lives on and may be waiting for them."""
        if len(self.open) > len(self.unanswered):
            await asyncio.wait(self.open, timeout=_TIME_TO_END)
        while self.open and not is_process_kept:
            for task in self.open:
                task.cancel()
            await asyncio.wait(self.open, timeout=0.1)


Owner = Callable[[Exchange, str | None, bool], GatewayCall]
"""Finds the call of a process's request, given its `CALL_HEADER` and whether it is late."""


class Gateway:
    """Serves the processes of one arm. Each gets an address with a secret token of its own."""

    def __init__(self, urls: BaseUrls, admit: Callable[[Ask], Decision]) -> None:
        self.waiting: dict[Ask, asyncio.Future[Decision]] = {}
        """In the order of asking."""
        self._urls, self._admit = urls, admit
        self._owners: dict[str, Owner] = {}
        self._open_to_any: set[str] = set()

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
        """Return a new address for one process. It leads only to the arm's models."""
        token = secrets.token_hex(12)
        self._owners[token] = owner
        return f"{self._address}/{token}"

    def open_to_any_host(self, address: str) -> None:
        """Let a process send all its requests this way, as it could have sent them itself."""
        self._open_to_any.add(address.rpartition("/")[2])

    def close_door(self, address: str) -> None:
        self._owners.pop(token := address.rpartition("/")[2], None)
        self._open_to_any.discard(token)

    def decide(self) -> None:
        """Put every waiting request to the host again, oldest first."""
        for ask, decided in list(self.waiting.items()):
            if not decided.done() and (decision := self._admit(ask)) != "wait":
                decided.set_result(decision)

    def _destination(self, token: str, rest: str, headers: Mapping[str, str]) -> str | None:
        number, slash, path = rest.partition("/")
        if number == "any" and token in self._open_to_any:
            url = headers.get(URL_HEADER, "")
            return url if url.startswith(("http://", "https://")) else None
        if number in map(str, range(len(self._urls.origins))):
            return self._urls.upstream(int(number), slash + path)
        return None

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        token, _, rest = request.raw_path[1:].partition("/")
        owner, url = self._owners.get(token), self._destination(token, rest, request.headers)
        if owner is None or url is None:
            return _refusal(404, "this address is not one that the eval gave to its app")
        body = await request.clone(client_max_size=4 * LARGEST_BODY).read()
        exchange = Exchange(url, body, method=request.method, headers=_passed_on(request.headers))
        call = owner(exchange, request.headers.get(CALL_HEADER), LATE_HEADER in request.headers)
        if call.cut_short.done():
            return _refusal(403, "the eval has ended the call that this request belongs to")
        task: asyncio.Task[object] = asyncio.current_task()  # type: ignore[assignment]
        call.open[task], call.has_sent = exchange, True
        call.on_request(exchange)
        sender: Sender = "adapter" if ADAPTER_HEADER in request.headers else "app"
        try:
            ask = Ask(call.id, call.attempt, exchange, sender=sender)
            return await _Passage(request, call).serve(self, ask)
        finally:
            del call.open[task]
            call.last_heard = time.monotonic()

    async def ask(self, call: GatewayCall, ask: Ask) -> Decision:
        # Listed before it is decided, or a wake from another thread could pass it by.
        decided = self.waiting[ask] = asyncio.Future()
        call.clock.pause()
        try:
            self.decide()
            return await decided
        except asyncio.CancelledError:
            if not decided.cancelled() and isinstance(permit := decided.result(), Permit):
                permit.settle(None)
            raise
        finally:
            del self.waiting[ask]
            call.clock.resume()

    def send(self, exchange: Exchange) -> "aiohttp.client._RequestContextManager":
        url = URL(exchange.url, encoded=True)
        return self.client.request(
            exchange.method,
            url,
            headers=exchange.headers,
            data=exchange.request or None,
            proxy=self._urls.proxy_for(str(url.origin())),
            allow_redirects=False,
        )


class _Passage:
    """One request of an app on its way through, over as many attempts as the host allows."""

    def __init__(self, request: web.BaseRequest, call: GatewayCall) -> None:
        self._request, self._call, self.began = request, call, time.monotonic()
        self._reply: web.StreamResponse | None = None
        """Set once the app has been sent the start of a response."""
        self._arrivals = Arrivals()

    async def serve(self, gateway: Gateway, ask: Ask) -> web.StreamResponse:
        self._call.unanswered[self] = ask.exchange
        try:
            while self._reply is None:
                self._arrivals = Arrivals()
                decision = await gateway.ask(self._call, ask)
                if decision == "stop":
                    self._call.end_early(STOPPED)
                    return _refusal(403, "the eval did not allow this request")
                if not isinstance(decision, Permit):
                    return self._hang_up()
                if decision.script:
                    return await self._replay(decision, decision.script)
                await self._forward(gateway, ask.exchange, decision)
                ask = replace(ask, is_resend=True)
            return self._reply
        finally:
            self._call.unanswered.pop(self, None)

    async def _forward(self, gateway: Gateway, exchange: Exchange, permit: Permit) -> None:
        """Send a request on, and pass each piece back as it comes. A failed one is held back."""
        arrivals, ending, head = Arrivals(), Ending("left"), None
        try:
            async with gateway.send(exchange) as upstream:
                headers = _passed_on(upstream.headers, "content-encoding")
                if upstream.content_length is not None and not _is_encoded(upstream):
                    headers.append(("Content-Length", str(upstream.content_length)))
                head = Response(upstream.status, headers, waited=arrivals.seconds)
                if upstream.status < 400:
                    await self._begin_reply(upstream.status, headers)
                async for chunk in upstream.content.iter_any():
                    arrivals.add(chunk)
                    # An app may end as soon as it has the last byte.
                    ending = Ending("whole") if upstream.content.at_eof() else ending
                    await self._write(chunk)
                ending = Ending("whole")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Only the name is kept: a message can quote a header.
            is_unreached = isinstance(error, aiohttp.ClientConnectorError)
            ending = Ending("unreached" if is_unreached else "broken", type(error).__name__)
            if self._reply:
                self._hang_up()
        finally:
            permit.settle(_completed(ending, head, arrivals))

    async def _replay(self, permit: Permit, script: Script) -> web.StreamResponse:
        arrivals, how, status = self._arrivals, "left", 0
        try:
            if script.status:
                await asyncio.sleep(script.waited - arrivals.seconds)
                headers = [pair for pair in script.headers if pair[0] != "Transfer-Encoding"]
                await self._begin_reply(status := script.status, headers)
            for number, (at, data) in enumerate(script.pieces, 1):
                await asyncio.sleep(at - arrivals.seconds)
                arrivals.size += len(data)
                how = "whole" if number == len(script.pieces) and not script.runs_out else how
                await self._write(data)
            if script.runs_out:
                await asyncio.sleep(script.runs_out - arrivals.seconds)
                how = "overrun"
                self._call.end_early(STOPPED)
                return self._hang_up()
            how = "whole"
            return self._reply or self._hang_up()
        finally:
            permit.settle(Ending(how, None, status, arrivals.size, arrivals.seconds))  # type: ignore[arg-type]

    async def _begin_reply(self, status: int, headers: list[tuple[str, str]]) -> None:
        del self._call.unanswered[self]
        self._call.has_failed_request |= status >= 400
        self._reply = web.StreamResponse(status=status, headers=headers)
        with suppress(ConnectionResetError):
            await self._reply.prepare(self._request)

    async def _write(self, data: bytes) -> None:
        if self._reply:
            try:
                await self._reply.write(data)
            except ConnectionResetError:  # The app has left, which must end the request too.
                raise asyncio.CancelledError from None

    def _hang_up(self) -> web.StreamResponse:
        """Drop the connection. A clean end would pass half an answer off as a whole one."""
        self._call.has_failed_request = True
        if self._request.transport:
            self._request.transport.close()
        return self._reply or web.Response(status=502)


def _completed(ending: Ending, head: Response | None, arrivals: Arrivals) -> Ending:
    ending = ending._replace(size=arrivals.size, seconds=arrivals.seconds)
    if head is None or arrivals.body is None:
        return ending._replace(status=head.status if head else 0)
    response = head._replace(
        body=bytes(arrivals.body),
        seconds=ending.seconds,
        arrivals=arrivals.times,
        is_whole=ending.how == "whole",
    )
    return ending._replace(status=head.status, response=response)


def _is_encoded(upstream: aiohttp.ClientResponse) -> bool:
    return "content-encoding" in upstream.headers


def _passed_on(headers: Mapping[str, str], *also_dropped: str) -> list[tuple[str, str]]:
    dropped = _NOT_PASSED_ON.union(also_dropped)
    return [(str(name), value) for name, value in headers.items() if name.lower() not in dropped]


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"type": "gateway", "message": message}}, status=status)
