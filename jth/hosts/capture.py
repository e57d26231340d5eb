"""From a spooled or handed-in declaration, by way of its session's transcript, into the store."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import IO, Protocol, cast

import msgspec
from psycopg.errors import ProgramLimitExceeded

from jth import files
from jth.errors import DatabaseError
from jth.hosts import CALL_TURN, NAMES, spool, transcripts, watch
from jth.memo import declare, sessions
from jth.memo.drafts import Message, Place
from jth.memo.evidence import Origin
from jth.memo.sessions import Session
from jth.memo.store import Store
from jth.records import Receipt
from jth.text import storable

_TAIL_BYTES = 1 << 20
# Evidence is nearly always close by, so this much of a transcript's end is tried before the whole.
_END_BYTES = (1 << 18, 1 << 23)

log = logging.getLogger(__name__)


class Reader(Protocol):
    """What each host's `transcript` module provides."""

    # How long after a hook the host may still be writing what came before it.
    LAG_SECONDS: float

    def locate(self, session_id: str, recorded_path: str | None) -> str | None: ...

    def messages(
        self,
        file: IO[bytes],
        recorded_path: str | None,
        length: int | None,
        turn_id: str | None,
        *,
        inherits: bool = True,
        start: int = 0,
    ) -> Iterator[Message]: ...

    def past_sessions(self) -> Iterator[tuple[str, str, str]]: ...

    def parent_session(self, path: str) -> str | None: ...


class _Spooled(msgspec.Struct):
    format: int
    host: str
    session_id: str
    turn_id: str | None
    body: str
    problem: str | None
    project: str
    businesses: tuple[str, ...]
    folder: str
    transcript_path: str | None
    transcript_length: int | None
    settings_file: str
    overrides: dict[str, str]


def reader(host: str) -> Reader:
    return cast(Reader, import_module(f"jth.hosts.{host}.transcript"))


def host_of(session_id: str) -> str | None:
    """The host that has a transcript of this session."""
    return next((host for host in NAMES if reader(host).locate(session_id, None)), None)


def take(
    store: Store,
    session: Session,
    body: str,
    *,
    turn_id: str | None = None,
    length: int | None = None,
    link: str | None = None,
    problem: str | None = None,
    declared_at: float | None = None,
) -> Receipt:
    host = reader(session.host)
    _await_transcript(host, session, body, (declared_at or time.time()) + host.LAG_SECONDS)
    started = time.time()
    with ExitStack() as stack:
        # Opened once and kept open, so that it can be moved or deleted while it is being read.
        # It may also move between being found and being opened, hence the second look.
        file = _opened(stack, link)
        for _ in range(2):
            file = file or _opened(stack, host.locate(session.id, session.transcript_path))

        def transcript(start: int = 0) -> Iterator[Message]:
            assert file is not None
            file.seek(0)
            return host.messages(file, session.transcript_path, length, turn_id, start=start)

        end = length or 0  # without a length, a host's turn may have ended anywhere
        if file and length is None and (turn_id is None or turn_id.startswith(CALL_TURN)):
            end = file.seek(0, os.SEEK_END)
        ends = [partial(transcript, end - size) for size in _END_BYTES if end > size]
        origin = Origin(session.id, session.project, session.businesses, session.place)
        receipt = declare.declare(
            store,
            body,
            [*ends, transcript] if file else [],
            origin,
            host=session.host,
            turn_id=turn_id,
            problem=problem,
        )
    watch.intake(store.settings.profile, session, turn_id, started, receipt)
    return receipt


def _opened(stack: ExitStack, path: str | None) -> IO[bytes] | None:
    try:
        return stack.enter_context(transcripts.opened(path)) if path else None
    except (FileNotFoundError, PermissionError):
        return None


def _await_transcript(host: Reader, session: Session, body: str, deadline: float) -> None:
    """Wait until the declaration itself is in the transcript, since all of its evidence comes before it."""
    words = max(re.findall(r"[\w ]+", body), key=len, default="")
    spellings = {words.encode(errors="replace"), json.dumps(words)[1:-1].encode()}
    while time.time() < deadline < time.time() + 2 * host.LAG_SECONDS:
        with suppress(OSError), open(host.locate(session.id, session.transcript_path) or "", "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            declaring = [line for line in file if b"jth-memory" in line or b"__remember" in line or b"jth memo" in line]
            if any(b'"assistant"' in line and spelling in line for line in declaring for spelling in spellings):
                return
        time.sleep(0.02)


class Drain:
    """Empties the spool. Intake is idempotent, so any number of processes may do this at once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        # Spool files that could not be taken in, with why. They stay, for a later release to take.
        self.stuck: dict[str, str] = {}

    def run(self) -> int:
        """Store each declaration that was spooled for these settings, and return how many."""
        taken = 0
        with self._lock:
            for path in spool.waiting(self._store.settings.profile):
                try:
                    taken += self._take(path)
                    self.stuck.pop(path, None)
                except Exception as error:
                    # A value too large for an index is this file's fault, and must not hold up the others.
                    if isinstance(error, DatabaseError) and not isinstance(error.__cause__, ProgramLimitExceeded):
                        raise
                    if path not in self.stuck:
                        log.exception("Cannot take in %s", path)
                    self.stuck[path] = type(error).__name__
        return taken

    def _take(self, path: str) -> bool:
        content = files.read(path)
        if content is None:
            return False
        spooled = msgspec.convert(json.loads(content), _Spooled)
        if spooled.format != spool.FORMAT:
            raise ValueError(f"format {spooled.format} is newer than this jth")
        if not self._store.settings.accepts(spooled.settings_file, spooled.overrides):
            return False
        session = Session(
            storable(spooled.session_id), spooled.host, spooled.project, spooled.businesses, spooled.transcript_path
        )
        with self._store.database.connection() as connection:
            sessions.note(connection, session._replace(place=Place(spooled.folder)))
            known = sessions.find(connection, [session.id])
        take(
            self._store,
            session._replace(transcript_path=known.transcript_path if known else None, place=Place(spooled.folder)),
            spooled.body,
            turn_id=spooled.turn_id,
            length=spooled.transcript_length,
            link=spool.link_of(path),
            problem=spooled.problem,
            declared_at=spool.time_of(path),
        )
        spool.remove(path)
        return True
