"""Which session an MCP call comes from. Claude Code sends only the call's id, so a hook leaves a note under it."""

import json
import os
import time

from jth import files
from jth.profile import Profile

_KEPT_SECONDS = 3600


def note(profile: Profile, event: dict[str, object]) -> None:
    path = _path(profile, event.get("tool_use_id"))
    files.private_dir(os.path.dirname(path))
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({name: event.get(name) for name in ("session_id", "agent_id", "transcript_path")}, file)


def take(profile: Profile, call_id: str) -> dict[str, str | None]:
    path = _path(profile, call_id)
    content = files.read(path)
    if not content:
        return {}
    for other in os.scandir(os.path.dirname(path)):  # a call that was denied leaves its note behind
        try:
            if other.path == path or time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                os.unlink(other)
        except FileNotFoundError:
            continue
    noted: dict[str, str | None] = json.loads(content)
    return noted


def _path(profile: Profile, call_id: object) -> str:
    return profile.path("run", "calls", files.digest(call_id))
