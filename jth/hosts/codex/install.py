"""The files that connect Codex to jth."""

import json

from jth.hosts import MCP_SERVER, layout
from jth.hosts.edits import Change, Setting

TITLE = "Codex"
HOOKS_FILE = ".codex/hooks.json"
FIRST_INSTALL = "turned Codex's update_plan tool on, and let it wait up to 5 s for MCP servers to start"
# Codex has no event for failures alone. The shell looks at the rollout's last line, so a success starts no Python.
UNLESS_IT_SUCCEEDED = (
    """e=$(cat); p=${e:0:2000}; p=${p#*transcript_path\\":\\"}; """
    """tail -n 1 "${p%%\\"*}" 2>/dev/null | grep -q '"exit_code":0[,}]' || printf %s "$e" | """
)


def files(target: layout.Target) -> dict[str, Change]:
    own_memory = (("features", "memories"), ("memories", "use_memories"), ("memories", "generate_memories"))
    changes: dict[str, Change] = {
        ".codex/config.toml": [
            Setting(("mcp_servers", MCP_SERVER), layout.mcp_server(target.profile)),
            # The MCP SDK can take longer to import than the second that Codex waits before a first request.
            Setting(("mcp_optional_startup_grace_ms",), 5000, suggested=True),
            Setting(("tools", "update_plan", "enabled"), True, suggested=True),
            *(Setting(path, False, suggested=not target.insists, wanted=target.memory_off) for path in own_memory),
        ],
        ".codex/rules/jth.rules": (
            "# Written by jth. Its reading commands need its socket, which the sandbox blocks.\n"
            f'prefix_rule(pattern=["jth", "memo", {json.dumps(layout.READING_COMMANDS)}], decision="allow")\n'
            'prefix_rule(pattern=["jth", "flow", "resume"], decision="allow")\n'
            'prefix_rule(pattern=["jth", "inject"], decision="allow")\n'
            "# Without this, any program named jth, at any path, would run outside the sandbox.\n"
            f'host_executable(name="jth", paths=[{json.dumps(layout.executable(), ensure_ascii=False)}])\n'
        ),
        **layout.skills(".agents/skills", target),
    }
    if not target.is_worktree:  # a linked worktree uses its main checkout's hooks, and their trust
        hooks = [layout.hook(target.profile, "codex", event) for event in target.events]
        failures = layout.hook(target.profile, "codex", "PostToolUse", "Bash", UNLESS_IT_SUCCEEDED)
        changes[HOOKS_FILE] = [*hooks, failures] if target.has_memory else [*hooks]
    return changes
