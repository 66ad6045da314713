import socket
from email.utils import formatdate

import pytest

from scaffolder.models.outcome import classify
from support import wire
from support.server import Reply

SDK_CALLS = [
    (function, {"name": prefix + name, "stream": stream})
    for function, name in [("chat", "OpenAI"), ("responses", "OpenAI"), ("messages", "Anthropic")]
    for prefix in ("", "Async")
    for stream in (False, True)
]
DSPY_CALLS = [
    *[
        ("dspy", {"provider": provider, "wait": wait})
        for provider in ("openai", "anthropic", "hosted_vllm")
        for wait in (False, True)
    ],
    *[("dspy_stream", {"wait": wait}) for wait in (False, True)],
]
PLAIN_CALLS = [
    *[(name, {"stream": s}) for name in ("requests", "urllib", "aiohttp") for s in (False, True)],
    ("urllib3", {}),
]
CALLS = [*SDK_CALLS, *DSPY_CALLS, *PLAIN_CALLS]
STREAMS = [call for call in CALLS if call[1].get("stream") or call[0] == "dspy_stream"]


def each(calls):
    names = ["-".join(map(str, [function, *options.values()])) for function, options in calls]
    return pytest.mark.parametrize(("function", "options"), calls, ids=names)


@each(CALLS)
@pytest.mark.parametrize("gzip", [False, True])
def test_a_request_is_seen_once_with_its_model_and_usage(app, server, function, options, gzip):
    server.respond = lambda _: Reply(
        '<answer>a "usage": { b</answer>',
        model="m-1",
        input_tokens=30,
        cached_tokens=20,
        output_tokens=7,
        gzip=gzip,
    )
    result = app(function, **options)
    assert result.raised is None
    (request,) = result.requests
    assert (request.requested, request.answered, request.succeeded) == ("m", "m-1", True)
    assert (request.input_tokens, request.cache_read_tokens, request.output_tokens) == (30, 20, 7)
    assert request.host == server.url.split("/")[2]
    assert request.request_bytes == len(server.requests[0].raw)


@each(CALLS)
def test_observation_changes_nothing_that_is_sent_or_read(
    app, unobserved_app, server, function, options
):
    observed, plain = app(function, **options), unobserved_app(function, **options)
    assert (len(observed.requests), len(plain.requests)) == (1, 0)
    # The server numbers its responses.
    assert repr(observed.output) == repr(plain.output).replace("resp_2", "resp_1")
    assert "three" in str(observed.output)
    first, second = [(r.path, r.raw, list(r.headers.items())) for r in server.requests]
    assert first == second


@each(CALLS)
def test_a_rate_limit_is_seen_with_its_delay(app, server, function, options):
    server.respond = lambda _: Reply("Slow down.", status=429, headers={"Retry-After": "7"})
    result = app(function, **options)
    outcome = classify("openai/m", result.requests, result.raised)
    assert [request.status for request in result.requests] == [429] * len(server.requests)
    assert (outcome.kind, outcome.retry_after, outcome.rate_limited) == ("transient", 7, True)


@each(CALLS)
def test_a_dropped_connection_is_a_failure_and_raises_what_it_would_have(
    app, unobserved_app, server, function, options
):
    server.respond = lambda _: Reply(drop=True)
    result = app(function, **options)
    assert result.raised == unobserved_app(function, **options).raised
    assert {(request.status, request.failed) for request in result.requests} == {(None, True)}


@each(CALLS)
def test_a_body_that_breaks_off_is_a_failure(app, server, function, options):
    server.respond = lambda _: Reply("one two three four five six", cut=True)
    result = app(function, **options)
    assert {request.failed for request in result.requests} == {True}


@each(STREAMS)
def test_a_stream_that_ends_cleanly_before_its_closing_event_is_a_failure(
    app, server, function, options, monkeypatch
):
    for dialect in (wire.Chat, wire.Responses, wire.Messages):
        monkeypatch.setattr(dialect, "closing", lambda _: [])
    assert {request.error for request in app(function, **options).requests} == {"ended early"}


