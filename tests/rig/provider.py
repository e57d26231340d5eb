"""A scripted OpenAI-compatible endpoint on loopback."""

import hashlib
import json
import math
import random
import re
import sys
import threading
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SYNONYMS = {"automobile": "car", "physician": "doctor"}


@cache
def _word_vector(word, model, width):
    generator = random.Random(hashlib.sha256(f"{model} {_SYNONYMS.get(word, word)}".encode()).digest())
    return [generator.gauss(0, 1) for _ in range(width)]


class Provider(ThreadingHTTPServer):
    """A text's vector is the sum of its words'. `quirk(body, headers)` may return (status, body[, headers]) instead."""

    request_queue_size = 128

    def __init__(self, width=384):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.width, self.model = width, "first"
        self.quirk = lambda body, headers: None
        self.requests = []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    @property
    def texts(self):
        return [text for body in self.requests for text in body["input"]]

    def vector(self, text, *other_model):
        """`other_model` is a name and a width."""
        words = re.findall(r"\w+", text.lower()) or [text]
        model = other_model or (self.model, self.width)
        return [sum(values) for values in zip(*(_word_vector(word, *model) for word in words), strict=True)]

    def gave(self, stored, text, *other_model):
        """Whether a stored vector, as PostgreSQL prints it, is this text's."""
        unit, own = json.loads(stored), self.vector(text, *other_model)
        return len(unit) == len(own) and sum(a * b for a, b in zip(unit, own, strict=True)) / math.hypot(*own) > 0.999

    def rows(self, body, *other_model):
        return [
            {"index": index, "embedding": self.vector(text, *other_model)} for index, text in enumerate(body["input"])
        ]

    def fail(self, status, message="no", **headers):
        self.quirk = lambda body, _: (status, {"error": {"message": message}}, headers)

    def hang(self):
        self.released.clear()
        self.quirk = lambda body, _: self.released.wait() and None

    def hang_up(self):
        def quirk(body, headers):
            raise ConnectionError

        self.quirk = quirk

    def handle_error(self, *where):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*where)

    def recover(self):
        self.quirk = lambda body, headers: None
        self.released.set()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 1))
        if len(content := self.rfile.read(length)) < length:
            return  # its sender was killed
        body = json.loads(content)
        self.server.requests.append(body)
        is_known = self.path in ("/v1/embeddings", "/v1/chat/completions")
        answer = self.server.quirk(body, self.headers) if is_known else (404, {"error": "no such path"})
        self.reply(*answer or (200, {"data": self.server.rows(body)}))

    def do_GET(self):
        self.reply(200, {"data": [{"id": "small"}, {"id": "large"}]})

    def reply(self, status, reply, *headers):
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers[0] if headers else {}).items():
                self.send_header(name.replace("_", "-"), value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
