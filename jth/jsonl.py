"""Reading JSON and JSON Lines within jth's limits."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from jth.errors import InputError
from jth.text import storable

MAX_LINE_BYTES = 32 << 20
_MAX_NESTING = 32
_STRING_OR_BRACKET = r'(?s)"(?:[^"\\]++|\\.)*+"?|[\[\]{}]'


def lines(file: IO[bytes], length: int | None = None) -> Iterator[bytes | None]:
    """Each line that starts within the first `length` bytes. None stands for one that is too long."""
    position = 0
    while (length is None or position < length) and (line := file.readline(MAX_LINE_BYTES + 1)):
        position += len(line)
        if len(line) <= MAX_LINE_BYTES:
            yield line
            continue
        while not line.endswith(b"\n") and (line := file.readline(1 << 20)):
            position += len(line)
        yield None


def read_object(file: IO[bytes], name: str) -> dict[str, Any]:
    if not isinstance(value := read_value(file, name), dict):
        raise InputError(f"Cannot read {name}: expected one JSON object.")
    return value


def read_value(file: IO[bytes], name: str) -> Any:
    content = file.read(MAX_LINE_BYTES + 1)
    try:
        if len(content) > MAX_LINE_BYTES:
            raise ValueError("it is larger than 32 MiB")
        value = parse(content.decode("utf-8-sig"), _MAX_NESTING)
    except ValueError as error:
        raise InputError(
            f"Cannot read {name}: {'it is not UTF-8' if isinstance(error, UnicodeError) else error}."
        ) from None
    return value


def parse(text: str, max_nesting: int) -> Any:
    """JSON whose strings can all be stored. The standard parser lets a lone surrogate through to be replaced."""
    depth = 0
    for token in re.finditer(_STRING_OR_BRACKET, text):
        depth += (text[token.start()] in "[{") - (text[token.start()] in "]}")
        if depth > max_nesting:
            raise ValueError(f"it nests deeper than {max_nesting}")
    return with_strings(json.loads(text, strict=False, parse_constant=str), storable)


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each of its strings changed, keys too."""
    if isinstance(value, dict):
        return {change(name): with_strings(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [with_strings(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
