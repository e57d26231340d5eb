"""The Python API. It talks to the database itself, and leaves only background embedding to the resident process."""

import logging
import os
from contextlib import suppress

from jth import profile, settings
from jth.errors import AccessError, DatabaseError, InputError, JthError, NotFoundError
from jth.memo.access import Caller
from jth.memo.remember import Statement
from jth.memory import Memory
from jth.memory.base import Backend
from jth.resident import client
from jth.version import __version__

__all__ = [
    "AccessError",
    "DatabaseError",
    "InputError",
    "JthError",
    "Memory",
    "NotFoundError",
    "Statement",
    "__version__",
    "connect",
]

logging.getLogger("jth").addHandler(logging.NullHandler())


def connect(
    env_file: str | os.PathLike[str] | None = None,
    *,
    folder: str | os.PathLike[str] = os.curdir,
    background: bool = True,
) -> Memory:
    """Open the memory that applies in a folder. With `background=False`, vectors wait for `memory.work()`."""
    located, binding = profile.locate(os.fspath(folder), None if env_file is None else os.fspath(env_file))

    def wake_worker() -> None:
        if background:
            with suppress(JthError):  # the job is stored; the next use of jth picks it up
                client.wake(located)

    return Memory(Backend(settings.load(located), wake_worker), Caller(*client.caller(binding)))
