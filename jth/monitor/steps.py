"""Finding model requests and tool calls in the new part of a transcript."""

import json
import os
from collections.abc import Iterator
from typing import Any

from jth import jsonl
from jth.hosts.transcripts import field, time_of
from jth.monitor.events import Cursor, Step, Tokens

Record = dict[str, Any]

_CODEX_TOOLS = {
    "CommandExecution": "exec_command",
    "FileChange": "apply_patch",
    "WebSearch": "web_search",
    "ImageView": "view_image",
}


def read(host: str, path: str, cursor: Cursor, turn: str | None, length: int) -> list[Step]:
    """Move the cursor to `length`, and on while the lines are still that turn's: the file may lag its hooks."""
    turn_of, steps_of = (_codex_turn, _codex_steps) if host == "codex" else (_claude_turn, _claude_steps)
    steps: dict[tuple[str, str], Step] = {}
    with open(path, "rb") as file:
        file.seek(cursor.offset if cursor.offset <= os.fstat(file.fileno()).st_size else 0)
        for line in jsonl.lines(file):
            if line is not None and not line.endswith(b"\n"):
                break  # the host is still writing it
            record = _parse(line)
            named = turn_of(record)
            owner = named if isinstance(named, str) else cursor.turn
            if file.tell() > length and (turn is None or owner != turn):
                break
            if owner != cursor.turn:
                cursor.turn, cursor.asked_at, cursor.calls = owner, None, {}
            cursor.offset = file.tell()
            for step in steps_of(record, cursor, at.timestamp()) if (at := time_of(record)) else ():
                # Claude Code repeats a response's usage with each of its blocks. The last is the whole.
                step.start = steps.get((step.kind, step.id), step).start
                steps[step.kind, step.id] = step
    return list(steps.values())


def _parse(line: bytes | None) -> Record:
    try:
        record = json.loads((line or b"").decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _codex_turn(record: Record) -> Any:
    return field(record, "payload", "turn_id")


def _codex_steps(record: Record, cursor: Cursor, at: float) -> Iterator[Step]:
    payload = record.get("payload")
    if record.get("type") in ("turn_context", "token_usage_record"):
        cursor.model = _name(field(payload, "model")) or cursor.model
    if record.get("type") == "token_usage_record":
        names = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
        yield _request(cursor, field(payload, "response_id"), at, _tokens(field(payload, "usage"), names))
    elif record.get("type") == "event_msg" and field(payload, "type") == "item_completed":
        item = field(payload, "item")
        if name := _codex_tool(item):
            start, end = (_count(field(payload, f"{edge}_at_ms")) / 1000 or at for edge in ("started", "completed"))
            failed = item.get("status") in ("failed", "declined") or item.get("exit_code") not in (None, 0)
            yield Step(cursor.turn, str(item.get("id")), "TOOL", name, start, end, failed)
        if name or field(item, "type") == "UserMessage":
            cursor.asked_at = at


def _codex_tool(item: Any) -> str | None:
    match kind := _name(field(item, "type")):
        case "McpToolCall":
            return f"mcp__{_name(item.get('server'))}__{_name(item.get('tool'))}"
        case "DynamicToolCall" | "CollabAgentToolCall":
            return _name(item.get("tool")) or kind
    return _CODEX_TOOLS.get(kind)


def _claude_turn(record: Record) -> Any:
    return None if record.get("isSidechain") else record.get("promptId")


def _claude_steps(record: Record, cursor: Cursor, at: float) -> Iterator[Step]:
    message = record.get("message")
    content = field(message, "content")
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    if record.get("isSidechain"):
        return
    if record.get("type") == "user":
        cursor.asked_at = at
        for block in blocks:
            if call := cursor.calls.pop(call_id := str(block.get("tool_use_id")), None):
                yield Step(cursor.turn, call_id, "TOOL", *call, at, bool(block.get("is_error")))
    # The host writes its own notices as a model's, under this name.
    elif record.get("type") == "assistant" and field(message, "model") != "<synthetic>":
        cursor.model = _name(field(message, "model")) or cursor.model
        for block in blocks:
            if block.get("type") == "tool_use":
                cursor.calls[str(block.get("id"))] = _name(block.get("name")), at
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        if tokens := _tokens(field(message, "usage"), names):  # here, input leaves the cache out
            tokens = tokens._replace(input=tokens.input + tokens.cached + tokens.cache_written)
        yield _request(cursor, field(message, "id"), at, tokens)


def _request(cursor: Cursor, response_id: Any, at: float, tokens: Tokens | None) -> Step:
    start, cursor.asked_at = min(cursor.asked_at or at, at), at
    return Step(cursor.turn, str(response_id or at), "LLM", cursor.model or "", start, at, tokens=tokens)


def _tokens(usage: Any, names: tuple[str, str, str, str]) -> Tokens | None:
    """None where the host recorded none, which is not the same as zero."""
    return None if field(usage, names[0]) is None else Tokens(*(_count(usage.get(name)) for name in names))


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 10**13 else 0


def _name(value: Any) -> str:
    return value if isinstance(value, str) else ""
