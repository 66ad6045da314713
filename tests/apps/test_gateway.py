"""The gateway by itself, between a real client and a real server."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.gateway import Gateway, GatewayCall

BODY = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}], "stream": True}
FIRST = b'data: {"model":"gpt-4o","choices":[{"delta":{"content":"Hi"}}]}\n\n'
REST = (
    b'data: {"choices":[{"delta":{},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":7,"completion_tokens":2}}\n\ndata: [DONE]\n\n'
)


@asynccontextmanager
async def streaming(go_on, *, breaks_off=False):
    """Yield the app's open response, its call, and what was settled. The rest awaits `go_on`."""

    async def provide(request):
        assert json.loads(await request.read()) == BODY
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(FIRST)
        await go_on.wait()
        if breaks_off:
            request.transport.close()
        else:
            await response.write(REST)
        return response

    provider = web.ServerRunner(web.Server(provide))
    await provider.setup()
    await web.TCPSite(provider, "127.0.0.1", 0).start()
    address = f"http://127.0.0.1:{provider.addresses[0][1]}/v1"
    urls, settled, call = BaseUrls("gpt-4o", {"OPENAI_BASE_URL": address}, []), [], GatewayCall(1)
    gateway = Gateway(urls, lambda ask: lambda *ending: settled.append(ending))
    async with asyncio.timeout(30), gateway.serving():
        base = urls.environment(gateway.open_door(lambda _: call))["OPENAI_BASE_URL"]
        async with aiohttp.request("POST", f"{base}/chat/completions", json=BODY) as response:
            yield response, call, settled
    await provider.cleanup()


@pytest.mark.parametrize("leaves", [False, True])
def test_an_event_arrives_before_the_next_is_written_and_the_whole_is_recorded(leaves):
    async def check():
        async with streaming(go_on := asyncio.Event()) as (response, call, settled):
            assert await response.content.readexactly(len(FIRST)) == FIRST
            if leaves:
                response.close()
                await asyncio.sleep(0.05)
            go_on.set()
            assert leaves or await response.content.read() == REST
            [request] = await call.close(timed_out=False)
            assert (request.input_tokens, request.succeeded) == (7, True)
            assert settled == [(request, (200, "text/event-stream", FIRST + REST))]

    asyncio.run(check())


def test_a_stream_that_breaks_off_does_so_for_the_app_too_and_is_not_recorded():
    async def check():
        async with streaming(go_on := asyncio.Event(), breaks_off=True) as (response, call, ended):
            go_on.set()
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.read()
            [request] = await call.close(timed_out=False)
            assert request.failed and ended == [(request, None)]

    asyncio.run(check())
