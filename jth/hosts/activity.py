"""When each hook last fired and which briefings it missed, kept as empty files so that it needs no database."""

import os

from jth import files
from jth.bindings import Binding
from jth.profile import Profile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime

CAPTURE = "capture"
FLOW = "flow"


def mark(profile: Profile, binding: Binding, host: str, event: str) -> None:
    _touch(_path(profile, binding, host, event))


def unbriefed_folder(profile: Profile) -> str:
    return profile.path("run", "unbriefed")


def is_unbriefed(profile: Profile, session_id: object) -> bool:
    """Whether a session has had the protocol, but not its memories."""
    return os.path.exists(_unbriefed_path(profile, session_id))


def mark_unbriefed(profile: Profile, session_id: object) -> None:
    _touch(_unbriefed_path(profile, session_id))


def mark_briefed(profile: Profile, session_id: object) -> None:
    files.remove(_unbriefed_path(profile, session_id))


def last(profile: Profile, binding: Binding, host: str, event: str) -> "datetime | None":
    from datetime import UTC, datetime

    path = _path(profile, binding, host, event)
    return datetime.fromtimestamp(os.path.getmtime(path), UTC) if os.path.exists(path) else None


def _path(profile: Profile, binding: Binding, host: str, event: str) -> str:
    return profile.path("logs", "fired", f"{files.digest(binding.root)}.{host}.{event}")


def _unbriefed_path(profile: Profile, session_id: object) -> str:
    return os.path.join(unbriefed_folder(profile), files.digest(session_id))


def _touch(path: str) -> None:
    """A full disk must not keep a hook from its real work."""
    try:
        files.touch(path)
    except OSError:
        return