@each(STREAMS)
def test_an_error_event_after_a_200_is_a_failure(app, server, function, options):
    server.respond = lambda _: Reply("one two", stream_error="overloaded_error")
    (request,) = app(function, **options).requests
    assert (request.status, request.error) == (200, "overloaded_error")
    assert classify("m", [request]).kind == "transient"


@each([("chat", {}), ("messages", {}), ("dspy", {})])
def test_a_key_or_prompt_that_an_error_quotes_is_not_kept(app, server, function, options):
    server.key = "another"
    refused = app(function, **options)
    server.key, server.respond = None, lambda request: Reply(f"Bad: {request.text}", status=400)
    rejected = app(function, **options)
    assert classify("m", refused.requests).kind == "refused"
    assert classify("m", rejected.requests, rejected.raised).kind == "rejected"
    assert "test-key" not in repr(refused.requests)
    assert "private" not in repr(rejected.requests)


@each([("chat", {"retries": 2}), ("urllib3", {"retries": 2})])
def test_a_clients_own_retries_are_separate_requests(app, server, function, options):
    busy = Reply(status=503, headers={"retry-after-ms": "1"})
    server.respond = lambda request: busy if request.number < 2 else "ok"
    requests = app(function, **options).requests
    assert [(r.status, r.retry_after) for r in requests] == [(503, 0.001)] * 2 + [(200, None)]
    assert classify("m", requests).kind == "fine"


@each([("chat", {}), ("messages", {})])
def test_an_empty_account_stops_the_run_whatever_the_status(app, server, function, options):
    server.respond = lambda _: {
        "chat": Reply("You exceeded your current quota", status=429, code="insufficient_quota"),
        "messages": Reply("Your credit balance is too low to access the API.", status=400),
    }[function]
    outcome = classify("m", app(function).requests)
    assert (outcome.kind, outcome.rate_limited) == ("refused", False)


def test_a_delay_given_as_a_date_is_understood(app, server):
    server.respond = lambda _: Reply(status=429, headers={"Retry-After": formatdate(0)})
    assert app("chat").requests[0].retry_after == 0


def test_a_refused_connection_is_a_failure(app):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        results = [app("chat", base_url=url), app("urllib", url=url)]
    assert [r.requests[0].error for r in results] == ["ConnectError", "ConnectionRefusedError"]


def test_a_redirected_request_is_seen_at_each_address(app, server):
    moved = Reply(status=307, headers={"Location": f"{server.url}/new/chat/completions"})
    server.respond = lambda request: moved if request.number == 0 else "ok"
    assert [request.status for request in app("chat").requests] == [307, 200]
    assert len(server.requests) == 2


def test_an_abandoned_stream_has_a_model_and_no_output_count(app, server):
    server.respond = lambda _: "word " * 5000
    (request,) = app("abandon").requests
    assert request.succeeded
    assert (request.answered, request.input_tokens, request.output_tokens) == ("m", 10, None)


def test_a_stream_without_usage_has_unknown_usage(app, server):
    (request,) = app("chat", stream=True, usage=False).requests
    assert (request.answered, request.input_tokens, request.output_tokens) == ("m", None, None)


def test_a_default_given_after_the_apps_own_timeout_is_not_an_answer(app, server):
    server.respond = lambda _: Reply(hang=True)
    result = app("give_up")
    assert result.output == "default"
    assert classify("m", result.requests).kind == "transient"


def test_embeddings_have_no_output_tokens(app, server):
    (request,) = app("embed").requests
    assert (request.requested, request.input_tokens, request.output_tokens) == ("e", 10, 0)


def test_on_azure_the_deployment_is_what_was_requested(app, server):
    server.respond = lambda _: Reply("ok", model="gpt-4o-2024-08-06")
    (request,) = app("azure").requests
    assert (request.requested, request.answered) == ("prod", "gpt-4o-2024-08-06")


def test_requests_to_other_services_are_seen_and_are_not_the_models(app, server):
    results = [
        app("list_models"),
        app("urllib", path="/search", body={"query": "hello"}),
        app("urllib", path="/messages/count_tokens"),
        app("urllib", path="/channels/1/messages", body={"content": "hello"}),
    ]
    assert [(result.raised, result.requests) for result in results] == [(None, [])] * 4
    assert [ask.exchange.method for ask in app.host.asks] == ["GET", "POST", "POST", "POST"]
