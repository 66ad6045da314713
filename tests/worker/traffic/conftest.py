import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from scaffolder.models.requests import Request
from support.server import ModelServer


class Result(NamedTuple):
    output: object
    raised: list[str] | None
    requests: list[Request]


class App:
    """`app.py` in a process of its own, because observation patches classes for good."""

    def __init__(self, server, mode):
        command = [
            sys.executable,
            "-W",
            "error::RuntimeWarning",
            Path(__file__).with_name("app.py"),
        ]
        self.process = subprocess.Popen(
            [*command, mode],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **server.env()},
        )

    def __call__(self, function, **arguments):
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        output, raised, requests = json.loads(self.process.stdout.readline())
        return Result(output, raised, [Request(**fields) for fields in requests])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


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
def app(shared_server):
    with App(shared_server, "observed") as running:
        yield running


@pytest.fixture(scope="session")
def unobserved_app(shared_server):
    with App(shared_server, "plain") as running:
        yield running
