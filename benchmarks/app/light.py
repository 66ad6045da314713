"""Standard-library clients that keep their connections open."""

import http.client
import json
import re
import threading

from request import MODEL, PORT, messages, untagged

_PATH = "/v1/chat/completions"
_thread = threading.local()
_idle = []


def _body(question: str) -> bytes:
    return json.dumps({"model": MODEL, "messages": messages(question)}).encode()


def _text(reply: bytes) -> str:
    return untagged(json.loads(reply)["choices"][0]["message"]["content"])


def answer(question: str) -> str:
    if not hasattr(_thread, "connection"):
        _thread.connection = http.client.HTTPConnection("127.0.0.1", PORT)
    _thread.connection.request("POST", _PATH, _body(question))
    return _text(_thread.connection.getresponse().read())


async def answer_async(question: str) -> str:
    import asyncio

    reader, writer = _idle.pop() if _idle else await asyncio.open_connection("127.0.0.1", PORT)
    body = _body(question)
    writer.write(f"POST {_PATH} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    head = await reader.readuntil(b"\r\n\r\n")
    reply = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
    _idle.append((reader, writer))
    return _text(reply)
