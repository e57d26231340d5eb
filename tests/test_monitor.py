"""`jth monitor`, from the hooks to an OTLP receiver on a real socket. scripts/check_phoenix.py covers Phoenix."""

import json
import subprocess
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from jth.monitor import outbox, steps
from jth.monitor.events import Cursor, Span
from jth.resident import control
from rig.conversation import Conversation, block, item
from rig.hosts import Claude, Codex
from rig.model import ScriptedModel
from rig.world import eventually

PNPM = "Dependencies are installed with pnpm."
TOKENS = ("prompt", "prompt_details.cache_read", "completion", "total")


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.bodies, self.headers = 200, [], []
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def spans(self, kind=None):
        found = [
            SimpleNamespace(
                raw=span,
                name=span.name,
                failed=span.status.code == Status.STATUS_CODE_ERROR,
                facts=_values(span.attributes) | _values(group.resource.attributes),
            )
            for body in self.bodies
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return [span for span in found if kind in (None, span.facts["openinference.span.kind"])]

    def tokens(self):
        return [tuple(span.facts[f"llm.token_count.{name}"] for name in TOKENS) for span in self.spans("LLM")]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.headers.append(self.headers)
        self.server.answering.wait()
        status = self.server.status if self.path == "/v1/traces" else 404
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


@pytest.fixture
def receiver(world):
    with Receiver() as running:
        yield running
        running.answering.set()
        world.stop()
        running.shutdown()


@pytest.fixture
def monitored(world, memory, receiver):
    memory.start_monitor(receiver.url)


def respond(session, tokens):
    usage = {"input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": 1}
    payload = {"turn_id": session.turn, "response_id": str(uuid.uuid4()), "model": "some-model", "usage": usage}
    return session.write({"type": "token_usage_record", "payload": payload})


def turn(session, tokens):
    session.prompt("A question?")
    respond(session, tokens).stop("An answer.")


@pytest.mark.parametrize("kind", [Codex, Claude])
def test_a_real_turn_arrives_with_its_tokens_and_none_of_its_text(world, memory, receiver, kind):
    with ScriptedModel() as model:
        host = kind(world, model)
        world.jth("init", "--yes", "--trust", "--host", host.name)
        memory.remember(PNPM)
        world.jth("monitor", "start", "--endpoint", receiver.url)
        done = host.turn(
            "How are dependencies installed? The zebra service is retired.",
            {"shell": "ls giraffe", "tokens": 1000},
            {"mcp": "recall", "args": {"query": "pnpm okapi"}, "tokens": 1200, "cached": 900},
            {"say": f"Wombat.\n\n{block(item('The zebra service is retired.'))}", "tokens": 1500, "cached": 1100},
        )
    eventually(lambda: receiver.spans("AGENT") and receiver.spans("CHAIN"))  # with no flush

    assert receiver.tokens() == [(1000, 0, 1, 1001), (1200, 900, 1, 1201), (1500, 1100, 1, 1501)]
    [root] = receiver.spans("AGENT")
    assert [root.facts[f"jth.tokens.{name}"] for name in ("input", "cached", "output")] == [3700, 2000, 3]
    assert {span.facts["llm.model_name"] for span in receiver.spans("LLM")} == {done.requests[0]["model"]}
    assert [(span.facts["tool.name"], span.failed) for span in receiver.spans("TOOL")] == [
        ("exec_command" if kind is Codex else "Bash", True),
        ("mcp__jth__recall", False),
    ]
    recalls = {span.name: span.facts["jth.memories"] for span in receiver.spans("RETRIEVER")}
    assert recalls == {"jth.briefing": 0, "jth.recall": 1}
    assert [(span.facts["jth.declared"], span.facts["jth.held"]) for span in receiver.spans("CHAIN")] == [(1, 0)]
    for span in receiver.spans():
        assert span.raw.trace_id == root.raw.trace_id
        assert span.raw.parent_span_id == (b"" if span.name == root.name else root.raw.span_id)
        assert (span.facts["session.id"], span.facts["openinference.project.name"]) == (done.session, "api")
        assert 0 < span.raw.start_time_unix_nano <= span.raw.end_time_unix_nano
    kept = [path.read_bytes() for path in (world.data_dir / "monitor").rglob("*") if path.is_file()]
    for word in (b"ependencies", b"zebra", b"giraffe", b"okapi", b"Wombat", b"pnpm", b"No such file"):
        assert word not in b"".join(receiver.bodies + kept)


def test_only_turns_while_it_is_on_are_traced(world, memory, receiver):
    session = Conversation(world)
    turn(session, 1)
    assert not (world.data_dir / "monitor").exists()
    assert not world.jth("monitor", "status")["on"]

    assert memory.start_monitor(receiver.url).on
    turn(session, 2)
    world.jth("pause")
    turn(session, 3)
    world.jth("unpause")
    turn(session, 4)
    assert not world.jth("monitor", "stop")["on"]
    world.stop()
    respond(session.person("Again?"), 5).stop("An answer.")
    assert control.running(world.profile) == 0
    assert world.jth("monitor", "flush")["sent"] == 0
    assert [tokens[0] for tokens in receiver.tokens()] == [2, 4]


def test_only_the_new_part_is_read_and_ids_are_stable(world, memory, receiver, monitored):
    session = Conversation(world)
    turn(session, 111)
    memory.flush_monitor()
    # Were the first turn read again, it would now pass for part of the second.
    second = str(uuid.uuid4())
    session.path.write_text(session.path.read_text().replace(session.turn, second))
    session.turn = second
    respond(session, 222).stop("Done.")
    session.stop("Done.")
    memory.flush_monitor()
    assert [tokens[0] for tokens in receiver.tokens()] == [111, 222]
    ids = [(span.raw.trace_id, span.raw.span_id) for span in receiver.spans()]
    assert len(set(ids)) == len(ids)

    [state] = (world.data_dir / "monitor" / "sessions").iterdir()
    state.write_text("damaged")
    receiver.bodies.clear()
    session.stop("Done.")
    memory.flush_monitor()
    again = [(span.raw.trace_id, span.raw.span_id) for span in receiver.spans()]
    assert again[-2:] == ids[-2:]


def test_an_interrupted_turn_and_one_without_a_transcript_are_traced(world, memory, receiver, monitored):
    session = Conversation(world)
    session.prompt("A question?")
    respond(session, 7).add("McpToolCall", server=None, tool=7).write({"type": "token_usage_record", "payload": 1})
    session.prompt("A subagent's task.", agent_id="other")
    session.prompt("Never mind.")
    memory.flush_monitor()
    session.path.unlink()
    world.hook(session.event("Stop", transcript_path=None))
    memory.flush_monitor()
    roots = [(span.facts["jth.outcome"], span.facts.get("jth.tokens.input")) for span in receiver.spans("AGENT")]
    assert roots == [("interrupted", 7), ("completed", None)]


def test_spans_wait_for_a_collector_that_is_down_and_delay_no_turn(world, memory, receiver, monitored):
    session = Conversation(world)
    receiver.status = 500
    receiver.answering.clear()
    turn(session, 1)
    eventually(lambda: receiver.headers)
    turn(session, 2)  # while the collector hangs
    receiver.answering.set()
    assert memory.report().hooks.timed_out == 0
    assert "answered 500" in world.refusal("monitor", "flush")
    world.stop()
    assert world.jth("monitor", "status")["waiting"] == 6

    receiver.status = 200
    flushed = world.jth("monitor", "flush")
    assert (flushed["sent"], flushed["waiting"], len(receiver.spans())) == (6, 0, 6)


def test_past_the_cap_the_oldest_spans_go(world, memory, receiver, monitored):
    spans = [
        Span("api", "1" * 32, f"{n:016x}", None, str(n), 1, 2, False, {"openinference.span.kind": "AGENT"})
        for n in range(1, outbox.MAX_SPANS + 501)
    ]
    outbox.Outbox(world.profile).add(spans)
    status = memory.monitor_status()
    assert (status.waiting, status.dropped) == (status.cap, 500)
    assert memory.flush_monitor().sent == status.cap
    del receiver.bodies[1:]
    assert receiver.spans()[0].name == "501"


def test_a_claude_response_counts_once_and_a_half_written_line_waits(tmp_path):
    def row(kind, **fields):
        return json.dumps({"type": kind, "timestamp": datetime.now(UTC).isoformat(), **fields}) + "\n"

    def response(name, output, **fields):
        usage = {"input_tokens": 3, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 7}
        return row("assistant", message={"id": name, "usage": usage | {"output_tokens": output}}, **fields)

    start = row("user", promptId="one") + response("a", 1) + response("a", 20) + response("b", 5, isSidechain=True)
    rest = response("c", 4) + row("user", promptId="two") + response("d", 9)
    path, cursor = tmp_path / "session.jsonl", Cursor()
    for content, expected in ((start + rest[:30], (100, 90, 7, 20)), (start + rest, (100, 90, 7, 4))):
        path.write_text(content)
        assert [step.tokens for step in steps.read("claude", str(path), cursor, "one", 0)] == [expected]


def test_keys_reach_the_collector_and_no_output(world, receiver):
    address = receiver.url.replace("//", "//user:hunter2@")
    outputs = [world.jth("monitor", "start", "--endpoint", address, OTEL_EXPORTER_OTLP_HEADERS="x-key=hunter3")]
    receiver.status = 401
    turn(Conversation(world), 1)
    outputs += [world.refusal("monitor", "flush"), world.jth("monitor", "stop"), world.log()]
    assert receiver.headers[0]["x-key"] == "hunter3"
    assert "hunter" not in str(outputs)


def test_start_refuses_what_it_should(world, receiver):
    assert "--yes" in world.refusal("monitor", "start"), "no download without consent"
    assert "OTLP/HTTP" in world.refusal("monitor", "start", "--endpoint", "nonsense")
    assert "not running Phoenix" in world.refusal("monitor", "open")
    (session := Conversation(world)).start()
    agent = {"CODEX_THREAD_ID": session.id}
    assert "Only the person" in world.refusal("monitor", "start", "--endpoint", receiver.url, **agent)
    assert not world.jth("monitor", "status")["on"]


def test_stop_spares_a_process_that_only_has_phoenixs_old_id(world, memory):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (folder := world.data_dir / "monitor" / "phoenix").mkdir(parents=True)
        (folder / "process").write_text(f"{bystander.pid} jth-0123456789abcdef")
        assert memory.stop_monitor().phoenix_pid is None
    assert bystander.returncode == 0
