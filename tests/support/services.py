"""Stand-ins on loopback for what an app's tools reach."""

import json
import secrets
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Serving:
    def __enter__(self):
        self._server.daemon_threads = True
        self.host = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class WebService(_Serving):
    """Like a search API, it puts a new id in every answer. A path that ends in 404 is not found."""

    def __init__(self):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                requests.append(f"{self.command} {self.path} {body}".strip())
                reply = json.dumps({"id": secrets.token_hex(4)}).encode()
                self.send_response(404 if self.path.endswith("404") else 200)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            def do_POST(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    @property
    def url(self):
        return f"http://{self.host}"


class SocketService(_Serving):
    """Counts connections, as a database or a mail server would see them."""

    def __init__(self):
        self.connections = connections = []

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                connections.append(self.client_address)
                self.request.sendall(b"ok")

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
