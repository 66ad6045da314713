"""When a response reaches the host, its headers, and streams that the app leaves unread."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

import pytest

from scaffolder.apps.messages import Call
from scaffolder.apps.permits import Permit, Script
from scaffolder.run.exchanges.scripts import script_of
from support import workers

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

async def whole_with_aiohttp(url):
    async with aiohttp.request("POST", url + "/chat/completions", json=ASKED) as response:
        return await response.text()

def post(url, times=1, then=0):
    url += "/chat/completions?key=s3cret"
    texts = [requests.post(url, json=ASKED).text for _ in range(times)]
    time.sleep(then)
    return texts

def request_id(url):
    return requests.post(url + "/chat/completions", json=ASKED).headers["x-request-id"]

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
        self.wfile.write(b"X-Request-Id: req_1\r\n")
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
def replaying(tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("recording"), workers.Observer(replays=True)
    with workers.app(folder, APP, host=host, parameters=["function", "options"]) as session:
        yield session


@pytest.fixture
def host(replaying):
    replaying.host.forget()
    return replaying.host


@pytest.fixture
def call(replaying, host):
    return lambda function, **x: replaying.ask_with({"function": function, "options": x})[0]


@pytest.mark.parametrize("function", EARLY_STOPS)
def test_a_stream_that_the_app_leaves_is_not_read_on_and_is_replayed_that_far(
    call, host, slow, function
):
    slow.pause = None
    live = call(function, url=slow.url)
    [response] = host.responses.values()
    assert ("yes" in live.output, response.is_whole) == (True, False)
    assert FIRST.startswith(response.body)
    assert (host.requests[0][0].succeeded, host.requests[0][0].output_tokens) == (True, None)
    assert (call(function, url=slow.url).output, slow.paid) == (live.output, 1)


@pytest.mark.parametrize("function", ["post", "whole_with_aiohttp"])
def test_an_app_that_reads_past_the_end_of_a_recording_is_stopped(
    call, host, slow, function, monkeypatch
):
    slow.pause = None
    call("with_requests", url=slow.url)
    [response] = host.responses.values()
    script = script_of(response, None)
    monkeypatch.setattr(host, "admit", lambda ask: Permit(host.endings.append, script))
    assert call(function, url=slow.url).ended_as("stopped")
    assert (host.endings[-1].how, slow.paid) == ("overrun", 1)


@pytest.mark.parametrize("function", EARLY_STOPS)
def test_a_replay_needs_no_connection_even_to_an_https_address(call, host, function, monkeypatch):
    headers = [("Content-Type", "text/event-stream"), ("Transfer-Encoding", "chunked")]
    script = Script(200, "OK", headers, pieces=[(0, FIRST), (0, REST)])
    monkeypatch.setattr(host, "admit", lambda ask: host.asks.append(ask) or Permit(script=script))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{unused.getsockname()[1]}/v1"
        assert "yes" in call(function, url=url).output
    assert [ask.exchange.url for ask in host.asks] == [f"{url}/chat/completions"]


def test_a_replayed_response_has_its_headers(call, slow):
    outputs = [call("request_id", url=slow.url).output for _ in range(2)]
    assert (outputs, slow.paid) == (['"req_1"'] * 2, 1)


def test_a_scorers_request_is_recorded_and_replayed(tmp_path, slow):
    scorer = "\ndef agrees(case, output):\n    return 'yes' in with_requests(output)\n"
    host = workers.Observer(replays=True)
    with workers.app(tmp_path, APP + scorer, host=host, scorers=["app:agrees"]) as worker:
        call = {"function": "app:agrees", "case": {}, "output": json.dumps(slow.url)}
        (live,), (replayed,) = worker.ask_with(call), worker.ask_with(call)
    assert (live.output, replayed.output, slow.paid) == ("true", "true", 1)


def test_a_response_reaches_the_host_while_its_call_still_runs(tmp_path, slow):
    with workers.app(tmp_path, APP, parameters=["function", "options"]) as worker:
        endings = SimpleQueue()
        worker.host.admit = lambda ask: Permit(endings.put)
        worker.submit([Call(0, {"function": "post", "options": {"url": slow.url, "then": 600}})])
        assert endings.get(timeout=workers.PATIENCE).response.body == FIRST + REST


def test_a_waiting_request_holds_up_no_other_and_is_asked_again(replaying, host, slow, monkeypatch):
    asks, admit = [], host.admit

    def second_goes_first(ask):
        asks.append(ask)
        return "wait" if ask is asks[0] and not host.responses else admit(ask)

    monkeypatch.setattr(host, "admit", second_goes_first)
    call = {"function": "post", "options": {"url": slow.url}}
    first, second = replaying.ask_with(call, call)
    assert (first.output, first.failure, slow.paid) == (second.output, None, 1)
    assert len(set(asks)) == 2 < len(asks)


def test_an_upload_is_known_by_its_content_whatever_its_boundary(call, slow):
    outputs = {call("transcribe", url=slow.url, sound=sound).output for sound in "aab"}
    assert (outputs, slow.paid) == ({json.dumps((FIRST + REST).decode())}, 2)


def test_a_request_whose_body_cannot_be_read_says_so(call, host, slow):
    call("upload", url=slow.url)
    assert [(ask.exchange.request, ask.is_readable) for ask in host.asks] == [(b"", False)]
