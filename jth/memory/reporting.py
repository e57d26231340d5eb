"""Operations that show whether memory pays off."""

import os
import time
from contextlib import suppress
from typing import Any

import msgspec

from jth import files
from jth.hosts import journal, tally
from jth.memo import counters, payoff
from jth.memo.access import Access, Names
from jth.memo.store import Store
from jth.memory.base import Operations, Time
from jth.search.selection import Visibility, resolve
from jth.text import storable
from jth.times import optional_time


class Reporting(Operations):
    def report(self, *, since: Time = None, project: Names = None) -> payoff.Payoff:
        """What was recorded for these projects: by default the connected one, and elsewhere all."""
        start = optional_time(since, "since")
        store_counts(self._store)
        with self._store.database.snapshot() as connection:
            access = Access(connection, self._caller)
            named = access.named({"project": project})
            projects = list(named.projects) if named else [access.project] if access.project else []
            scopes = resolve(connection, access.default(), Visibility()).scopes if access.session else None
            return payoff.report(connection, projects, start, scopes)


def store_counts(store: Store) -> None:
    """Move the counts that wait in the journal into the database."""
    folder = tally.folder(store.settings.profile)

    def take(batch: str, records: list[Any], was_full: bool) -> None:
        additions: list[counters.Addition] = [(time.time(), "", "journal.full", "", 1)] * was_full
        for record in records:
            with suppress(msgspec.ValidationError):
                at, project, counts = msgspec.convert(record, tuple[float, str, list[tally.Count]])
                additions += [(at, storable(project), *count) for count in counts]
        with store.database.connection() as connection:
            counters.add(connection, files.digest(os.uname().nodename, folder), batch, additions)

    journal.drain(folder, take)
