"""An OpenAI-compatible server on loopback, whose every answer a test decides."""

import json
import re
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random


@dataclass
class Response:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    drop: bool = False
    endless: bool = False


def completion(content, finish_reason="stop", delay=0.0, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return Response({"choices": [choice], "usage": usage}, delay=delay)


def error(status, message="it failed", **headers):
    return Response({"error": {"message": message}}, status, headers)


def legal_move(request, delay=0.0):
    """A legal reply that depends on the prompt alone."""
    prompt = request["messages"][-1]["content"]
    listed = re.search(r"^Legal moves: (.*)$", prompt, re.MULTILINE)
    answer = f"<answer>{Random(prompt).choice(listed[1].split(', '))}</answer>" if listed else ""
    return completion(f"<say>Hello.</say>{answer}", delay=delay)


class MockServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, respond=legal_move):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests, self.keys, self.headers = [], set(), []
        self.active = self.most_active = 0
        self.lock = threading.Lock()

    def spec(self, options="", name="model"):
        spec = f"{name}=openai:{name},base_url=http://127.0.0.1:{self.server_port}/v1"
        return f"{spec},{options}" if options else spec

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests kill their clients.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        if not sent:
            return
        with server.lock:
            server.requests.append(request := json.loads(sent))
            server.keys.add(self.headers["Authorization"])
            server.headers.append(str(self.headers))
            server.active += 1
            server.most_active = max(server.most_active, server.active)
            response = server.respond(request)
        time.sleep(response.delay)
        with server.lock:
            server.active -= 1
        if response.drop:
            self.close_connection = True
            return
        body = (
            response.body
            if isinstance(response.body, bytes)
            else json.dumps(response.body).encode()
        )
        with suppress(ConnectionError):
            self.send_response(response.status)
            length = 1 << 60 if response.endless else len(body)
            headers = {"Content-Type": "application/json", "Content-Length": length}
            for name, value in {**headers, **response.headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)
            while response.endless:
                self.wfile.write(b" " * 65536)

    def log_message(self, *_):
        pass
