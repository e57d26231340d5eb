"""Operations that decide about entries."""

from jth.errors import InputError
from jth.memo import erasure, lifecycle, sessions
from jth.memo.drafts import Actor
from jth.memory.base import Operations
from jth.records import (
    Decision,
    Erased,
)


class Deciding(Operations):
    def approve(
        self,
        id: str | None = None,
        *,
        reason: str,
        evidence: str,
        apply_change: bool = False,
        submission: str | None = None,
    ) -> Decision:
        """Approve one entry, or the candidates of a submission."""
        with self._access() as (_, access):
            access.require_person("review approve")
        approved = Decision("approve", [])
        for entry_id in self._reviewed(id, submission)[1]:
            one = lifecycle.approve(self._store, access.actor, entry_id, reason, evidence, apply_change=apply_change)
            approved.results += one.results
            approved.warnings += one.warnings
        return approved

    def reject(self, id: str | None = None, *, reason: str, submission: str | None = None) -> Decision:
        actor, entry_ids = self._reviewed(id, submission)
        return lifecycle.decide(self._store, actor, "reject", entry_ids, reason)

    def archive(self, id: str | None = None, *, reason: str, session: str | None = None) -> Decision:
        """Put away one entry, or the `current_task` entries of a session."""
        if id and not session:
            return self._decide("archive", id, reason)
        if id or not session:
            raise InputError("Give either an entry's id or --session.")
        with self._access() as (connection, access):
            entry_ids = lifecycle.task_entries(connection, access.selection({"session": session}).sessions[0])
        return lifecycle.decide(self._store, access.actor, "archive", entry_ids, reason)

    def restore(self, id: str, *, reason: str) -> Decision:
        return self._decide("restore", id, reason)

    def forget(self, id: str, *, reason: str) -> Decision:
        """Retire an entry. It stays in history."""
        return self._decide("forget", id, reason)

    def pin(self, id: str) -> Decision:
        return self._decide("pin", id, None)

    def unpin(self, id: str) -> Decision:
        return self._decide("unpin", id, None)

    def mute(self, id: str, *, session: str | None = None) -> dict[str, str]:
        """Keep an entry out of a session: the calling one, or else the project's latest."""
        with self._access() as (connection, access):
            session = access.source_session(session) or sessions.latest(connection, access.project)
            if session is None:
                raise InputError("No session has run in this project yet. Name one with --session.")
            sessions.mute(connection, session, entry_id := access.entry(id))
        return {"muted": entry_id, "session_id": session}

    def revert(self, id: str, *, reason: str | None = None) -> Decision:
        with self._access() as (_, access):
            access.require_person("revert")
            entry_id = access.entry(id)
        return self._queued(lifecycle.revert(self._store, access.actor, entry_id, reason))

    def erase(self, id: str, *, reason: str | None = None) -> Erased:
        """Remove an entry's text for good, leaving a tombstone."""
        with self._access() as (_, access):
            access.require_person("erase")
            entry_id = access.entry(id)
        erased = erasure.erase(self._store, access.actor, entry_id, reason)
        return self._queued(erased) if erased.blanked else erased

    def _reviewed(self, id: str | None, submission: str | None) -> tuple[Actor, list[str]]:
        with self._access() as (connection, access):
            if id and not submission:
                return access.actor, [access.entry(id)]
            if id or not submission:
                raise InputError("Give either an entry's id or --submission.")
            return access.actor, lifecycle.made_by(connection, access.submission(submission), awaiting_review=True)

    def _decide(self, action: str, id: str, reason: str | None) -> Decision:
        with self._access() as (_, access):
            entry_id = access.entry(id)
        return lifecycle.decide(self._store, access.actor, action, [entry_id], reason)
