"""What installing into any host is made of: the commands that it runs, and the skills that it reads."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from importlib import resources
from typing import Any, NamedTuple

from jth.hosts.edits import Change, Member
from jth.profile import Profile, config_dir

# They run outside Codex's sandbox, so none of their flags may write a file or choose other settings.
READING_COMMANDS = ("recall", "search", "read")
_HOOK_TIMEOUT_SECONDS = 5
_OUR_HOOK = re.compile(r"(?:^|[ /])jth'? hook (?:codex|claude)\b")


class Target(NamedTuple):
    """A folder to install into, with the person's choices."""

    profile: Profile
    is_worktree: bool
    memory_off: bool
    # True where the person has just asked for that again, over whatever the file says.
    insists: bool
    has_memory: bool
    has_flow: bool

    @property
    def events(self) -> tuple[str, ...]:
        return ("SessionStart", "UserPromptSubmit", "Stop") if self.has_memory else ("SessionStart",)


def executable() -> str:
    """The `jth` of this environment. An upgrade keeps its path, and so a host's trust in it."""
    beside = os.path.join(sysconfig.get_path("scripts"), "jth")
    return (
        beside
        if os.path.exists(beside)
        else os.path.abspath(shutil.which(sys.argv[0]) or shutil.which("jth") or beside)
    )


def pinned_folders(profile: Profile) -> dict[str, str]:
    """Hosts do not pass a terminal's variables on reliably."""
    return {"JTH_DATA_DIR": profile.data_dir, "JTH_CONFIG_DIR": config_dir()}


def mcp_server(profile: Profile) -> dict[str, Any]:
    return {"command": executable(), "args": ["mcp"], "env": pinned_folders(profile)}


def hook_command(profile: Profile, host: str) -> str:
    """`|| true`, because a host takes exit status 2 for a veto."""
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in pinned_folders(profile).items())
    return f"{variables} {shlex.quote(executable())} hook {host} || true"


def hook(profile: Profile, host: str, event: str, matcher: str | None = None, before: str = "") -> Member:
    command = before + hook_command(profile, host)
    group = {"hooks": [{"type": "command", "command": command, "timeout": _HOOK_TIMEOUT_SECONDS}]}
    return Member(("hooks", event), {"matcher": matcher, **group} if matcher else group, _has_our_hook)


def is_our_command(command: Any) -> bool:
    return isinstance(command, str) and bool(_OUR_HOOK.search(command))


def skills(folder: str, target: Target) -> dict[str, Change]:
    names = ["jth-memo"] * target.has_memory + ["jth-flow"] * target.has_flow
    sources = resources.files("jth.hosts").joinpath("skills")
    return {f"{folder}/{name}/SKILL.md": sources.joinpath(f"{name}.md").read_text(encoding="utf-8") for name in names}


def _has_our_hook(group: Any) -> bool:
    handlers = group.get("hooks") if isinstance(group, dict) else None
    return isinstance(handlers, list) and any(
        isinstance(each, dict) and is_our_command(each.get("command")) for each in handlers
    )
