"""Whole-process times, interleaved with those of a bare interpreter so that the machine's mood cancels out."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles

from datasets import DataSet, corpus, long_prompt, print_table
from scratch import JTH, jth

_HOOK = [JTH, "hook", "codex"]
_BASELINES = {
    "json, socket": [sys.executable, "-c", "import json, socket"],
    "click": [sys.executable, "-c", "import click"],
}


def fill(sets: list[DataSet], size: int) -> None:
    jth("memo", "remember", "--file", "-", stdin="".join(json.dumps(memory) + "\n" for memory in corpus(sets, size)))
    jth("memo", "work")


def report(sets: list[DataSet], runs: int) -> None:
    generator = random.Random(1)
    small, large = _transcript("small", 0), _transcript("large", 200 << 20)

    def question() -> str:
        return generator.choice(generator.choice(sets).questions)["text"]

    def prompt(text: str) -> tuple[list[str], str]:
        return _event("UserPromptSubmit", prompt=text)

    def stop(transcript: Path) -> tuple[list[str], str]:
        item = {
            "text": f"Run {uuid.uuid4()} is measured.",
            "scope": "current_task",
            "basis": "user_statement",
            "quote": "measure this run",
        }
        reply = f"Done.\n<!-- jth-memory {json.dumps({'items': [item]})} -->"
        return _event("Stop", last_assistant_message=reply, transcript_path=str(transcript))

    cases: dict[str, tuple[str, Callable[[], tuple[list[str], str]]]] = {
        "prompt hook, one sentence": ("json, socket", lambda: prompt(question())),
        "prompt hook, 200 words": (
            "json, socket",
            lambda: prompt(long_prompt(generator.choice(sets).questions, generator)),
        ),
        "SessionStart hook": ("json, socket", lambda: _event("SessionStart", source="startup")),
        "Stop hook, 1 KB transcript": ("json, socket", lambda: stop(small)),
        "Stop hook, 200 MB transcript": ("json, socket", lambda: stop(large)),
        "`jth memo recall`": ("click", lambda: ([JTH, "memo", "recall", "--", question()], "")),
        "`jth memo search`": ("click", lambda: ([JTH, "memo", "search", "--", question()], "")),
        "`jth flow policy`": ("click", lambda: ([JTH, "flow", "policy", "-"], '{"request": {"intent": "design"}}')),
        "`jth flow status`": ("click", lambda: ([JTH, "flow", "status"], "")),
    }
    for _ in range(10):
        jth("memo", "search", "--", question())
    rows = []
    for name, (baseline, make) in cases.items():
        ours, bare = [], []
        for _ in range(runs):
            bare.append(_timed(_BASELINES[baseline], "")[0])
            ours.append(_timed(*make())[0])
            if name.startswith("Stop"):
                jth("memo", "work")  # so that the next run is not timed against this one's intake
        rows.append(
            {"process": name, "median ms": f"{median(ours):.1f}", "90th percentile": f"{quantiles(ours, n=10)[-1]:.1f}"}
            | {
                "baseline": f"`import {baseline}`",
                "its ms": f"{median(bare):.1f}",
                "ratio": f"{median(ours) / median(bare):.2f}",
            }
        )
    print_table(rows)
    known = jth("memo", "list", "--limit", "1")["results"][0]["content"]
    print_table([_cold(how, prompt(known)) for how in ("a clean stop", "kill -9")])
    large.unlink()


def _cold(how: str, event: tuple[list[str], str]) -> dict[str, object]:
    if how == "kill -9":
        os.kill(jth("db", "status")["pid"], signal.SIGKILL)
        event = event[0], json.dumps(json.loads(event[1]) | {"session_id": str(uuid.uuid4())})
    jth("db", "stop")
    milliseconds, output = _timed(*event)
    return {"first prompt after": how, "ms": round(milliseconds), "memories": output.count("- [")}


def _event(name: str, **fields: str) -> tuple[list[str], str]:
    """Each in a session of its own, since a session is given no memory twice."""
    return _HOOK, json.dumps({"hook_event_name": name, "session_id": str(uuid.uuid4()), "cwd": os.getcwd(), **fields})


def _timed(command: list[str], stdin: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    return (time.perf_counter() - start) * 1000, done.stdout


def _transcript(name: str, padding_bytes: int) -> Path:
    def line(item: dict) -> str:
        return json.dumps({"type": "event_msg", "payload": {"type": "item_completed", "item": item}}) + "\n"

    padding = line(
        {"type": "CommandExecution", "command": ["make"], "aggregated_output": "compiling src/main.c\n" * 500}
    )
    with (path := Path.home() / f"{name}.jsonl").open("w") as file:
        file.writelines(padding for _ in range(padding_bytes // len(padding)))
        file.write(line({"type": "UserMessage", "content": [{"text": "Please measure this run."}]}))
    return path
