"""A bounded file of JSON lines that any process can add to in microseconds, and that is taken away in batches."""

import fcntl
import json
import os

from jth import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_BYTES = 4 << 20
_BATCH_SUFFIX = ".batch"


def append(folder: str, record: object) -> None:
    """Never waits and never fails: a lost line must not cost a turn. A full journal takes no more."""
    path = os.path.join(folder, "open")
    try:
        files.private_dir(folder)
        for _ in range(3):
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb", buffering=0) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    status = os.stat(path)
                except (BlockingIOError, FileNotFoundError):
                    continue  # it has just become a batch
                if status.st_ino == os.fstat(file.fileno()).st_ino:
                    if status.st_size < MAX_BYTES:
                        # The line break comes first, so that a torn line cannot spoil the next.
                        file.write(b"\n" + json.dumps(record, separators=(",", ":")).encode())
                    return
    except OSError:
        return


def drain(folder: str, take: "Callable[[str, list[Any], bool], None]") -> None:
    """Hand over each batch: its name, its records and whether it was full. One that `take` fails on comes again."""
    if not os.path.isdir(folder):
        return
    turn = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for name in os.listdir(folder):
            if name.endswith(_BATCH_SUFFIX):
                _hand_over(folder, name, take)
        if os.path.exists(path := os.path.join(folder, "open")):
            name = os.urandom(8).hex() + _BATCH_SUFFIX
            os.rename(path, os.path.join(folder, name))
            _hand_over(folder, name, take)
    finally:
        os.close(turn)


def _hand_over(folder: str, name: str, take: "Callable[[str, list[Any], bool], None]") -> None:
    with open(path := os.path.join(folder, name), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # waits for whoever opened it under its old name
        content = file.read()
    records = []
    for line in content.split(b"\n"):
        try:
            records.append(json.loads(line))
        except ValueError:
            continue
    take(name, records, len(content) >= MAX_BYTES)
    files.remove(path)
