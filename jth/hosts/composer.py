"""Filling a page of context from one snapshot: each entry checked against the checkout, and with its opponents."""

from jth.db.connection import Connection
from jth.hosts.context import AS_DATA, Page
from jth.memo import changes, cues, reading, sessions, suspects, verification
from jth.memo.drafts import Place
from jth.memo.store import Store
from jth.records import Summary
from jth.search.selection import Window
from jth.text import counted

CUE_CHARS = 2_400
MAX_CUES = 3
_SUMMARY_ROOM = 160
_SHARES = {"pinned": 0.35, "rules": 0.45, "preferences": 0.2}
# In the order in which they are shown.
_HEADINGS = {
    "pinned": "Pinned:",
    "rules": "The project's rules:",
    "preferences": "The person's preferences:",
    "successors": "In their place:",
    "suspects": "Seemingly in conflict:",
    "cues": "Related to this prompt:",
    "dead end": "This failure looks like one met before:",
}


class Composer:
    def __init__(
        self, store: Store, connection: Connection, window: Window, page: Page, project: str | None, place: Place | None
    ) -> None:
        self._store = store
        self._connection = connection
        self.window = window
        self.page = page
        self._marker = verification.Marker(project, place)
        self._summary: list[str] = []
        # Why each entry was offered, by id.
        self.reasons: dict[str, str] = {}

    @property
    def entry_ids(self) -> list[str]:
        return [entry.id for entry in self.page.entries]

    def lines(self) -> list[str]:
        return [*([AS_DATA] if self.page.entries else []), *self.page.lines(_HEADINGS.values()), *self._summary]

    def record(self, connection: Connection, session_id: str | None) -> None:
        if session_id:
            sessions.deliver(connection, session_id, self.page.entries, in_context=True)
        self._marker.record(connection)

    def add_standing(self) -> None:
        """Give each section its share, then what is left over in order, and sum up what is not shown."""
        standing = cues.standing(self._store, self._connection, self.window)
        self.page.room -= _SUMMARY_ROOM
        room = self.page.room
        for section, entries in standing.sections.items():
            share = int(room * _SHARES[section])
            for entry in entries:
                share -= self._add(section, entry, section, within=share)
        for section, entries in standing.sections.items():
            for entry in entries:
                self._add(section, entry, section)
        notes = []
        if left_out := standing.total - sum(
            map(self.page.has, (e for each in standing.sections.values() for e in each))
        ):
            notes.append(f"{left_out:,} more did not fit; search jth when a task may touch them.")
        if standing.awaiting_review:
            notes.append(f"Awaiting the person's review: {counted(standing.awaiting_review, 'candidate')}.")
        if notes and self.page.room >= 0:
            self._summary = [" ".join(notes)]

    def add_cues(self, prompt: cues.Prompt, muted: set[str]) -> None:
        """Entries that the session already has keep their places: a repeated prompt must not dig up weaker ones."""
        best = cues.touched(self._store, self._connection, self.window, prompt, MAX_CUES + len(muted))
        for cue in [cue for cue in best if cue.entry.id not in muted][:MAX_CUES]:
            self._add("cues", cue.entry, cue.why, most=MAX_CUES)

    def add_successors(self, retired: list[str]) -> set[str]:
        """Show what took these entries' places. Returns those that were corrected."""
        latest = {entry_id: changes.latest_version(self._connection, entry_id) for entry_id in retired}
        corrected = {entry_id: successor for entry_id, successor in latest.items() if successor != entry_id}
        for entry in self._live(list(corrected.values())):
            self._add("successors", entry, "a correction", most=MAX_CUES)
        return set(corrected)

    def add_suspects(self, declared: list[str]) -> list[suspects.Pair]:
        pairs = suspects.of_entries(self._connection, declared, self.window.moment)[:MAX_CUES]
        for entry in self._live([entry_id for pair in pairs for entry_id in (pair.earlier, pair.later)]):
            self._add("suspects", entry, "a suspected conflict", most=2 * MAX_CUES)
        return pairs

    def add_dead_end(self, entry_id: str | None) -> Summary | None:
        found = self._live([entry_id] if entry_id else [])
        return found[0] if found and self._add("dead end", found[0], "a failed tool call") else None

    def _add(
        self, section: str, entry: Summary, why: str, *, within: int | None = None, most: int | None = None
    ) -> int:
        """With its opponents. If they are too long even for an empty page, its label still names them."""
        if (self.page.has(entry) and not entry.conflicts_with) or (
            self.page.room <= len(entry.content) and not self.page.has(entry)
        ):
            return 0
        together = [
            each for each in (entry, *self._live(entry.conflicts_with)[: MAX_CUES - 1]) if not self.page.has(each)
        ]
        if most and len(self.page.entries) + len(together) > most:
            return 0
        self._marker.mark(together)
        self.reasons = (
            dict.fromkeys((each.id for each in together), "the other side of a conflict")
            | {entry.id: why}
            | self.reasons
        )
        taken = self.page.add(_HEADINGS[section], together, within=within)
        return taken or (
            self.page.add(_HEADINGS[section], together[:1]) if within is None and not self.page.entries else 0
        )

    def _live(self, entry_ids: list[str]) -> list[Summary]:
        found = reading.whole(
            self._store, self._connection, reading.numbers_of(self._connection, entry_ids), self.window.moment
        )
        return [entry for entry in found if cues.is_live(entry)]
