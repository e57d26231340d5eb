"""Operations that find and read entries."""

from collections.abc import Sequence
from typing import Unpack

from jth.hosts import protocol, tally
from jth.hosts.composer import Composer
from jth.hosts.context import AS_DATA, Page
from jth.memo import cues, lifecycle, lookup, overview, reading, sessions, verification
from jth.memo.access import Access, Selectors
from jth.memory.base import Operations, Time
from jth.records import (
    Entry,
    Injection,
    Listing,
    Results,
    SearchResults,
    Submission,
    Summary,
    Use,
)
from jth.search.selection import Selection, Visibility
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
        selection, access = self._selection(selectors)
        found = lookup.recall(self._store, query, selection, visibility, limit)
        if as_of is None:
            self._show(access, access.actor.session_id, found.results, "found")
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
        selection, access = self._selection(selectors)
        found = lookup.search(self._store, query, selection, visibility, limit, mode, min_similarity)
        if as_of is None:
            self._show(access, access.actor.session_id, found.results, "found")
        return found

    def read(self, id: str, *, level: str = "full", as_of: Time = None, source_session: str | None = None) -> Entry:
        """One entry, with its evidence and history. `source_session` gets a receipt for it."""
        moment = optional_time(as_of, "as_of")
        with self._store.database.snapshot(moment) as connection:
            access = Access(connection, self._caller)
            session = access.source_session(source_session)
            entry = reading.entry(self._store, connection, access.entry(id), level, moment or reading.clock(connection))
        if moment is None:
            self._show(access, session, [entry], "read")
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
        if as_of is None:
            self._show(access, access.actor.session_id, found.results)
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
            muted = sessions.knowledge(connection, session).muted if session else set()
            page = Page(max_chars - len(protocol.framed([AS_DATA])), len, muted)
            composer = Composer(self._store, connection, window, page, access.project, access.place)
            composer.add_cues(cues.Prompt("\n".join([query, *paths])), muted)
            composer.add_standing()
        self._show(access, session, page.entries)
        reasons = {entry.id: composer.reasons[entry.id] for entry in page.entries} if explain else None
        context = protocol.framed(lines) if (lines := composer.lines()) else ""
        if not explain:  # that is a person looking
            tally.add(self._store.settings.profile, access.project, tally.injection(composer.entry_ids, context))
        return Injection(context, page.entries, reasons)

    def review_list(
        self, *, limit: int = 50, offset: int = 0, rejected: bool = True, **selectors: Unpack[Selectors]
    ) -> Listing:
        """The candidates that await review, and after them the entries that were rejected."""
        with self._access() as (connection, access):
            # An item with no valid scope is held in its session's, where the person would not think to look.
            if access.project and not (access.session or access.named(selectors)):
                here = access.default()
                tasks = [*here.sessions, *lifecycle.tasks_awaiting_review(connection, access.project)]
                selectors = {"project": here.projects, "business": here.businesses, "user": True, "session": tasks}
        with self._window(selectors) as (connection, window, _):
            return reading.awaiting_review(self._store, connection, window, limit, offset, rejected=rejected)

    def archives(self, *, limit: int = 50, offset: int = 0, **selectors: Unpack[Selectors]) -> Listing:
        with self._window(selectors) as (connection, window, _):
            return reading.archives(self._store, connection, window, limit, offset)

    def usage(self, id: str | None = None, *, limit: int = 50, **selectors: Unpack[Selectors]) -> Results[Use]:
        """The entries that agents reported as used, most used first."""
        with self._window({"user": True} if id else selectors) as (connection, window, access):
            return overview.usage(connection, window, id and access.entry(id), limit)

    def _selection(self, selectors: Selectors) -> tuple[Selection, Access]:
        with self._access() as (_, access):
            return access.selection(selectors), access

    def _show(self, access: Access, session: str | None, found: Sequence[Summary], counter: str = "") -> None:
        """Mark what is stale here, and give the session its receipts for what is uncut."""
        verification.Marker(access.project, access.place).mark(found)
        if session and counter:
            tally.add(self._store.settings.profile, access.project, tally.entries(counter, [e.id for e in found]))
        if session and found:
            with self._store.database.connection() as connection:
                uncut = [entry for entry in found if not reading.is_cut(entry)]
                sessions.deliver(connection, session, uncut, in_context=self._caller.host is not None)
