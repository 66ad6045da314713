"""A standard-library client that keeps its connections open."""

import http.client
import json
import threading

from request import MODEL, PORT, untagged

_HEADERS = {"Authorization": "Bearer test-key", "Content-Type": "application/json"}
_thread = threading.local()


def ask(text: str) -> str:
    if not hasattr(_thread, "connection"):
        _thread.connection = http.client.HTTPConnection("127.0.0.1", PORT)
    body = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": text}]})
    _thread.connection.request("POST", "/v1/chat/completions", body.encode(), _HEADERS)
    return untagged(json.load(_thread.connection.getresponse())["choices"][0]["message"]["content"])
