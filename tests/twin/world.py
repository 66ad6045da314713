"""All that an app can reach: a model provider, a tool service, a socket and a folder.

Every contact is logged. The model is a function of its request: it names the ticket's kind if the
prompt lists it, as `[refund]`, and adds a digest of all that it was shown. So an answer to any
other request shows in the output. Text in angle brackets is noise, such as an id or the time, and
has no bearing on the answer.
"""

import gzip
import hashlib
import itertools
import json
import re
import secrets
import socket
import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler
from urllib.parse import unquote

from support import wire
from support.batch_server import BatchServer
from support.server import Received, Reply

LARGER_MODEL = "gpt-4.1-2025-04-14"
USER_MODEL = "gpt-4.1-mini-2025-04-14"
NOISE = re.compile(r" ?<[^<>]*>|call_\d+_\d+")
TICKET = re.compile(r"Ticket (\d+): (?:an? (\w+) matter)?")
DELAYS = {"Slowly": 0.6, "Steadily": 0.12}
"""How long the model takes, by a word of the prompt."""
REJECTIONS = {"Summarise": "context_length_exceeded", "Moderate": "content_filter"}
"""The error that the usual model gives every third ticket, by a word of the prompt."""
UNSEEN_BY_MODEL = ("user", "metadata", "prompt_cache_key", "stream", "stream_options")
SEEN_BY_MODEL = ("x-route", "anthropic-beta")
"""Headers that change the answer."""


@dataclass
class Contact:
    """One thing that an app did to the world."""

    route: str
    """`model`, `http`, `socket`, `child` or `file`."""
    name: str
    """The tool, or the model's request without its noise."""
    revision: str
    """The prompt's, which tells the arms apart."""
    ticket: int | None
    exact: str = ""
    """The model's request with its noise, but for what the plan may declare as volatile."""
    outcome: str = "served"
    """Or `rejected`, `lost` for state that the provider no longer has, or the name of a fault."""
    arrived: int = 0
    answered: int | None = None
    """Both are places in the order of all that happened."""

    @property
    def row(self):
        return self.revision, self.ticket


def fresh_id():
    return f"<{secrets.token_hex(6)}>"


def _claim(world, contact, given):
    return "exists" if world.count(contact) > 1 else "opened"


def _job(world, contact, given):
    return "done" if world.count(contact) >= 3 else "running"


TOOLS = {
    "search": lambda world, contact, given: world.index,
    "claim": _claim,
    "job": _job,
    "counter": lambda world, contact, given: f"visit {world.count(contact)}",
    "echo": lambda world, contact, given: given,
    "photo": lambda world, contact, given: (404, {}, b'"no photo"'),
    "broken": lambda world, contact, given: (500, {}, b'"written, but not confirmed"'),
    "moved": lambda world, contact, given: (302, {"location": f"search?{given}"}, b""),
    "scan": lambda world, contact, given: (200, {}, bytes(range(256)) * 300),
    "pages": lambda world, contact, given: (200, {"x-next-page": world.index}, b"[]"),
    "forget": lambda world, contact, given: (204, {}, b""),
    "login": lambda world, contact, given: (200, {"set-cookie": f"id={secrets.token_hex()}"}, b"1"),
    "key": lambda world, contact, given: "sk-proj-" + secrets.token_hex(24),
    "token": lambda world, contact, given: "a token",
    **dict.fromkeys(("book", "replaced", "replayed"), lambda world, contact, given: "ok"),
}
"""What each tool answers: a value, or a status, headers and a body. Any other gives a new id."""


