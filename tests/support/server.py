"""A scripted model server on loopback, for the real SDKs to talk to.

with ModelServer(lambda request: "billing" if "refund" in request.text else "other") as server:
    subprocess.run(command, env={**os.environ, **server.env()})
assert len(server.requests) == 40
"""

import gzip
import json
import socket
import sys
import threading
from collections.abc import Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import wire


@dataclass(frozen=True)
class Received:
    """One request. `number` counts from 0, and `text` joins all its messages, system first."""

    number: int
    path: str
    headers: Mapping[str, str]
    raw: bytes
    body: dict
    text: str

    @property
    def model(self):
        return self.body.get("model")


@dataclass(frozen=True)
class Reply:
    """An answer or, with a status of 400 or more, an error whose message is `text`."""

    text: str = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    model: str | None = None
    """The model that answers, if not the one requested."""
    code: str | None = None
    """The error's code, if not the usual one for its status."""
    input_tokens: int = 10
    """Includes `cached_tokens`."""
    cached_tokens: int = 0
    output_tokens: int = 5
    finish: str = "stop"
    """The `finish_reason` of a chat completion that is not streamed."""
    hang: bool = False
    """Say nothing until the server shuts down."""
    drop: bool = False
    """Close the connection without a word."""
    stream_error: str | None = None
    """The code of an error event that ends a stream after its first words."""
    cut: bool = False
    """Close the connection half way through the body."""
    gzip: bool = False
    tool_calls: tuple = ()
    """The tools that it calls, each as a name and its arguments."""


class ModelServer:
    """Speaks chat completions, responses, embeddings, Anthropic and Gemini, streamed or not.

    `respond(request)` returns text or a `Reply`. It runs on many threads at once and can be
    replaced at any time. With a `key`, a request that bears another is logged and gets a 401.
    """

    def __init__(self, respond=lambda request: "ok", *, key=None):
        self.respond = respond
        self.key = key
        self.requests = []
        self.peak_concurrency = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._listener = _Listener(self)
        self.root = f"http://127.0.0.1:{self._listener.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._closing.set()
        self._listener.shutdown()
        self._listener.server_close()
        if self._listener.errors and kind is None:
            raise self._listener.errors[0]

    def env(self):
        """The variables that point the OpenAI and Anthropic SDKs and DSPy at this server."""
        key = self.key or "test-key"
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": key,
            "ANTHROPIC_BASE_URL": self.root,
            # DSPy prefers this name, and unlike the SDK it does not add /v1.
            "ANTHROPIC_API_BASE": self.url,
            "ANTHROPIC_API_KEY": key,
            "HOSTED_VLLM_API_BASE": self.url,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "NO_PROXY": "127.0.0.1",
        }

    def _log(self, path, headers, raw):
        body = json.loads(raw or "{}")
        with self._lock:
            request = Received(len(self.requests), path, headers, raw, body, wire.text_of(body))
            self.requests.append(request)
        return request

    @contextmanager
    def _counted(self):
        with self._lock:
            self._in_flight += 1
            self.peak_concurrency = max(self.peak_concurrency, self._in_flight)
        try:
            yield
        finally:
            with self._lock:
                self._in_flight -= 1

    def _reply(self, request):
        headers = request.headers
        key = headers.get("x-api-key") or headers.get("api-key") or headers.get("authorization", "")
        key = key.removeprefix("Bearer ")
        if self.key is not None and key != self.key:
            return Reply(f"Incorrect API key provided: {key}.", status=401)
        with self._counted():
            reply = self.respond(request)
            reply = Reply(reply) if isinstance(reply, str) else reply
            self._closing.wait(None if reply.hang else reply.delay)
        return reply


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, owner):
        self.owner = owner
        self.errors = []
        self.connections = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def process_request(self, request, address):
        self.connections.add(request)
        super().process_request(request, address)

    def close_request(self, request):
        self.connections.discard(request)
        super().close_request(request)

    def server_close(self):
        super().server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, address):
        """A client may go away, but a script that raises must fail its test."""
        if not isinstance(error := sys.exception(), OSError):
            self.errors.append(error)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send_json(Reply(), {"object": "list", "data": []})

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = self.server.owner._log(self.path, headers, raw)
        reply = self.server.owner._reply(request)
        dialect = wire.dialect(self.path)(request, reply)
        if reply.hang or reply.drop:
            self.close_connection = True
        elif reply.status >= 400:
            self._send_json(reply, dialect.error())
        elif request.body.get("stream") or ":stream" in self.path:
            self._send_events(reply, dialect.stream())
        else:
            self._send_json(reply, dialect.whole())

    def _send_json(self, reply, document):
        body = json.dumps(document).encode()
        body = gzip.compress(body) if reply.gzip else body
        framing = {"Content-Type": "application/json", "Content-Length": len(body)}
        self._send(reply, framing, body)

    def _send_events(self, reply, events):
        parts = [gzip.compress(b"".join(events))] if reply.gzip else events
        body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
        framing = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        self._send(reply, framing, body)

    def _send(self, reply, framing, body):
        headers = {**framing, **({"Content-Encoding": "gzip"} if reply.gzip else {})}
        lines = [f"{name}: {value}" for name, value in {**headers, **reply.headers}.items()]
        head = "\r\n".join([f"HTTP/1.1 {reply.status} Scripted", *lines, "", ""])
        if reply.cut:
            body, self.close_connection = body[: len(body) // 2], True
        self.wfile.write(head.encode() + body)

    def log_message(self, *_):
        pass
