"""Run the monitor against real Phoenix in a scratch home, and show what arrived. It downloads Phoenix.

Run it with the Python of an environment that has jth's `monitor` extra. It exits 1 if anything is amiss.
"""

import ipaddress
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil

from jth import profile, settings
from jth.db.connection import connect

from scratch import jth, scratch_project

SESSION, TURN = "example-session", "example-turn"
PROMPT, COMMAND = "How are dependencies installed? We only use pnpm here.", "cat private-notes.txt"
ITEM = {"text": "The project uses pnpm.", "scope": "project", "basis": "user_statement", "quote": "only use pnpm here"}
REPLY = f"With pnpm.\n\n<!-- jth-memory {json.dumps({'items': [ITEM]})} -->"
SPANS = ["codex turn", "example-model", "exec_command", "jth.briefing", "jth.intake", "jth.recall"]


def play(project: Path) -> None:
    """One scripted Codex turn, through the real hooks."""
    rollout = project.parent / "rollout.jsonl"

    def write(kind: str, **payload: object) -> None:
        record = {"timestamp": datetime.now(UTC).isoformat(), "type": kind, "payload": {"turn_id": TURN, **payload}}
        with rollout.open("a") as file:
            print(json.dumps(record), file=file)

    def hook(name: str, **fields: str) -> None:
        event = {"hook_event_name": name, "session_id": SESSION, "transcript_path": str(rollout), "cwd": str(project)}
        jth("hook", "codex", stdin=json.dumps(event | fields))

    hook("SessionStart", source="startup")
    hook("UserPromptSubmit", turn_id=TURN, prompt=PROMPT)
    write("event_msg", type="item_completed", item={"type": "UserMessage", "id": "1", "content": [{"text": PROMPT}]})
    call = {"type": "CommandExecution", "id": "2", "command": [COMMAND], "exit_code": 1}
    write("event_msg", type="item_completed", item=call)
    usage = {"input_tokens": 1200, "cached_input_tokens": 1000, "output_tokens": 34}
    write("token_usage_record", response_id="3", model="example-model", usage=usage)
    hook("Stop", turn_id=TURN, last_assistant_message=REPLY)
    jth("memo", "work")


def spans_in(url: str) -> list[dict]:
    """Phoenix stores spans a moment after it accepts them."""
    spans = []
    for _ in range(60):
        answer = httpx.get(f"{url}/v1/projects/demo/spans", trust_env=False)
        if answer.is_success and len(spans := answer.json()["data"]) >= len(SPANS):
            break
        time.sleep(0.5)
    return spans


def query(statement: str) -> list[tuple]:
    with connect(settings.load(profile.locate(".")[0])) as connection:
        return [tuple(row) for row in connection.execute(statement)]


def check(what: str, holds: bool, seen: object) -> bool:
    print(f"{'ok    ' if holds else 'FAILED'} {what}: {seen}", flush=True)
    return holds


def examine(project: Path) -> list[bool]:
    started = jth("monitor", "start", "--yes")
    play(project)
    jth("monitor", "flush")
    spans = spans_in(jth("monitor", "open")["url"])
    names = sorted(span["name"] for span in spans)
    tokens = query(
        "SELECT cumulative_llm_token_count_prompt, cumulative_llm_token_count_completion, cumulative_error_count"
        " FROM phoenix.spans WHERE parent_id IS NULL"
    )
    schemas = dict(query("SELECT schemaname, count(*) FROM pg_tables WHERE schemaname !~ '^(pg_|inform)' GROUP BY 1"))
    process = psutil.Process(started["phoenix_pid"])
    listening = [
        socket.laddr
        for each in (process, *process.children(recursive=True))
        for socket in each.net_connections("inet")
        if not socket.raddr
    ]
    results = [
        check("one trace", names == SPANS and len({span["context"]["trace_id"] for span in spans}) == 1, names),
        check("its input tokens, output tokens and errors", tokens == [(1200, 34, 1)], tokens),
        check("no text of the conversation", not any(word in json.dumps(spans) for word in ("pnpm", "notes")), "-"),
        check("tables by schema", schemas.keys() == {"jt_memo", "jt_flow", "phoenix"}, schemas),
        check(
            "listening on loopback only",
            bool(listening) and all(ipaddress.ip_address(ip).is_loopback for ip, _ in listening),
            [f"{ip}:{port}" for ip, port in listening],
        ),
    ]
    # Without its note of what it has read, jth sends the turn's root, request and tool call again.
    for note in Path.home().glob(".jth/monitor/sessions/*"):
        note.unlink()
    stop = {"hook_event_name": "Stop", "session_id": SESSION, "turn_id": TURN, "cwd": str(project)}
    jth("hook", "codex", stdin=json.dumps(stop | {"transcript_path": str(project.parent / "rollout.jsonl")}))
    jth("monitor", "flush")
    time.sleep(3)
    jth("monitor", "stop")
    has_ended = not psutil.wait_procs([process], 10)[1] or process.status() == psutil.STATUS_ZOMBIE
    kept = len(spans_in(jth("monitor", "start")["phoenix_url"]))
    return [
        *results,
        check("stop ends it", has_ended, f"process {process.pid}"),
        check("spans after sending again and a restart", kept == len(SPANS), kept),
    ]


def main() -> None:
    with scratch_project("demo") as project:
        settings.save(profile.default_file(), {"EMBEDDING_MODEL": "none"})
        jth("init", "--yes", "--host", "codex")
        try:
            results = examine(project)
        except Exception:
            print(*(path.read_text()[-3000:] for path in Path.home().glob(".jth/logs/phoenix.log")), file=sys.stderr)
            raise
        finally:
            jth("monitor", "stop")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
