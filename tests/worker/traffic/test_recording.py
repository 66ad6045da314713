"""What identifies a request, when its response reaches the host, and streams left unread."""

import gzip
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.apps.messages import Call, Response
from scaffolder.worker.traffic.recording import Recording, public_url, stable_body
from scaffolder.worker.traffic.request_reader import read_request
from support import workers
from worker.traffic.test_replay import Tape

APP = """
import asyncio, gzip, io, json, os, time, urllib.request
import aiohttp, httpx2, openai, requests

ASKED = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}

async def run(function, options):
    work = globals()[function]
    if asyncio.iscoroutinefunction(work):
        return await work(**options)
    return await asyncio.to_thread(work, **options)

def sdk_closed(url):
    with openai.OpenAI(base_url=url, api_key="k") as client:
        with client.chat.completions.create(**ASKED) as stream:
            return next(stream).choices[0].delta.content

def sdk_left_open(url):
    for chunk in openai.OpenAI(base_url=url, api_key="k").chat.completions.create(**ASKED):
        return chunk.choices[0].delta.content

async def async_sdk_closed(url):
    async with openai.AsyncOpenAI(base_url=url, api_key="k") as client:
        async with await client.chat.completions.create(**ASKED) as stream:
            async for chunk in stream:
                return chunk.choices[0].delta.content

async def async_sdk_left_open(url):
    client = openai.AsyncOpenAI(base_url=url, api_key="k")
    async for chunk in await client.chat.completions.create(**ASKED):
        return chunk.choices[0].delta.content

def with_httpx(url):
    with httpx2.stream("POST", url + "/chat/completions", json=ASKED) as response:
        return next(response.iter_lines())

def with_requests(url):
    with requests.post(url + "/chat/completions", json=ASKED, stream=True) as response:
        return next(response.iter_lines()).decode()

def with_urllib(url):
    with urllib.request.urlopen(url + "/chat/completions", json.dumps(ASKED).encode()) as response:
        return response.readline().decode()

async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session:
        async with session.post(url + "/chat/completions", json=ASKED) as response:
            return (await response.content.readline()).decode()

def post(url, times=1, then=0):
    url += "/chat/completions?key=s3cret"
    texts = [requests.post(url, json=ASKED).text for _ in range(times)]
    time.sleep(then)
    return texts

def transcribe(url, sound):
    client = openai.OpenAI(base_url=url, api_key="k")
    return client.audio.transcriptions.with_raw_response.create(
        model="whisper-1", file=("a.wav", io.BytesIO(sound.encode()))
    ).text

def upload(url):
    return requests.post(url + "/audio/transcriptions", data=iter([b"sound"])).status_code
"""
EARLY_STOPS = [
    *("sdk_closed", "sdk_left_open", "async_sdk_closed", "async_sdk_left_open"),
    *("with_httpx", "with_requests", "with_urllib", "with_aiohttp"),
]


def event(**fields):
    return f"data: {json.dumps({'model': 'm', **fields})}\n\n".encode()


FIRST = event(choices=[{"delta": {"content": "yes"}}])
USAGE = {"prompt_tokens": 3, "completion_tokens": 9}
REST = event(choices=[{"delta": {}, "finish_reason": "stop"}], usage=USAGE) + b"data: [DONE]\n\n"


