"""The export's file format: JSON Lines in which each line's hash covers all the lines before it."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from jth import jsonl
from jth.errors import InputError

VERSION = 1
HEADER, END = "jth-export", "end"
_GZIP_MAGIC = b"\x1f\x8b"


class _Line(msgspec.Struct):
    type: str
    data: msgspec.Raw
    hash: str


class Writer:
    def __init__(self, file: IO[bytes], **header: Any) -> None:
        self._file = file
        self._hash = ""
        self.counts: dict[str, int] = {}
        self._write(HEADER, msgspec.json.encode({"version": VERSION, **header}))

    def add(self, kind: str, data: bytes) -> None:
        self.counts[kind] = self.counts.get(kind, 0) + 1
        self._write(kind, data)

    def finish(self) -> None:
        self._write(END, msgspec.json.encode(self.counts))

    def _write(self, kind: str, data: bytes) -> None:
        self._hash = _chained(self._hash, kind, data)
        self._file.write(msgspec.json.encode(_Line(kind, msgspec.Raw(data), self._hash)) + b"\n")


def read(path: str) -> Iterator[tuple[str, bytes]]:
    """Each line's type and data, the header first. Raises at the first sign of damage, or at a missing end."""
    previous, kind, number = "", "", 0
    try:
        with open(path, "rb") as raw:
            file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            for content in jsonl.lines(file):
                number += 1
                if content is not None and not content.strip():
                    continue
                line = msgspec.json.decode((content or b"").removeprefix(b"\xef\xbb\xbf"), type=_Line)
                if line.hash != _chained(previous, line.type, bytes(line.data)) or kind == END:
                    raise ValueError("it has been altered, or a line before it is missing")
                if not previous and (line.type != HEADER or msgspec.json.decode(line.data)["version"] != VERSION):
                    raise InputError(f"{path} is in a newer format than this jth knows. Upgrade jth.")
                previous, kind = line.hash, line.type
                yield kind, bytes(line.data)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        advice = " `jth memo remember --file` reads other JSON Lines." if not previous else ""
        raise InputError(
            f"{path}, line {max(number, 1)}: not a sound jth export ({error}). Nothing was imported.{advice}"
        ) from None
    if kind != END:
        raise InputError(f"{path} is cut short after line {number}. Nothing was imported.")


def _chained(previous: str, kind: str, data: bytes) -> str:
    return hashlib.sha256(f"{previous}\n{kind}\n".encode() + data).hexdigest()[:32]
