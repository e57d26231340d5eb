"""A Codex session written by hand: its rollout, and the hook events that go with it."""

import json
import uuid
from datetime import UTC, datetime


def item(text, quote=None, basis="user_statement", scope="project", **more):
    return {"text": text, "scope": scope, "basis": basis, "quote": text if quote is None else quote, **more}


def block(*items, used=()):
    return f"<!-- jth-memory {json.dumps({'items': items, 'used': used}, ensure_ascii=False)} -->"


class Conversation:
    def __init__(self, world, folder=None, **meta):
        self.world = world
        self.id = str(uuid.uuid4())
        self.turn = str(uuid.uuid4())
        self.path = (
            folder or world.home / ".codex/sessions/2027/01/02"
        ) / f"rollout-2027-01-02T00-00-00-{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.write(
            {
                "type": "session_meta",
                "payload": {"id": self.id, "thread_source": "user", "cwd": str(world.project), **meta},
            }
        )

    def write(self, record, at=None):
        with self.path.open("a") as file:
            print(json.dumps({"timestamp": at or datetime.now(UTC).isoformat(), **record}), file=file)
        return self

    def add(self, kind, at=None, **fields):
        item = {"type": kind, "id": str(uuid.uuid4()), **fields}
        return self.write(
            {"type": "event_msg", "payload": {"type": "item_completed", "turn_id": self.turn, "item": item}}, at
        )

    def person(self, text, at=None):
        self.turn = str(uuid.uuid4())
        return self.add("UserMessage", at, content=[{"type": "text", "text": text}])

    def assistant(self, text, at=None):
        return self.add("AgentMessage", at, content=[{"type": "Text", "text": text}])

    def tool(self, command, output, at=None):
        return self.add("CommandExecution", at, command=["/bin/bash", "-lc", command], aggregated_output=output)

    def event(self, name, **fields):
        return {
            "hook_event_name": name,
            "session_id": self.id,
            "turn_id": self.turn,
            "transcript_path": str(self.path),
        } | fields

    def start(self, source="startup"):
        return self.world.hook(self.event("SessionStart", source=source))

    def prompt(self, text, **fields):
        self.person(text)
        return self.world.hook(self.event("UserPromptSubmit", prompt=text, **fields))

    def stop(self, reply, **fields):
        self.assistant(reply)
        return self.world.hook(self.event("Stop", last_assistant_message=reply, **fields))

    def declare(self, memory, *items, used=()):
        """Hand a declaration in through the library, which is quicker than the hook, and return the receipt."""
        reply = f"Done.\n\n{block(*items, used=used)}"
        self.assistant(reply)
        return memory.record(reply, source_session=self.id, turn=self.turn)

    def state(self, memory, text, **more):
        """The person says something and the agent declares it. Returns what became of it."""
        return self.person(text).declare(memory, item(text, **more)).entries[0]
