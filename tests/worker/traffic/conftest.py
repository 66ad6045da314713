import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from scaffolder.models.requests import Request
from support.server import ModelServer
from support.workers import Session

SOURCE = Path(__file__).with_name("app.py")


class Result(NamedTuple):
    output: object
    raised: list[str] | None
    requests: list[Request]


class PlainApp:
    """`app.py` run by hand."""

    def __init__(self, server):
        self.process = subprocess.Popen(
            [sys.executable, SOURCE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **server.env()},
        )

    def __call__(self, function, **options):
        print(json.dumps([function, options]), file=self.process.stdin, flush=True)
        return Result(*json.loads(self.process.stdout.readline()), [])


class App(Session):
    """`app.py` in a worker."""

    def __call__(self, function, **options):
        [answer] = self.ask_with({"function": function, "options": options})
        assert answer.failure is None
        return Result(*json.loads(answer.output), self.host.requests[0])


@pytest.fixture(scope="session")
def shared_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.respond, shared_server.key = (
        lambda request: "<answer>one two three</answer>",
        None,
    )
    shared_server.requests.clear()
    return shared_server


@pytest.fixture(scope="session")
def worker(tmp_path_factory, shared_server):
    shutil.copy(SOURCE, folder := tmp_path_factory.mktemp("clients"))
    env = {**os.environ, **shared_server.env(), "PYTHONWARNINGS": "error::RuntimeWarning"}
    with App(folder, env=env, parameters=["function", "options"]) as running:
        yield running


@pytest.fixture
def app(worker):
    worker.host.forget()
    worker.host.replays = False
    return worker


@pytest.fixture(scope="session")
def unobserved_app(shared_server):
    running = PlainApp(shared_server)
    yield running
    running.process.communicate()
