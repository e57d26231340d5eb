"""Reading entries and submissions by id, and listing them."""

from datetime import datetime
from typing import Any

from jth.db.connection import Connection, scalar
from jth.errors import InputError, NotFoundError
from jth.memo import jobs
from jth.memo.store import Store
from jth.records import Action, Entry, Listing, Receipt, Relation, Source, Stored, Submission, Summary, Verification
from jth.search.selection import HIDDEN, Window
from jth.text import cut

SUMMARY_CHARS = 400
LEVELS = ("summary", "evidence", "full")
# How many rows of each list a level shows, and how many characters of each text.
_EVIDENCE_LIMITS = 6, 600
_FULL_LIMITS = 100, 16_000

_SUMMARY_COLUMNS = """
    s.id::text, s.content, s.state, s.claim_status, s.archived, s.pinned, s.kind, s.basis, s.scope, s.project_ids,
    s.business_ids, s.held_reason, s.source_occurred_at, s.received_at, s.version, s.checks
"""
_OPPONENTS = "SELECT DISTINCT id::text FROM jt_memo.opponents_at(%s::uuid, %s)"
_BY_NUMBER = f"""
    SELECT s.* FROM unnest(%(numbers)s::bigint[]) WITH ORDINALITY wanted (number, place), LATERAL (
        SELECT {_SUMMARY_COLUMNS} FROM jt_memo.entry_states_at(%(moment)s) s WHERE s.number = wanted.number OFFSET 0
    ) s ORDER BY place
"""
_ENTRY = f"""
    SELECT {_SUMMARY_COLUMNS}, s.origin, s.source_session_id, s.submission_id::text, s.published_at, s.valid_from,
        s.valid_until, s.erased_at
    FROM jt_memo.entry_states_at(%(moment)s) s WHERE s.id = %(id)s::uuid
"""
_SOURCES = """
    SELECT role, purpose, quote, quote_start, text, occurred_at, session_id,
        CASE role WHEN 'document' THEN host_message_id END AS location,
        CASE role WHEN 'document' THEN left(encode(sha256(convert_to(text, 'UTF8')), 'hex'), 16) END AS fingerprint,
        CASE WHEN owner <> current_user AND EXISTS (SELECT FROM jt_memo.members) THEN owner END AS teammate
    FROM jt_memo.quotes WHERE entry_id = %(id)s::uuid AND recorded_at <= %(moment)s ORDER BY id LIMIT %(limit)s
"""
_RELATIONS = """
    SELECT r.kind, r.entry_id::text, r.target_id::text, r.recorded_at, (
        SELECT content FROM jt_memo.entries
        WHERE id = CASE r.entry_id WHEN %(id)s::uuid THEN r.target_id ELSE r.entry_id END
    )
    FROM jt_memo.entry_relations r
    WHERE (r.entry_id = %(id)s::uuid OR r.target_id = %(id)s::uuid) AND r.recorded_at <= %(moment)s
    ORDER BY r.recorded_at DESC, r.id DESC LIMIT %(limit)s
"""
_ACTIONS = """
    SELECT action, actor, origin, reason, evidence, recorded_at FROM jt_memo.entry_actions
    WHERE entry_id = %(id)s::uuid AND recorded_at <= %(moment)s ORDER BY recorded_at DESC LIMIT %(limit)s
"""
_VERIFICATIONS = """
    SELECT outcome, detail, branch, commit, since, checked_at FROM jt_memo.verifications
    WHERE entry_id = %(id)s::uuid AND since <= %(moment)s ORDER BY checked_at DESC LIMIT %(limit)s
"""
_NEWEST = f"""
    SELECT e.number FROM unnest(%(scopes)s::int[]) scope (id), LATERAL (
        SELECT number FROM jt_memo.entries
        WHERE scope_id = scope.id AND number <= %(last_number)s AND erased_at IS NULL AND number NOT IN ({HIDDEN})
        ORDER BY number DESC LIMIT %(limit)s::bigint + %(offset)s::bigint
    ) e ORDER BY e.number DESC LIMIT %(limit)s OFFSET %(offset)s
"""
_HIDDEN_FOR = """
    SELECT entry_number FROM jt_memo.hidden_spans
    WHERE scope_id = ANY(%(scopes)s::int[]) AND until > %(moment)s AND since <= %(moment)s
        AND entry_number <> ALL(%(outsiders)s::bigint[])
    GROUP BY entry_number
    HAVING {condition} AND (SELECT {state} FROM jt_memo.entry_states_at(%(moment)s) WHERE number = entry_number)
    ORDER BY bool_or(reason = 'rejected'), entry_number DESC LIMIT %(limit)s OFFSET %(offset)s
"""
_REVIEW = _HIDDEN_FOR.format(
    condition="bool_or(reason = 'candidate' OR reason = 'rejected' AND %(rejected)s)"
    " AND NOT bool_or(reason = 'archived')",
    state="state <> 'superseded'",
)
_ARCHIVES = _HIDDEN_FOR.format(
    condition="bool_or(reason = 'archived') AND NOT bool_or(reason = 'rejected')", state="erased_at IS NULL"
)


