"""The embedding queue's rows: adding jobs, looking at them, and putting them back in line."""

import uuid
from typing import get_args

from jth.db.connection import Connection, insert, scalar
from jth.errors import InputError
from jth.memo.drafts import JobStatus
from jth.memo.store import Store
from jth.records import Job

# The first condition is the partial index's.
UNFINISHED = "status <> 'complete' AND status IN ('queued', 'running') AND embedder_key = %(embedder)s"
_RECENT = 20
_JOBS = """
    SELECT j.id::text, j.status, cardinality(j.entry_ids), j.attempts, j.error, j.failure_history,
        j.index_receipt_id::text, r.kind, s.diagnostic, j.created_at
    FROM jt_memo.jobs j LEFT JOIN jt_memo.submissions s USING (id)
    LEFT JOIN jt_memo.index_receipts r ON r.id = j.index_receipt_id
"""
_ENQUEUE = """
    INSERT INTO jt_memo.jobs (id, status, embedder_key, entry_ids, scope_ids)
    SELECT %(id)s::uuid, 'queued', %(embedder_key)s, %(entry_ids)s::uuid[],
        ARRAY(SELECT DISTINCT scope_id FROM jt_memo.entries WHERE id = ANY(%(entry_ids)s::uuid[]))
"""
_END_ATTEMPT = """
    UPDATE jt_memo.jobs SET status = %(status)s, attempts = attempts - %(refund)s, error = %(error)s::text,
        run_after = now() + make_interval(secs => %(wait)s), index_receipt_id = %(receipt)s::uuid,
        failure_history = failure_history || CASE WHEN %(error)s::text IS NULL OR %(refund)s > 0 THEN '[]'
            ELSE jsonb_build_array(jsonb_build_object('at', now(), 'error', %(error)s::text)) END
    WHERE id = %(id)s::uuid
"""
# A job may move to the present embedder only if it was made under this same settings file.
_REQUEUE = """
    UPDATE jt_memo.jobs j SET status = 'queued', attempts = 0, run_after = now(), embedder_key = %(embedder)s
    WHERE (%(id)s::uuid IS NULL OR j.id = %(id)s::uuid) AND j.status <> 'complete'
        AND j.status IN ('failed', 'partial') AND j.embedder_key IS NOT NULL
        AND (j.embedder_key = %(embedder)s
            OR j.id IN (SELECT id FROM jt_memo.submissions WHERE settings_key = %(settings)s))
    RETURNING j.id::text
"""


def enqueue(connection: Connection, submission_id: str, entry_ids: list[str], embedder_key: str | None) -> None:
    job = {"id": submission_id, "entry_ids": entry_ids, "embedder_key": embedder_key}
    if entry_ids and embedder_key:
        connection.execute(_ENQUEUE, job)
    else:
        done = {"status": "complete", "entry_ids": [], "index_receipt_id": add_receipt(connection, None, 0)}
        insert(connection, "jobs", [job | done])


def lock_of(family: int, job_id: str) -> list[int]:
    """The two keys of a job's advisory lock."""
    return [family, int.from_bytes(uuid.UUID(job_id).bytes[:4], signed=True)]


def end_attempt(
    connection: Connection,
    job_id: str,
    status: str,
    error: str | None = None,
    *,
    refund: int = 0,
    wait: float = 0.0,
    receipt: str | None = None,
) -> None:
    outcome = {"status": status, "error": error, "refund": refund, "wait": wait, "receipt": receipt}
    connection.execute(_END_ATTEMPT, outcome | {"id": job_id})


def add_receipt(connection: Connection, space_id: int | None, vectors: int) -> str:
    receipt_id = str(uuid.uuid4())
    kind = "indexed" if vectors else "noop"
    insert(connection, "index_receipts", [{"id": receipt_id, "kind": kind, "space_id": space_id, "vectors": vectors}])
    return receipt_id


def recent(connection: Connection, job_id: str | None = None) -> list[Job]:
    if job_id:
        return [Job(*row) for row in connection.execute(f"{_JOBS} WHERE j.id = %s::uuid", [job_id])]
    return [Job(*row) for row in connection.execute(f"{_JOBS} ORDER BY j.created_at DESC LIMIT {_RECENT}")]


def counts(connection: Connection) -> dict[str, int]:
    found = connection.execute("SELECT status, count(*) FROM jt_memo.jobs GROUP BY status").fetchall()
    return dict.fromkeys(get_args(JobStatus), 0) | dict(found)


def queued_texts(store: Store, connection: Connection) -> int:
    query = f"SELECT coalesce(sum(cardinality(entry_ids)), 0) FROM jt_memo.jobs WHERE {UNFINISHED}"
    return int(scalar(connection, query, {"embedder": store.embedder_key}))


def stranded(store: Store, connection: Connection) -> int:
    """Jobs made under this settings file for an embedder that it no longer names."""
    [(count,)] = connection.execute(
        "SELECT count(*) FROM jt_memo.jobs j JOIN jt_memo.submissions s USING (id)"
        " WHERE j.status <> 'complete' AND j.status IN ('queued', 'running')"
        " AND j.embedder_key <> %s AND s.settings_key = %s",
        [store.embedder_key, store.settings_key],
    )
    return int(count)


def latest_error(store: Store, connection: Connection) -> str | None:
    error: str | None = scalar(
        connection,
        "SELECT error FROM jt_memo.jobs WHERE status <> 'complete' AND embedder_key = %s AND error IS NOT NULL"
        " ORDER BY run_after DESC LIMIT 1",
        [store.embedder_key],
    )
    return error


def retry(store: Store, connection: Connection, job_id: str | None) -> list[str]:
    """Queue failed and partial jobs again. Their earlier errors stay in their history."""
    if store.embedder_key is None:
        raise InputError("EMBEDDING_MODEL is none, so there is nothing to retry with.")
    parameters = {"id": job_id, "embedder": store.embedder_key, "settings": store.settings_key}
    requeued = [row.id for row in connection.execute(_REQUEUE, parameters)]
    if job_id and not requeued:
        status = recent(connection, job_id)[0].status
        if status in ("failed", "partial"):
            raise InputError(f"Job {job_id} is an extraction (add --extract), or belongs to other settings.")
        raise InputError(f"Job {job_id} is {status}; only a failed or partial job can be retried.")
    return requeued
