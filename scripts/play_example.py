"""Plays `example_session.jsonl`, a short Codex transcript, through the real hooks, worker and search."""

import json
import shlex
import subprocess
from pathlib import Path

from scratch import JTH, jth, scratch_project

TRANSCRIPT = Path(__file__).resolve().with_name("example_session.jsonl")


def show(remark: str, *arguments: str) -> None:
    print(f"\n# {remark}\n$ jth {shlex.join(arguments)}", flush=True)
    subprocess.run([JTH, *arguments], check=True)


def hook(remark: str, **event: str) -> None:
    print(f"\n# {remark}\n$ jth hook codex < {event['hook_event_name']}.json", flush=True)
    output = jth("hook", "codex", stdin=json.dumps(event))
    print(output["hookSpecificOutput"]["additionalContext"] if output else "(no output)", flush=True)


def records() -> list[dict]:
    return [json.loads(line)["payload"] for line in TRANSCRIPT.read_text().splitlines()]


def stop_event() -> dict[str, str]:
    meta, *_, last = records()
    return {
        "hook_event_name": "Stop",
        "session_id": meta["id"],
        "turn_id": last["turn_id"],
        "transcript_path": str(TRANSCRIPT),
        "last_assistant_message": last["item"]["content"][0]["text"],
    }


def main() -> None:
    said, reply = (records()[index]["item"]["content"][0]["text"] for index in (1, -1))
    with scratch_project("shop"):
        show("Connect a project. The first time, this downloads a 220 MB model.", "init", "--yes", "--host", "codex")
        print(f"\n# In a Codex session, the person says:\n{said}\n\n# The agent runs the tests, and replies:\n{reply}")
        hook("Codex runs the Stop hook.", **stop_event())
        show("Storing and embedding happen in the background; this waits for them.", "memo", "work")
        show("Nobody said the third item, so it is held for review.", "memo", "list", "--candidates")
        show("Search by meaning,", "memo", "search", "which package manager?")
        show("in Chinese too.", "memo", "search", "安装依赖用什么工具？")
        rule = jth("memo", "recall", "pnpm")["results"][0]["id"][:8]
        show("Each memory keeps the words that it rests on.", "memo", "read", rule)
        prompt = "Which port does the test suite need?"
        hook(f"A new session asks: {prompt}", hook_event_name="UserPromptSubmit", session_id="next", prompt=prompt)
    print("\n# Stopped the database and removed the scratch home.")


if __name__ == "__main__":
    main()
