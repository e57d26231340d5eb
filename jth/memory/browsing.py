"""Operations for a person who looks through memory. Each reads one page, however large the store."""

from typing import Unpack

from jth.errors import InputError
from jth.memo import browsing, overview, pairs, reading, story, tidying, trends, verification
from jth.memo.access import Access, Selectors
from jth.memo.browsing import NEWEST, Filter, Page
from jth.memory.base import Operations, Time
from jth.records import Conflict, Job, Proposal, Results, Summary
from jth.search.selection import Visibility
from jth.times import optional_time


class Tidying(Page[Proposal], kw_only=True):
    """`twins` gives, by a near-duplicate's id, the later entry that says the same."""

    twins: dict[str, Summary]


class Browsing(Operations):
    def selectors(self, project: str | None = None) -> Selectors:
        """The selectors for a project with its businesses, its sessions and you; with no project, for everything."""
        with self._access() as (connection, access):
            access.require_person("panel")
            return browsing.selectors(connection, project)

    def browse(
        self,
        *,
        state: str = "live",
        status: str = "trusted",
        as_of: Time = None,
        before: int = NEWEST,
        limit: int = 20,
        **selectors: Unpack[Selectors],
    ) -> Page[Summary]:
        """Entries in one state and of one claim status, newest first."""
        with self._window(selectors, Visibility(as_of=optional_time(as_of, "as_of"))) as (connection, window, access):
            found = browsing.page(self._store, connection, window, Filter(state, status), before, _size(limit))
        if as_of is None:
            verification.Marker(access.project, access.place).mark(found)
        return found

    def story(self, id: str, *, as_of: Time = None, limit: int = 20, offset: int = 0) -> story.Story:
        """An entry's earlier and later versions, its held changes, and a page of its uses."""
        moment = optional_time(as_of, "as_of")
        with self._store.database.snapshot(moment) as connection:
            entry_id = Access(connection, self._caller).entry(id)
            moment = moment or reading.clock(connection)
            return story.of(self._store, connection, entry_id, moment, _size(limit), max(offset, 0))

    def browse_conflicts(
        self, *, suspected: bool = False, before: int = NEWEST, limit: int = 10, **selectors: Unpack[Selectors]
    ) -> Page[Conflict]:
        """A page of the declared conflicts, or of the suspected ones."""
        with self._window(selectors) as (connection, window, _):
            if suspected:
                found = pairs.suspected(connection, window, before, _size(limit), disagreeing=True)
            else:
                found = pairs.declared(connection, window, before, _size(limit))
            conflicts = overview.with_entries(self._store, connection, found.results, window.moment)
        return Page(results=conflicts, older=found.older)

    def browse_tidy(self, *, before: int = NEWEST, limit: int = 20, **selectors: Unpack[Selectors]) -> Tidying:
        """What `tidy` would propose on the last outcomes of checks. The pages are those of the near-duplicates."""
        with self._window(selectors) as (connection, window, access):
            repeats = pairs.suspected(connection, window, before, _size(limit), disagreeing=False)
            folder = access.place.folder if access.place else None
            found = tidying.proposals(connection, window, access.selection(selectors).projects, folder, repeats.results)
            sides = overview.with_entries(self._store, connection, repeats.results, window.moment)
        twins = {pair.ids[0]: pair.entries[1] for pair in sides}
        return Tidying(results=found.results, older=repeats.older, twins=twins)

    def trends(self, *, days: int = 30, **selectors: Unpack[Selectors]) -> trends.Trends:
        """How much was learned, used and corrected on each local day, and how much waits for a person."""
        with self._window(selectors) as (connection, window, _):
            return trends.of(self._store, connection, window, _size(days))

    def unfinished_jobs(self, *, limit: int = 20, offset: int = 0) -> Results[Job]:
        with self._access() as (connection, _):
            return Results(results=trends.unfinished_jobs(connection, _size(limit), max(offset, 0)))


def _size(number: int) -> int:
    if not 1 <= number <= 1_000:
        raise InputError("A page holds between 1 and 1,000 rows.")
    return number
