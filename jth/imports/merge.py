"""Importing an export, in one transaction: restored into an empty database, or merged into a used one."""

import base64
from collections.abc import Iterator
from datetime import datetime
from importlib import resources
from itertools import groupby, islice

import msgspec
from pgvector import HalfVector

from jth.db.connection import Connection, scalar, stamped_transaction
from jth.embedding.base import same_model
from jth.imports import export_file
from jth.imports.export import TABLES
from jth.memo import changes, reindex
from jth.memo.drafts import PERSON
from jth.memo.store import Store
from jth.records import ExportImport
from jth.search import index, vector

_BATCH = 500
_STAGED = {table.partition(".")[2]: table for table in TABLES}

_ADOPT_SCOPES = """
    INSERT INTO jt_memo.scopes (scope, project_ids, business_ids, subject, owner)
    SELECT scope, project_ids, business_ids, subject, owner FROM in_scopes ORDER BY id ON CONFLICT DO NOTHING;
    UPDATE in_entries e SET scope_id = here.id
    FROM in_scopes there JOIN jt_memo.scopes here USING (scope, project_ids, business_ids, subject, owner)
    WHERE there.id = e.scope_id
"""
# A member adds everything under their own name, and leaves projects and teammates' submissions as they are.
_AS_A_MEMBER = """
    DELETE FROM in_projects WHERE NOT jt_memo.has_all_projects();
    DELETE FROM in_project_origins WHERE NOT jt_memo.has_all_projects();
    DELETE FROM in_submissions WHERE id IN (SELECT id FROM jt_memo.shared_submissions);
    UPDATE in_submissions SET owner = current_user; UPDATE in_entries SET owner = current_user;
    UPDATE in_messages SET owner = current_user; UPDATE in_memory_uses SET used_at = clock_timestamp();
    UPDATE in_dismissals SET actor = current_user, recorded_at = clock_timestamp();
    UPDATE in_entry_actions SET actor = current_user; UPDATE in_entry_relations SET actor = current_user
"""
# What the store has, by id or by its very words and in whatever state, stays as it is: a tombstone too.
_SORT_OUT = """
    CREATE TEMPORARY TABLE known ON COMMIT DROP AS
    SELECT DISTINCT ON (id) id, known_id FROM (
        SELECT id, id AS known_id, NULL::bigint AS number FROM in_entries JOIN jt_memo.entries USING (id)
        UNION ALL
        SELECT theirs.id, ours.id, ours.number FROM in_entries theirs JOIN jt_memo.entries ours
            USING (scope_id, content_hash)
        WHERE ours.initial_status <> 'candidate' OR theirs.initial_status = 'candidate' OR ours.erased_at IS NOT NULL
    ) matches ORDER BY id, number DESC NULLS FIRST;
    CREATE TEMPORARY TABLE added ON COMMIT DROP AS SELECT id FROM in_entries EXCEPT SELECT id FROM known;
    CREATE INDEX ON known (id);
    CREATE INDEX ON in_entry_relations (target_id);
    ANALYZE known, added
"""
_MOMENTS = """
    CREATE TEMPORARY TABLE moments ON COMMIT DROP AS
    SELECT original, CASE WHEN {is_empty} THEN original
        ELSE '{now}'::timestamptz + rank() OVER (ORDER BY original) * interval '1 microsecond' END AS stamp
    FROM (
        SELECT received_at FROM in_submissions UNION SELECT received_at FROM in_entries
        UNION SELECT recorded_at FROM in_declaration_sources UNION SELECT recorded_at FROM in_entry_relations
        UNION SELECT recorded_at FROM in_entry_actions UNION SELECT recorded_at FROM in_held_changes
        UNION SELECT published_at FROM in_publications
    ) times (original);
    ANALYZE moments
"""
_ERASED_QUOTES = """
    SELECT message_id, quote_start, length(quote) AS length FROM in_declaration_sources s
    JOIN known ON known.id = s.entry_id JOIN jt_memo.entries e ON e.id = known_id WHERE e.erased_at IS NOT NULL
"""
_BLANK = (
    "UPDATE in_messages SET text = overlay(text PLACING repeat('█', %(length)s) FROM %(quote_start)s + 1)"
    " WHERE id = %(message_id)s",
    """WITH requoted AS (
        UPDATE in_declaration_sources s SET quote = substr(m.text, quote_start + 1, length(quote)) FROM in_messages m
        WHERE m.id = s.message_id AND m.id = %(message_id)s AND quote <> substr(m.text, quote_start + 1, length(quote))
        RETURNING entry_id
    ), unpublished AS (DELETE FROM in_publications WHERE entry_id IN (TABLE requoted))
    DELETE FROM in_embeddings WHERE entry_id IN (TABLE requoted)""",
)
# A correction that the file takes back later, by returning to the same entry of ours, is left out.
_ACROSS = """
    SELECT r.entry_id::text, r.kind, k.known_id::text AS target_id, r.submission_id::text
    FROM in_entry_relations r JOIN added ON added.id = r.entry_id JOIN known k ON k.id = r.target_id
    WHERE r.kind <> 'correction' OR NOT EXISTS (
        WITH RECURSIVE later (id) AS (
            SELECT r.entry_id UNION
            SELECT n.entry_id FROM later JOIN in_entry_relations n ON n.target_id = later.id AND n.kind = 'correction'
        ) SELECT FROM later JOIN known again USING (id) WHERE again.known_id = k.known_id
    ) ORDER BY r.id
"""
# An entry that the file corrects by one which the store has already must not arrive alive.
_CORRECTED_BY_KNOWN = """
    INSERT INTO jt_memo.entry_actions (entry_id, action, origin, reason, recorded_at)
    SELECT r.target_id, 'forget', 'person', 'corrected by ' || k.known_id, m.stamp
    FROM in_entry_relations r JOIN added ON added.id = r.target_id JOIN known k ON k.id = r.entry_id
    JOIN moments m ON m.original = r.recorded_at WHERE r.kind = 'correction'
"""