class SlowStream(BaseHTTPRequestHandler):
    """Sends one event, and the rest after the app has had time to close the response."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.paid += 1
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
        self.wfile.write(b"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
        self.wfile.write(b"%x\r\n%b\r\n" % (len(FIRST), FIRST))
        self.server.over.wait(self.server.pause)
        self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(self.server.rest), self.server.rest))


@pytest.fixture
def slow():
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowStream) as server:
        server.paid, server.rest, server.pause, server.over = 0, REST, 0.1, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    with workers.app(folder, APP, parameters=["function", "options"]) as session:
        yield session


@pytest.fixture
def tape(worker):
    return Tape(worker)


@pytest.mark.parametrize("function", EARLY_STOPS)
def test_a_stream_that_the_app_stops_reading_is_recorded_whole(tape, slow, function):
    live = tape.call(function, url=slow.url)
    assert "yes" in live.output
    assert list(tape.responses.values()) == [Response(200, "text/event-stream", FIRST + REST)]
    replayed = tape.call(function, url=slow.url)
    assert (replayed.output, replayed.requests, slow.paid) == (live.output, live.requests, 1)
    assert live.requests[0].output_tokens == 9


@pytest.mark.parametrize("function", EARLY_STOPS)
def test_a_failure_that_the_app_never_read_is_neither_its_error_nor_recorded(tape, slow, function):
    slow.rest = event(error={"code": "overloaded"})
    (request,) = tape.call(function, url=slow.url).requests
    assert (request.succeeded, tape.settled) == (True, [(request, None)])


@pytest.mark.parametrize("function", ["with_urllib", "with_aiohttp"])
def test_a_stream_that_stalls_after_the_app_left_it_fails_no_call(tmp_path, slow, function):
    slow.pause = None
    with workers.app(tmp_path, APP, parameters=["function", "options"], timeout=2) as worker:
        tape = Tape(worker)
        answer = tape.call(function, url=slow.url)
    assert (answer.failure, tape.settled) == (None, [(answer.requests[0], None)])


@pytest.mark.parametrize("function", EARLY_STOPS)
def test_a_replay_needs_no_connection_even_to_an_https_address(worker, function):
    asks = []
    worker.admit = lambda ask: asks.append(ask) or Response(200, "text/event-stream", FIRST + REST)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{unused.getsockname()[1]}/v1"
        (answer,) = worker.ask_with({"function": function, "options": {"url": url}})
    assert "yes" in answer.output
    assert [ask.url for ask in asks] == [f"{url}/chat/completions"]


def test_a_scorers_request_is_recorded_and_replayed(tmp_path, slow):
    scorer = "\ndef agrees(case, output):\n    return 'yes' in with_requests(output)\n"
    with workers.app(tmp_path, APP + scorer, scorers=["app:agrees"]) as worker:
        Tape(worker)
        call = {"function": "app:agrees", "case": {}, "output": json.dumps(slow.url)}
        (live,), (replayed,) = worker.ask_with(call), worker.ask_with(call)
    assert (live.output, replayed.output, slow.paid) == ("true", "true", 1)
    assert replayed.requests == live.requests


def test_identical_requests_of_one_call_are_numbered_and_their_url_holds_no_key(tape, slow):
    tape.call("post", url=slow.url, times=2)
    tape.call("post", url=slow.url)
    assert [ask.occurrence for ask in tape.asks] == [0, 1, 0]
    assert {ask.url for ask in tape.asks} == {f"{slow.url}/chat/completions"}
    assert slow.paid == 2


def test_a_response_reaches_the_host_while_its_call_still_runs(tmp_path, slow):
    with workers.app(tmp_path, APP, parameters=["function", "options"]) as worker:
        settled = SimpleQueue()
        worker.admit = lambda ask: lambda request, response: settled.put(response)
        worker.submit([Call(0, {"function": "post", "options": {"url": slow.url, "then": 600}})])
        assert settled.get(timeout=workers.PATIENCE).body == FIRST + REST


def test_a_waiting_request_holds_up_no_other_and_is_asked_again(worker, slow):
    asks, shared = [], []

    def admit(ask):
        asks.append(ask)
        if ask is asks[0]:
            return shared[0] if shared else "wait"
        return lambda request, response: (shared.append(response), worker.wake())

    worker.admit = admit
    call = {"function": "post", "options": {"url": slow.url}}
    first, second = worker.ask_with(call, call)
    assert (first.output, first.failure, slow.paid) == (second.output, None, 1)
    assert len(set(asks)) == 2 < len(asks)


def test_an_upload_is_known_by_its_content_whatever_its_boundary(tape, slow):
    outputs = {tape.call("transcribe", url=slow.url, sound=sound).output for sound in "aab"}
    assert (outputs, slow.paid) == ({json.dumps((FIRST + REST).decode())}, 2)


def test_a_request_whose_body_cannot_be_read_is_never_recorded(tape, slow):
    tape.call("upload", url=slow.url)
    assert ([ask.body for ask in tape.asks], tape.responses) == ([b""], {})


def test_a_zipped_body_is_read_and_its_timestamp_makes_no_difference():
    body = b'{"model": "m", "messages": []}'
    assert {stable_body(gzip.compress(body, mtime=time)) for time in (1, 2)} == {body}
    assert read_request("/v1/chat/completions", gzip.compress(body)).record["requested"] == "m"


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://me:pw@API.x.ai:443/v1/a?key=1&alt=sse", "https://api.x.ai/v1/a?alt=sse"),
        ("http://h:8/a?api-version=1&Api-Key=2&access_token=3&sig=4", "http://h:8/a?api-version=1"),
    ],
)
def test_a_url_loses_its_secrets_and_keeps_the_rest(url, public):
    assert public_url(url) == public


@given(st.binary(), st.sampled_from(["text/event-stream", "application/x-ndjson", "audio/wav"]))
def test_a_replay_serves_every_byte_once(body, kind):
    assert b"".join(Recording(200, kind, body).chunks()) == body


def test_a_replayed_stream_comes_event_by_event():
    chunks = Recording(200, "text/event-stream", FIRST + REST).chunks()
    assert (chunks[0], len(chunks)) == (FIRST, 3)


def test_bedrocks_token_counts_survive_a_replay():
    def read(headers):
        reading = read_request("https://h/model/mistral.m/invoke", b'{"prompt": "hi"}')
        reading.head(200, {name.lower(): value for name, value in headers}.get)
        reading.feed(b'{"outputs": []}')
        reading.end()
        return reading

    live = read([("content-type", "application/json"), ("x-amzn-bedrock-input-token-count", "12")])
    replayed = read(live.take_recording().headers())
    assert (replayed.record, live.record["input_tokens"]) == (live.record, 12)


def said(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"model": "gpt-4o-search-preview"}, True),
        ({"model": "sonar-pro"}, True),
        ({"model": "openai/gpt-4o:online"}, True),
        ({"web_search_options": {}}, True),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, True),
        ({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}, True),
        ({"tools": [{"googleSearch": {}}]}, True),
        ({"prompt": {"id": "pmpt_1"}}, True),
        ({"conversation": "conv_1"}, True),
        (said({"type": "file", "file": {"file_id": "file-1"}}), True),
        (said({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}), True),
        (said({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}), False),
        (said({"type": "text", "text": "https://example.com"}), False),
        (said({"type": "tool_use", "input": {"url": "https://example.com"}}), False),
        ({"tools": [{"type": "function", "function": {"name": "web_search"}}]}, False),
        (
            {"tools": [{"name": "web_search", "input_schema": {"file_id": {"type": "string"}}}]},
            False,
        ),
        ({"previous_response_id": "resp_1"}, False),
        ({"background": False, "plugins": []}, False),
    ],
)
def test_a_request_says_whether_the_provider_looks_something_up(fields, expected):
    reading = read_request("/v1/responses", {"model": "m", "input": "hi", **fields})
    assert reading.record["provider_lookup"] is expected
