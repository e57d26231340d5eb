"""Leaving events for `jth monitor`, while it is on. They hold ids, times and counts, and never any text."""

import os
import time

from jth.hosts import journal
from jth.profile import Profile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jth.memo.sessions import Session
    from jth.records import Receipt


def switch_file(profile: Profile) -> str:
    """Stands while the monitor is on, and says where traces go."""
    return profile.path("monitor", "destination.json")


def folder(profile: Profile) -> str:
    """Shared by all settings files of a data folder, like the monitor itself."""
    return profile.path("monitor", "events")


def is_on(profile: Profile) -> bool:
    return os.path.exists(switch_file(profile))


def note(profile: Profile, **event: object) -> None:
    """The fields are those of `jth.monitor.events.Event`."""
    if is_on(profile):
        path = event.get("transcript")
        try:
            length = os.path.getsize(path) if isinstance(path, str) else 0
        except (OSError, ValueError):
            length = 0
        journal.append(folder(profile), event | {"length": length})


def intake(profile: Profile, session: "Session", turn: str | None, start: float, receipt: "Receipt") -> None:
    held = sum(entry.claim_status == "candidate" for entry in receipt.entries)
    note(
        profile,
        name="intake",
        id=receipt.submission_id,
        host=session.host,
        project=session.project,
        session=session.id,
        turn=turn,
        start=start,
        end=time.time(),
        facts={"declared": len(receipt.entries), "held": held, "used": len(receipt.used)},
    )
