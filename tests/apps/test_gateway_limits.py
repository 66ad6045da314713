"""What the gateway lets out, and what it tells the host of a request that failed."""

import asyncio
import gzip
import io
import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.gateway import ADAPTER_HEADER, CALL_HEADER, URL_HEADER, Gateway, GatewayCall
from scaffolder.apps.messages import STOPPED
from scaffolder.apps.permits import Ask, Permit, Script
from scaffolder.models.exchange import Exchange


@asynccontextmanager
async def in_front_of(
    respond=lambda request: web.Response(), *, host="127.0.0.1", admit=None, is_proxy=False
):
    """Put a gateway before a server. Unless `admit` decides, each request is allowed once."""
    reached, received, settled, call = [], [], [], GatewayCall(1)

    async def serve(request):
        body = await request.content.read()
        headers = {name: x for name, x in request.headers.items() if name != "Connection"}
        received.append((request.method, request.raw_path, headers, body))
        reached.append(request.path)
        return respond(request)

    server = web.ServerRunner(web.Server(serve, auto_decompress=False))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    root = f"http://{host}:{server.addresses[0][1]}"
    proxy = {"HTTP_PROXY": root} if is_proxy else {}
    urls = BaseUrls("gpt-4o", {"OPENAI_BASE_URL": f"{root}/v1", **proxy}, [])
    admit = admit or (lambda ask: "fail" if ask.is_resend else Permit(settled.append))
    gateway = Gateway(urls, admit)
    try:
        async with asyncio.timeout(30), gateway.serving():
            door = gateway.open_door(lambda *_: call)
            base = urls.environment(door)["OPENAI_BASE_URL"]
            seen = {"reached": reached, "received": received, "settled": settled, "call": call}
            yield SimpleNamespace(gateway=gateway, door=door, base=base, root=root, **seen)
    finally:
        await server.cleanup()


async def post(url, **headers):
    async with aiohttp.request("POST", url, headers=headers, allow_redirects=False) as response:
        await response.read()
        return response.status


def test_only_a_door_that_was_opened_to_any_host_leads_beyond_the_models():
    async def check():
        async with in_front_of() as it:
            address = {URL_HEADER: f"{it.root}/refunds"}
            assert (await post(f"{it.door}/any", **address), it.reached) == (404, [])
            it.gateway.open_to_any_host(it.door)
            assert (await post(f"{it.door}/any", **address), it.reached) == (200, ["/refunds"])
            it.gateway.close_door(it.door)
            assert (await post(f"{it.base}/refunds"), it.reached) == (404, ["/refunds"])

    asyncio.run(check())


def test_a_request_that_arrived_before_its_connection_broke_may_have_acted():
    def hang_up(request):
        request.transport.close()
        return web.Response()

    async def check():
        async with in_front_of(hang_up) as it:
            with suppress(aiohttp.ClientError):
                await post(f"{it.base}/refunds")
            assert (it.reached, [each.how for each in it.settled]) == (["/v1/refunds"], ["broken"])

    asyncio.run(check())


def test_a_request_that_found_no_server_did_nothing():
    async def check(port):
        async with in_front_of() as it:
            it.gateway.open_to_any_host(it.door)
            with pytest.raises(aiohttp.ClientError):
                await post(f"{it.door}/any", **{URL_HEADER: f"http://127.0.0.1:{port}/refunds"})
            assert [each.how for each in it.settled] == ["unreached"]

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        asyncio.run(check(deaf.getsockname()[1]))


def test_a_permit_that_comes_as_the_app_leaves_is_given_back():
    decisions, settled = ["wait"], []

    async def check():
        gateway = Gateway(BaseUrls("local/any", {}, []), lambda ask: decisions[-1])
        asking = asyncio.create_task(gateway.ask(GatewayCall(1), Ask(1, 1, Exchange("", b""))))
        await asyncio.sleep(0)
        decisions.append(Permit(settled.append))
        gateway.decide()
        asking.cancel()
        await asyncio.wait([asking])
        assert (settled, gateway.waiting) == ([None], {})

    asyncio.run(check())


def test_a_redirect_is_the_apps_to_follow():
    """If the gateway followed it, a request would leave that the host was never asked about."""

    def move(request):
        is_old = request.path == "/v1/old"
        return web.Response(status=307, headers={"Location": "/new"}) if is_old else web.Response()

    async def check():
        async with in_front_of(move) as it:
            assert (await post(f"{it.base}/old"), it.reached) == (307, ["/v1/old"])

    asyncio.run(check())


