"""Reading a Codex rollout.

Only `item_completed` events are read. The `response_item` lines repeat them, and also file instruction
files, skill bodies and hook feedback under the role `user`.
"""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from jth.errors import InputError
from jth.hosts import MCP_SERVER
from jth.hosts.transcripts import field, id_of, opened, records, strings, text_of, time_of, tool_messages
from jth.memo.drafts import Message

LAG_SECONDS = 0.0
_MAX_FORKS = 20


def locate(session_id: str, recorded_path: str | None) -> str | None:
    """A session's rollout, also after `codex archive` has moved it."""
    if recorded_path and os.path.isfile(recorded_path):
        return recorded_path
    return _search(session_id, recorded_path)


def messages(
    file: IO[bytes],
    recorded_path: str | None,
    length: int | None,
    turn_id: str | None,
    *,
    inherits: bool = True,
    start: int = 0,
    forks: int = 0,
) -> Iterator[Message]:
    """The conversation up to the end of a turn, starting with what a fork inherited."""
    is_subagent = start > 0 and field(_meta_in(file), "thread_source") == "subagent"
    has_seen_turn = False
    for record in records(file, length, (b'"item_completed"', b'"session_meta"'), start):
        payload = record.get("payload")
        if record.get("type") == "session_meta":
            is_subagent = field(payload, "thread_source") == "subagent"
            if inherits and forks < _MAX_FORKS:
                yield from _inherited(field(payload, "history_base"), recorded_path, forks + 1)
        elif record.get("type") == "event_msg" and field(payload, "type") == "item_completed":
            if has_seen_turn and field(payload, "turn_id") != turn_id:
                return
            has_seen_turn = turn_id is not None and field(payload, "turn_id") == turn_id
            for message in _item_messages(field(payload, "item"), record):
                if not (is_subagent and message.role == "user"):  # that is the parent agent speaking
                    yield message._replace(turn_id=id_of(field(payload, "turn_id")))


def parent_session(path: str) -> str | None:
    """The session that this one was forked from."""
    parent = field(_meta(path), "history_base", "thread_id")
    return parent if isinstance(parent, str) else None


def past_sessions() -> Iterator[tuple[str, str, str]]:
    """The id, folder and path of each rollout but subagents'."""
    for path in (
        str(path)
        for folder in ("sessions", "archived_sessions")
        for path in _home().glob(f"{folder}/**/rollout-*.jsonl*")
    ):
        with suppress(OSError, InputError):
            meta = _meta(path)
            if (
                isinstance(field(meta, "id"), str)
                and isinstance(meta.get("cwd"), str)
                and meta.get("thread_source") != "subagent"
            ):
                yield meta["id"], meta["cwd"], path


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def _meta(path: str) -> Any:
    with opened(path, for_one_pass=True) as file:
        return _meta_in(file)


def _meta_in(file: IO[bytes]) -> Any:
    return field(next(records(file, 1, (b'"session_meta"',)), None), "payload")


def _inherited(base: Any, recorded_path: str | None, forks: int) -> Iterator[Message]:
    parent, length = field(base, "thread_id"), field(base, "end_byte_offset")
    if isinstance(parent, str) and isinstance(length, int) and (path := _search(parent, recorded_path)):
        with opened(path) as file:
            yield from messages(file, path, length, None, forks=forks)


def _search(session_id: str, near: str | None) -> str | None:
    homes = [folder.parent for folder in Path(near or "").parents if folder.name in ("sessions", "archived_sessions")]
    homes.append(_home())
    name = f"rollout-*-{glob.escape(session_id)}.jsonl*"
    patterns = [f"archived_sessions/{name}", f"sessions/*/*/*/{name}"] if os.sep not in session_id else []
    if near:
        patterns.append(f"archived_sessions/{glob.escape(os.path.basename(near))}")
    return next((str(path) for home in homes for pattern in patterns for path in home.glob(pattern)), None)


def _item_messages(item: Any, record: dict[str, Any]) -> Iterator[Message]:
    message_id, at = str(id_of(field(item, "id"))), time_of(record)
    match field(item, "type"):
        case "UserMessage":
            yield Message("user", text_of(item.get("content")), message_id, at)
        case "AgentMessage":
            yield Message("assistant", text_of(item.get("content")), message_id, at)
        case "Plan":
            yield Message("assistant", text_of(item.get("text")), message_id, at)
        case "CommandExecution":
            command = item.get("command")
            call = " ".join(map(str, command)) if isinstance(command, list) else text_of(command)
            yield from tool_messages(call, text_of(item.get("aggregated_output")), message_id, at)
        case "McpToolCall" if item.get("server") != MCP_SERVER:
            result = text_of(field(item, "result", "content")) or text_of(field(item, "error", "message"))
            yield from tool_messages(strings(item.get("arguments")), result, message_id, at)
        case "DynamicToolCall":
            yield from tool_messages(strings(item.get("arguments")), text_of(item.get("content_items")), message_id, at)
        case "WebSearch":
            yield from tool_messages(strings(item.get("action")), strings(item.get("results")), message_id, at)
        case "FileChange" | "ImageView":
            yield Message("call", strings([item.get("changes"), item.get("path")]), message_id, at)
