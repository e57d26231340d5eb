"""The flow policy as it applies in a project and its host. Needs no database."""

import os
import tomllib
from typing import Any

from jth import files
from jth.bindings import Binding
from jth.flow import mode, policy
from jth.profile import Profile


def evaluate(
    profile: Profile, folder: str, document: dict[str, Any], asked_mode: str | None, host: policy.Host
) -> dict[str, Any]:
    if host.name == "codex" and host.goal_tools == "unknown" and _codex_setting(folder, "features", "goals") is False:
        host = host._replace(goal_tools="unavailable")
    if (
        host.name == "codex"
        and host.plan_tool == "unknown"
        and _codex_setting(folder, "tools", "update_plan", "enabled") is False
    ):
        host = host._replace(plan_tool="unavailable")
    return policy.evaluate(document, mode.resolve(profile, folder, asked_mode), host)


def describe(profile: Profile, binding: Binding | None, folder: str) -> dict[str, Any]:
    from jth.hosts import NAMES, activity

    hosts = [host for host in NAMES if binding and binding.has_flow and binding.choices.get(host) == "installed"]
    shown = [time for host in NAMES if binding and (time := activity.last(profile, binding, host, activity.FLOW))]
    return {
        "installed": bool(hosts),
        "hosts": hosts,
        "root": folder,
        "memo_scope": binding and {"project_ids": [binding.project], "business_ids": binding.businesses},
        "policy": mode.resolve(profile, folder)._asdict(),
        "last_shown_at": max(shown).isoformat() if shown else None,
    }


def _codex_setting(folder: str, *keys: str) -> Any:
    """The project's value, or else the user's."""
    for home in (os.path.join(folder, ".codex"), os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")):
        try:
            value: Any = tomllib.loads((files.read(os.path.join(home, "config.toml")) or b"").decode("utf-8-sig"))
            for key in keys:
                value = value[key]
            return value
        except (KeyError, TypeError, ValueError):
            continue
    return None
