"""A chat-completions server on loopback that takes 200 ms and almost no CPU for each answer."""

import asyncio
import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

LATENCY = 0.2
_BODY = json.dumps(
    {
        "id": "bench",
        "object": "chat.completion",
        "created": 0,
        "model": "gpt-4o-mini-2024-07-18",
        "choices": [
            {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "<answer>yes</answer>"},
            }
        ],
        "usage": {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21},
    }
).encode()
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
    len(_BODY),
    _BODY,
)


class ModelServer:
    """Serves from a thread until the process ends."""

    def __init__(self) -> None:
        self.requests: list[bytes] = []
        """A digest of each request's body."""
        self._at_once = False
        loop = asyncio.new_event_loop()
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048)
        self.port = loop.run_until_complete(starting).sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    @property
    def calls(self) -> int:
        return len(self.requests)

    @contextmanager
    def answering_at_once(self) -> Iterator[None]:
        self._at_once = True
        yield
        self._at_once = False

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                size = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                body = await reader.readexactly(size)
                self.requests.append(sha256(body).digest())
                await asyncio.sleep(0 if self._at_once else LATENCY)
                writer.write(_REPLY)
        writer.close()
