"""The report's counters. Their periods get coarser with age and then go, so the table stays bounded."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from jth.db.connection import Connection, scalar

KEPT_DAYS = 400
_COUNTERS_LOCK = 0x6A74_6809

_PERIOD = """date_trunc(CASE WHEN {0} > now() - interval '2 days' THEN 'minute'
    WHEN {0} > now() - interval '35 days' THEN 'hour' ELSE 'day' END, {0}, 'UTC')"""
_ADD = f"""
    INSERT INTO jt_memo.counters AS c
    SELECT {_PERIOD.format("period")}, project_id, name, subject, sum(value), owner FROM added GROUP BY 1, 2, 3, 4, 6
    ON CONFLICT (period, project_id, name, subject, owner) DO UPDATE SET value = c.value + excluded.value
"""
_GIVEN = """
    WITH added AS (
        SELECT to_timestamp((c->>0)::float8) AS period, c->>1 AS project_id, c->>2 AS name, c->>3 AS subject,
            (c->>4)::bigint AS value, current_user::text AS owner
        FROM json_array_elements(%s::json) c
    )
"""
_AGED = f"WITH added AS (DELETE FROM jt_memo.counters WHERE period <> {_PERIOD.format('period')} RETURNING *)"
_RENAMED = """
    WITH added AS (
        DELETE FROM jt_memo.counters WHERE project_id = %s
        RETURNING period, %s::text AS project_id, name, subject, value, owner
    )
"""
_CLAIM = """
    INSERT INTO jt_memo.counted_batches AS b VALUES (%s, %s)
    ON CONFLICT (journal, owner) DO UPDATE SET batch = excluded.batch WHERE b.batch <> excluded.batch RETURNING true
"""

# When (in seconds since 1970), the project, the counter's name and subject, and how much to add.
Addition = tuple[float, str, str, str, int]


def add(connection: Connection, journal: str, batch: str, additions: Sequence[Addition]) -> None:
    """Adding a journal's last batch again changes nothing."""
    with connection.transaction():
        _take_turn(connection)
        if scalar(connection, _CLAIM, [journal, batch]):
            connection.execute(_GIVEN + _ADD, [msgspec.json.encode(additions).decode()])
            connection.execute(_AGED + _ADD)
            connection.execute("DELETE FROM jt_memo.counters WHERE period < now() - %s * interval '1 day'", [KEPT_DAYS])


def rename_project(connection: Connection, old: str, new: str) -> None:
    """In the caller's transaction. Hooks on another machine may have counted under the new name already."""
    _take_turn(connection)
    connection.execute(_RENAMED + _ADD, [old, new])


def period_of(connection: Connection, moment: datetime) -> datetime:
    """The start of the period in which a moment's counts are kept by now."""
    start: datetime = scalar(connection, f"SELECT {_PERIOD.format('%(at)s::timestamptz')}", {"at": moment})
    return start


def _take_turn(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_COUNTERS_LOCK])