def import_export(store: Store, path: str, *, apply: bool) -> ExportImport:
    counts: dict[str, int] = {}
    for kind, _ in export_file.read(path):  # all of it is checked before anything is written
        if kind in _STAGED:
            counts[kind] = counts.get(kind, 0) + 1
    with store.database.connection() as connection:
        if not apply:
            return ExportImport(False, "restore" if _is_empty(connection) else "merge", counts)
        with connection.transaction():
            connection.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            _stage(store, connection, path)
            with stamped_transaction(connection) as now:
                is_empty = _is_empty(connection)
                added = _merge(store, connection, now, is_empty=is_empty)
        index.settle(connection)
        vector.index_large_scopes(connection)
    return ExportImport(True, "restore" if is_empty else "merge", counts, added, counts.get("entries", 0) - added)


def _is_empty(connection: Connection) -> bool:
    """A member sees only part of the database, and may not record past times in any."""
    return not (connection.is_member or scalar(connection, "SELECT true FROM jt_memo.entries LIMIT 1"))


def _stage(store: Store, connection: Connection, path: str) -> None:
    for name, table in _STAGED.items():
        connection.execute(f"CREATE TEMPORARY TABLE in_{name} ON COMMIT DROP AS TABLE {table} WITH NO DATA")
    lines = export_file.read(path)
    role = msgspec.json.decode(next(lines)[1])["role"]
    for kind, group in groupby(lines, lambda line: line[0]):
        rows = (_with_vector_as_text(data) if kind == "embeddings" else data for _, data in group)
        while kind in _STAGED and (batch := list(islice(rows, _BATCH))):
            query = f"INSERT INTO in_{kind} SELECT * FROM json_populate_recordset(NULL::in_{kind}, %s::json)"
            connection.execute(query, [(b"[" + b",".join(batch) + b"]").decode()], prepare=False)
    # What was the exporter's own is now the importer's.
    for name in ("scopes", "submissions", "entries", "messages", "checkpoints"):
        connection.execute(
            f"UPDATE in_{name} SET owner = current_user WHERE owner = %s AND owner <> current_user",
            [role],
            prepare=False,
        )
    connection.execute("UPDATE in_submissions SET settings_key = %s", [store.settings_key], prepare=False)
    connection.execute(f"ANALYZE {', '.join(f'in_{name}' for name in _STAGED)}")


def _with_vector_as_text(data: bytes) -> bytes:
    row = msgspec.json.decode(data)
    values = HalfVector.from_binary(base64.b64decode(row["vector"])).to_list()
    return msgspec.json.encode(row | {"vector": msgspec.json.encode(values).decode()})


