"""Operations that keep memory true: checks, conflicts, tidying and the digest."""

from datetime import UTC, datetime, timedelta, timezone
from typing import Unpack

from jth.memo import overview, suspects, tidying, verification
from jth.memo.access import Selectors
from jth.memory.base import Operations, Time
from jth.records import Conflicts, Digest, Proposal, Results, Verdicts
from jth.search.selection import Visibility, resolve
from jth.times import optional_time


class Checking(Operations):
    def verify(self, id: str | None = None, **selectors: Unpack[Selectors]) -> Verdicts:
        """Run one entry's checks in this checkout, or those of every live entry."""
        with self._access() as (connection, access):
            window = resolve(connection, access.selection(selectors), Visibility())
            return verification.verify(connection, window, *access.workplace(), id and access.entry(id))

    def conflicts(self, **selectors: Unpack[Selectors]) -> Conflicts:
        with self._window(selectors) as (connection, window, _):
            return overview.conflicts(self._store, connection, window)

    def dismiss(self, first: str, second: str) -> dict[str, list[str]]:
        """Say that two entries neither conflict nor repeat each other. The pair is not pointed out again."""
        with self._access() as (connection, access):
            suspects.dismiss(connection, *(pair := [access.entry(first), access.entry(second)]))
        return {"dismissed": pair}

    def tidy(self, *, refresh: bool = True, **selectors: Unpack[Selectors]) -> Results[Proposal]:
        """Proposals only. Without `refresh`, checks are not run again, and their last outcomes count."""
        with self._access() as (connection, access):
            selection = access.selection(selectors)
            window = resolve(connection, selection, Visibility())
            if refresh and access.project and access.place:
                verification.verify(connection, window, access.project, access.place, None, checked_only=True)
            return tidying.proposals(
                connection, window, selection.projects, access.place.folder if access.place else None
            )

    def digest(self, *, since: Time = None, utc_offset: int | None = None, **selectors: Unpack[Selectors]) -> Digest:
        """What was learned, corrected, used and found stale on each day; by default, in the last week."""
        now = datetime.now(UTC)
        zone = timezone(
            now.astimezone().utcoffset() or timedelta() if utc_offset is None else timedelta(seconds=utc_offset)
        )
        with self._window(selectors) as (connection, window, _):
            return tidying.digest(connection, window, optional_time(since, "since") or now - timedelta(days=7), zone)
