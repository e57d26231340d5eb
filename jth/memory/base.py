"""What every operation starts from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from jth.db.connection import Connection
from jth.hosts import capture, tally
from jth.memo.access import Access, Caller, Selectors
from jth.memo.store import Store
from jth.memo.worker import Worker
from jth.search.selection import Visibility, Window, resolve
from jth.settings import Settings

Time = str | datetime | None
Result = TypeVar("Result")


class Backend:
    """What all callers under one set of settings share."""

    def __init__(self, settings: Settings, wake_worker: Callable[[], None]) -> None:
        self.store = Store(settings, lambda tokens: tally.embedding(settings.profile, tokens))
        self.drain = capture.Drain(self.store)
        self.worker = Worker(self.store)
        self.wake_worker = wake_worker


class Operations:
    def __init__(self, backend: Backend, caller: Caller) -> None:
        self._backend = backend
        self._store = backend.store
        self._caller = caller

    def require_person(self, command: str) -> None:
        """Refuse an agent's shell. Needs the database only if the environment names a session."""
        if self._caller.sessions:
            with self._access() as (_, access):
                access.require_person(command)

    @contextmanager
    def _access(self) -> Iterator[tuple[Connection, Access]]:
        with self._store.database.connection() as connection:
            yield connection, Access(connection, self._caller)

    @contextmanager
    def _window(
        self, selectors: Selectors, visibility: Visibility | None = None
    ) -> Iterator[tuple[Connection, Window, Access]]:
        visibility = visibility or Visibility()
        with self._store.database.snapshot(visibility.as_of) as connection:
            access = Access(connection, self._caller)
            yield connection, resolve(connection, access.selection(selectors), visibility), access

    def _queued(self, result: Result) -> Result:
        """Pass a result on, having told the worker that there may be a job."""
        if self._store.embedder:
            self._backend.wake_worker()
        return result
