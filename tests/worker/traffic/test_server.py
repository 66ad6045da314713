import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from support.server import ModelServer, Reply

BODY = {"system": "rules", "messages": [{"content": [{"type": "text", "text": "question"}]}]}


def post(server, key=""):
    data = json.dumps(BODY).encode()
    with urlopen(Request(f"{server.url}/messages", data, {"x-api-key": key})) as response:
        return json.load(response)["content"][0]["text"]


def test_it_logs_the_text_and_the_peak_of_concurrent_requests():
    together = threading.Barrier(20)
    with ModelServer(lambda _: str(together.wait(10))) as server, ThreadPoolExecutor(20) as pool:
        assert len(set(pool.map(post, [server] * 20))) == 20
    assert server.peak_concurrency == 20
    assert {request.text for request in server.requests} == {"rules\nquestion"}


def test_a_wrong_key_is_refused_and_echoed():
    with ModelServer(key="right") as server:
        assert post(server, "right") == "ok"
        with pytest.raises(HTTPError, match="401") as refusal:
            post(server, "wrong")
        assert b"wrong" in refusal.value.read()


def test_a_hung_request_is_released_at_shutdown():
    arrived = threading.Event()
    with ThreadPoolExecutor() as pool:
        with ModelServer(lambda _: arrived.set() or Reply(hang=True)) as server:
            waiting = pool.submit(post, server)
            assert arrived.wait(10)
        assert isinstance(waiting.exception(10), ConnectionError)


def test_a_script_that_raises_fails_the_test():
    with (
        pytest.raises(ZeroDivisionError),
        ModelServer(lambda _: 1 / 0) as server,
        pytest.raises(ConnectionError),
    ):
        post(server)
