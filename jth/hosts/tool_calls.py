"""What hooks learn of tool calls: which session an MCP call comes from, and which calls failed."""

import json
import os

from jth import files
from jth.profile import Profile

_TAIL_BYTES = 1 << 20


def failure(event: dict[str, object]) -> tuple[str, str] | None:
    """A failed call's command and error. Codex's event does not say how a call ended, but its rollout does."""
    call, path = event.get("tool_input"), event.get("transcript_path")
    command = str(call.get("command") or "") if isinstance(call, dict) else ""
    error = event.get("error") or event.get("tool_response")
    if "error" not in event and isinstance(path, str) and os.path.isfile(path):
        with open(path, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            call_id = json.dumps(event.get("tool_use_id")).encode()
            if any(call_id in line and b'"exit_code":0' in line.replace(b" ", b"") for line in file):
                return None
    return (command, error) if isinstance(error, str) and error and not event.get("is_interrupt") else None


def note(profile: Profile, event: dict[str, object]) -> None:
    """Claude Code sends an MCP server only the call's id, so its session is left under that."""
    path = _path(profile, event.get("tool_use_id"))
    files.private_dir(os.path.dirname(path))
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({name: event.get(name) for name in ("session_id", "agent_id", "transcript_path")}, file)


def take(profile: Profile, call_id: str) -> dict[str, str | None]:
    path = _path(profile, call_id)
    content = files.read(path)
    files.remove(path)
    noted: dict[str, str | None] = json.loads(content or "{}")
    return noted


def folder(profile: Profile) -> str:
    """A call that was denied leaves its note here."""
    return profile.path("run", "calls")


def _path(profile: Profile, call_id: object) -> str:
    return os.path.join(folder(profile), files.digest(call_id))
