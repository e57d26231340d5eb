"""Operations on the queue, the indexes and the projects."""

from collections.abc import Sequence
from typing import Unpack

from jth.errors import DatabaseError
from jth.hosts import spool
from jth.memo import integrity, jobs, overview, projects, reindex
from jth.memo.access import Access, Selectors
from jth.memory.base import Operations
from jth.memory.reporting import store_counts
from jth.records import (
    Project,
    Report,
    Results,
    Stats,
    Status,
)
from jth.search.selection import Selection, Visibility, resolve
from jth.text import counted


class Upkeep(Operations):
    def work(self) -> Status:
        """Return once the spool and every due job are done."""
        self._backend.drain.run()
        self._backend.worker.finish()
        status = self.status()
        return self._queued(status) if status.counts["queued"] else status

    def status(self, id: str | None = None, *, summary: bool = False) -> Status:
        """The queue, or one submission's job."""
        spooled = len(spool.waiting(self._store.settings.profile))
        try:
            with self._access() as (connection, access):
                recent = [] if summary else jobs.recent(connection, id and access.submission(id))
                counts, stranded = jobs.counts(connection), jobs.stranded(self._store, connection)
                waiting = jobs.queued_texts(self._store, connection)
        except DatabaseError as error:
            raise DatabaseError(f"{error} Waiting in the spool: {counted(spooled, 'declaration')}.") from error
        warnings = [
            f"Cannot take in {path} ({cause}); see the log." for path, cause in list(self._backend.drain.stuck.items())
        ]
        if outage := self._backend.worker.outage:
            warnings.append(f"{outage} Jobs stay queued until it is back.")
        if stranded:
            warnings.append(f"Queued for an earlier embedder: {counted(stranded, 'job')}. Run `jth memo reindex`.")
        if short := counts["failed"] + counts["partial"]:
            warnings.append(
                f"Failed in whole or in part: {counted(short, 'job')}. Mend the cause, then `jth memo retry --all`."
            )
        return Status(counts, recent, spooled, warnings, waiting)

    def retry(self, id: str | None = None) -> dict[str, Sequence[str]]:
        """Queue a failed or partial job again; without an id, all of them."""
        with self._access() as (connection, access):
            return self._queued({"retried": jobs.retry(self._store, connection, id and access.submission(id))})

    def reindex(self, *, rebuild: bool = False, wait: bool = True, **selectors: Unpack[Selectors]) -> Status:
        """Embed with the present model: by default this project's entries, and all stored under these settings."""
        with self._access() as (_, access):
            named = access.named(selectors)
        if rebuild:
            reindex.rebuild(self._store)
        if self._store.embedder or not rebuild:
            here = Selection((access.project,) if access.project else ())
            reindex.queue(self._store, named or here, access.actor, with_own=named is None)
        return self.work() if wait else self._queued(self.status())

    def stats(self, **selectors: Unpack[Selectors]) -> Stats:
        """Counts of entries, in the whole database unless a scope is selected, and each table's size."""
        with self._store.database.snapshot() as connection:
            access = Access(connection, self._caller)
            selection = access.selection(selectors) if access.session else access.named(selectors)
            window = resolve(connection, selection or Selection(), Visibility())
            return overview.stats(self._store, connection, window, everything=selection is None)

    def doctor(self) -> Report:
        """Check the stored data. Repairs nothing."""
        return integrity.examine(self._store)

    def projects(self) -> Results[Project]:
        with self._access() as (_, access):
            visible = access.project if access.session else None
        return Results(results=[each for each in projects.every(self._store) if visible in (None, each.id)])

    def rename_project(self, old: str, new: str) -> Project:
        with self._access() as (_, access):
            access.require_person("project rename")
        self._backend.drain.run()  # what is spooled still has the old name
        store_counts(self._store)
        return projects.rename(self._store, old, new)
