"""Conflicts and near-duplicates a page at a time, without reading the whole store for each."""

from jth.db.connection import Connection
from jth.memo import suspects
from jth.memo.browsing import Page
from jth.memo.suspects import Pair
from jth.search.selection import Window

# How many entries one page compares with all that came before them.
STRETCH = 1_000
_BATCH = 50

_DECLARED = """
    SELECT r.id, r.target_id::text, r.entry_id::text FROM (
        SELECT * FROM jt_memo.entry_relations WHERE kind = 'conflict' AND id < %(before)s::bigint
        ORDER BY id DESC OFFSET 0
    ) r WHERE (
        SELECT scope_id = ANY(%(scopes)s::int[])
            AND r.target_id IN (SELECT id FROM jt_memo.opponents_at(e.id, %(moment)s))
            AND e.id IN (SELECT id FROM jt_memo.opponents_at(r.target_id, %(moment)s))
        FROM jt_memo.entries e WHERE e.id = r.entry_id
    ) ORDER BY r.id DESC LIMIT %(limit)s
"""
_STRETCH = """
    SELECT e.number FROM unnest(%(scopes)s::int[]) scope (id), LATERAL (
        SELECT number FROM jt_memo.entries WHERE scope_id = scope.id AND number < %(before)s::bigint
        ORDER BY number DESC LIMIT %(limit)s
    ) e ORDER BY e.number DESC LIMIT %(limit)s
"""
_SHARING_A_FRAME = """
    SELECT f.entry_number AS number, (SELECT id::text FROM jt_memo.entries WHERE number = f.entry_number) AS id
    FROM jt_memo.frames f
    WHERE f.entry_number = ANY(%s::bigint[]) AND (
        SELECT true FROM jt_memo.frames other
        WHERE (other.scope_id, other.frame) = (f.scope_id, f.frame) AND other.entry_number < f.entry_number LIMIT 1
    ) ORDER BY 1 DESC
"""


def declared(connection: Connection, window: Window, before: int, limit: int) -> Page[Pair]:
    rows = connection.execute(_DECLARED, window.parameters(before=before, limit=limit + 1)).fetchall()
    found = [Pair(row.target_id, row.entry_id, None) for row in rows[:limit]]
    return Page(results=found, older=rows[limit - 1].id if len(rows) > limit else None)


def suspected(connection: Connection, window: Window, before: int, limit: int, *, disagreeing: bool) -> Page[Pair]:
    """The pairs whose later entry lies in one stretch. A page can be empty and still have an older one."""
    parameters = window.parameters(before=before, limit=STRETCH + 1)
    stretch = [row.number for row in connection.execute(_STRETCH, parameters)]
    sharing = connection.execute(_SHARING_A_FRAME, [stretch[:STRETCH]]).fetchall()
    found: list[Pair] = []
    for start in range(0, len(sharing), _BATCH):
        batch = sharing[start : start + _BATCH]
        pairs = suspects.around(connection, [entry.id for entry in batch], window.moment)
        for entry in batch:
            own = [pair for pair in pairs if pair.later == entry.id and bool(pair.disagreement) == disagreeing]
            if own and len(found) >= limit:
                return Page(results=found, older=entry.number + 1)
            found += own
    return Page(results=found, older=stretch[STRETCH - 1] if len(stretch) > STRETCH else None)
