"""When each hook last fired, kept as the times of empty files so that it needs no database."""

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
    files.touch(_path(profile, binding, host, event))


def last(profile: Profile, binding: Binding, host: str, event: str) -> "datetime | None":
    from datetime import UTC, datetime

    path = _path(profile, binding, host, event)
    return datetime.fromtimestamp(os.path.getmtime(path), UTC) if os.path.exists(path) else None


def _path(profile: Profile, binding: Binding, host: str, event: str) -> str:
    return profile.path("logs", "fired", f"{files.digest(binding.root)}.{host}.{event}")
