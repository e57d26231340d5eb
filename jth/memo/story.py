"""What surrounds one entry: its line of corrections, the changes held with it, and where it was used."""

from datetime import datetime

from msgspec import Struct

from jth.db.connection import Connection
from jth.memo import changes, reading
from jth.memo.store import Store
from jth.records import Summary

# How many corrections are followed each way. The entry at either end leads on from there.
_MOST_VERSIONS = 20

_VERSIONS = f"""
    WITH RECURSIVE earlier (id) AS (
        SELECT %(id)s::uuid UNION SELECT r.target_id FROM earlier e JOIN jt_memo.entry_relations r ON r.entry_id = e.id
        WHERE r.kind = 'correction' AND r.recorded_at <= %(moment)s
    ), later (id) AS (
        SELECT %(id)s::uuid UNION SELECT r.entry_id FROM later l JOIN jt_memo.entry_relations r ON r.target_id = l.id
        WHERE r.kind = 'correction' AND r.recorded_at <= %(moment)s
    )
    SELECT (SELECT number FROM jt_memo.entries WHERE id = line.id) FROM (
        (SELECT id FROM earlier LIMIT {_MOST_VERSIONS + 1}) UNION (SELECT id FROM later LIMIT {_MOST_VERSIONS + 1})
    ) line ORDER BY 1
"""
_USES = """
    SELECT u.used_at, u.session_id, s.host, s.project_id, count(*) OVER () AS total
    FROM jt_memo.memory_uses u LEFT JOIN jt_memo.sessions s
        ON s.id = u.session_id AND s.owner = (SELECT owner FROM jt_memo.submissions WHERE id = u.submission_id)
    WHERE u.entry_id = %(id)s::uuid AND u.used_at <= %(moment)s
    ORDER BY u.used_at DESC, u.submission_id LIMIT %(limit)s OFFSET %(offset)s
"""


class Occasion(Struct):
    used_at: datetime
    session_id: str
    host: str | None
    project_id: str | None


class HeldChange(Struct):
    """`target` is the latest version of the entry that was named, which is where an approval would go."""

    kind: str
    target: Summary


class Story(Struct):
    """`versions` is oldest first, and includes the entry. `uses` is one page of `use_count`, newest first."""

    versions: list[Summary]
    held: list[HeldChange]
    uses: list[Occasion]
    use_count: int


def of(store: Store, connection: Connection, entry_id: str, moment: datetime, limit: int, offset: int) -> Story:
    parameters = {"id": entry_id, "moment": moment, "limit": limit, "offset": offset}
    numbers = [row.number for row in connection.execute(_VERSIONS, parameters)]
    uses = connection.execute(_USES, parameters).fetchall()
    named = connection.execute(
        "SELECT kind, target_id::text FROM jt_memo.held_changes WHERE entry_id = %s::uuid ORDER BY 2", [entry_id]
    ).fetchall()
    held = [
        HeldChange(kind, target)
        for kind, target_id in named
        for target in reading.whole(
            store, connection, reading.numbers_of(connection, [changes.latest_version(connection, target_id)]), moment
        )
    ]
    versions = reading.whole(store, connection, numbers, moment)
    return Story(versions, held, [Occasion(*row[:4]) for row in uses], uses[0].total if uses else 0)
