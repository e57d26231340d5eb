"""`jth memo doctor`: checking the stored data against itself, read-only and in one snapshot."""

from collections.abc import Iterator
from typing import NamedTuple

from jth.db.connection import Connection
from jth.memo.store import Store
from jth.records import Check, Report
from jth.search import index, postings

_RESTORE = "Restore the database from a backup."
_REBUILD = "jth memo reindex --rebuild"
_EXAMPLES = 5


class _Rule(NamedTuple):
    """A query that returns the id of whatever breaks the rule."""

    name: str
    problem: str
    mend: str
    query: str
    severity: str = "error"


# Rows that these find are deleted by a rebuild.
DAMAGED_VECTOR = "v.vector_hash <> sha256(halfvec_send(v.vector))"
WRONG_WIDTH = "vector_dims(v.vector) <> (SELECT dimensions FROM jt_memo.embedding_spaces WHERE id = v.space_id)"
MISFILED_VECTOR = """NOT EXISTS (
    SELECT FROM jt_memo.entries e
    WHERE e.id = v.entry_id AND e.number = v.entry_number AND e.scope_id = v.scope_id AND e.erased_at IS NULL
)"""

COUNTED_VECTORS = "SELECT space_id, scope_id, count(*) AS vectors FROM jt_memo.embeddings GROUP BY 1, 2"

