"""What reading any host's transcript has in common."""

import json
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO, Any, cast

from jth import jsonl
from jth.errors import InputError
from jth.memo.drafts import Message
from jth.text import storable
from jth.times import parse_time

_RUNS_JTH = re.compile(
    r"""(?<![\w.-])jth["']?\s+(?:--?[\w-]+(?:[= ]\S+)?\s+){0,3}(?:memo|inject|flow|hook|report|doctor)\b"""
)
_INSTRUCTION_FILE = re.compile(r"\b(?:(?:AGENTS|CLAUDE|SKILL)(?:\.override|\.local)?\.md|\.?cursorrules)\b")

log = logging.getLogger(__name__)


@contextmanager
def opened(path: str, *, for_one_pass: bool = False) -> Iterator[IO[bytes]]:
    """Codex compresses old rollouts. To be read more than once, one is unpacked into a nameless file."""
    with open(path, "rb") as file:
        if not path.endswith(".zst"):
            yield file
            return
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        try:
            with zstd.open(file) as stream:
                if for_one_pass:
                    yield cast(IO[bytes], stream)
                    return
                with tempfile.TemporaryFile() as unpacked:
                    with suppress(EOFError):  # one that is cut short is read as far as it goes
                        shutil.copyfileobj(stream, unpacked)
                    unpacked.seek(0)
                    yield unpacked
        except (zstd.ZstdError, EOFError) as error:
            raise InputError(f"Cannot unpack {path}: {error}.") from None


def records(file: IO[bytes], length: int | None, marks: tuple[bytes, ...], start: int = 0) -> Iterator[dict[str, Any]]:
    """The JSON objects on the lines that begin between `start` and `length`, and hold one of the marks.

    A line that cannot be read is passed over.
    """
    if start:
        file.seek(start - 1)
        next(jsonl.lines(file), None)
        length = None if length is None else length - file.tell()
    for line in jsonl.lines(file, length):
        if line is None:
            log.warning("Skipped a line over 32 MiB in %s", getattr(file, "name", "a transcript"))
        elif any(mark in line for mark in marks):
            try:
                record = json.loads(line.decode("utf-8-sig", "replace"))
            except (ValueError, RecursionError):
                continue
            if isinstance(record, dict):
                yield record


def field(value: Any, *names: str) -> Any:
    """A nested value, or None where the shape is not as expected."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def id_of(value: Any) -> str | None:
    return storable(value) if isinstance(value, str) else None


def text_of(content: Any) -> str:
    """The text of a string, or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(text for block in content if isinstance(text := field(block, "text"), str))
    return content if isinstance(content, str) else ""


def strings(value: Any) -> str:
    """Every string in a JSON value, keys included, one to a line."""
    found, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, dict | list):
            pending += reversed([*item, *item.values()] if isinstance(item, dict) else item)
    return "\n".join(found)


def time_of(record: dict[str, Any]) -> datetime | None:
    try:
        return parse_time(str(record.get("timestamp")), "timestamp")
    except InputError:
        return None


def tool_messages(call: str, result: str, message_id: str | None, at: datetime | None) -> Iterator[Message]:
    """A tool's input and result, without what jth itself returned or an instruction file says."""
    if _RUNS_JTH.search(call):
        return
    yield Message("call", call, message_id, at)
    # A search through many files names each before its line. The plain tests spare most results the pattern.
    if (".md" in result or "cursorrules" in result) and _INSTRUCTION_FILE.search(result):
        yield Message("call", result, message_id, at)
        result = "\n".join(
            line for line in result.split("\n") if not _INSTRUCTION_FILE.search(line[:300].partition(":")[0])
        )
    yield Message("call" if _INSTRUCTION_FILE.search(call) else "tool", result, message_id, at)
