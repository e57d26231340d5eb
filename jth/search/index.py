"""Keeping the projections that search reads: postings, frames, scope totals and hidden spans."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from jth.db.connection import Connection, insert, unhurried
from jth.search import frames, postings
from jth.search.terms import entry_weights

# From this many entries on, a write is worth settling.
BULK = 500

# What is indexed of an entry, by keyword and by vector: its statement and its first quote.
INDEXED_TEXT = """
    SELECT e.id, e.number, e.scope_id, e.content, e.source_occurred_at, (
        SELECT quote FROM jt_memo.declaration_sources s
        WHERE s.entry_id = e.id AND s.purpose = 'quote' AND s.submission_id = e.submission_id
        ORDER BY s.id LIMIT 1
    ) AS quote
    FROM jt_memo.entries e WHERE e.erased_at IS NULL
"""

DERIVED_SPANS = "SELECT entry_number, reason, since, until, scope_id FROM jt_memo.derived_spans()"

_ADD_TOTALS = """
    INSERT INTO jt_memo.scope_totals (scope_id, recorded_at, entries, length, last_number)
    SELECT %(scope)s, %(now)s, coalesce(max(entries), 0) + %(entries)s, coalesce(max(length), 0) + %(length)s,
        greatest(max(last_number), %(last_number)s)
    FROM (SELECT * FROM jt_memo.scope_totals WHERE scope_id = %(scope)s ORDER BY recorded_at DESC LIMIT 1) latest
    ON CONFLICT (scope_id, recorded_at) DO UPDATE
    SET entries = excluded.entries, length = excluded.length, last_number = excluded.last_number
"""


def terms_of(entry: Any) -> postings.Terms:
    """Those that a row of INDEXED_TEXT should have."""
    weights = entry_weights(entry.content, entry.quote, entry.source_occurred_at)
    return postings.Terms(entry.number, weights, sum(weights.values()))


def frame_of(entry: Any) -> int | None:
    reading = frames.read(entry.content)
    return reading.frame if reading else None


def post(connection: Connection, entry_ids: list[str], now: datetime) -> None:
    by_scope, framed = defaultdict(list), []
    for entry in _indexed(connection, entry_ids):
        by_scope[entry.scope_id].append(terms_of(entry))
        if (frame := frame_of(entry)) is not None:
            framed.append({"entry_number": entry.number, "scope_id": entry.scope_id, "frame": frame})
    insert(connection, "frames", framed)
    for scope, entries in by_scope.items():
        postings.add(connection, scope, entries)
        length, last_number = sum(each.length for each in entries), max(each.number for each in entries)
        _add_totals(connection, scope, now, len(entries), length, last_number)


def unpost(connection: Connection, entry_ids: list[str], now: datetime) -> None:
    by_scope = defaultdict(list)
    for entry in _indexed(connection, entry_ids):
        by_scope[entry.scope_id].append(entry.number)
    for scope, numbers in by_scope.items():
        connection.execute("DELETE FROM jt_memo.frames WHERE entry_number = ANY(%s::bigint[])", [numbers])
        _add_totals(connection, scope, now, -len(numbers), -postings.remove(connection, scope, numbers), max(numbers))


def refresh_visibility(connection: Connection, entry_ids: list[str]) -> None:
    if entry_ids:
        connection.execute("SELECT jt_memo.refresh_visibility(%s::uuid[])", [entry_ids])


def settle(connection: Connection, more_tables: tuple[str, ...] = ()) -> None:
    """After a bulk write: dead rows slow searches down, and plans need fresh statistics."""
    tables = ("posting_runs", "frames", "entries", "embeddings", "publications", "declaration_sources", "scope_totals")
    with unhurried(connection):
        connection.execute("VACUUM (ANALYZE) " + ", ".join(f"jt_memo.{table}" for table in {*tables, *more_tables}))


def _indexed(connection: Connection, entry_ids: list[str]) -> list[Any]:
    if not entry_ids:
        return []
    return connection.execute(f"{INDEXED_TEXT} AND e.id = ANY(%s::uuid[])", [entry_ids]).fetchall()


def _add_totals(connection: Connection, scope: int, now: datetime, entries: int, length: float, last: int) -> None:
    change = {"entries": entries, "length": float(length), "last_number": last}
    connection.execute(_ADD_TOTALS, {"scope": scope, "now": now, **change})
