"""What jth knows of a conversation: that it exists, what it was given, and what it has yet to be told."""

from collections.abc import Iterable
from typing import NamedTuple

from jth.db.connection import Connection, insert, scalar
from jth.memo import changes, reading
from jth.memo.drafts import Place
from jth.records import Receipt, Summary

# Receipts do not wait for the disk: losing one in a power cut only holds a later change for review.
_DELIVER = """
    INSERT INTO jt_memo.deliveries (session_id, entry_id, version, delivered_at, in_context, knows_retired)
    SELECT %s, id, version, now(), true, is_retired
    FROM unnest(%s::uuid[], %s::int[], %s::bool[]) given (id, version, is_retired),
        set_config('synchronous_commit', 'off', true)
    ON CONFLICT (session_id, entry_id) DO UPDATE SET version = excluded.version,
        delivered_at = excluded.delivered_at, in_context = true, knows_retired = excluded.knows_retired
"""
_NOTE = """
    INSERT INTO jt_memo.sessions AS s (id, host, project_id, transcript_path)
    SELECT %(id)s, %(host)s, %(project)s, %(path)s::text WHERE NOT EXISTS (
        SELECT FROM jt_memo.sessions WHERE id = %(id)s AND (%(path)s::text IS NULL OR transcript_path = %(path)s::text)
    )
    ON CONFLICT (id) DO UPDATE SET transcript_path = excluded.transcript_path
"""
_RETIRED = """
    UPDATE jt_memo.deliveries d SET knows_retired = true, in_context = false
    WHERE session_id = %s AND NOT knows_retired AND (
        SELECT timing = 'superseded' OR claim_status = 'rejected'
        FROM jt_memo.standings_at(statement_timestamp()) WHERE id = d.entry_id
    )
    RETURNING entry_id::text
"""


class Session(NamedTuple):
    id: str
    host: str
    project: str
    businesses: tuple[str, ...]
    transcript_path: str | None
    place: Place | None = None


def note(connection: Connection, session: Session) -> None:
    """Record that a hook fired in a session. Writes only what is new."""
    parameters = {"id": session.id, "host": session.host, "project": session.project, "path": session.transcript_path}
    connection.execute(_NOTE, parameters)


def find(connection: Connection, session_ids: Iterable[str]) -> Session | None:
    """The first of these sessions that a hook has seen."""
    row = connection.execute(
        "SELECT s.id, host, project_id, coalesce(business_ids, '{}') AS businesses, transcript_path"
        " FROM unnest(%s::text[]) WITH ORDINALITY asked (id, place) JOIN jt_memo.sessions s USING (id)"
        " LEFT JOIN jt_memo.projects p ON p.id = s.project_id ORDER BY place LIMIT 1",
        [list(session_ids)],
    ).fetchone()
    return Session(row.id, row.host, row.project_id, tuple(row.businesses), row.transcript_path) if row else None


def deliver(connection: Connection, session_id: str, entries: Iterable[Summary]) -> None:
    """Give a session its receipts for entries whose whole text it is being shown."""
    given = {
        entry.id: (entry.id, entry.version, entry.state == "superseded" or entry.claim_status == "rejected")
        for entry in entries
    }
    if given:
        connection.execute(_DELIVER, [session_id, *map(list, zip(*given.values(), strict=True))])


def take_notices(connection: Connection, session_id: str) -> list[Receipt]:
    """The receipts in which something was held, each returned only once."""
    rows = connection.execute(
        "DELETE FROM jt_memo.notices WHERE session_id = %s RETURNING submission_id::text", [session_id]
    )
    receipts = (reading.receipt(connection, row.submission_id) for row in rows.fetchall())
    return sorted((receipt for receipt in receipts if receipt), key=lambda receipt: receipt.received_at)


def take_retired(connection: Connection, session_id: str) -> list[tuple[str, int | None]]:
    """The entries that a session was given and that no longer hold, once, each with its live successor's number."""
    retired = []
    for (entry_id,) in connection.execute(_RETIRED, [session_id]).fetchall():
        successor = changes.latest_version(connection, entry_id)
        number = scalar(connection, "SELECT number FROM jt_memo.entries WHERE id = %s::uuid", [successor])
        retired.append((entry_id, number if successor != entry_id else None))
    return retired


def withheld(connection: Connection, session_id: str) -> tuple[set[str], set[str]]:
    """The entries that are in a session's context already, and those that are muted in it."""
    [(present, muted)] = connection.execute(
        "SELECT ARRAY(SELECT entry_id::text FROM jt_memo.deliveries"
        " WHERE session_id = %(id)s AND in_context) AS present,"
        " ARRAY(SELECT entry_id::text FROM jt_memo.mutes WHERE session_id = %(id)s)",
        {"id": session_id},
    )
    return set(present), set(muted)


def drop_context(connection: Connection, session_id: str) -> None:
    connection.execute(
        "UPDATE jt_memo.deliveries SET in_context = false WHERE session_id = %s AND in_context", [session_id]
    )


def inherit(connection: Connection, session_id: str, parent_id: str) -> None:
    """A fork starts with its parent's context, and so with its receipts and mutes."""
    for table, columns in (
        ("deliveries", "entry_id, version, delivered_at, in_context, knows_retired"),
        ("mutes", "entry_id"),
    ):
        connection.execute(
            f"INSERT INTO jt_memo.{table} (session_id, {columns})"
            f" SELECT %s, {columns} FROM jt_memo.{table} WHERE session_id = %s ON CONFLICT DO NOTHING",
            [session_id, parent_id],
        )


def mute(connection: Connection, session_id: str, entry_id: str) -> None:
    insert(connection, "mutes", [{"session_id": session_id, "entry_id": entry_id}], skip_known=True)


def latest(connection: Connection, project: str | None) -> str | None:
    """The project's session that most recently began or was given something."""
    found: str | None = scalar(
        connection,
        "SELECT id FROM jt_memo.sessions s WHERE project_id = %s AND owner = current_user ORDER BY greatest("
        "first_seen_at, (SELECT max(delivered_at) FROM jt_memo.deliveries WHERE session_id = s.id)) DESC LIMIT 1",
        [project],
    )
    return found
