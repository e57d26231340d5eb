"""Corrections, supplements and conflicts: when one is held, and what applying it records."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jth.db.connection import Connection, insert, scalar
from jth.errors import InputError
from jth.memo import ids
from jth.memo.drafts import PERSONS_BASES, Actor, Draft
from jth.search import index
from jth.text import cut

_MAX_TARGETS = 10

# The version is taken just before this transaction, so that one item's change does not hold its neighbour's.
_TARGET = """
    SELECT s.id::text, s.state, s.claim_status, s.scope_id, s.basis, s.kind,
        coalesce(s.source_occurred_at, s.received_at) AS said_at,
        (SELECT version FROM jt_memo.entry_states_at(%(before)s) WHERE id = s.id) AS version,
        (
            SELECT version FROM jt_memo.deliveries
            WHERE session_id = %(session)s AND entry_id = s.id AND owner = current_user
        ) AS given_version,
        EXISTS (
            SELECT FROM jt_memo.entry_relations
            WHERE entry_id = %(repeated)s::uuid AND target_id = s.id AND kind = %(kind)s
        ) AS is_applied
    FROM jt_memo.entry_states_at(%(now)s) s WHERE s.id = %(id)s::uuid
"""
# The same statement can be live twice, on different bases. Correcting it must not leave one standing.
_TWINS = """
    SELECT twin.id::text FROM jt_memo.entries e JOIN jt_memo.entries twin USING (content_hash, scope_id)
    WHERE e.id = %(id)s::uuid AND twin.id <> e.id AND (
        SELECT timing = 'current' AND claim_status = ANY(
            CASE WHEN %(by_person)s THEN '{asserted,verified,observed}' ELSE '{observed}' END::text[]
        ) FROM jt_memo.standings_at(%(now)s) WHERE id = twin.id
    )
"""
_CARRY_PIN = """
    INSERT INTO jt_memo.entry_actions (entry_id, action, origin, reason, recorded_at)
    SELECT %(id)s::uuid, 'pin', %(origin)s, 'it corrects a pinned entry', %(now)s
    WHERE (SELECT pinned FROM jt_memo.standings_at(%(now)s) WHERE id = %(target)s::uuid)
"""
_LATEST_VERSION = """
    WITH RECURSIVE line (id, step) AS (
        SELECT %s::uuid, 0
        UNION ALL
        SELECT r.entry_id, step + 1 FROM line
        JOIN jt_memo.entry_relations r ON r.target_id = line.id AND r.kind = 'correction'
    ) CYCLE id SET is_cycle USING path
    SELECT id::text FROM line ORDER BY step DESC LIMIT 1
"""


class Change(NamedTuple):
    kind: str
    target_id: str


def plan(
    connection: Connection, now: datetime, actor: Actor, draft: Draft, scope_id: int, repeated: str | None
) -> list[Change]:
    """A draft's changes, with their targets found. Any objection goes into the draft's reasons."""
    if len(draft.changes) > _MAX_TARGETS:
        draft.reasons.append(f"a change takes at most {_MAX_TARGETS} targets")
    planned = []
    for kind, reference in draft.changes[:_MAX_TARGETS]:
        try:
            target_id = ids.resolve(connection, reference)
        except InputError:
            if actor.origin == "person":
                raise
            shown = cut(reference, 36) if ids.prefix_range(reference) else "the target"
            draft.reasons.append(f"there is no receipt for {shown}: it names no entry that this session was given")
            continue
        [target] = connection.execute(
            _TARGET,
            {"id": target_id, "kind": kind, "repeated": repeated, "session": actor.session_id}
            | {"now": now, "before": now - timedelta(microseconds=1)},
        )
        if target_id == repeated or target.is_applied:
            continue
        # A tool's result cannot overrule the person; it can only disagree.
        persons_word = target.basis in PERSONS_BASES or target.claim_status == "verified"
        if kind == "correction" and draft.basis == "tool_observation" and persons_word:
            kind = "conflict"
        draft.reasons += _objections(kind, draft, target, scope_id, actor, now)
        planned.append(Change(kind, target_id))
        if kind == "correction":
            if target.kind == "rule" and not repeated:
                draft.kind = draft.kind or "rule"
            twins = connection.execute(_TWINS, {"id": target_id, "now": now, "by_person": draft.basis in PERSONS_BASES})
            planned += (Change(kind, twin.id) for twin in twins if twin.id != repeated)
    if planned and draft.status == "candidate" and not draft.reasons:
        draft.reasons.append(f"a change cannot rest on {draft.basis}")
    return list(dict.fromkeys(planned))


def _objections(kind: str, draft: Draft, target: Any, scope_id: int, actor: Actor, now: datetime) -> Iterator[str]:
    short = target.id[: ids.SHORT]
    needs_receipt = actor.origin == "agent"
    if needs_receipt and target.given_version is None:
        yield f"there is no receipt for {short}: read it in this session before changing it"
    elif target.state == "superseded":
        yield f"{short} has changed since: it is already superseded"
    elif needs_receipt and target.given_version != target.version:
        yield f"{short} has changed since this session was given it: read it again"
    if target.scope_id != scope_id:
        yield f"{short} lies in another scope"
    if kind == "correction":
        if draft.occurred_at is None:
            yield "the correction's source has no time"
        elif draft.occurred_at < target.said_at:
            yield f"the correction's source is older than that of {short}"
        if draft.valid_until and draft.valid_until <= now:
            yield "the correction has expired"
        if draft.valid_from and draft.valid_from > now:
            yield "the correction is not yet in force"


def latest_version(connection: Connection, entry_id: str) -> str:
    """The entry at the end of this one's line of corrections."""
    return str(scalar(connection, _LATEST_VERSION, [entry_id]))


class Linker(NamedTuple):
    """Records relations, inside a stamped transaction."""

    connection: Connection
    now: datetime
    submission_id: str
    actor: Actor

    def hold(self, entry_id: str, change: Change) -> None:
        if entry_id != change.target_id:
            row = {"entry_id": entry_id, **change._asdict(), "recorded_at": self.now}
            insert(self.connection, "held_changes", [row], skip_known=True)

    def apply(self, entry_id: str, change: Change) -> None:
        """Corrected entries hand their conflicts and their pin on, so that those outlive a rewording."""
        opponents = self._opponents(change.target_id) if change.kind == "correction" else []
        self._relate(entry_id, change)
        for opponent in opponents:
            self._relate(entry_id, Change("conflict", opponent))
        if change.kind == "correction":
            pin = {"id": entry_id, "target": change.target_id, "origin": self.actor.origin, "now": self.now}
            is_pinned = self.connection.execute(_CARRY_PIN, pin).rowcount > 0
            index.refresh_visibility(self.connection, [change.target_id, *[entry_id] * is_pinned])

    def _opponents(self, entry_id: str) -> list[str]:
        query = "SELECT id::text FROM jt_memo.opponents_at(%s::uuid, %s)"
        return [row.id for row in self.connection.execute(query, [entry_id, self.now])]

    def _relate(self, entry_id: str, change: Change) -> None:
        if entry_id == change.target_id or (
            change.kind == "conflict" and change.target_id in self._opponents(entry_id)
        ):
            return
        self.connection.execute(
            "INSERT INTO jt_memo.entry_relations (entry_id, kind, target_id, submission_id, origin, recorded_at)"
            " VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (entry_id, target_id, kind) DO NOTHING",
            [entry_id, *change, self.submission_id, self.actor.origin, self.now],
        )
