"""An OpenAI-compatible embedding endpoint on loopback, in a process of its own."""

import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from benchmark.vectors import Vectors


@contextmanager
def serving(vectors: Vectors) -> Iterator[str]:
    """Yields the endpoint's root. It serves the vectors as they are prepared at this moment."""
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = 1 << 20

        def do_POST(self) -> None:
            request = msgspec.json.decode(self.rfile.read(int(self.headers["Content-Length"])))
            with one_at_a_time:
                rows = [{"index": i, "embedding": vectors[text].tolist()} for i, text in enumerate(request["input"])]
            body = msgspec.json.encode({"object": "list", "model": request["model"], "data": rows})
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            process.kill()
            process.join()
