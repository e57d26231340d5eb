"""Filling the indexes again: vectors after a change of model, and everything after damage."""

import uuid
from datetime import datetime

from jth.db import roles
from jth.db.connection import Connection, stamped_transaction
from jth.errors import InputError
from jth.memo import intake, integrity
from jth.memo.drafts import Actor
from jth.memo.remember import CHUNK
from jth.memo.store import Store
from jth.search import index, vector
from jth.search.selection import Selection, Visibility, resolve

_COVERED = """
    (e.scope_id = ANY(%(scopes)s::int[]) AND e.number <> ALL(%(outsiders)s::bigint[])
        OR e.submission_id IN (SELECT id FROM jt_memo.submissions WHERE settings_key = %(settings)s))
"""
# One's own unfinished jobs move along, so that none stays behind waiting for an embedder that is gone.
_ADOPT = f"""
    UPDATE jt_memo.jobs j SET embedder_key = %(embedder)s, attempts = 0, run_after = now(), status = 'queued'
    WHERE status <> 'complete' AND embedder_key IS NOT NULL
        AND (owner = current_user OR NOT %(is_member)s AND owner NOT IN (SELECT role FROM jt_memo.members))
        AND (embedder_key <> %(embedder)s OR status IN ('failed', 'partial'))
        AND NOT EXISTS (SELECT FROM jt_memo.entries e WHERE e.id = ANY(j.entry_ids) AND NOT {_COVERED})
    RETURNING cardinality(entry_ids)
"""
_WITHOUT_VECTOR = f"""
    SELECT e.id::text FROM jt_memo.entries e
    WHERE e.erased_at IS NULL AND {_COVERED}
        AND NOT EXISTS (SELECT FROM jt_memo.embeddings WHERE space_id = %(space)s::int AND entry_id = e.id)
        AND e.id NOT IN (
            SELECT unnest(entry_ids) FROM jt_memo.jobs WHERE status <> 'complete' AND embedder_key = %(embedder)s
        )
    ORDER BY e.number DESC
"""


def queue(store: Store, selection: Selection, actor: Actor, *, with_own: bool) -> int:
    """Queue the selected entries that lack a vector; `with_own` adds all stored under this settings file."""
    if store.embedder is None:
        raise InputError("EMBEDDING_MODEL is none, so there are no vectors to make. Choose a model first.")
    probe = store.embedder.embed([]).probe
    with store.database.connection() as connection:
        space = vector.find_space(connection, store.embedder.settings, probe)
        parameters = resolve(connection, selection, Visibility()).parameters(
            settings=store.settings_key if with_own else "", embedder=store.embedder_key, space=space and space.id
        )
        adopted = sum(row[0] for row in connection.execute(_ADOPT, parameters | {"is_member": connection.is_member}))
        entry_ids = [row.id for row in connection.execute(_WITHOUT_VECTOR, parameters)]
    with store.database.writing() as (connection, now):
        enqueue(store, connection, now, actor, entry_ids)
    return int(adopted) + len(entry_ids)


def enqueue(store: Store, connection: Connection, now: datetime, actor: Actor, entry_ids: list[str]) -> None:
    for start in range(0, len(entry_ids), CHUNK):
        header = intake.Header(str(uuid.uuid4()), "reindex", actor)
        intake.add_submission(store, connection, now, header)
        intake.enqueue(store, connection, now, header, entry_ids[start : start + CHUNK])


def rebuild(store: Store) -> None:
    """Make every projection again from the entries and their history, and drop damaged vectors."""
    with store.database.connection() as connection:
        roles.require_administrator(connection, "rebuild the indexes", "`jth memo reindex` adds missing vectors.")
        with stamped_transaction(connection):
            connection.execute("SET LOCAL statement_timeout = 0")
            damage = f"{integrity.DAMAGED_VECTOR} OR {integrity.WRONG_WIDTH} OR {integrity.MISFILED_VECTOR}"
            connection.execute(f"DELETE FROM jt_memo.embeddings v WHERE {damage}")
            for table in ("posting_runs", "frames", "scope_totals", "hidden_spans", "vector_totals"):
                connection.execute(f"DELETE FROM jt_memo.{table}")
            connection.execute(f"INSERT INTO jt_memo.hidden_spans {index.DERIVED_SPANS}")
            connection.execute(f"INSERT INTO jt_memo.vector_totals {integrity.COUNTED_VECTORS}")
            recorded = "SELECT received_at, array_agg(id::text) FROM jt_memo.entries GROUP BY 1 ORDER BY 1"
            with connection.cursor("recorded") as batches:
                for received_at, entry_ids in batches.execute(recorded):
                    index.post(connection, entry_ids, received_at)
        index.settle(connection)
