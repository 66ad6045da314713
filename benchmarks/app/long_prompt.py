"""A standard-library client whose requests all start with the same 20 KB system prompt."""

import http.client
import json
import random
import statistics
import threading
import time

from request import MODEL, PORT, messages, untagged

_SYSTEM = "".join(random.Random(0).choices("etaoinshrdlu  .", k=20_000))
_thread = threading.local()


def _body(question: str) -> bytes:
    turns = [{"role": "system", "content": _SYSTEM}, *messages(question)]
    return json.dumps({"model": MODEL, "messages": turns}).encode()


def _send(body: bytes) -> bytes:
    if not hasattr(_thread, "connection"):
        _thread.connection = http.client.HTTPConnection("127.0.0.1", PORT)
    _thread.connection.request("POST", "/v1/chat/completions", body)
    return _thread.connection.getresponse().read()


def answer(question: str) -> str:
    reply = json.loads(_send(_body(question)))
    return untagged(reply["choices"][0]["message"]["content"])


def time_requests(question: str) -> str:
    """Return the median milliseconds of a request."""
    times = []
    for number in range(100):
        body, start = _body(f"{question} {number}"), time.perf_counter()
        _send(body)
        times.append(time.perf_counter() - start)
    return str(1000 * statistics.median(times))
