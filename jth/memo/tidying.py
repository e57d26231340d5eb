"""Proposals for tidying, and the digest of what happened. Neither changes an entry."""

from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from itertools import groupby

from jth.db.connection import Connection
from jth.memo import suspects
from jth.memo.ids import SHORT
from jth.records import Day, Digest, Event, Proposal, Results
from jth.search.selection import HIDDEN, Window
from jth.text import cut

_LONG_AGO = timedelta(days=14)
_MOST_OF_A_KIND = 200

_VIOLATED = f"""
    SELECT e.id::text, v.detail FROM (
        SELECT DISTINCT ON (entry_id) * FROM jt_memo.verifications WHERE worktree = %(folder)s
        ORDER BY entry_id, checked_at DESC
    ) v JOIN jt_memo.entries e ON e.id = v.entry_id
    WHERE outcome = 'violated' AND e.scope_id = ANY(%(scopes)s::int[]) AND e.number NOT IN ({HIDDEN}) ORDER BY e.number
"""
_WAITING = """
    SELECT e.id::text, e.received_at FROM (
        SELECT entry_number FROM jt_memo.hidden_spans
        WHERE scope_id = ANY(%(scopes)s::int[]) AND until > %(moment)s AND since <= %(moment)s
        GROUP BY entry_number HAVING bool_and(reason = 'candidate')
    ) h JOIN jt_memo.entries e ON e.number = h.entry_number WHERE e.received_at < %(before)s ORDER BY e.number
"""
_OLD_TASKS = """
    SELECT e.id::text, s.last_seen_at FROM jt_memo.sessions s
    JOIN jt_memo.scopes t ON t.scope = 'current_task' AND (t.subject, t.owner) = (s.id, s.owner)
    JOIN jt_memo.entries e ON e.scope_id = t.id
    WHERE s.owner = current_user AND s.project_id = ANY(%(projects)s::text[])
    AND s.last_seen_at < %(before)s AND NOT EXISTS (
        SELECT FROM jt_memo.hidden_spans WHERE entry_number = e.number AND since <= %(moment)s AND until > %(moment)s
    ) ORDER BY e.number
"""
# Counted here, so that a day with a large import sends no more rows than are shown.
_EVENTS = f"""
    WITH happened (what, at, number) AS (
        SELECT 'learned', received_at, number FROM jt_memo.entries
        WHERE scope_id = ANY(%(scopes)s::int[]) AND initial_status <> 'candidate' AND erased_at IS NULL
        UNION ALL
        SELECT what, at, e.number FROM (
            SELECT 'learned', recorded_at, entry_id FROM jt_memo.entry_actions WHERE action = 'approve'
            UNION ALL SELECT 'corrected', recorded_at, target_id FROM jt_memo.entry_relations WHERE kind = 'correction'
            UNION ALL SELECT 'used', used_at, entry_id FROM jt_memo.memory_uses
            UNION ALL SELECT 'stale', since, entry_id FROM jt_memo.verifications WHERE outcome = 'violated'
        ) later (what, at, entry_id) JOIN jt_memo.entries e ON e.id = later.entry_id
        WHERE e.scope_id = ANY(%(scopes)s::int[]) AND e.erased_at IS NULL
    ), days AS (
        SELECT day, what, count(*) AS total, (array_agg(number
        ORDER BY at DESC, number DESC))[:{_MOST_OF_A_KIND}] AS shown
        FROM (
            SELECT (at AT TIME ZONE %(offset)s::interval)::date AS day, what, number, max(at) AS at FROM happened
            WHERE at >= %(since)s AND number <> ALL(%(outsiders)s::bigint[]) GROUP BY 1, 2, 3
        ) once GROUP BY day, what
    )
    SELECT day, what, total, e.id::text, e.content
    FROM days, unnest(shown) WITH ORDINALITY listed (number, place) JOIN jt_memo.entries e USING (number)
    ORDER BY day DESC, place
"""


def proposals(
    connection: Connection,
    window: Window,
    projects: tuple[str, ...],
    folder: str | None,
    pairs: list[suspects.Pair] | None = None,
) -> Results[Proposal]:
    """Near-duplicates come from `pairs`, or else from the whole window."""
    pairs = suspects.in_window(connection, window) if pairs is None else pairs
    found = [
        each
        for _, kind in groupby(_found(connection, window, projects, folder, pairs), lambda each: each[0])
        for each in list(kind)[:_MOST_OF_A_KIND]
    ]
    query = "SELECT id::text, content FROM jt_memo.entries WHERE id = ANY(%s::uuid[])"
    contents = dict(connection.execute(query, [[entry_id for _, entry_id, *_ in found]]).fetchall())
    return Results(
        results=[
            Proposal(kind, entry_id, cut(contents[entry_id], 400), reason, action, _command(action, entry_id, kind))
            for kind, entry_id, reason, action in found
        ]
    )


def digest(connection: Connection, window: Window, since: datetime, zone: timezone) -> Digest:
    days = []
    rows = connection.execute(_EVENTS, window.parameters(since=since, offset=zone.utcoffset(None)))
    for date, events in groupby(rows, lambda row: row.day):
        day = Day(date.isoformat(), dict.fromkeys(("learned", "corrected", "used", "stale"), 0))
        for _, what, total, entry_id, content in events:
            day.counts[what] = total
            getattr(day, what).append(Event(entry_id, cut(content, 400)))
        days.append(day)
    return Digest(since, days)


def _found(
    connection: Connection, window: Window, projects: tuple[str, ...], folder: str | None, pairs: list[suspects.Pair]
) -> Iterator[tuple[str, str, str, str]]:
    """Each proposal's kind, entry, reason and action."""
    parameters = window.parameters(folder=folder, before=window.moment - _LONG_AGO, projects=list(projects))
    repeated = {pair.earlier: pair.later for pair in pairs if not pair.disagreement}
    for earlier, later in repeated.items():
        yield "near_duplicate", earlier, f"{later[:SHORT]} seems to say the same", "archive"
    for entry_id, detail in connection.execute(_VIOLATED, parameters).fetchall():
        yield "violated", entry_id, detail, "forget"
    for entry_id, received_at in connection.execute(_WAITING, parameters).fetchall():
        yield "waiting_candidate", entry_id, f"it has awaited review since {received_at.date()}", "reject"
    for entry_id, last_seen_at in connection.execute(_OLD_TASKS, parameters).fetchall():
        yield "old_task", entry_id, f"its session was last active on {last_seen_at.date()}", "archive"


def _command(action: str, entry_id: str, kind: str) -> str:
    """Made of ids and fixed words only, so that it is safe to paste."""
    return f"jth memo {'review reject' if action == 'reject' else action} {entry_id} --reason 'tidy: {kind}'"
