"""Declarations that the database has not accepted yet: one JSON file each, beside a link to its transcript."""

import json
import os
import time

from jth import files
from jth.bindings import Binding
from jth.profile import DESTINATION_VARIABLES, Profile

FORMAT = 1
LINK_SUFFIX = ".transcript"


def add(
    profile: Profile, binding: Binding, host: str, event: dict[str, object], body: str, problem: str | None = None
) -> str:
    """Takes the same time whatever the transcript's size: it is linked, not read. Returns the spool file."""
    stem = os.path.join(files.private_dir(profile.path("spool")), f"{time.time_ns()}-{os.urandom(4).hex()}")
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
    return stem + ".json"


def waiting(profile: Profile) -> list[str]:
    """The spool files, oldest first."""
    folder = profile.path("spool")
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in sorted(names) if name.endswith(".json")]


def time_of(path: str) -> float:
    nanoseconds = os.path.basename(path).partition("-")[0]
    return int(nanoseconds) / 1e9 if nanoseconds.isdigit() else 0.0


def link_of(path: str) -> str:
    return path.removesuffix(".json") + LINK_SUFFIX


def remove(path: str) -> None:
    files.remove(path)
    files.remove(link_of(path))
