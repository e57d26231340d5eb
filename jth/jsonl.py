"""Streaming JSON Lines in bounded memory."""

from collections.abc import Iterator
from typing import IO

MAX_LINE_BYTES = 32 << 20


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
