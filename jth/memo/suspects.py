"""Suspected conflicts and near-duplicates: live entries that share a frame. jth never picks the winner."""

from collections.abc import Iterator
from datetime import datetime
from itertools import combinations
from typing import Any, NamedTuple

from jth.db.connection import Connection
from jth.search import frames
from jth.search.selection import HIDDEN, Window

# More entries than this on one frame are a list of things, not a dispute.
_MAX_GROUP = 6

_GROUPS = f"""
    SELECT array_agg(entry_number ORDER BY entry_number) FROM jt_memo.frames
    WHERE scope_id = ANY(%(scopes)s::int[]) AND entry_number NOT IN ({HIDDEN})
    GROUP BY scope_id, frame HAVING count(*) BETWEEN 2 AND {_MAX_GROUP} ORDER BY max(entry_number) DESC
"""
_GROUPS_OF = f"""
    SELECT DISTINCT ARRAY(
        SELECT entry_number FROM jt_memo.frames other
        WHERE (other.scope_id, other.frame) = (f.scope_id, f.frame) AND (
            SELECT true FROM jt_memo.hidden_spans h
            WHERE h.entry_number = other.entry_number AND since <= %(moment)s AND until > %(moment)s LIMIT 1
        ) IS NULL
        ORDER BY entry_number LIMIT {_MAX_GROUP + 1}
    ) FROM jt_memo.entries e JOIN jt_memo.frames f ON f.entry_number = e.number WHERE e.id = ANY(%(ids)s::uuid[])
"""
# A pair that has been declared, linked or dismissed needs no pointing out.
_MEMBERS = """
    SELECT number, id::text, content, ARRAY(
        SELECT target_id::text FROM jt_memo.entry_relations WHERE entry_id = e.id
        UNION ALL SELECT other_id::text FROM jt_memo.dismissals WHERE entry_id = e.id
    ) AS settled FROM jt_memo.entries e WHERE number = ANY(%s::bigint[])
"""


class Pair(NamedTuple):
    earlier: str
    later: str
    # None for two that seem to say the same.
    disagreement: str | None


def in_window(connection: Connection, window: Window) -> list[Pair]:
    """Both the pairs that disagree and those that repeat each other."""
    return list(_pairs(connection, connection.execute(_GROUPS, window.parameters()).fetchall()))


def of_entries(connection: Connection, entry_ids: list[str], moment: datetime) -> list[Pair]:
    """The suspected conflicts that these entries raise with earlier ones."""
    asked = set(entry_ids)
    return [pair for pair in around(connection, entry_ids, moment) if pair.disagreement and pair.later in asked]


def around(connection: Connection, entry_ids: list[str], moment: datetime) -> list[Pair]:
    """Every pair on the frames of these entries."""
    groups = connection.execute(_GROUPS_OF, {"ids": entry_ids, "moment": moment}).fetchall() if entry_ids else []
    return list(_pairs(connection, groups))


def dismiss(connection: Connection, first: str, second: str) -> None:
    query = "INSERT INTO jt_memo.dismissals (entry_id, other_id) VALUES (%s::uuid, %s::uuid) ON CONFLICT DO NOTHING"
    connection.execute(query, sorted([first, second]))


def _pairs(connection: Connection, rows: list[Any]) -> Iterator[Pair]:
    groups = [numbers for (numbers,) in rows if 2 <= len(numbers) <= _MAX_GROUP]
    if not groups:
        return
    members = {
        row.number: row for row in connection.execute(_MEMBERS, [[number for group in groups for number in group]])
    }
    for group in groups:
        read = [(members[number], reading) for number in group if (reading := frames.read(members[number].content))]
        for (earlier, first), (later, second) in combinations(read, 2):
            if earlier.id not in later.settled and later.id not in earlier.settled:
                disagreement = frames.disagreement(first, second)
                if disagreement or first == second:
                    yield Pair(earlier.id, later.id, disagreement)
