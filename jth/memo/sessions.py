"""What jth knows of a conversation: that it exists, what it was given, and what it has yet to be told."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from jth.db.connection import Connection, insert, scalar
from jth.memo import reading
from jth.memo.drafts import Place
from jth.records import Receipt, Summary

# These writes do not wait for the disk: losing one in a power cut only holds a later change for review.
_NO_FLUSH = "set_config('synchronous_commit', 'off', true)"
# Roles may share a session's id, and row security does not keep the administrator to their own rows.
_OWN = "owner = current_user"
_DELIVER = f"""
    INSERT INTO jt_memo.deliveries AS d (session_id, entry_id, version, delivered_at, in_context, knows_retired)
    SELECT %s, id, version, now(), %s, is_retired
    FROM unnest(%s::uuid[], %s::int[], %s::bool[]) given (id, version, is_retired), {_NO_FLUSH}
    ON CONFLICT (session_id, entry_id, owner) DO UPDATE
    SET version = excluded.version, delivered_at = excluded.delivered_at,
        in_context = d.in_context OR excluded.in_context, knows_retired = excluded.knows_retired
"""
_NOTE = f"""
    INSERT INTO jt_memo.sessions AS s (id, host, project_id, transcript_path, folder)
    SELECT %s, %s, %s, %s::text, %s::text FROM {_NO_FLUSH}
    ON CONFLICT (id, owner) DO UPDATE SET last_seen_at = now(), folder = coalesce(excluded.folder, s.folder),
        transcript_path = coalesce(excluded.transcript_path, s.transcript_path)
"""
RECEIPT_DAYS = 90
# Also those of sessions that no hook has seen, such as `--source-session` names.
_EXPIRE_RECEIPTS = f"""
    WITH ended AS (
        UPDATE jt_memo.sessions SET briefed = false
        WHERE briefed AND last_seen_at < now() - interval '{RECEIPT_DAYS} days'
    )
    DELETE FROM jt_memo.deliveries d WHERE delivered_at < now() - interval '{RECEIPT_DAYS} days' AND NOT EXISTS (
        SELECT FROM jt_memo.sessions
        WHERE (id, owner) = (d.session_id, d.owner) AND last_seen_at >= now() - interval '{RECEIPT_DAYS} days'
    )
"""
_KNOWLEDGE = f"""
    SELECT coalesce((SELECT briefed FROM jt_memo.sessions WHERE id = %(id)s AND {_OWN}), false) AS is_briefed,
        ARRAY(SELECT entry_id::text FROM jt_memo.deliveries WHERE session_id = %(id)s AND {_OWN} AND in_context)
            AS present,
        ARRAY(SELECT entry_id::text FROM jt_memo.mutes WHERE session_id = %(id)s AND {_OWN}) AS muted,
        ARRAY(
            SELECT entry_id::text FROM jt_memo.deliveries d
            WHERE session_id = %(id)s AND {_OWN} AND NOT knows_retired AND (
                SELECT timing = 'superseded' OR claim_status = 'rejected'
                FROM jt_memo.standings_at(statement_timestamp()) WHERE id = d.entry_id
            )
        ) AS retired,
        ARRAY(
            SELECT submission_id::text FROM jt_memo.notices
            WHERE session_id = %(id)s AND (SELECT {_OWN} FROM jt_memo.submissions WHERE id = submission_id)
        ) AS noticed