class World:
    """`meddle(contact)` is called as each HTTP request arrives, and may name a fault for it."""

    def __init__(self, folder):
        self.folder = folder
        self.index = "Nothing was found."
        self.stored = {}
        self.zips = False
        self.batches = BatchServer(None)
        self.meddle = lambda contact: None
        self._log, self._ledger_read, self._database_read = [], 0, 0
        self._clock, self._lock = itertools.count(1), threading.RLock()
        self._hurry = threading.Event()
        handlers = {"model": _Provider, "http": _Tools, "socket": _Lines}
        self._listeners = {route: _Listener(self, each) for route, each in handlers.items()}
        self.ports = {route: each.server_port for route, each in self._listeners.items()}
        folder.mkdir()
        (folder / "ledger").touch()
        self.rebuild_index(self.index)

    def env(self):
        provider = f"http://127.0.0.1:{self.ports['model']}"
        return {
            "OPENAI_BASE_URL": f"{provider}/v1",
            "ANTHROPIC_BASE_URL": provider,
            "GOOGLE_GEMINI_BASE_URL": provider,
            "TOOLS_URL": f"http://127.0.0.1:{self.ports['http']}",
            "QUEUE_PORT": str(self.ports["socket"]),
            "SHARED_FOLDER": str(self.folder),
        }

    def rebuild_index(self, text):
        self.index = text
        (self.folder / "index").write_text(text)

    def add_database(self):
        with closing(sqlite3.connect(self.folder / "orders.db")) as database:
            database.execute("CREATE TABLE ledger (line TEXT)")

    def start_over(self):
        """Return the contacts so far, and undo what they did to the tools."""
        log, self._log = self.settled(), []
        for cached in self.folder.glob("cached-*"):
            cached.unlink()
        return log

    def settled(self):
        """Return the contacts so far, once all that ended processes had sent has been read."""
        self._hurry.set()
        for listener in self._listeners.values():
            listener.drain()
        self._hurry.clear()
        with self._lock:
            self._read_ledgers()
            return list(self._log)

    def close(self):
        for listener in self._listeners.values():
            listener.stop()

    def count(self, contact):
        """Return how many times the contact's tool has acted for its row."""
        same = (contact.name, contact.row, "served")
        return sum((each.name, each.row, each.outcome) == same for each in self._log)

    def arrive(self, contact):
        with self._lock:
            self._read_ledgers()
            contact.arrived = next(self._clock)
            self._log.append(contact)

    def answer(self, contact, delay=0):
        self._hurry.wait(delay)
        contact.answered = next(self._clock)

    def _read_ledgers(self):
        lines = (self.folder / "ledger").read_text().split("\n")[self._ledger_read : -1]
        self._ledger_read += len(lines)
        if (self.folder / "orders.db").exists():
            with closing(sqlite3.connect(self.folder / "orders.db", timeout=60)) as database:
                query = "SELECT line FROM ledger WHERE rowid > ?"
                rows = [line for (line,) in database.execute(query, (self._database_read,))]
            self._database_read += len(rows)
            lines += rows
        for line in lines:
            now = next(self._clock)
            self._log.append(Contact(*_fields(line), arrived=now, answered=now))


def _fields(line):
    route, name, revision, ticket = line.split()
    return route, name, revision, int(ticket)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, world, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.world, self.errors, self._open, self._is_stopping = world, [], set(), False
        self._changed = threading.Condition()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while not self._is_stopping:
            self.handle_request()
        self.server_close()

    def process_request(self, request, address):
        with self._changed:
            self._open.add(request)
        super().process_request(request, address)

    def close_request(self, request):
        super().close_request(request)
        with self._changed:
            self._open.discard(request)
            self._changed.notify_all()

    def drain(self):
        # Connections are accepted in order, so the end of this one shows that none is waiting.
        with socket.create_connection(self.server_address) as last:
            last.shutdown(socket.SHUT_WR)
            last.recv(1)
        with self._changed:
            self._changed.wait_for(lambda: not self._open, timeout=30)
        if self.errors:
            raise self.errors[0]

    def stop(self):
        self._is_stopping = True
        socket.socket().connect_ex(self.server_address)

    def handle_error(self, request, address):
        if not isinstance(error := sys.exception(), OSError):
            self.errors.append(error)