def clock(connection: Connection) -> datetime:
    moment: datetime = scalar(connection, "SELECT clock_timestamp()")
    return moment


def shown_state(store: Store, state: str) -> str:
    """With no embedder, no vector is awaited."""
    return "active" if state == "pending" and store.embedder is None else state


def summary_fields(
    store: Store, connection: Connection, numbers: list[int], moment: datetime, *, whole: bool = False
) -> list[dict[str, Any]]:
    """The fields of a Summary for each entry number, in order."""
    rows = connection.execute(_BY_NUMBER, {"numbers": numbers, "moment": moment}).fetchall() if numbers else ()
    return [_fields(store, connection, row, moment, whole=whole) for row in rows]


def numbers_of(connection: Connection, entry_ids: list[str]) -> list[int]:
    """In order, and each once."""
    query = "SELECT id::text, number FROM jt_memo.entries WHERE id = ANY(%s::uuid[])"
    numbers = dict(connection.execute(query, [entry_ids]).fetchall()) if entry_ids else {}
    return [numbers[entry_id] for entry_id in dict.fromkeys(entry_ids)]


def is_cut(entry: Summary) -> bool:
    return len(entry.content) == SUMMARY_CHARS and entry.content.endswith("…")


def whole(store: Store, connection: Connection, numbers: list[int], moment: datetime) -> list[Summary]:
    """Summaries with their content uncut."""
    return [Summary(**fields) for fields in summary_fields(store, connection, numbers, moment, whole=True)]


def newest(store: Store, connection: Connection, window: Window, limit: int, offset: int) -> Listing:
    return _page(store, connection, window, _NEWEST, limit, offset)


def awaiting_review(
    store: Store, connection: Connection, window: Window, limit: int, offset: int, *, rejected: bool
) -> Listing:
    return _page(store, connection, window, _REVIEW, limit, offset, rejected=rejected)


def archives(store: Store, connection: Connection, window: Window, limit: int, offset: int) -> Listing:
    return _page(store, connection, window, _ARCHIVES, limit, offset)


