"""Spans that the collector has not accepted yet: files named by their time and size, the oldest dropped first."""

import time
from collections.abc import Generator
from pathlib import Path

import msgspec
from filelock import FileLock

from jth import files
from jth.monitor.events import Span
from jth.profile import Profile

MAX_SPANS = 20_000
_BATCH_SPANS = 500


class Outbox:
    def __init__(self, profile: Profile) -> None:
        self._folder = Path(profile.path("monitor", "outbox"))
        self._dropped = self._folder / "dropped"

    def add(self, spans: list[Span]) -> None:
        """One process at a time: the events' journal sees to that."""
        files.private_dir(str(self._folder))
        for start in range(0, len(spans), _BATCH_SPANS):
            batch = spans[start : start + _BATCH_SPANS]
            files.write_durably(str(self._folder / f"{time.time_ns()}-{len(batch)}.json"), msgspec.json.encode(batch))
        excess, dropped = self.waiting() - MAX_SPANS, 0
        for path in self._files():
            if dropped >= excess:
                break
            dropped += _size(path)
            path.unlink(missing_ok=True)
        if dropped:
            files.write_durably(str(self._dropped), str(self.dropped() + dropped).encode())

    def batches(self) -> Generator[list[Span], None, None]:
        """Oldest first. A batch is removed only when the next is asked for, so one that fails stays."""
        with FileLock(Path(files.private_dir(str(self._folder)), "lock"), mode=0o600):
            pending = self._files()[::-1]
            while pending:
                paths, spans = [], list[Span]()
                while pending and len(spans) < _BATCH_SPANS:
                    paths.append(pending.pop())
                    spans += _spans(paths[-1])
                if spans:
                    yield spans
                for path in paths:
                    path.unlink(missing_ok=True)

    def waiting(self) -> int:
        return sum(map(_size, self._files()))

    def dropped(self) -> int:
        content = files.read(str(self._dropped)) or b""
        return int(content) if content.isdigit() else 0

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("*-*[0-9].json"))


def _size(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])


def _spans(path: Path) -> list[Span]:
    """A damaged file must not hold up those behind it."""
    try:
        return msgspec.json.decode(files.read(str(path)) or b"[]", type=list[Span])
    except msgspec.DecodeError:
        return []
