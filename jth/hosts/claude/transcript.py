"""Reading a Claude Code transcript, where the role `user` also holds tool results, hook feedback and summaries."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from jth.hosts import MCP_SERVER
from jth.hosts.transcripts import field, id_of, records, strings, text_of, time_of, tool_messages
from jth.memo.drafts import Message

LAG_SECONDS = 1.5
# Their results are an agent's words or a skill's, not something that was observed.
_NOT_OBSERVING = ("Task", "Agent", "TaskOutput", "Skill", "Write", "Edit", "NotebookEdit", "TodoWrite", "ExitPlanMode")
# What the person typed after a slash command.
_COMMAND = re.compile(
    r"(?:\s*<command-(?:name|message)>[^<]*</command-\w+>){2}\s*<command-args>(.+)</command-args>", re.DOTALL
)
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)


def locate(session_id: str, recorded_path: str | None) -> str | None:
    if recorded_path and os.path.isfile(recorded_path):
        return recorded_path
    found = _home().glob(f"projects/*/{glob.escape(session_id)}.jsonl") if os.sep not in session_id else iter(())
    return next(map(str, found), None)


def messages(
    file: IO[bytes],
    recorded_path: str | None,
    length: int | None,
    turn_id: str | None,
    *,
    inherits: bool = True,
    start: int = 0,
) -> Iterator[Message]:
    """The conversation up to the end of a turn. The file lags its hooks, so the turn may end past `length`."""
    calls: dict[str, tuple[str, str]] = {}
    has_seen_turn, turn = False, None
    for record in records(file, None, (b'"user"', b'"assistant"', b'"queued_command"'), start):
        if record.get("isSidechain") or record.get("isMeta") or record.get("isCompactSummary"):
            continue
        content, place = field(record, "message", "content"), (str(id_of(record.get("uuid"))), time_of(record))
        turn = id_of(record.get("promptId")) or turn
        blocks = content if isinstance(content, list) else []
        if record.get("type") == "user" and _is_prompt(record):
            is_this_turn = turn_id is not None and record.get("promptId") == turn_id
            if not is_this_turn and (has_seen_turn or (length is not None and file.tell() > length)):
                return
            has_seen_turn = is_this_turn
            yield Message("user", _REMINDER.sub("", text_of(content)), *place)
        elif record.get("type") == "user" and (typed := _COMMAND.match(text_of(content))):
            yield Message("user", typed[1], *place)
        elif record.get("type") == "user":
            for block in blocks:
                if call := calls.pop(str(field(block, "tool_use_id")), None):
                    for message in tool_messages(call[1], _REMINDER.sub("", text_of(block.get("content"))), *place):
                        yield message._replace(role="call") if call[0] in _NOT_OBSERVING else message
        elif record.get("type") == "assistant":
            yield Message("assistant", text_of(content), *place, turn)
            for block in blocks:
                name = str(field(block, "name"))
                if field(block, "type") == "tool_use" and not name.startswith(f"mcp__{MCP_SERVER}__"):
                    calls[str(block.get("id"))] = name, strings(block.get("input"))
        elif _is_queued_prompt(attachment := record.get("attachment")):
            yield Message("user", text_of(field(attachment, "prompt")), *place)


def parent_session(path: str) -> str | None:
    """A fork's transcript holds its whole history, and does not say where that came from."""
    return None


def past_sessions() -> Iterator[tuple[str, str, str]]:
    """The id, folder and path of each transcript. Subagents' lie deeper, and are not reached."""
    for path in _home().glob("projects/*/*.jsonl"):
        with suppress(OSError), path.open("rb") as file:
            folder = next((record["cwd"] for record in records(file, None, (b'"cwd"',)) if "cwd" in record), None)
            if isinstance(folder, str):
                yield path.stem, folder, str(path)


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _is_prompt(record: dict[str, Any]) -> bool:
    origin = field(record, "origin", "kind")
    return origin == "human" or (origin is None and record.get("promptSource") in ("typed", "sdk"))


def _is_queued_prompt(attachment: Any) -> bool:
    """Something typed while the agent was at work."""
    is_prompt = field(attachment, "type") == "queued_command" and attachment.get("commandMode") == "prompt"
    return is_prompt and field(attachment, "origin", "kind") in (None, "human") and not attachment.get("isMeta")