_RULES = (
    _Rule(
        "content_hashes",
        "entries whose text is not what was stored",
        _RESTORE,
        """SELECT id FROM jt_memo.entries WHERE CASE WHEN erased_at IS NULL
            THEN sha256(convert_to(content, 'UTF8')) <> content_hash ELSE content <> '' END""",
    ),
    _Rule(
        "vector_hashes",
        "damaged vectors",
        _REBUILD,
        f"SELECT entry_id FROM jt_memo.embeddings v WHERE {DAMAGED_VECTOR}",
    ),
    _Rule(
        "vector_widths",
        "vectors of the wrong width",
        _REBUILD,
        f"SELECT entry_id FROM jt_memo.embeddings v WHERE {WRONG_WIDTH}",
    ),
    _Rule(
        "vector_entries",
        "misfiled vectors",
        _REBUILD,
        f"SELECT entry_id FROM jt_memo.embeddings v WHERE {MISFILED_VECTOR}",
    ),
    _Rule(
        "vector_counts",
        "entries whose vector is gone",
        "jth memo reindex",
        """SELECT e.id FROM jt_memo.publications p JOIN jt_memo.entries e ON e.id = p.entry_id
        WHERE e.erased_at IS NULL AND NOT EXISTS (SELECT FROM jt_memo.embeddings WHERE entry_id = e.id)
            AND e.id NOT IN (SELECT unnest(entry_ids) FROM jt_memo.jobs WHERE status <> 'complete')""",
    ),
    _Rule(
        "vector_totals",
        "scopes whose vectors are miscounted",
        _REBUILD,
        f"""SELECT scope_id FROM ({COUNTED_VECTORS}) counted
        FULL JOIN jt_memo.vector_totals t USING (space_id, scope_id)
        WHERE coalesce(counted.vectors, 0) <> coalesce(t.vectors, 0)""",
    ),
    _Rule(
        "receipts",
        "submissions with no job, or complete without a receipt that matches",
        _RESTORE,
        """SELECT s.id FROM jt_memo.submissions s LEFT JOIN jt_memo.jobs j USING (id)
        LEFT JOIN jt_memo.index_receipts r ON r.id = j.index_receipt_id
        WHERE j.id IS NULL OR j.status = 'complete' AND (r.id IS NULL OR r.vectors NOT BETWEEN (
            SELECT count(*) FROM jt_memo.entries WHERE id = ANY(j.entry_ids) AND erased_at IS NULL
        ) AND cardinality(j.entry_ids))""",
    ),
    _Rule(
        "submission_items",
        "entries that their submission does not list",
        _RESTORE,
        """SELECT id FROM jt_memo.entries e WHERE NOT EXISTS (
            SELECT FROM jt_memo.submission_items
            WHERE entry_id = e.id AND submission_id = e.submission_id AND created)""",
    ),
    _Rule(
        "sources",
        "trusted entries with no source in the role that their basis needs",
        _RESTORE,
        """SELECT id FROM jt_memo.entries e WHERE initial_status <> 'candidate' AND erased_at IS NULL AND NOT EXISTS (
            SELECT FROM jt_memo.quotes s
            WHERE s.entry_id = e.id AND s.role = CASE e.basis WHEN 'tool_observation' THEN 'tool' ELSE 'user' END)""",
    ),
    _Rule(
        "quotes",
        "entries whose quote is not in its message",
        _RESTORE,
        """SELECT s.entry_id FROM jt_memo.declaration_sources s JOIN jt_memo.messages m ON m.id = s.message_id
        WHERE s.quote <> substr(m.text, s.quote_start + 1, length(s.quote))""",
    ),
    _Rule(
        "scopes",
        "entries filed under another scope than their own",
        _RESTORE,
        """SELECT e.id FROM jt_memo.entries e JOIN jt_memo.scopes s ON s.id = e.scope_id
        WHERE (e.scope, e.project_ids, e.business_ids) <> (s.scope, s.project_ids, s.business_ids)""",
    ),
    _Rule(
        "relation_scopes",
        "entries related to one in another scope",
        _RESTORE,
        """SELECT r.entry_id FROM jt_memo.entry_relations r JOIN jt_memo.entries e ON e.id = r.entry_id
        JOIN jt_memo.entries t ON t.id = r.target_id WHERE e.scope_id <> t.scope_id""",
    ),
    _Rule(
        "relation_evidence",
        "entries that changed another without being trusted, or outside their own submission",
        _RESTORE,
        """SELECT r.entry_id FROM jt_memo.entry_relations r WHERE NOT coalesce((
            SELECT claim_status IN ('asserted', 'observed', 'verified')
            FROM jt_memo.standings_at(r.recorded_at) WHERE id = r.entry_id
        ), false) OR NOT EXISTS (
            SELECT FROM jt_memo.submission_items WHERE submission_id = r.submission_id AND entry_id = r.entry_id)""",
    ),
    _Rule(
        "cycles",
        "entries that correct themselves by way of others",
        _RESTORE,
        # Each entry has one successor, so whatever does not lead to an uncorrected entry is on or behind a cycle.
        """WITH RECURSIVE corrections AS (SELECT * FROM jt_memo.entry_relations WHERE kind = 'correction'),
        ending (id) AS (
            SELECT target_id FROM corrections c WHERE NOT EXISTS (SELECT FROM corrections WHERE target_id = c.entry_id)
            UNION SELECT c.target_id FROM corrections c JOIN ending ON c.entry_id = ending.id
        ) SELECT target_id FROM corrections EXCEPT SELECT id FROM ending""",
    ),
    _Rule(
        "hidden_spans",
        "entries that search shows or hides against their state",
        _REBUILD,
        f"""WITH derived AS ({index.DERIVED_SPANS})
        SELECT coalesce((SELECT id::text FROM jt_memo.entries WHERE number = entry_number), entry_number::text) FROM (
            (TABLE derived EXCEPT TABLE jt_memo.hidden_spans) UNION (TABLE jt_memo.hidden_spans EXCEPT TABLE derived)
        ) differing""",
    ),
    _Rule(
        "scope_totals",
        "scopes whose totals are not those of their entries",
        _REBUILD,
        """SELECT s.id FROM jt_memo.scopes s
        LEFT JOIN LATERAL (
            SELECT * FROM jt_memo.scope_totals WHERE scope_id = s.id ORDER BY recorded_at DESC LIMIT 1
        ) t ON true,
        LATERAL (SELECT count(*) AS entries, max(number) AS last_number
            FROM jt_memo.entries WHERE scope_id = s.id AND erased_at IS NULL) e
        WHERE coalesce(t.entries, 0) <> e.entries OR (e.entries > 0 AND t.last_number < e.last_number)
            OR coalesce(t.length, 0)
                <> (SELECT coalesce(sum(weight::float8), 0) FROM jt_memo.postings WHERE scope_id = s.id)""",
    ),
    _Rule(
        "jobs",
        "jobs that failed in whole or in part",
        "jth memo retry --all",
        "SELECT id FROM jt_memo.jobs WHERE status IN ('failed', 'partial')",
        "warning",
    ),
)
_POSTINGS = _Rule("postings", "entries whose terms are not those of their text", _REBUILD, "")
_POSTED = f"""
    SELECT e.*, p.entry_number, p.postings, (SELECT frame FROM jt_memo.frames WHERE entry_number = e.number)
    FROM ({index.INDEXED_TEXT}) e FULL JOIN (
        SELECT entry_number, json_agg(json_build_array(scope_id, term, weight, length)) AS postings
        FROM jt_memo.postings GROUP BY entry_number
    ) p ON p.entry_number = e.number
"""


def examine(store: Store) -> Report:
    with store.database.snapshot() as connection:
        connection.execute("SET LOCAL statement_timeout = 0")
        checks = [_check(rule, [str(row[0]) for row in connection.execute(rule.query)]) for rule in _RULES]
        return Report.of([*checks, _check(_POSTINGS, list(_misposted(connection)))])


def _misposted(connection: Connection) -> Iterator[str]:
    with connection.cursor("posted") as entries:
        for entry in entries.execute(_POSTED):
            _, weights, length = index.terms_of(entry) if entry.id else (0, {}, 0)
            stored_length = postings.as_stored(length)
            wanted = sorted([entry.scope_id, term, weight, stored_length] for term, weight in weights.items())
            if wanted != sorted(entry.postings or []) or (entry.id and entry.frame != index.frame_of(entry)):
                yield str(entry.id or f"number {entry.entry_number}")


def _check(rule: _Rule, found: list[str]) -> Check:
    found = list(dict.fromkeys(found))
    if not found:
        return Check(rule.name, "ok", f"No {rule.problem}.")
    examples = ", ".join(found[:_EXAMPLES]) + (", …" if len(found) > _EXAMPLES else "")
    return Check(rule.name, rule.severity, f"{rule.problem.capitalize()}: {len(found):,} ({examples}).", rule.mend)
