"""Recording and replay, through a real worker that runs the clients of `app.py`."""

import json
import os
from pathlib import Path

import pytest

from scaffolder.apps.messages import Response
from support.server import Reply
from support.workers import Session
from worker.traffic.test_clients import CALLS, each

CLIENTS = Path(__file__).with_name("app.py")
ENTRY_POINT = """
import clients

def run(function, options):
    return getattr(clients, function)(**options)
"""


class Tape:
    """A host that replays whatever it has recorded."""

    def __init__(self, worker):
        self.worker = worker
        self.asks, self.responses, self.settled = [], {}, []
        worker.admit = self.admit

    def admit(self, ask):
        self.asks.append(ask)
        key = ask.url, ask.body, ask.occurrence

        def settle(request, response):
            self.settled.append((request, response))
            if response:
                self.responses[key] = response

        return self.responses.get(key) or settle

    def call(self, function, **options):
        (answer,) = self.worker.ask_with({"function": function, "options": options})
        return answer


@pytest.fixture(scope="module")
def worker(tmp_path_factory, shared_server):
    folder = tmp_path_factory.mktemp("replay")
    (folder / "app.py").write_text(ENTRY_POINT)
    source = CLIENTS.read_text()
    (folder / "clients.py").write_text(source.replace("from scaffolder.", "# from scaffolder."))
    env = {**os.environ, **shared_server.env()}
    with Session(folder, env=env, parameters=["function", "options"]) as session:
        yield session


@pytest.fixture
def tape(worker, server):
    return Tape(worker)


@each(CALLS)
@pytest.mark.parametrize("gzip", [False, True])
def test_a_replayed_call_equals_the_live_one(tape, server, function, options, gzip):
    server.respond = lambda _: Reply("<answer>one two thrée</answer>", cached_tokens=4, gzip=gzip)
    live = tape.call(function, **options)
    assert (live.failure, len(tape.responses)) == (None, 1)
    replayed = tape.call(function, **options)
    assert (replayed.failure, len(server.requests)) == (None, 1)
    assert replayed.requests == live.requests
    if not (gzip and function == "urllib"):  # It unzips by hand, and then reads no lines.
        assert replayed.output == live.output
    assert tape.asks[0].body == server.requests[0].raw
    assert tape.asks[0].url.startswith(server.url)


@each(CALLS)
def test_a_long_response_is_replayed_whole(tape, server, function, options):
    server.respond = lambda _: f"<answer>{'x' * 300_000} {'y' * 100_000} z</answer>"
    if (function, options) in [("aiohttp", {"stream": True}), ("requests", {"stream": True})]:
        server.respond = lambda _: "word " * 2000  # They are limited, or slow, on long lines.
    elif function == "requests":
        server.respond = lambda _: "word " * 4000
    live, replayed = tape.call(function, **options), tape.call(function, **options)
    assert (replayed.failure, replayed.output, len(server.requests)) == (None, live.output, 1)


@each(CALLS)
@pytest.mark.parametrize("reply", [Reply(status=429), Reply("a b c d e f", cut=True)])
def test_a_failure_is_not_recorded(tape, server, function, options, reply):
    server.respond = lambda _: reply
    tape.call(function, **options)
    assert {(request.failed, response) for request, response in tape.settled} == {(True, None)}


def test_a_retry_keeps_its_occurrence(tape, server):
    busy = Reply(status=503, headers={"retry-after-ms": "1"})
    server.respond = lambda request: busy if request.number < 2 else "ok"
    tape.call("chat", retries=2)
    assert [ask.occurrence for ask in tape.asks] == [0, 0, 0]
    (response,) = tape.responses.values()
    assert response == Response(200, "application/json", response.body)
    assert json.loads(response.body)["choices"][0]["message"]["content"] == "ok"