def entry(store: Store, connection: Connection, entry_id: str, level: str, moment: datetime) -> Entry:
    if level not in LEVELS:
        raise InputError(f"The level must be one of {', '.join(LEVELS)}.")
    count, chars = _FULL_LIMITS if level == "full" else _EVIDENCE_LIMITS
    parameters = {"id": entry_id, "moment": moment, "limit": count + 1}
    row = connection.execute(_ENTRY, parameters).fetchone()
    if row is None:
        raise NotFoundError(f"Entry {entry_id} was not yet recorded at {moment.isoformat()}.")
    found = Entry(**_fields(store, connection, row, moment, whole=True))
    if level == "summary":
        return found
    queries = {"sources": _SOURCES, "relations": _RELATIONS, "verifications": _VERIFICATIONS} | (
        {"actions": _ACTIONS} if level == "full" else {}
    )
    lists = {name: connection.execute(query, parameters).fetchall() for name, query in queries.items()}
    found.cut = [name for name, rows in lists.items() if len(rows) > count]
    found.sources = [
        Source(row.role, row.purpose, cut(row.quote, chars), _around(row, chars), *row[-5:])
        for row in lists["sources"][:count]
    ]
    found.relations = [
        Relation(row.kind, row.entry_id, row.target_id, cut(row.content, chars), row.recorded_at)
        for row in reversed(lists["relations"][:count])
    ]
    found.verifications = [Verification(*row) for row in reversed(lists["verifications"][:count])]
    if "actions" in lists:
        found.actions = [Action(*row) for row in reversed(lists["actions"][:count])]
    return found


def receipt(connection: Connection, submission_id: str) -> Receipt | None:
    row = connection.execute(
        "SELECT received_at, diagnostic, ARRAY(SELECT entry_id::text FROM jt_memo.memory_uses"
        " WHERE submission_id = s.id ORDER BY 1) AS used FROM jt_memo.submissions s WHERE id = %s::uuid",
        [submission_id],
    ).fetchone()
    if row is None:
        return None
    items = connection.execute(
        "SELECT entry_id::text, created, claim_status, reason FROM jt_memo.submission_items"
        " WHERE submission_id = %s::uuid ORDER BY position",
        [submission_id],
    )
    return Receipt(submission_id, row.received_at, [Stored(*item) for item in items], row.used, row.diagnostic)


def submission(store: Store, connection: Connection, submission_id: str) -> Submission:
    first = receipt(connection, submission_id)
    assert first is not None
    [(kind, session_id, block, numbers)] = connection.execute(
        "SELECT kind, session_id, block, ARRAY(SELECT e.number FROM jt_memo.submission_items i"
        " JOIN jt_memo.entries e ON e.id = i.entry_id WHERE i.submission_id = s.id ORDER BY i.position)"
        " FROM jt_memo.submissions s WHERE id = %s::uuid",
        [submission_id],
    )
    summaries = [Summary(**fields) for fields in summary_fields(store, connection, numbers, clock(connection))]
    [job] = jobs.recent(connection, submission_id)
    receipt_fields = first.submission_id, first.received_at, first.entries, first.used, first.diagnostic
    return Submission(*receipt_fields, kind, session_id, block, job, summaries)


def _page(
    store: Store, connection: Connection, window: Window, query: str, limit: int, offset: int, **more: Any
) -> Listing:
    if not (0 < limit < 10**9 and 0 <= offset < 10**9):
        raise InputError("The limit must be at least 1, the offset at least 0, and both below a billion.")
    numbers = [row[0] for row in connection.execute(query, window.parameters(limit=limit + 1, offset=offset, **more))]
    page = summary_fields(store, connection, numbers[:limit], window.moment)
    return Listing(results=[Summary(**fields) for fields in page], more=len(numbers) > limit)


def _fields(store: Store, connection: Connection, row: Any, moment: datetime, *, whole: bool) -> dict[str, Any]:
    fields: dict[str, Any] = row._asdict()
    if not whole:
        fields["content"] = cut(row.content, SUMMARY_CHARS)
    opponents = connection.execute(_OPPONENTS, [row.id, moment]) if row.state == "conflicted" else ()
    fields["conflicts_with"] = [opponent.id for opponent in opponents]
    fields["state"] = shown_state(store, row.state)
    return fields


def _around(source: Any, chars: int) -> str:
    """The part of a message around its quote, with a mark on each side that was cut."""
    text: str = source.text
    if len(text) <= chars:
        return text
    start = max(min(source.quote_start - max(chars - len(source.quote), 2) // 2, len(text) - chars), 0)
    return cut("…" + text[start + 1 :] if start else text, chars)
