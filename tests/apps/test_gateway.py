"""The gateway by itself, between a real client and a real server."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.gateway import Gateway, GatewayCall
from scaffolder.apps.permits import Permit

BODY = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}], "stream": True}
FIRST = b'data: {"model":"gpt-4o","choices":[{"delta":{"content":"Hi"}}]}\n\n'
REST = (
    b'data: {"choices":[{"delta":{},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":7,"completion_tokens":2}}\n\ndata: [DONE]\n\n'
)


@asynccontextmanager
async def streaming(go_on, *, breaks_off=False, zipped=False):
    """Yield the app's open response, its call, and what was settled. The rest awaits `go_on`."""

    async def provide(request):
        assert json.loads(await request.read()) == BODY
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        if zipped:
            response.enable_compression(web.ContentCoding.gzip)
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
    gateway = Gateway(urls, lambda ask: Permit(settled.append))
    async with asyncio.timeout(30), gateway.serving():
        base = urls.environment(gateway.open_door(lambda *_: call))["OPENAI_BASE_URL"]
        async with aiohttp.request("POST", f"{base}/chat/completions", json=BODY) as response:
            yield response, call, settled
    await provider.cleanup()


@pytest.mark.parametrize("leaves", [False, True])
def test_an_event_arrives_before_the_next_is_written_and_what_the_app_took_is_recorded(leaves):
    async def check():
        async with streaming(go_on := asyncio.Event()) as (response, call, settled):
            assert await response.content.readexactly(len(FIRST)) == FIRST
            if leaves:
                response.close()
            else:
                go_on.set()
                assert await response.content.read() == REST
            await call.close(is_process_kept=False)
            go_on.set()
            [ending] = settled
            assert ending.response.content_type == "text/event-stream"
            expected = ("left", FIRST) if leaves else ("whole", FIRST + REST)
            assert (ending.how, ending.response.body) == expected

    asyncio.run(check())


def test_a_zipped_response_reaches_the_app_and_the_recording_as_plain_text():
    async def check():
        (go_on := asyncio.Event()).set()
        async with streaming(go_on, zipped=True) as (response, call, settled):
            assert await response.read() == FIRST + REST
            await call.close(is_process_kept=False)
            assert "Content-Encoding" not in {
                **response.headers,
                **dict(settled[0].response.headers),
            }

    asyncio.run(check())


def test_a_stream_that_breaks_off_does_so_for_the_app_too():
    async def check():
        async with streaming(go_on := asyncio.Event(), breaks_off=True) as (response, call, ended):
            go_on.set()
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.read()
            await call.close(is_process_kept=False)
            assert [(each.how, each.response.is_whole) for each in ended] == [("broken", False)]

    asyncio.run(check())
