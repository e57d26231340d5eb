"""Declarations that the database has not accepted yet: one JSON file each, beside a link to its transcript."""

import json
import os
import time

from jth import files
from jth.bindings import Binding
from jth.errors import JthError
from jth.profile import DESTINATION_VARIABLES, Profile

FORMAT = 1
LINK_SUFFIX = ".transcript"
# Months of work without a database. Past it a hook refuses, since nothing that waits may be dropped.
MAX_WAITING = 10_000


def folder(profile: Profile) -> str:
    return profile.path("spool")


def add(
    profile: Profile, binding: Binding, host: str, event: dict[str, object], body: str, problem: str | None = None
) -> str:
    """Takes the same time whatever the transcript's size: it is linked, not read. Returns the spool file."""
    if len(_names(profile)) >= MAX_WAITING:
        raise JthError(f"{MAX_WAITING:,} declarations are waiting for the database already. See `jth doctor`.")
    stem = os.path.join(folder(profile), f"{time.time_ns()}-{os.urandom(4).hex()}")
    try:
        files.private_dir(folder(profile))
        _write(stem, profile, binding, host, event, body, problem)
    except OSError as error:
        if os.path.exists(stem + LINK_SUFFIX) and not os.path.exists(stem + ".json"):
            files.remove(stem + LINK_SUFFIX)
        raise JthError(f"Cannot write in {folder(profile)}: {error.strerror}.") from None
    return stem + ".json"


def _write(
    stem: str, profile: Profile, binding: Binding, host: str, event: dict[str, object], body: str, problem: str | None
) -> None:
    path, length = event.get("transcript_path"), None
    if isinstance(path, str) and os.path.isfile(path):
        try:
            length = os.path.getsize(path)
            os.link(os.path.realpath(path), stem + LINK_SUFFIX)
        except OSError:
            pass  # on another file system, say; intake then finds the transcript by its session
    record = {
        "format": FORMAT,
        "host": host,
        "session_id": event["session_id"],
        "turn_id": event.get("turn_id") or event.get("prompt_id"),
        "body": body,
        "problem": problem,
        "project": binding.project,
        "businesses": binding.businesses,
        "folder": binding.folder,
        "transcript_path": path,
        "transcript_length": length,
        "settings_file": profile.settings_file,
        "overrides": {
            name: files.digest(value) for name, value in profile.overrides.items() if name in DESTINATION_VARIABLES
        },
    }
    files.write_durably(stem + ".json", json.dumps(record).encode())


def waiting(profile: Profile) -> list[str]:
    """The spool files, oldest first."""
    return [os.path.join(folder(profile), name) for name in sorted(_names(profile))]


def _names(profile: Profile) -> list[str]:
    names = os.listdir(folder(profile)) if os.path.isdir(folder(profile)) else []
    return [name for name in names if name.endswith(".json")]


def time_of(path: str) -> float:
    nanoseconds = os.path.basename(path).partition("-")[0]
    return int(nanoseconds) / 1e9 if nanoseconds.isdigit() else 0.0


def link_of(path: str) -> str:
    return path.removesuffix(".json") + LINK_SUFFIX


def remove(path: str) -> None:
    files.remove(path)
    files.remove(link_of(path))
