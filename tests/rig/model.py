"""A scripted model on loopback, which speaks just enough of the Responses and Messages APIs for real hosts.

Each request takes one step: {"say": text}, {"shell": command}, {"mcp": tool, "args": {...}} or
{"tool": name, "args": {...}}. A step may be a function of the request, and may set the reported "tokens",
and how many of them were "cached".
"""

import itertools
import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests, self.numbers = deque(), [], itertools.count(1)
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _responses_events(step, number, _):
    if "say" in step:
        content = [{"type": "output_text", "text": step["say"]}]
        item = {
            "type": "message",
            "id": f"msg_{number}",
            "role": "assistant",
            "phase": "final_answer",
            "content": content,
        }
    else:
        name, arguments = (
            ("exec_command", {"cmd": step["shell"]})
            if "shell" in step
            else (step.get("mcp") or step["tool"], step["args"])
        )
        item = {
            "type": "function_call",
            "id": f"fc_{number}",
            "call_id": f"call_{number}",
            "name": name,
            "arguments": json.dumps(arguments),
        }
        if namespace := "mcp__jth" if "mcp" in step else step.get("namespace"):
            item["namespace"] = namespace
    tokens = step.get("tokens", 10)
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    usage["input_tokens_details"] = {"cached_tokens": step.get("cached", 0)}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _messages_events(step, number, body):
    if "say" in step:
        start, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}, "end_turn"
    else:
        name, arguments = (
            ("Bash", {"command": step["shell"]})
            if "shell" in step
            else (step.get("tool") or f"mcp__jth__{step['mcp']}", step["args"])
        )
        start = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
    cached = step.get("cached", 0)
    usage = {"input_tokens": step.get("tokens", 10) - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "usage": usage,
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        events_of = {"/v1/responses": _responses_events, "/v1/messages": _messages_events}.get(
            self.path.partition("?")[0]
        )
        if events_of is None:
            self.send_error(404)
            return
        body = json.loads(raw)
        self.server.requests.append(body)
        step = self.server.steps.popleft() if self.server.steps else {"say": "The script has run out."}
        events = events_of(step(body) if callable(step) else step, next(self.server.numbers), body)
        content = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
