"""A local server that implements the Gemini API's protocol, for testing with the real SDK."""

import json
import threading
import time

from fixtures.local_server import JsonHandler, LocalServer

KEY, MODEL = "the-test-key", "gemini-test"
CAPTION = "A cup of coffee stands for a modest plan."
USAGE_METADATA = {"promptTokenCount": 300, "candidatesTokenCount": 7, "thoughtsTokenCount": 20}
STALLED_RESPONSE, STALL_SECONDS = None, 2


def build_reply(text, finish_reason="STOP"):
    content = {"role": "model", "parts": [{"text": text}]} if text else {"role": "model"}
    return 200, {"candidates": [{"content": content, "finishReason": finish_reason}], "usageMetadata": USAGE_METADATA}


def build_error(code, status, **fields):
    return code, {"error": {"code": code, "status": status, "message": f"{status} for {KEY}", **fields}}


class GeminiServer(LocalServer):
    """Sends `responses` in order, then repeats the last one. A response is an HTTP status and a JSON body."""

    def __init__(self):
        super().__init__(GeminiRequestHandler)
        self.responses, self.requests = [build_reply(CAPTION)], []
        self.delay_seconds = self.active_request_count = self.peak_request_count = 0
        self.lock = threading.Lock()


class GeminiRequestHandler(JsonHandler):
    def do_GET(self):
        self.send_json(*self.find_request_error() or (200, {"name": f"models/{MODEL}"}))

    def do_POST(self):
        server, body = self.server, json.loads(self.read_body())
        with server.lock:
            response = server.responses[min(len(server.requests), len(server.responses) - 1)]
            server.requests.append(body)
            server.active_request_count += 1
            server.peak_request_count = max(server.peak_request_count, server.active_request_count)
        time.sleep(STALL_SECONDS if response is STALLED_RESPONSE else server.delay_seconds)
        with server.lock:
            server.active_request_count -= 1
        self.send_json(*self.find_request_error() or response or build_reply("Too late."))

    def find_request_error(self):
        if self.headers["x-goog-api-key"] != KEY:
            return build_error(400, "INVALID_ARGUMENT", details=[{"reason": "API_KEY_INVALID"}])
        return None if f"/models/{MODEL}" in self.path else build_error(404, "NOT_FOUND")
