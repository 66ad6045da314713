"""What the gateway lets out, and what it tells the host of a request that failed."""

import asyncio
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
from aiohttp import web

from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.gateway import URL_HEADER, Gateway, GatewayCall
from scaffolder.apps.messages import STOPPED
from scaffolder.apps.permits import Permit


@asynccontextmanager
async def in_front_of(respond=lambda request: web.Response()):
    """Put a gateway before a server. Its host allows each request once."""
    reached, settled, call = [], [], GatewayCall(1)

    async def serve(request):
        await request.read()
        reached.append(request.path)
        return respond(request)

    server = web.ServerRunner(web.Server(serve))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    root = f"http://127.0.0.1:{server.addresses[0][1]}"
    urls = BaseUrls("gpt-4o", {"OPENAI_BASE_URL": f"{root}/v1"}, [])
    gateway = Gateway(urls, lambda ask: "fail" if ask.is_resend else Permit(settled.append))
    try:
        async with asyncio.timeout(30), gateway.serving():
            door = gateway.open_door(lambda *_: call)
            base = urls.environment(door)["OPENAI_BASE_URL"]
            seen = {"reached": reached, "settled": settled, "call": call}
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
