"""A scripted model server that also has OpenAI's and Anthropic's batch APIs.

All that it takes and gives is checked against the types of the official SDKs.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from functools import cache
from http.server import BaseHTTPRequestHandler
from itertools import count

from pydantic import TypeAdapter

from support import wire
from support.server import ModelServer, Reply, _Handler

EXPIRED = Reply(status=408)
"""What `respond` gives for a request that its batch did not get to."""
_ROUTES = {
    "upload": "POST /v1/files",
    "list_files": "GET /v1/files",
    "download": "GET /v1/files/([^/]+)/content",
    "delete_file": "DELETE /v1/files/([^/]+)",
    "create": "POST /v1(/messages)?/batches",
    "list": "GET /v1(/messages)?/batches",
    "poll": "GET /v1(?:/messages)?/batches/([^/]+)",
    "results": "GET /v1/messages/batches/([^/]+)/results",
    "delete_batch": "DELETE /v1/messages/batches/([^/]+)",
}


@cache
def _adapter(kind):
    return TypeAdapter(kind)


def checked(kind, document):
    """Return a document, if it is of this type and has no field that the type lacks."""
    value = _adapter(kind).validate_python(document)
    assert set(document) <= set(value) if isinstance(value, dict) else not value.model_extra
    return document


@dataclass
class ScriptedBatch:
    id: str
    endpoint: str
    bodies: dict
    """By custom id."""
    given: dict = field(default_factory=dict)
    created: float = field(default_factory=time.time)
    error: str | None = None
    results: list | None = None
    files: dict = field(default_factory=dict)
    is_deleted: bool = False


@dataclass
class _Step:
    name: str
    take: object
    arguments: tuple

    def __call__(self, raw, headers):
        return self.take(raw, headers, *self.arguments)


class BatchServer(ModelServer):
    """`requests` has all that reached a model, and `batched` those of them that came in a batch.

    `on_step(name)` is called when a step has been taken, before it is answered. It may return a
    status to answer with instead. A batch ends when it is polled, unless `is_slow`.
    """

    def __init__(self, respond, *, key=None):
        super().__init__(respond, key=key)
        self.batches, self.files, self.batched = {}, {}, []
        self.on_step = lambda name: None
        self.is_slow, self.queue_size = False, None
        self._numbers, self._running = count(), threading.Lock()

    def __enter__(self):
        super().__enter__()
        self._listener.RequestHandlerClass = _BatchHandler
        return self

    @property
    def sizes(self):
        return [len(batch.bodies) for batch in self.batches.values()]

    @property
    def left_over(self):
        """What the provider still keeps that could have been deleted."""
        own = [x for x in self.batches.values() if x.endpoint == "/v1/messages"]
        return [*self.files, *(x.id for x in own if not x.is_deleted)]

    def step_for(self, method, path):
        """Return the step that a request asks for, as a function of its body and its headers."""
        for name, pattern in _ROUTES.items():
            if found := re.fullmatch(pattern, f"{method} {path.partition('?')[0]}"):
                return _Step(name, getattr(self, name), found.groups())
        return None

    def upload(self, raw, headers):
        form = message_from_bytes(f"Content-Type: {headers['content-type']}\r\n\r\n".encode() + raw)
        parts = {x.get_param("name", header="content-disposition"): x for x in form.get_payload()}
        assert set(parts) == {"purpose", "file"}
        assert parts["purpose"].get_payload() == "batch"
        file = parts["file"]
        return self._file(self._add_file(file.get_filename(), file.get_payload(decode=True)))

    def list_files(self, *_):
        return {"data": [self._file(id) for id in reversed(self.files)], "has_more": False}

    def download(self, _, __, id):
        return self.files[id][1]

    def delete_file(self, _, __, id):
        return self.files.pop(id, None) and {"id": id, "object": "file", "deleted": True}

    def create(self, raw, headers, is_anthropic):
        given, id = json.loads(raw), f"batch_{next(self._numbers)}"
        if is_anthropic:
            from anthropic.types.messages.batch_create_params import BatchCreateParams, Request

            assert headers["anthropic-version"]
            lines = [checked(Request, x) for x in checked(BatchCreateParams, given)["requests"]]
            assert all(re.fullmatch(r"[\w-]{1,64}", x["custom_id"]) for x in lines)
            batch = ScriptedBatch(id, "/v1/messages", {x["custom_id"]: x["params"] for x in lines})
        else:
            from openai.types import BatchCreateParams

            checked(BatchCreateParams, given)
            lines = list(map(json.loads, self.files[given["input_file_id"]][1].splitlines()))
            assert {(x["method"], x["url"]) for x in lines} == {("POST", given["endpoint"])}
            bodies = {x["custom_id"]: x["body"] for x in lines}
            batch = ScriptedBatch(id, given["endpoint"], bodies, given)
            assert len({body["model"] for body in bodies.values()}) == 1
        assert len(batch.bodies) == len(lines)
        assert not any({"stream", "stream_options"} & set(x) for x in batch.bodies.values())
        if len(lines) > (self.queue_size or len(lines)):
            batch.error = "token_limit_exceeded"
        self.batches[id] = batch
        return self._state(batch)

    def list(self, *_):
        kept = [x for x in reversed(self.batches.values()) if not x.is_deleted]
        return {"data": list(map(self._state, kept)), "has_more": False}

    def poll(self, _, __, id):
        batch = self.batches[id]
        with self._running:
            if batch.results is None and not (self.is_slow or batch.error):
                self._run(batch)
        return None if batch.is_deleted else self._state(batch)

    def results(self, _, __, id):
        return _lines(self.batches[id].results)

    def delete_batch(self, _, __, id):
        self.batches[id].is_deleted = True
        return {"id": id, "type": "message_batch_deleted"}

    def _run(self, batch):
        results = []
        for custom_id, body in reversed(batch.bodies.items()):
            request = self._log(batch.endpoint, {}, json.dumps(body).encode())
            self.batched.append(request)
            reply = self.respond(request)
            reply = Reply(reply) if isinstance(reply, str) else reply
            result = _anthropic_result if batch.endpoint == "/v1/messages" else _openai_result
            results.append(result(custom_id, reply, wire.dialect(batch.endpoint)(request, reply)))
        if batch.endpoint != "/v1/messages":
            good = [x for x in results if (x["response"] or {}).get("status_code") == 200]
            for kind, lines in (("output", good), ("error", [x for x in results if x not in good])):
                if lines:
                    batch.files[f"{kind}_file_id"] = self._add_file(kind, _lines(lines))
        batch.results = results

    def _add_file(self, name, content):
        self.files[id := f"file-{next(self._numbers)}"] = name, content
        return id

    def _file(self, id):
        from openai.types import FileObject

        name, content = self.files[id]
        head = {"id": id, "object": "file", "purpose": "batch", "status": "processed"}
        facts = {"filename": name, "bytes": len(content), "created_at": int(time.time())}
        return checked(FileObject, head | facts)

    def _state(self, batch):
        return (_anthropic_state if batch.endpoint == "/v1/messages" else _openai_state)(batch)


def _openai_state(batch):
    from openai.types import Batch

    state = {"id": batch.id, "object": "batch", "created_at": int(batch.created), **batch.given}
    state["status"] = "in_progress" if batch.results is None else "completed"
    if batch.error:
        errors = [{"code": batch.error, "message": "Enqueued token limit reached."}]
        state |= {"status": "failed", "errors": {"object": "list", "data": errors}}
    return checked(Batch, state | batch.files)


def _anthropic_state(batch):
    from anthropic.types.messages import MessageBatch

    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    counts["processing" if batch.results is None else "succeeded"] = len(batch.bodies)
    created = datetime.fromtimestamp(batch.created, UTC).isoformat().replace("+00:00", "Z")
    state = {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": "in_progress" if batch.results is None else "ended",
        "request_counts": counts,
        "created_at": created,
        "expires_at": created,
    }
    return checked(MessageBatch, state)


def _openai_result(custom_id, reply, dialect):
    line = {"id": "batch_req_1", "custom_id": custom_id, "response": None, "error": None}
    if reply is EXPIRED:
        return line | {"error": {"code": "batch_expired", "message": "It was not run in time."}}
    body = dialect.whole() if reply.status == 200 else dialect.error()
    return line | {"response": {"status_code": reply.status, "request_id": "req_1", "body": body}}


def _anthropic_result(custom_id, reply, dialect):
    from anthropic.types.messages import MessageBatchIndividualResponse

    if reply is EXPIRED:
        result = {"type": "expired"}
    elif reply.status == 200:
        result = {"type": "succeeded", "message": dialect.whole()}
        result["message"]["usage"]["service_tier"] = "batch"
    else:
        result = {"type": "errored", "error": dialect.error()}
    return checked(MessageBatchIndividualResponse, {"custom_id": custom_id, "result": result})


def _lines(documents):
    return "".join(json.dumps(each) + "\n" for each in documents).encode()


class _BatchHandler(_Handler, BaseHTTPRequestHandler):
    def do_GET(self):
        self._take_step() or super().do_GET()

    def do_POST(self):
        self._take_step() or super().do_POST()

    def do_DELETE(self):
        self._take_step()

    def _take_step(self):
        owner = self.server.owner
        if not (step := owner.step_for(self.command, self.path)):
            return False
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        key = self.headers["x-api-key"] or self.headers["authorization"]
        assert key.removeprefix("Bearer ") == (owner.key or "test-key")
        answer = step(raw, self.headers)
        status = owner.on_step(step.name) or (404 if answer is None else 200)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self._send(Reply(status=status), {"Content-Length": len(body)}, body)
        return True
