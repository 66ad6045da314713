"""Recording and replay, through a real worker that runs the clients of `app.py`."""

import re
import time
from dataclasses import replace

import pytest

from support.server import Reply
from worker.traffic.test_clients import CALLS, each

WITH_A_TIMEOUT = [
    *[("chat", {"name": name}) for name in ("OpenAI", "AsyncOpenAI")],
    *[(name, {}) for name in ("requests", "urllib", "aiohttp")],
]


@pytest.fixture
def app(app):
    app.host.replays = True
    return app


@each(CALLS)
@pytest.mark.parametrize("gzip", [False, True])
def test_a_replayed_call_equals_the_live_one(app, server, function, options, gzip):
    server.respond = lambda _: Reply("<answer>one two thrée</answer>", cached_tokens=4, gzip=gzip)
    live = app(function, **options)
    assert (live.raised, len(app.host.responses)) == (None, 1)
    assert (app(function, **options), len(server.requests)) == (live, 1)
    assert app.host.asks[0].exchange.request == server.requests[0].raw
    assert app.host.asks[0].exchange.url.startswith(server.url)


@each(CALLS)
def test_a_long_response_is_replayed_whole(app, server, function, options):
    server.respond = lambda _: f"<answer>{'x' * 300_000} {'y' * 100_000} z</answer>"
    if (function, options) in [("aiohttp", {"stream": True}), ("requests", {"stream": True})]:
        server.respond = lambda _: "word " * 2000  # They are limited, or slow, on long lines.
    elif function == "requests":
        server.respond = lambda _: "word " * 4000
    live, replayed = app(function, **options), app(function, **options)
    assert (replayed.raised, replayed.output, len(server.requests)) == (None, live.output, 1)


@each(CALLS)
def test_a_response_is_never_replayed_sooner_than_it_came(app, server, function, options):
    app(function, **options)
    [(key, response)] = app.host.responses.items()
    late = [(size, 0.1) for size, _ in response.arrivals]
    app.host.responses[key] = response._replace(waited=0.05, arrivals=late, seconds=0.1)
    began = time.monotonic()
    assert app(function, **options).raised is None
    assert time.monotonic() - began >= 0.1


@each(WITH_A_TIMEOUT)
def test_a_shorter_timeout_raises_under_replay_what_it_raises_live(
    app, unobserved_app, server, function, options
):
    app(function, **options)
    [(key, response)] = app.host.responses.items()
    app.host.responses[key] = response._replace(waited=30, seconds=30)
    replayed = app(function, timeout=0.1, **options)
    server.respond = lambda _: Reply(hang=True)
    assert replayed.raised == unobserved_app(function, timeout=0.1, **options).raised
    assert (replayed.raised is not None, app.host.endings[-1].how) == (True, "timeout")


@each(CALLS)
@pytest.mark.parametrize("first", [Reply(status=503), Reply(drop=True)], ids=["503", "dropped"])
def test_a_failed_request_can_be_sent_again_without_the_apps_knowledge(
    app, server, function, options, first, monkeypatch
):
    server.respond = lambda request: first if request.number == 0 else "<answer>three</answer>"
    admit = app.host.admit
    monkeypatch.setattr(app.host, "admit", lambda ask: admit(replace(ask, is_resend=False)))
    result = app(function, **options)
    assert (result.raised, "three" in str(result.output)) == (None, True)
    assert server.requests[0].raw == server.requests[1].raw


@each(CALLS)
def test_a_host_that_is_down_raises_a_connection_error(app, server, function, options, monkeypatch):
    monkeypatch.setattr(app.host, "admit", lambda ask: "down")
    raised = " ".join(app(function, **options).raised)
    assert re.search("Connection|Transport|OSError|MaxRetry|ExceptionGroup", raised)
    assert server.requests == []