def test_nothing_leaves_for_a_call_that_was_ended():
    async def check():
        async with in_front_of() as it:
            it.call.end_early(STOPPED)
            assert (await post(f"{it.base}/refunds"), it.reached) == (403, [])

    asyncio.run(check())


@pytest.fixture
def named_host(monkeypatch):
    """Give loopback a name. An IP address gets no cookies, and `localhost` no proxy."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *x, **y: resolve("127.0.0.1", *x, **y))
    return "provider.test"


def test_a_request_goes_through_the_apps_proxy(named_host):
    async def check():
        async with in_front_of(host=named_host, is_proxy=True) as it:
            await post(f"{it.base}/refunds")
            # Only a proxy is sent the whole address.
            assert [each[1] for each in it.received] == [f"{it.root}/v1/refunds"]

    asyncio.run(check())


def test_a_request_arrives_as_it_would_without_the_gateway(named_host):
    headers = {"Authorization": "Bearer one", "Content-Encoding": "gzip"}
    body = gzip.compress(bytes(2 << 20), 0)

    async def send(base, **more):
        url = URL(f"{base}/files/a%2Fb%7E?name=%41+b", encoded=True)
        bare = ("Accept", "Content-Type", "User-Agent")
        sent = {"headers": headers | more, "data": io.BytesIO(body), "skip_auto_headers": bare}
        async with aiohttp.request("PUT", url, **sent) as response:
            return response.status, response.headers.getall("Set-Cookie")

    def log_in(request):
        return web.Response(headers=[("Set-Cookie", "id=7; Path=/"), ("Set-Cookie", "cart=1")])

    async def check():
        async with in_front_of(log_in, host=named_host) as it:
            direct = await send(f"{it.root}/v1")
            for _ in range(2):
                assert await send(it.base, **{CALL_HEADER: "1", ADAPTER_HEADER: "1"}) == direct
            assert [each[:3] for each in it.received] == [it.received[0][:3]] * 3
            assert [each[3] == body for each in it.received] == [True] * 3

    asyncio.run(check())


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_response_of_a_stated_length_arrives_whole(is_zipped):
    text = b"Hello. " * 100
    body, headers = (gzip.compress(text), {"Content-Encoding": "gzip"}) if is_zipped else (text, {})

    async def check():
        async with (
            in_front_of(lambda request: web.Response(body=body, headers=headers)) as it,
            aiohttp.request("GET", f"{it.base}/page") as response,
        ):
            length = None if is_zipped else len(text)
            assert (await response.read(), response.content_length) == (text, length)

    asyncio.run(check())


@pytest.mark.parametrize("decision", [Permit(), "stop"], ids=["allowed", "stopped"])
def test_a_calls_clock_stands_still_while_the_host_holds_its_request(decision):
    decisions = ["wait"]

    async def moves(clock):
        before = clock.seconds
        await asyncio.sleep(0.02)
        return clock.seconds > before

    async def check():
        async with in_front_of(admit=lambda ask: decisions[-1]) as it:
            sending = asyncio.create_task(post(f"{it.base}/refunds"))
            while not it.gateway.waiting:
                await asyncio.sleep(0.001)
            held = await moves(it.call.clock), list(it.reached)
            decisions.append(decision)
            it.gateway.decide()
            ended = await sending, len(it.reached), it.call.cut_short.done()
            assert ended == ((403, 0, True) if decision == "stop" else (200, 1, False))
            assert (held, await moves(it.call.clock)) == ((False, []), True)

    asyncio.run(check())


def test_an_app_never_sees_a_failure_that_the_host_has_sent_again():
    statuses, settled = [429, 200], []

    def respond(request):
        return web.Response(status=statuses.pop(0))

    async def check():
        async with in_front_of(respond, admit=lambda ask: Permit(settled.append)) as it:
            assert (await post(f"{it.base}/refunds"), it.call.has_failed_request) == (200, False)
            await it.call.close(is_process_kept=False)
            assert [each.status for each in settled] == [429, 200]

    asyncio.run(check())


def test_a_recording_that_stops_short_is_not_passed_off_as_whole():
    script, settled = Script(200, pieces=[(0, b"Half")], runs_out=0.01), []

    async def check():
        async with in_front_of(admit=lambda ask: Permit(settled.append, script)) as it:
            with pytest.raises(aiohttp.ClientPayloadError):
                await post(f"{it.base}/chat/completions")
            assert ([each.how for each in settled], it.reached) == (["overrun"], [])
            assert it.call.cut_short.result() == STOPPED

    asyncio.run(check())
