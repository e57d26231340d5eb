"""The files that connect Claude Code to jth."""

from jth.hosts import MCP_SERVER, layout
from jth.hosts.edits import Change, Member, Setting

TITLE = "Claude Code"
# The local file: it holds this machine's paths, and it also applies to a session started in a subfolder.
HOOKS_FILE = ".claude/settings.local.json"
FIRST_INSTALL = "turned Claude Code's task tools on"


def files(target: layout.Target) -> dict[str, Change]:
    allowed = [f"mcp__{MCP_SERVER}", *(f"Bash(jth memo {command} *)" for command in layout.READING_COMMANDS)]
    allowed += ["Bash(jth flow resume)", "Bash(jth inject *)"]
    return {
        HOOKS_FILE: [
            *(layout.hook(target.profile, "claude", event) for event in target.events),
            layout.hook(target.profile, "claude", "PreToolUse", f"mcp__{MCP_SERVER}__.*"),
            *([layout.hook(target.profile, "claude", "PostToolUseFailure")] if target.has_memory else []),
            *(_listed(("permissions", "allow"), rule) for rule in allowed),
            _listed(("enabledMcpjsonServers",), MCP_SERVER),
            Setting(("env", "CLAUDE_CODE_ENABLE_TODO_TOOLS"), "1", suggested=True),
            Setting(("autoMemoryEnabled",), False, suggested=not target.insists, wanted=target.memory_off),
        ],
        ".mcp.json": [Setting(("mcpServers", MCP_SERVER), layout.mcp_server(target.profile))],
        **layout.skills(".claude/skills", target),
    }


def _listed(path: tuple[str, ...], value: str) -> Member:
    return Member(path, value, lambda member: bool(member == value))
