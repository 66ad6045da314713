"""Serving the page on loopback, to the one browser that was given its address.

The address holds a secret, and a request from another origin or for another host name is refused.
The same review gets the same address again, so that a page left open finds a restarted server and
sends it what was answered meanwhile.
"""

import asyncio
import json
import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError

from scaffolder.errors import ScaffoldError
from scaffolder.files import write_text
from scaffolder.git.slots import private_folder
from scaffolder.report.page.markup import script_json
from scaffolder.review import page
from scaffolder.review.answers import Answer
from scaffolder.review.review import Review, first_fault

_HOST = "127.0.0.1"
_MOST_BYTES = 20 * 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_GIVEN = TypeAdapter(dict[str, Answer | None])


def serve(review: Review, reviewer: str, port: int | None, ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `ready` is given the address once it answers."""
    listener, secret = _listen(private_folder("reviews") / f"{review.id}.json", port)
    address = f"http://{_HOST}:{listener.getsockname()[1]}/{secret}/"
    asyncio.run(_run(_application(review, reviewer, secret), listener, lambda: ready(address)))


def _listen(remembered: Path, port: int | None) -> tuple[socket.socket, str]:
    usual, secret = 0, secrets.token_urlsafe(24)
    with suppress(OSError, ValueError):
        usual, secret = json.loads(remembered.read_bytes())
    try:
        listener = socket.create_server((_HOST, port or usual))
    except OSError as error:
        if port:
            message = f"cannot listen on port {port}: {error.strerror}"
            raise ScaffoldError(message, help="choose another, or leave out --port") from error
        # Whatever has the usual port may have been sent the usual secret.
        listener, secret = socket.create_server((_HOST, 0)), secrets.token_urlsafe(24)
    write_text(remembered, json.dumps([listener.getsockname()[1], secret]))
    return listener, secret


async def _run(app: web.Application, listener: socket.socket, ready: Callable[[], None]) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    ready()
    await stopped.wait()
    await runner.cleanup()


def _application(review: Review, reviewer: str, secret: str) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_own(request, secret):
            return web.Response(status=403, text="Open the address that `scaffold review` printed.")
        try:
            response = await handler(request)
        except ScaffoldError as error:
            response = web.Response(status=409, body=str(error).encode(errors="backslashreplace"))
            response.content_type, response.charset = "text/plain", "utf-8"
        response.headers.update(_HEADERS)
        return response

    async def whole_page(_: web.Request) -> web.Response:
        body = page.served_page(review, reviewer).encode(errors="backslashreplace")
        return web.Response(body=body, content_type="text/html", charset="utf-8")

    async def items(request: web.Request) -> web.Response:
        return web.json_response(body=page.batch(review, int(request.match_info["batch"])))

    async def answers(request: web.Request) -> web.Response:
        try:
            given = _GIVEN.validate_json(await request.read())
        except ValidationError as error:
            message = f"these answers cannot be read: {first_fault(error)}"
            raise ScaffoldError(message, help="reload the page") from None
        if given:
            review.save(given, reviewer, decides=True)
        return web.json_response(body=script_json(page.saved_answers(review)))

    app = web.Application(middlewares=[guard], client_max_size=_MOST_BYTES)
    app.router.add_get("/{secret}/", whole_page)
    app.router.add_get(r"/{secret}/items/{batch:\d{1,9}}", items)
    app.router.add_post("/{secret}/answers", answers)
    return app


def _is_own(request: web.Request, secret: str) -> bool:
    """Accept any port, as a tunnel has its own. Another host name may be a rebound one."""
    given = request.match_info.get("secret", "").encode(errors="replace")
    origin = f"http://{request.host}"
    return (
        secrets.compare_digest(given, secret.encode())
        and request.host.partition(":")[0] in (_HOST, "localhost")
        and request.headers.get("Origin", origin) == origin
    )
