"""Operations that find and read entries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Unpack

import msgspec

from jth.db.connection import Connection
from jth.hosts import briefing
from jth.memo import lookup, overview, reading, sessions
from jth.memo.access import Access, Selectors
from jth.memory.base import Operations, Time
from jth.records import (
    Conflicts,
    Entry,
    Injection,
    Listing,
    Results,
    SearchResults,
    Submission,
    Summary,
    Use,
)
from jth.search.selection import Selection, Visibility, Window, resolve
from jth.times import optional_time


class Finding(Operations):
    def recall(
        self,
        query: str,
        *,
        limit: int = 3,
        history: bool = False,
        candidates: bool = False,
        archived: bool = False,
        as_of: Time = None,
        **selectors: Unpack[Selectors],
    ) -> SearchResults:
        """Find entries by keyword. Needs no embedder."""
        visibility = Visibility(history, candidates, archived, optional_time(as_of, "as_of"))
        selection, session = self._selection(selectors)
        found = lookup.recall(self._store, query, selection, visibility, limit)
        self._deliver_uncut(session, found, as_of)
        return found

    def search(
        self,
        query: str,
        *,
        limit: int = 3,
        mode: str = "hybrid",
        min_similarity: float | None = None,
        history: bool = False,
        candidates: bool = False,
        archived: bool = False,
        as_of: Time = None,
        **selectors: Unpack[Selectors],
    ) -> SearchResults:
        """Find entries by keyword and by meaning; by keyword alone, with a warning, if the embedder is out."""
        visibility = Visibility(history, candidates, archived, optional_time(as_of, "as_of"))
        selection, session = self._selection(selectors)
        found = lookup.search(self._store, query, selection, visibility, limit, mode, min_similarity)
        self._deliver_uncut(session, found, as_of)
        return found

    def read(self, id: str, *, level: str = "full", as_of: Time = None, source_session: str | None = None) -> Entry:
        """One entry, with its evidence and history. `source_session` gets a receipt for it."""
        moment = optional_time(as_of, "as_of")
        with self._store.database.snapshot(moment) as connection:
            access = Access(connection, self._caller)
            session = access.source_session(source_session)
            entry = reading.entry(self._store, connection, access.entry(id), level, moment or reading.clock(connection))
        if moment is None:
            self._deliver(session, [entry])
        return entry

    def read_submission(self, id: str) -> Submission:
        with self._store.database.snapshot() as connection:
            return reading.submission(self._store, connection, Access(connection, self._caller).submission(id))

    def list(
        self,
        *,
        limit: int = 50,
        offset: int = 0,
        history: bool = False,
        candidates: bool = False,
        archived: bool = False,
        as_of: Time = None,
        **selectors: Unpack[Selectors],
    ) -> Listing:
        """Entries, newest first."""
        visibility = Visibility(history, candidates, archived, optional_time(as_of, "as_of"))
        with self._window(selectors, visibility) as (connection, window, access):
            found = reading.newest(self._store, connection, window, limit, offset)
        self._deliver_uncut(access.actor.session_id, found, as_of)
        return found

    def inject(
        self,
        query: str = "",
        *,
        max_chars: int = 4_000,
        paths: Sequence[str] = (),
        explain: bool = False,
        **selectors: Unpack[Selectors],
    ) -> Injection:
        """What the hooks would show an agent about to work on this."""
        if self._store.embedder and query:
            self._store.embedder.warm()
        with self._window(selectors) as (connection, window, access):
            session = access.actor.session_id
            muted = sessions.withheld(connection, session)[1] if session else set()
            found = briefing.without_hooks(
                self._store, connection, window, "\n".join([query, *paths]), max_chars, muted
            )
        self._deliver(session, found.results)
        return found if explain else msgspec.structs.replace(found, explain=None)

    def conflicts(self, **selectors: Unpack[Selectors]) -> Conflicts:
        with self._window(selectors) as (connection, window, _):
            return overview.conflicts(self._store, connection, window)

    def review_list(
        self, *, limit: int = 50, offset: int = 0, rejected: bool = True, **selectors: Unpack[Selectors]
    ) -> Listing:
        """The candidates that await review, and after them the entries that were rejected."""
        with self._window(selectors) as (connection, window, _):
            return reading.awaiting_review(self._store, connection, window, limit, offset, rejected=rejected)

    def archives(self, *, limit: int = 50, offset: int = 0, **selectors: Unpack[Selectors]) -> Listing:
        with self._window(selectors) as (connection, window, _):
            return reading.archives(self._store, connection, window, limit, offset)

    def usage(self, id: str | None = None, *, limit: int = 50, **selectors: Unpack[Selectors]) -> Results[Use]:
        """The entries that agents reported as used, most used first."""
        with self._window({"user": True} if id else selectors) as (connection, window, access):
            return overview.usage(connection, window, id and access.entry(id), limit)

    @contextmanager
    def _window(
        self, selectors: Selectors, visibility: Visibility | None = None
    ) -> Iterator[tuple[Connection, Window, Access]]:
        visibility = visibility or Visibility()
        with self._store.database.snapshot(visibility.as_of) as connection:
            access = Access(connection, self._caller)
            yield connection, resolve(connection, access.selection(selectors), visibility), access

    def _selection(self, selectors: Selectors) -> tuple[Selection, str | None]:
        with self._access() as (_, access):
            return access.selection(selectors), access.actor.session_id

    def _deliver_uncut(self, session: str | None, found: Iterable[Summary], as_of: Time) -> None:
        if session and as_of is None:
            self._deliver(session, [entry for entry in found if not reading.is_cut(entry)])

    def _deliver(self, session: str | None, entries: Sequence[Summary]) -> None:
        if session and entries:
            with self._store.database.connection() as connection:
                sessions.deliver(connection, session, entries)
