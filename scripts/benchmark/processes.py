"""Commands and hook events as whole processes, and their times."""

import json
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from scratch import JTH


class Process(NamedTuple):
    arguments: list[str]
    stdin: str = ""

    def run(self, folder: Path) -> tuple[float, str]:
        """Its milliseconds and its output."""
        start = time.perf_counter()
        done = subprocess.run(self.arguments, input=self.stdin, capture_output=True, encoding="utf-8", cwd=folder)
        milliseconds = (time.perf_counter() - start) * 1000
        if done.returncode:
            raise RuntimeError(f"{' '.join(self.arguments)} failed: {done.stderr or done.stdout}")
        return milliseconds, done.stdout


def interpreter(imports: str) -> Process:
    return Process([sys.executable, "-c", f"import {imports}"])


def command(*arguments: str, stdin: str = "") -> Process:
    return Process([JTH, *arguments], stdin)


def event(folder: Path, name: str, **fields: object) -> Process:
    """Each in a session of its own, since a session is given no memory twice."""
    payload = {"hook_event_name": name, "session_id": str(uuid.uuid4()), "cwd": str(folder), **fields}
    return command("hook", "codex", stdin=json.dumps(payload))


def declared_item() -> dict[str, str]:
    text = f"Run {uuid.uuid4()} is measured."
    return {"text": text, "scope": "current_task", "basis": "user_statement", "quote": "measure this run"}


def stop_event(folder: Path, path: Path) -> Process:
    reply = f"Done.\n<!-- jth-memory {json.dumps({'items': [declared_item()]})} -->"
    return event(folder, "Stop", last_assistant_message=reply, transcript_path=str(path))


def transcript(padding_bytes: int) -> Path:
    def line(item: dict) -> str:
        return json.dumps({"type": "event_msg", "payload": {"type": "item_completed", "item": item}}) + "\n"

    output = "compiling src/main.c\n" * 500
    padding = line({"type": "CommandExecution", "command": ["make"], "aggregated_output": output})
    with (path := Path.home() / f"transcript-{padding_bytes}.jsonl").open("w") as file:
        file.writelines(padding for _ in range(padding_bytes // len(padding)))
        file.write(line({"type": "UserMessage", "content": [{"text": "Please measure this run."}]}))
    return path
