"""What recording adds to one model request: `python benchmarks/recording.py`.

A worker sends 20 KB requests to a server on loopback, one after another. Every other request is
a PUT, which is not observed. The figures are medians in milliseconds.
"""

import json
import os
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue

from scaffolder.apps.messages import Batch, Call, Launch, Response
from scaffolder.apps.supervisor import Worker

ANSWER = json.dumps({"choices": [{"message": {"content": "word " * 200}}]}).encode()
APP = """
import http.client, json, statistics, time

MESSAGES = [{"role": "user", "content": "word " * 4000}]
BODY = json.dumps({"model": "m", "messages": MESSAGES}).encode()

def run(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    times = {"POST": [], "PUT": []}
    for _ in range(1000):
        for method in times:
            start = time.perf_counter()
            connection.request(method, "/v1/chat/completions", BODY)
            connection.getresponse().read()
            times[method].append(time.perf_counter() - start)
    return {method: 1000 * statistics.median(each) for method, each in times.items()}
"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER))

    do_PUT = do_POST  # noqa: N815


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    inbox: SimpleQueue[Batch] = SimpleQueue()

    def measure(worker: Worker) -> dict[str, float]:
        worker.submit([Call(0, {"port": server.server_port})])
        while not (batch := inbox.get()).answers:
            if batch.fault:
                raise batch.fault
        return dict(json.loads(batch.answers[0].output or ""))

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(APP)
        launch = Launch(
            name="app",
            python=Path(sys.executable),
            folder=Path(folder),
            env=os.environ,
            timeout=300,
            entry_point="app:run",
            parameters=["port"],
        )
        with Worker(launch, inbox) as worker:
            live = measure(worker)
            worker.admit = lambda ask: Response(200, "application/json", ANSWER)
            replayed = measure(worker)
    print(f"unobserved  {live['PUT']:.2f} ms")
    print(f"recorded    {live['POST']:.2f} ms, which adds {live['POST'] - live['PUT']:.2f}")
    print(f"replayed    {replayed['POST']:.2f} ms")


if __name__ == "__main__":
    main()