def _merge(store: Store, connection: Connection, now: datetime, *, is_empty: bool) -> int:
    for script in (_ADOPT_SCOPES, _SORT_OUT, _MOMENTS.format(is_empty=is_empty, now=now.isoformat())):
        connection.execute(script)
    _adopt_spaces(connection)
    if connection.is_member:
        connection.execute(_AS_A_MEMBER)
    if not is_empty:
        connection.execute("UPDATE in_submissions SET block = NULL")  # it may hold what has been erased here
    for quote in connection.execute(_ERASED_QUOTES).fetchall():
        for statement in _BLANK:
            connection.execute(statement, quote._asdict(), prepare=False)
    connection.execute(resources.files("jth.imports").joinpath("merge.sql").read_text(encoding="utf-8"))
    connection.execute(_CORRECTED_BY_KNOWN)
    connection.execute(
        "ANALYZE jt_memo.entries, jt_memo.declaration_sources, jt_memo.entry_actions, jt_memo.entry_relations"
    )
    added = 0
    for received_at, entry_ids in _added(connection):
        index.post(connection, entry_ids, received_at)
        index.refresh_visibility(connection, entry_ids)
        added += len(entry_ids)
    if not is_empty:  # nothing may be stamped later than the commit
        connection.execute("SELECT pg_sleep_until(max(stamp)) FROM moments")
    later = scalar(connection, "SELECT clock_timestamp()")
    _link_across(connection, later)
    unembedded = connection.execute(
        "SELECT id::text FROM jt_memo.entries e JOIN added USING (id)"
        " WHERE erased_at IS NULL AND NOT EXISTS (SELECT FROM jt_memo.embeddings WHERE entry_id = e.id)"
    )
    reindex.enqueue(store, connection, later, PERSON, [row.id for row in unembedded] if store.embedder else [])
    return added


def _added(connection: Connection) -> Iterator[tuple[datetime, list[str]]]:
    query = "SELECT received_at, id::text FROM jt_memo.entries JOIN added USING (id) ORDER BY number"
    with connection.cursor("added_entries") as rows:
        for received_at, group in groupby(rows.execute(query), lambda row: row.received_at):
            while batch := [row.id for row in islice(group, _BATCH)]:
                yield received_at, batch


def _adopt_spaces(connection: Connection) -> None:
    columns = "model, dimensions, recipe, probe, unrelated_mean, unrelated_deviation, reads_chinese"
    ours, renumbered = connection.execute("SELECT * FROM jt_memo.embedding_spaces").fetchall(), {}
    for theirs in connection.execute("SELECT * FROM in_embedding_spaces").fetchall():
        alike = (each for each in ours if (each.model, each.recipe) == (theirs.model, theirs.recipe))
        same = next((each.id for each in alike if same_model(each.probe.to_list(), theirs.probe.to_list())), None)
        copy = f"SELECT {columns} FROM in_embedding_spaces WHERE id = %s"
        query = f"INSERT INTO jt_memo.embedding_spaces ({columns}) {copy} RETURNING id"
        renumbered[theirs.id] = same or scalar(connection, query, [theirs.id])
    connection.execute(
        "UPDATE in_embeddings SET space_id = ours FROM unnest(%s::int[], %s::int[]) ids (theirs, ours)"
        " WHERE space_id = theirs AND theirs <> ours",
        [list(renumbered), list(renumbered.values())],
        prepare=False,
    )


def _link_across(connection: Connection, now: datetime) -> None:
    """Changes from new entries to ones that the store had. If both sides corrected one, their versions conflict."""
    standing = "SELECT timing = 'superseded' AS is_over, claim_status FROM jt_memo.standings_at(%s) WHERE id = %s::uuid"
    for relation in connection.execute(_ACROSS).fetchall():
        target = changes.latest_version(connection, relation.target_id)
        is_contested = relation.kind == "correction" and target != relation.target_id
        source = changes.latest_version(connection, relation.entry_id) if is_contested else relation.entry_id
        [ours], [theirs] = (connection.execute(standing, [now, each]).fetchall() for each in (target, source))
        if not ours.is_over and theirs.claim_status not in ("candidate", "rejected"):
            submission = scalar(
                connection, "SELECT submission_id::text FROM jt_memo.entries WHERE id = %s::uuid", [source]
            )
            change = changes.Change("conflict" if is_contested else relation.kind, target)
            changes.Linker(connection, now, submission, PERSON).apply(source, change)
