"""The policy's mode, and where it comes from."""

import json
import os
from typing import Any, NamedTuple

from jth import files, jsonl
from jth.errors import InputError
from jth.profile import Profile

MODES = ("adaptive", "strict")
VARIABLE = "JTH_WORKFLOW_POLICY_MODE"


class Mode(NamedTuple):
    mode: str
    source: str
    path: str | None = None


def paths(profile: Profile, folder: str) -> dict[str, str]:
    user = os.path.join(os.path.dirname(profile.settings_file), "workflow.json")
    return {"project": os.path.join(folder, ".jth", "workflow.json"), "user": user}


def resolve(profile: Profile, folder: str, asked: str | None = None) -> Mode:
    if mode := _checked(asked, "--mode"):
        return Mode(mode, "option")
    if mode := _checked(os.environ.get(VARIABLE) or profile.saved(VARIABLE), VARIABLE):
        return Mode(mode, "environment")
    for source, path in paths(profile, folder).items():
        if mode := _checked(_read(path).get("mode"), path):
            return Mode(mode, source, path)
    return Mode("adaptive", "default")


def configure(profile: Profile, folder: str, scope: str, mode: str) -> None:
    path = paths(profile, folder)[scope]
    content = {name: value for name, value in _read(path).items() if name != "mode"}
    if mode != "inherit":
        content["mode"] = mode
    if scope == "project" and os.path.realpath(path) != os.path.join(os.path.realpath(folder), ".jth", "workflow.json"):
        raise InputError(f"{path} is a link, and may have come with the repository. jth will not write through it.")
    if not content:
        files.remove(path)
        return
    os.makedirs(os.path.dirname(path), 0o755 if scope == "project" else 0o700, exist_ok=True)
    files.write_durably(path, json.dumps(content, indent=2).encode() + b"\n", 0o644 if scope == "project" else 0o600)


def _read(path: str) -> dict[str, Any]:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return {}
    with open(path, "rb") as file:
        return jsonl.read_object(file, path)


def _checked(mode: object, where: str) -> str | None:
    name = str(mode or "inherit").strip().lower()
    if name not in (*MODES, "inherit"):
        raise InputError(f"{where}: the mode must be adaptive, strict or inherit, not {name[:40]!r}.")
    return name if name in MODES else None