"""


class Session(NamedTuple):
    id: str
    host: str
    project: str
    businesses: tuple[str, ...]
    transcript_path: str | None
    place: Place | None = None


class Knowledge(Struct):
    """Sets of entries, by id."""

    is_briefed: bool = False
    present: set[str] = set()
    muted: set[str] = set()
    # Not told yet: the entries that it was given and that no longer hold, and its submissions that need a word.
    retired: list[str] = []
    noticed: list[str] = []


def note(connection: Connection, session: Session) -> None:
    """Record that a hook fired in a session."""
    folder = session.place.folder if session.place else None
    connection.execute(_NOTE, [session.id, session.host, session.project, session.transcript_path, folder])


def find(connection: Connection, session_ids: Iterable[str]) -> Session | None:
    """The first of these sessions that a hook has seen."""
    row = connection.execute(
        "SELECT s.id, host, project_id, coalesce(business_ids, '{}') AS businesses, transcript_path, folder"
        " FROM unnest(%s::text[]) WITH ORDINALITY asked (id, place) JOIN jt_memo.sessions s USING (id)"
        f" LEFT JOIN jt_memo.projects p ON p.id = s.project_id ORDER BY place, {_OWN} DESC LIMIT 1",
        [list(session_ids)],
    ).fetchone()
    if row is None:
        return None
    place = Place(row.folder) if row.folder else None
    return Session(row.id, row.host, row.project_id, tuple(row.businesses), row.transcript_path, place)


def latest(connection: Connection, project: str | None) -> str | None:
    found: str | None = scalar(
        connection,
        f"SELECT id FROM jt_memo.sessions WHERE project_id = %s AND {_OWN} ORDER BY last_seen_at DESC LIMIT 1",
        [project],
    )
    return found


def knowledge(connection: Connection, session_id: str) -> Knowledge:
    [row] = connection.execute(_KNOWLEDGE, {"id": session_id})
    return Knowledge(row.is_briefed, set(row.present), set(row.muted), row.retired, row.noticed)


def receipts(connection: Connection, submission_ids: list[str]) -> list[Receipt]:
    found = (reading.receipt(connection, submission_id) for submission_id in submission_ids)
    return sorted((receipt for receipt in found if receipt), key=lambda receipt: receipt.received_at)


def deliver(connection: Connection, session_id: str, entries: Iterable[Summary], *, in_context: bool) -> None:
    """Give a session its receipts for entries' whole texts. A shell's output may never reach its context."""
    given = {e.id: (e.id, e.version, e.state == "superseded" or e.claim_status == "rejected") for e in entries}
    if given:
        connection.execute(_DELIVER, [session_id, in_context, *map(list, zip(*given.values(), strict=True))])


def expire_receipts(connection: Connection) -> None:
    """Forget what long-silent sessions were given. One that is resumed after all is briefed again."""
    connection.execute(_EXPIRE_RECEIPTS)


def mark_briefed(connection: Connection, session_id: str) -> None:
    connection.execute(f"UPDATE jt_memo.sessions SET briefed = true WHERE id = %s AND {_OWN}", [session_id])


def mark_told(connection: Connection, session_id: str, known: Knowledge) -> None:
    if known.retired:
        connection.execute(
            "UPDATE jt_memo.deliveries SET knows_retired = true, in_context = false"
            f" WHERE session_id = %s AND {_OWN} AND entry_id = ANY(%s::uuid[])",
            [session_id, known.retired],
        )
    if known.noticed:
        connection.execute("DELETE FROM jt_memo.notices WHERE submission_id = ANY(%s::uuid[])", [known.noticed])


def mark_warned(connection: Connection, session_id: str, entry_id: str) -> None:
    query = f"UPDATE jt_memo.deliveries SET warned = true WHERE session_id = %s AND {_OWN} AND entry_id = %s::uuid"
    connection.execute(query, [session_id, entry_id])


def drop_context(connection: Connection, session_id: str) -> None:
    connection.execute(
        f"UPDATE jt_memo.deliveries SET in_context = false, warned = false WHERE session_id = %s AND {_OWN}",
        [session_id],
    )


def inherit(connection: Connection, session_id: str, parent_id: str) -> None:
    """A fork starts with its parent's context, and so with its briefing, receipts and mutes."""
    copied = {"deliveries": "entry_id, version, delivered_at, in_context, knows_retired, warned", "mutes": "entry_id"}
    for table, columns in copied.items():
        connection.execute(
            f"INSERT INTO jt_memo.{table} (session_id, {columns})"
            f" SELECT %s, {columns} FROM jt_memo.{table} WHERE session_id = %s AND {_OWN} ON CONFLICT DO NOTHING",
            [session_id, parent_id],
        )
    if knowledge(connection, parent_id).is_briefed:
        mark_briefed(connection, session_id)


def mute(connection: Connection, session_id: str, entry_id: str) -> None:
    insert(connection, "mutes", [{"session_id": session_id, "entry_id": entry_id}], skip_known=True)
