"""The hook entry. Whatever happens, it exits 0, in time, having printed only what the host accepts."""

import _signal  # type: ignore[import-not-found]  # `signal` builds enums on import
import json
import os
import sys
import time

from jth import hosts, profile
from jth.bindings import Binding
from jth.block import MARKER, MAX_BYTES, find_declaration
from jth.errors import DatabaseError, JthError, RevisionError
from jth.hosts import activity, pause, protocol, spool, tally, tool_calls, watch
from jth.resident import client

DEADLINE_SECONDS = 2.0
_LAST_MOMENT_SECONDS = 0.1
_COUNTING_SECONDS = 0.25
MAX_EVENT_BYTES = 32 << 20
# More than is searched, so that the resident process alone decides where to cut.
_PROMPT_EDGE_CHARS = 8_000
_COUNTED = ("SessionStart", "UserPromptSubmit", "Stop", "PostToolUse", "PostToolUseFailure", "PreToolUse")


class _Hook:
    def __init__(self, host: str, env_file: str | None) -> None:
        self._host = host
        self._env_file = env_file
        self._started, self._stopwatch = time.time(), time.monotonic()
        self._deadline = self._started + DEADLINE_SECONDS
        # Set once this is known to be a hook that counts, and until it has been counted.
        self._fired: tuple[Binding, dict[str, object]] | None = None
        self._context = ""
        self._entry_ids: list[str] = []
        self._mishap: str | None = None
        # While this is set, any mishap is told to the person.
        self._is_unsaved = False
        self.profile: profile.Profile | None = None
        self.output: dict[str, object] | None = None

    def run(self) -> None:
        raw = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)
        if is_too_large := len(raw) > MAX_EVENT_BYTES:
            while sys.stdin.buffer.read(1 << 20):
                pass
        event = _head_of(raw) if is_too_large else json.loads(raw.decode("utf-8-sig", "replace"))
        name = event.get("hook_event_name")
        reply = event.get("last_assistant_message") if name == "Stop" and not event.get("agent_id") else None
        self._is_unsaved = isinstance(reply, str) and MARKER in reply  # until a closer look, which takes time
        body = find_declaration(reply) if isinstance(reply, str) else None
        self._is_unsaved = body is not None
        self.profile, binding = self._locate(str(event.get("cwd") or os.curdir))
        event["session_id"] = str(event.get("session_id") or "unknown")
        if binding is None or self._host not in hosts.NAMES:
            return
        if name == "PreToolUse":  # also while paused, since the tools still work then
            tool_calls.note(self.profile, event)
        if pause.is_paused(self.profile):
            return
        if binding.has_memory and name in _COUNTED:
            self._fired = binding, event
        if name == "SessionStart":
            self._start(binding, event)
        elif not binding.has_memory:
            return
        elif is_too_large:
            self._spool(binding, event, "", "a hook event was larger than 32 MiB, and was not read")
        elif name == "Stop":
            self._stop(binding, event, body)
        elif name == "UserPromptSubmit":
            self._prompt(binding, event)
        elif name in ("PostToolUse", "PostToolUseFailure") and (failure := tool_calls.failure(event)):
            self._ask(binding, event, "failure", command=_ends(failure[0]), error=_ends(failure[1]))
        elif name == "PreToolUse":
            activity.mark(self.profile, binding, self._host, name)

    def give_up(self, *_: object) -> None:
        self._mishap = "timed_out"
        if self._is_unsaved:
            self._warn("It ran out of time.")
        self.finish()

    def blame(self, error: Exception) -> None:
        is_late = time.time() > self._deadline - _LAST_MOMENT_SECONDS
        self._mishap = (
            "database_unreachable" if isinstance(error, DatabaseError) else "timed_out" if is_late else "failed"
        )
        if isinstance(error, RevisionError) and self._fired and self._fired[1]["hook_event_name"] == "SessionStart":
            self.output = (self.output or {}) | {
                "systemMessage": f"jth: {error} Until then, new memories wait on disk."
            }
        if self._is_unsaved:
            self._warn(str(error) if isinstance(error, JthError) else "See `jth doctor`.")

    def _warn(self, reason: str) -> None:
        mend = "`jth memo backfill --apply` finds it again in the transcript."
        self.output = {"systemMessage": f"jth could not save this turn's memory. {reason} Later, {mend}"}

    def finish(self) -> None:
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        try:
            if self.output:
                sys.stdout.buffer.write(json.dumps(self.output, ensure_ascii=False).encode(errors="replace") + b"\n")
                sys.stdout.buffer.flush()
            _signal.signal(_signal.SIGALRM, lambda *_: os._exit(0))  # the disk may be what is slow
            _signal.setitimer(_signal.ITIMER_REAL, _COUNTING_SECONDS)
            self._count()
        finally:
            os._exit(0)

    def _count(self) -> None:
        """Only the hook knows what the host really got, so it does the counting."""
        fired, self._fired = self._fired, None
        if not (fired and self.profile):
            return
        binding, event = fired
        name, seconds = str(event["hook_event_name"]), time.monotonic() - self._stopwatch
        outcome = self._mishap or ("spoke" if self._context else "silent")
        counts = tally.hook(name, outcome, seconds, gave_memories=bool(self._entry_ids))
        tally.add(self.profile, binding.project, counts + tally.injection(self._entry_ids, self._context))
        if name != "Stop" and (name in ("SessionStart", "UserPromptSubmit") or self._context or self._mishap):
            facts = {"outcome": outcome, "memories": len(self._entry_ids), "characters": len(self._context)}
            self._watch(binding, event, facts)

    def _watch(self, binding: Binding, event: dict[str, object], facts: dict[str, object]) -> None:
        assert self.profile is not None
        watch.note(
            self.profile,
            name=event["hook_event_name"],
            host=self._host,
            project=binding.project,
            session=event["session_id"],
            turn=event.get("turn_id") or event.get("prompt_id"),
            model=event.get("model"),
            transcript=event.get("transcript_path"),
            is_subagent=bool(event.get("agent_id")),
            is_compaction=event.get("source") == "compact",
            start=self._started,
            end=time.time(),
            facts=facts,
        )

    def _locate(self, folder: str) -> tuple[profile.Profile, Binding | None]:
        """Claude Code's `cwd` follows its shell's `cd`, but a session stays with the project that it began in."""
        located = profile.locate(folder, self._env_file)
        began_in = os.environ.get("CLAUDE_PROJECT_DIR") if self._host == "claude" else None
        if began_in and began_in != folder:
            original = profile.locate(began_in, self._env_file)
            if original[1] and not (located[1] and located[1].root == original[1].root):
                return original
        return located

    def _prompt(self, binding: Binding, event: dict[str, object]) -> None:
        assert self.profile is not None
        is_subagent = bool(event.get("agent_id"))
        source = "missed" if activity.is_unbriefed(self.profile, event["session_id"]) and not is_subagent else None
        self._ask(
            binding,
            event,
            "prompt",
            prompt=_ends(str(event.get("prompt") or "")),
            is_subagent=is_subagent,
            source=source,
        )
        if source:
            activity.mark_briefed(self.profile, event["session_id"])

    def _start(self, binding: Binding, event: dict[str, object]) -> None:
        assert self.profile is not None
        opening = [protocol.PROTOCOL] * binding.has_memory + [protocol.FLOW] * binding.has_flow
        self._say("SessionStart", protocol.framed(opening) if opening else "")  # this stands if memory is out of reach
        activity.mark(self.profile, binding, self._host, "SessionStart")
        if binding.has_flow:
            activity.mark(self.profile, binding, self._host, activity.FLOW)
        if binding.has_memory and not event.get("agent_id"):
            activity.mark_unbriefed(self.profile, event["session_id"])
            self._ask(binding, event, "start", source=str(event.get("source")))
            activity.mark_briefed(self.profile, event["session_id"])

    def _stop(self, binding: Binding, event: dict[str, object], body: str | None) -> None:
        assert self.profile is not None
        self._watch(binding, event, {})
        if body is not None:
            self._spool(binding, event, body[: MAX_BYTES + 1])
        elif watch.is_on(self.profile):
            client.wake(self.profile)
        activity.mark(self.profile, binding, self._host, "Stop")

    def _spool(self, binding: Binding, event: dict[str, object], body: str, problem: str | None = None) -> None:
        assert self.profile is not None
        spool.add(self.profile, binding, self._host, event, body, problem)
        self._is_unsaved = False
        activity.mark(self.profile, binding, self._host, activity.CAPTURE)
        client.wake(self.profile)

    def _ask(self, binding: Binding, event: dict[str, object], method: str, **request: object) -> None:
        assert self.profile is not None
        name = str(event["hook_event_name"])
        activity.mark(self.profile, binding, self._host, name)
        session = [
            event["session_id"],
            self._host,
            binding.project,
            binding.businesses,
            event.get("transcript_path"),
            client.place(binding),
        ]
        request |= {"has_flow": binding.has_flow, "deadline": self._deadline - _LAST_MOMENT_SECONDS}
        context, entry_ids = client.call(self.profile, {"method": method, "session": session, **request})
        self._say(name, context)
        self._entry_ids = entry_ids

    def _say(self, event_name: str, context: str) -> None:
        self._context = context
        self.output = (
            {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": context}} if context else None
        )


def run(host: str, env_file: str | None) -> None:
    hook = _Hook(host, env_file)
    _signal.signal(_signal.SIGALRM, hook.give_up)
    _signal.setitimer(_signal.ITIMER_REAL, DEADLINE_SECONDS)
    try:
        hook.run()
    except Exception as error:
        hook.blame(error)
        import logging

        from jth import logs

        logs.start(hook.profile or profile.Profile(profile.default_file()))
        logging.getLogger(__name__).error(
            "The %s hook failed: %s", host, error, exc_info=not isinstance(error, JthError)
        )
    finally:
        hook.finish()


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _PROMPT_EDGE_CHARS else text[:_PROMPT_EDGE_CHARS] + text[-_PROMPT_EDGE_CHARS:]


def _head_of(raw: bytes) -> dict[str, object]:
    """What can be told of an event that is too large to parse: hosts put the short fields first."""
    import re

    fields = re.findall(rb'"(session_id|turn_id|prompt_id|cwd)"\s*:\s*("(?:[^"\\]|\\.)*")', raw[:16_384])
    return {name.decode(): json.loads(value) for name, value in reversed(fields)}
