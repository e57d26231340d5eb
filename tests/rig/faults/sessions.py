"""Sessions that declare and search through jth's real hooks, and keep a record of what jth promised them."""

import errno
import json
import os
import random
import signal
import threading
import time
from collections import Counter

from jth.errors import JthError
from jth.resident import client
from rig.conversation import Conversation, block, item

_TURNS_PER_SESSION = 100
_WORDS = [first + second for first in ("ba", "de", "ki", "lo", "mu", "ra") for second in ("nter", "sk", "mpo", "lve")]


def look_up(world, route, query, sessions=()):
    """The statements that the resident process finds."""
    request = {"method": route, "caller": ["api", [], list(sessions), None], "arguments": {"query": query}}
    return [entry["content"] for entry in client.call(world.profile, request)["results"]]


class Record:
    """Shared by all threads."""

    def __init__(self):
        # For each statement, whether a hook spooled it. If none did, the person was told, or the hook was killed.
        self.statements = {}
        self.counts = Counter()
        self.problems = []
        self._lock = threading.Lock()

    def count(self, what):
        with self._lock:
            self.counts[what] += 1


class _PatientConversation(Conversation):
    """A host that waits for room on the disk."""

    def write(self, record, at=None):
        while True:
            length = self.path.stat().st_size if self.path.exists() else 0
            try:
                return super().write(record, at)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                with self.path.open("ab") as file:
                    file.truncate(length)
                time.sleep(0.05)


class Agent:
    """Works in one session after another."""

    def __init__(self, world, record, name, transcripts, seed):
        self._world = world
        self._record = record
        self._name = name
        self._transcripts = transcripts
        self._random = random.Random(f"{seed} {name}")

    def work(self, is_done):
        turn = 0
        while not is_done():
            if turn % _TURNS_PER_SESSION == 0:
                session = _PatientConversation(self._world, self._transcripts)
                self._hook(session.event("SessionStart", source="startup"))
            turn += 1
            statement = f"Fact {self._name}x{turn} is {' '.join(self._random.sample(_WORDS, 4))}."
            session.person(statement)
            self._look_up(session, " ".join(self._random.sample(_WORDS, 3)))
            self._declare(session, statement)

    def _look_up(self, session, query):
        route = self._random.choices(["prompt", "recall", "search"], [1, 2, 2])[0]
        if route == "prompt":
            output = self._hook(session.event("UserPromptSubmit", prompt=query))
            self._record.count("prompts answered" if output else "prompts unanswered")
            return
        try:
            contents = look_up(self._world, route, query, [session.id])
        except JthError as error:
            self._record.count("searches refused")
            if "failed unexpectedly" in str(error):
                self._record.problems.append(f"{route}: {error}")
            return
        self._record.count("searches answered" if contents else "searches that found nothing")
        if len(set(contents)) < len(contents) or not all(each in self._record.statements for each in contents):
            self._record.problems.append(f"{route} found what nobody declared, or one thing twice: {contents}")

    def _declare(self, session, statement):
        reply = f"Noted.\n\n{block(item(statement))}"
        session.assistant(reply)
        self._record.statements[statement] = False
        is_replayed = self._random.random() < 0.05
        outputs = [self._hook(session.event("Stop", last_assistant_message=reply)) for _ in range(1 + is_replayed)]
        self._record.statements[statement] = {} in outputs
        self._record.count("spooled" if {} in outputs else "told to the person" if any(outputs) else "hook killed")
        if os.strerror(errno.ENOSPC) in str(outputs):  # a hook that runs out of time warns too
            self._record.count("told of a full disk")

    def _hook(self, event):
        """What the hook printed, or None if it was killed."""
        name = event["hook_event_name"]
        done = self._world.run("hook", "codex", stdin=json.dumps(event))
        if done.returncode == -signal.SIGKILL:
            return None
        output = json.loads(done.stdout or "{}")
        allowed = {"systemMessage" if name == "Stop" else "hookSpecificOutput"}
        if done.returncode or done.stderr or not output.keys() <= allowed:
            self._record.problems.append(f"{name} broke its turn: {done.returncode} {done.stdout} {done.stderr}")
        return output
