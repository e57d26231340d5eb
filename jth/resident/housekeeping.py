"""Clearing away what killed processes and ended sessions leave behind."""

import os
import time
from contextlib import suppress
from pathlib import Path

from jth import logs
from jth.hosts import activity, spool, tool_calls
from jth.profile import Profile
from jth.resident import control

_HOUR = 3600
_MONTH = 30 * 24 * _HOUR


def sweep(profile: Profile) -> None:
    for path in Path(spool.folder(profile)).glob("*-*.*"):
        # A link has its transcript's times, so its age is read from its name.
        is_old = time.time() - spool.time_of(str(path)) > _HOUR
        if is_old and path.suffix in (".tmp", spool.LINK_SUFFIX) and not path.with_suffix(".json").exists():
            path.unlink(missing_ok=True)
    _remove_older(tool_calls.folder(profile), _HOUR)
    _remove_older(activity.unbriefed_folder(profile), _MONTH)
    control.remove_dead_sockets(profile)
    for name in ("postgres.log", "phoenix.log"):
        logs.rotate_in_place(profile.path("logs", name))


def _remove_older(folder: str, seconds: float) -> None:
    for path in Path(folder).glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - os.path.getmtime(path) > seconds:
                path.unlink()