class _Lines(StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.server.world.arrive(contact := Contact(*_fields(line.decode())))
            self.server.world.answer(contact)
            self.wfile.write(self.server.world.index.encode() + b"\n")


class _Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.world, length = self.server.world, int(self.headers["content-length"] or 0)
        self.raw = self.rfile.read(length)
        if len(self.raw) < length:
            raise ConnectionResetError
        self.revision = (self.headers["user-agent"] or "").rpartition("desk/")[2]
        self.respond()

    do_GET = do_PUT = do_DELETE = do_POST  # noqa: N815

    def meet(self, route, name, text, exact=""):
        ticket = TICKET.search(text)
        contact = Contact(route, name, self.revision, ticket and int(ticket[1]), exact)
        self.world.arrive(contact)
        contact.outcome = self.world.meddle(contact) or "served"
        return contact

    def send(self, status, headers, body, *, cut=False):
        """Send a body of bytes, or stream a list of them."""
        headers = {"content-type": "application/json", **headers}
        if isinstance(body, list):
            headers |= {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
            parts = [b"%x\r\n%b\r\n" % (len(part), part) for part in [*body, b""]]
        else:
            if body and self.world.zips and "gzip" in (self.headers["accept-encoding"] or ""):
                body, headers["content-encoding"] = gzip.compress(body), "gzip"
            headers["content-length"] = len(body)
            parts = [body[:9], body[9:]]
        lines = [f"HTTP/1.1 {status} Scripted", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        self.wfile.write("\r\n".join(lines).encode() + parts[0])
        if cut:
            self.close_connection = True
        else:
            self.wfile.write(b"".join(parts[1:]))

    def log_message(self, *_):
        pass


class _Tools(_Http):
    def respond(self):
        name, _, query = self.path.lstrip("/").partition("?")
        given = query or self.raw.decode(errors="replace")
        contact = self.meet("http", name, unquote(given))
        if contact.outcome == "served":
            said = TOOLS.get(name, lambda *_: fresh_id())(self.world, contact, given)
        else:
            said = 503, {"retry-after": 0}, b'"busy"'
        self.world.answer(contact)
        self.send(*said if isinstance(said, tuple) else (200, {}, json.dumps(said).encode()))


class _Provider(_Http):
    def respond(self):
        if step := self.world.batches.step_for(self.command, self.path):
            return self._take_batch_step(step)
        if self.command != "POST":
            return self._stored_response()
        body = json.loads(self.raw)
        if body.get("model") == USER_MODEL:
            return self._play_the_user(body)
        contact, request, reply = self._ask_the_model(self.path, body)
        return self._write(contact, wire.dialect(self.path)(request, reply))

    def _take_batch_step(self, step):
        """A batch runs when it is polled, with the headers of that request."""

        def respond(item):
            _, request, reply = self._ask_the_model(item.path, item.body)
            if item.body.get("store"):
                self.world.stored[f"resp_{item.number + 1}"] = request.text
            # Anthropic's results are checked against its types, which have no such codes.
            return replace(reply, code=None) if item.path == "/v1/messages" else reply

        self.world.batches.respond = respond
        answer = step(self.raw, self.headers)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send(404 if answer is None else 200, {}, body)

    def _ask_the_model(self, path, body):
        shown = {name: body[name] for name in body if name not in UNSEEN_BY_MODEL}
        shown |= {name: self.headers[name] for name in SEEN_BY_MODEL if name in self.headers}
        exact = re.sub(r"<now [^<>]*>", "", json.dumps([path, shown], sort_keys=True))
        if earlier := shown.pop("previous_response_id", None):
            shown["earlier"] = self.world.stored.get(earlier)
        text = NOISE.sub("", json.dumps([path, shown], sort_keys=True))
        contact = self.meet("model", text, text, exact)
        if contact.outcome == "served" and earlier and not shown["earlier"]:
            contact.outcome = "lost"
        reply = self._fault(contact) or self._reply(contact, body, text)
        self.world.answer(contact, next((DELAYS[x] for x in DELAYS if x in text), 0.004))
        request = Received(secrets.randbits(40), path, {}, self.raw, body, text)
        if body.get("store"):
            self.world.stored[f"resp_{request.number + 1}"] = contact.name
        return contact, request, reply

    def _play_the_user(self, body):
        """Open with the goal, react once to the reply, and end. Instructions have no bearing."""
        system, _greeting, *said = (each["content"] for each in body["messages"])
        goal = re.search("Ticket .*", system)[0]
        exact = json.dumps(["user", {"goal": goal, "said": said}])
        text = NOISE.sub("", exact)
        contact = self.meet("model", text, text, exact)
        reaction = f"And {hashlib.sha256(text.encode()).hexdigest()[:6]}?"
        reply = self._fault(contact) or Reply([goal, reaction, "[END]"][len(said) // 2])
        self.world.answer(contact, 0.004)
        request = Received(secrets.randbits(40), self.path, {}, self.raw, body, text)
        self._write(contact, wire.dialect(self.path)(request, reply))

    def _fault(self, contact):
        return {
            "429": Reply("Slow down.", 429, {"retry-after": 0, "retry-after-ms": 1}),
            "503": Reply("Overloaded.", 503, {"retry-after": 0, "retry-after-ms": 1}),
            "lost": Reply("No such response.", 400, code="previous_response_not_found"),
        }.get(contact.outcome)

    def _reply(self, contact, body, text):
        for word, code in REJECTIONS.items():
            if word in text and contact.ticket % 3 == 0 and LARGER_MODEL not in text:
                contact.outcome = "rejected"
                return Reply(f"Rejected: {code}.", 400, code=code)
        if body.get("tools") and '"role": "tool"' not in text:
            return Reply(tool_calls=(("search", {"query": f"Ticket {contact.ticket}: "}),))
        kind = (ticket := TICKET.search(text)) and ticket[2]
        is_known = f"[{kind}]" in text and self.headers["x-route"] != "cheap"
        said = kind if is_known else "other" if kind else "none"
        noise = " " + fresh_id() if "Freely" in text else ""
        return Reply(
            f"{said} {hashlib.sha256(text.encode()).hexdigest()[:6]}{noise}",
            headers={
                "x-request-id": fresh_id(),
                "x-region": "north",
                "set-cookie": "edge=1; Path=/",
            },
            model=body.get("model") or self.path.rpartition("/")[2].partition(":")[0],
        )

    def _write(self, contact, dialect):
        reply, is_cut = dialect.reply, contact.outcome == "cut"
        if contact.outcome in ("dropped", "killed"):
            self.close_connection = True
        elif reply.status >= 400:
            self.send(reply.status, reply.headers, json.dumps(dialect.error()).encode())
        elif dialect.request.body.get("stream") or ":stream" in self.path:
            self.send(200, reply.headers, dialect.stream(), cut=is_cut)
        else:
            self.send(200, reply.headers, json.dumps(dialect.whole()).encode(), cut=is_cut)

    def _stored_response(self):
        id = self.path.rpartition("/")[2]
        find = self.world.stored.pop if self.command == "DELETE" else self.world.stored.get
        if find(id, None):
            self.send(200, {}, json.dumps({"id": id, "deleted": self.command == "DELETE"}).encode())
        else:
            self.world.arrive(Contact("model", id, self.revision, None, outcome="lost"))
            error = {"message": "No such response.", "type": "invalid_request_error", "code": None}
            self.send(404, {}, json.dumps({"error": error}).encode())
