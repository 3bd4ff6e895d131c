"""A local server that serves one S3 object and injects a given sequence of faults."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BODY = bytes(range(256)) * 1024
ERROR_RESPONSES = {
    "throttle": (503, "SlowDown"),
    "archived": (403, "InvalidObjectState"),
    "denied": (403, "AccessDenied"),
    "expired": (400, "ExpiredToken"),
}


class FaultyS3Server(ThreadingHTTPServer):
    def __init__(self, *faults):
        """Each request consumes the next of `faults`; later requests succeed."""
        super().__init__(("127.0.0.1", 0), FaultInjectingHandler)
        self.requests = []
        self.faults, self.url = list(faults), f"http://127.0.0.1:{self.server_port}"


class FaultInjectingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append({name.lower(): value for name, value in self.headers.items()} | {"path": self.path})
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        status, code = ERROR_RESPONSES.get(fault, (200, None))
        body = f"<Error><Code>{code}</Code><Message>Injected fault</Message></Error>".encode() if code else BODY
        body = body if self.command == "GET" else b""
        if fault != "no_response":
            self.send_response(status)
            if fault != "no_length":
                self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", 'W/"1"')
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body[:100_000] if fault in ("truncate", "stall") else body)
        if fault in ("no_response", "stall"):
            threading.Event().wait(1.5)

    def do_HEAD(self):
        self.do_GET()

    def do_PUT(self):
        self.do_GET()

    def log_message(self, *_):
        pass
