"""A scope at a glance: counts by day, and what waits for a person. Nothing here counts entries one by one."""

from datetime import date, datetime, time, timedelta

from msgspec import Struct

from jth.db.connection import Connection
from jth.memo import browsing, jobs, pairs
from jth.memo.store import Store
from jth.records import Job
from jth.search.selection import Window

# What waits is counted no further than this.
MANY = 50

# What was learned is the growth of the running totals, which have one row for each write rather than each entry.
_BY_DAY = """
    SELECT what, width_bucket(at, %(midnights)s::timestamptz[]) AS day, sum(amount)::bigint AS amount FROM (
        SELECT 'learned', t.recorded_at, greatest(t.entries - coalesce((
            SELECT entries FROM jt_memo.scope_totals WHERE scope_id = t.scope_id AND recorded_at < t.recorded_at
            ORDER BY recorded_at DESC LIMIT 1
        ), 0), 0)
        FROM jt_memo.scope_totals t WHERE t.scope_id = ANY(%(scopes)s::int[]) AND t.recorded_at >= %(since)s
        UNION ALL SELECT 'used', used_at, 1 FROM jt_memo.memory_uses WHERE used_at >= %(since)s
            AND (SELECT scope_id FROM jt_memo.entries WHERE id = entry_id) = ANY(%(scopes)s::int[])
        UNION ALL SELECT 'corrected', recorded_at, 1 FROM jt_memo.entry_relations
        WHERE kind = 'correction' AND recorded_at >= %(since)s
            AND (SELECT scope_id FROM jt_memo.entries WHERE id = target_id) = ANY(%(scopes)s::int[])
    ) happened (what, at, amount) GROUP BY 1, 2
"""
_UNFINISHED = """
    SELECT id::text FROM jt_memo.jobs WHERE status <> 'complete'
    ORDER BY status IN ('failed', 'partial') DESC, created_at DESC, id LIMIT %s OFFSET %s
"""


class Trends(Struct):
    """`counts` has one number for each of `days` under learned, used and corrected."""

    entries: int
    awaiting_review: int
    conflicts: int
    days: list[date]
    counts: dict[str, list[int]]


def of(store: Store, connection: Connection, window: Window, length: int) -> Trends:
    today = window.moment.astimezone().date()
    days = [today - timedelta(days=back) for back in reversed(range(length))]
    midnights = [datetime.combine(day, time()).astimezone() for day in days]
    counts = {what: [0] * length for what in ("learned", "used", "corrected")}
    for row in connection.execute(_BY_DAY, window.parameters(midnights=midnights, since=midnights[0])):
        counts[row.what][row.day - 1] = row.amount
    waiting = browsing.numbers(store, connection, window, browsing.AWAITING_REVIEW, browsing.NEWEST, MANY)
    conflicts = pairs.declared(connection, window, browsing.NEWEST, MANY)
    return Trends(window.entries, len(waiting), len(conflicts), days, counts)


def unfinished_jobs(connection: Connection, limit: int, offset: int) -> list[Job]:
    """Those that wait for a retry come first."""
    rows = connection.execute(_UNFINISHED, [limit, offset]).fetchall()
    return [job for row in rows for job in jobs.recent(connection, row.id)]
