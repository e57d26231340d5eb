"""Views over many entries: open conflicts, use, and sizes."""

from datetime import datetime
from typing import get_args

from jth.db.connection import Connection
from jth.memo import reading, suspects
from jth.memo.drafts import ScopeKind
from jth.memo.store import Store
from jth.memo.suspects import Pair
from jth.records import Conflict, Conflicts, Results, Stats, Summary, Use
from jth.search.selection import Window
from jth.text import cut

_IN_WINDOW = "e.scope_id = ANY(%(scopes)s::int[]) AND e.number <> ALL(%(outsiders)s::bigint[])"
_OPEN_CONFLICTS = f"""
    SELECT t.id::text AS earlier, e.id::text AS later, NULL
    FROM jt_memo.entry_relations r
    JOIN jt_memo.entries e ON e.id = r.entry_id JOIN jt_memo.entries t ON t.id = r.target_id
    WHERE r.kind = 'conflict' AND {_IN_WINDOW}
        AND t.id IN (SELECT id FROM jt_memo.opponents_at(e.id, %(moment)s))
        AND e.id IN (SELECT id FROM jt_memo.opponents_at(t.id, %(moment)s))
    ORDER BY r.id DESC
"""
_USES = f"""
    SELECT e.id::text, e.content, count(*), count(DISTINCT u.session_id) AS sessions, max(u.used_at)
    FROM jt_memo.memory_uses u JOIN jt_memo.entries e ON e.id = u.entry_id
    WHERE e.erased_at IS NULL AND (e.id = %(id)s::uuid OR %(id)s::uuid IS NULL AND {_IN_WINDOW})
    GROUP BY e.id ORDER BY 3 DESC, 5 DESC LIMIT %(limit)s
"""
# Entries with no history and no validity that began alike are in the same state, so the definition is asked about one.
_COUNTS = f"""
    SELECT s.*, alike.entries FROM (
        SELECT min(number) AS number, count(*) AS entries
        FROM jt_memo.entries e LEFT JOIN jt_memo.publications p ON p.entry_id = e.id LEFT JOIN (
            SELECT entry_id FROM jt_memo.entry_actions
            UNION SELECT unnest(ARRAY[entry_id, target_id]) FROM jt_memo.entry_relations
        ) changed ON changed.entry_id = e.id
        WHERE erased_at IS NULL AND (%(everything)s OR {_IN_WINDOW})
        GROUP BY scope, initial_status, awaits_vector, p.entry_id IS NULL, valid_from, valid_until, changed.entry_id
    ) alike, LATERAL (
        SELECT scope, state, claim_status, archived FROM jt_memo.entry_states WHERE number = alike.number OFFSET 0
    ) s
"""
_TABLE_BYTES = """
    SELECT relnamespace::regnamespace || '.' || relname, pg_total_relation_size(oid) FROM pg_class
    WHERE relkind = 'r' AND relnamespace IN ('jt_memo'::regnamespace, 'jt_flow'::regnamespace) ORDER BY 2 DESC, 1
"""


def conflicts(store: Store, connection: Connection, window: Window) -> Conflicts:
    declared = [Pair(*row) for row in connection.execute(_OPEN_CONFLICTS, window.parameters())]
    doubtful = [pair for pair in suspects.in_window(connection, window) if pair.disagreement]
    return Conflicts(*(with_entries(store, connection, pairs, window.moment) for pairs in (declared, doubtful)))


def with_entries(store: Store, connection: Connection, pairs: list[Pair], moment: datetime) -> list[Conflict]:
    """Pairs with both of their entries."""
    numbers = reading.numbers_of(connection, [entry_id for pair in pairs for entry_id in pair[:2]])
    sides = {fields["id"]: Summary(**fields) for fields in reading.summary_fields(store, connection, numbers, moment)}
    return [Conflict([earlier, later], [sides[earlier], sides[later]], reason) for earlier, later, reason in pairs]


def usage(connection: Connection, window: Window, entry_id: str | None, limit: int) -> Results[Use]:
    rows = connection.execute(_USES, window.parameters(id=entry_id, limit=min(max(limit, 0), 10**9)))
    return Results(results=[Use(row.id, cut(row.content, reading.SUMMARY_CHARS), *row[2:]) for row in rows])


def stats(store: Store, connection: Connection, window: Window, *, everything: bool) -> Stats:
    connection.execute("SET LOCAL statement_timeout = 0")
    found = Stats(
        entries=0,
        scope=dict.fromkeys(get_args(ScopeKind), 0),
        state=dict.fromkeys(("active", "pending", "conflicted", "scheduled", "expired", "superseded"), 0),
        claim_status=dict.fromkeys(("asserted", "observed", "verified", "candidate", "rejected"), 0),
        archived={"archived": 0, "not_archived": 0},
        table_bytes=dict(connection.execute(_TABLE_BYTES).fetchall()),
    )
    for row in connection.execute(_COUNTS, window.parameters(everything=everything)):
        found.entries += row.entries
        found.scope[row.scope] += row.entries
        found.state[reading.shown_state(store, row.state)] += row.entries
        found.claim_status[row.claim_status] += row.entries
        found.archived["archived" if row.archived else "not_archived"] += row.entries
    return found
