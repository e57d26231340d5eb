"""Working off the embedding queue.

A job is claimed with an advisory lock, and everything about it is written on the connection that holds the
lock: a worker that has lost its lock cannot publish. No transaction is open while the embedder is called.
"""

import logging
import time
import uuid
from typing import Any

from pgvector import HalfVector
from psycopg.errors import AdminShutdown, CrashShutdown, DiskFull, OperationalError, OutOfMemory

from jth.db import locks
from jth.db.connection import Connection, scalar, stamped_transaction
from jth.embedding.base import Embedder, Vector
from jth.embedding.calibration import measure_unrelated
from jth.errors import EmbedderDownError, EmbedderError, EmbedderRejectedError
from jth.memo import jobs
from jth.memo.store import Store
from jth.search import index, vector

MAX_ATTEMPTS = 5
_FIRST_RETRY_SECONDS = 0.25
_TEXTS_PER_COMMIT = 64
_JOB_LOCKS = 0x6A74_6803

# A member still sees their job for a project that they have lost, but not its entries.
_WANTED = f"""
    {jobs.UNFINISHED} AND (%(helps)s OR owner = current_user)
    AND (NOT %(is_member)s OR scope_ids <@ ARRAY(SELECT jt_memo.open_scopes()))
"""
# Small jobs first, so that a new memory never waits behind an import.
_DUE = f"""
    SELECT id::text, owner <> current_user FROM jt_memo.jobs WHERE {_WANTED} AND run_after <= now()
    ORDER BY cardinality(entry_ids) > 10, run_after LIMIT 50
"""
# The attempt is counted before the work, so that a job which crashes its worker runs out of them too.
_CLAIM = f"""
    UPDATE jt_memo.jobs SET status = 'running', attempts = attempts + 1
    WHERE id = %(id)s::uuid AND {jobs.UNFINISHED} AND run_after <= now()
    RETURNING id::text, attempts, entry_ids, space_id
"""
_PUBLISH = """
    WITH added AS (
        INSERT INTO jt_memo.embeddings (space_id, entry_id, scope_id, entry_number, vector_hash, vector)
        SELECT %(space)s::int, id, scope_id, number, sha256(halfvec_send(vector)), vector
        FROM unnest(%(ids)s::uuid[], %(vectors)b::halfvec[]) answered (id, vector) JOIN jt_memo.entries USING (id)
        WHERE erased_at IS NULL
        ON CONFLICT DO NOTHING RETURNING entry_id
    )
    INSERT INTO jt_memo.publications SELECT entry_id, %(now)s FROM added ON CONFLICT DO NOTHING
"""

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._parameters: dict[str, Any] = {"embedder": store.embedder_key}
        self._has_answered = False
        # Why the provider is out, for as long as it is.
        self.outage: EmbedderDownError | None = None

    def run_due(self) -> float | None:
        """Do the due jobs that no other worker holds. Returns the seconds until the next is due, if any is left."""
        embedder = self._store.embedder
        if embedder is None:
            return None
        self.outage, done = None, 0
        self._parameters["helps"] = True
        with self._store.database.connection() as connection:
            self._parameters["is_member"] = connection.is_member
            try:
                while size := self._run_next(connection, embedder):
                    done += size
            except EmbedderDownError as error:
                self.outage, self._has_answered = error, False
                # So that any process can tell why they wait.
                connection.execute(
                    "UPDATE jt_memo.jobs SET error = %(error)s"
                    f" WHERE {jobs.UNFINISHED} AND error IS DISTINCT FROM %(error)s",
                    self._parameters | {"error": str(error)},
                )
            if done >= index.BULK:
                index.settle(connection)
            if done:
                vector.index_large_scopes(connection)
            query = f"SELECT extract(epoch FROM min(run_after) - now()) FROM jt_memo.jobs WHERE {_WANTED}"
            seconds = scalar(connection, query, self._parameters)
        return None if seconds is None else max(float(seconds), 0.0)

    def finish(self) -> None:
        """Return once every job has ended, by whichever process, or the provider turns out to be down."""
        while (seconds := self.run_due()) is not None and not self.outage:
            time.sleep(max(seconds, 0.05))

    def _run_next(self, connection: Connection, embedder: Embedder) -> int:
        """Run one job, and return its size; 0 if there is none to take."""
        for job_id, is_anothers in connection.execute(_DUE, self._parameters).fetchall():
            self._await_provider(embedder)
            if is_anothers and connection.is_member and not (self._parameters["helps"] and _answers(embedder)):
                self._parameters["helps"] = False  # one's own bad key must not fail a teammate's job
                continue
            with locks.holding(connection, *jobs.lock_of(_JOB_LOCKS, job_id)) as is_held:
                if is_held and (job := connection.execute(_CLAIM, self._parameters | {"id": job_id}).fetchone()):
                    _Attempt(connection, embedder, job).run()
                    return max(len(job.entry_ids), 1)
        return 0

    def _await_provider(self, embedder: Embedder) -> None:
        """Probe before claiming, so that jobs stay queued while the provider is out."""
        if not self._has_answered:
            _answers(embedder)
            self._has_answered = True


def _answers(embedder: Embedder) -> bool:
    try:
        embedder.embed([])
    except EmbedderDownError:
        raise
    except Exception:
        log.info("The probe failed; the job will say how.")
        return False
    return True


def _is_cut_off(error: Exception) -> bool:
    """The driver may raise before it has marked a lost connection as closed."""
    is_drivers_own = isinstance(error, OperationalError) and error.sqlstate is None
    return is_drivers_own or isinstance(error, AdminShutdown | CrashShutdown)


class _Attempt:
    def __init__(self, connection: Connection, embedder: Embedder, job: Any) -> None:
        self._connection = connection
        self._embedder = embedder
        self._job = job
        self._space_id: int | None = job.space_id
        self._refusals: dict[uuid.UUID, EmbedderError] = {}

    def run(self) -> None:
        if self._job.attempts > MAX_ATTEMPTS:
            jobs.end_attempt(
                self._connection,
                self._job.id,
                "failed",
                f"Its worker stopped in the middle of it {MAX_ATTEMPTS} times.",
            )
            return
        try:
            if self._space_id:  # vectors of an earlier attempt count only if the model is still the same
                self._space_id = self._space(self._embedder.embed([]).probe)
            while entries := self._remaining():
                self._embed(entries)
        except EmbedderDownError as error:
            jobs.end_attempt(self._connection, self._job.id, "queued", str(error), refund=1)
            raise
        except EmbedderError as error:
            self._fall_short(str(error), is_final=isinstance(error, EmbedderRejectedError))
        except Exception as error:
            if self._connection.closed or _is_cut_off(error):
                raise
            if isinstance(error, DiskFull | OutOfMemory):  # no fault of the job's
                jobs.end_attempt(self._connection, self._job.id, "queued", refund=1)
                raise
            log.exception("Job %s failed", self._job.id)
            self._fall_short(f"{type(error).__name__}; the log has the details.", is_final=False)
        else:
            self._conclude()

    def _remaining(self) -> list[Any]:
        return self._connection.execute(
            f"{index.INDEXED_TEXT} AND e.id = ANY(%s::uuid[]) AND NOT EXISTS ("
            "SELECT FROM jt_memo.embeddings WHERE space_id = %s::int AND entry_id = e.id) ORDER BY e.number LIMIT %s",
            [[each for each in self._job.entry_ids if each not in self._refusals], self._space_id, _TEXTS_PER_COMMIT],
        ).fetchall()

    def _embed(self, entries: list[Any]) -> None:
        with_quotes = self._embedder.settings.include_quotes
        texts = [
            f"{entry.content}\n{entry.quote}"
            if with_quotes and entry.quote not in (None, entry.content)
            else entry.content
            for entry in entries
        ]
        probe, vectors = self._embedder.embed(texts)
        space_id = self._space(probe)
        if self._space_id not in (None, space_id):
            raise EmbedderError("The embedder's model changed in the middle of the job.")
        self._space_id = space_id
        answered = {}
        for entry, answer in zip(entries, vectors, strict=True):
            if isinstance(answer, EmbedderError):
                self._refusals[entry.id] = answer
            else:
                answered[entry.id] = HalfVector(answer)
        with stamped_transaction(self._connection) as now:
            if answered:
                published = {"ids": list(answered), "vectors": list(answered.values()), "space": space_id, "now": now}
                self._connection.execute(_PUBLISH, published)
            self._connection.execute(
                "UPDATE jt_memo.jobs SET space_id = %s WHERE id = %s::uuid", [space_id, self._job.id]
            )

    def _space(self, probe: Vector) -> int:
        settings = self._embedder.settings
        if space := vector.find_space(self._connection, settings, probe):
            return space.id
        unrelated = measure_unrelated(self._embedder)
        with stamped_transaction(self._connection):
            if space := vector.find_space(self._connection, settings, probe):
                return space.id
            space_id: int = scalar(
                self._connection,
                "INSERT INTO jt_memo.embedding_spaces"
                " (model, dimensions, recipe, probe, unrelated_mean, unrelated_deviation, reads_chinese)"
                " VALUES (%s, %s, %s, %s, %s, %s, %s) RETURNING id",
                [settings.model, len(probe), settings.recipe, HalfVector(probe), *unrelated],
            )
        return space_id

    def _conclude(self) -> None:
        if self._refusals:
            entry_id, error = next(iter(self._refusals.items()))
            self._fall_short(
                f"{len(self._refusals)} of {len(self._job.entry_ids)} texts got no vector, first {entry_id}. {error}",
                is_final=all(isinstance(each, EmbedderRejectedError) for each in self._refusals.values()),
            )
            return
        with self._connection.transaction():
            jobs.end_attempt(
                self._connection,
                self._job.id,
                "complete",
                receipt=jobs.add_receipt(self._connection, self._space_id, self._vectors()),
            )

    def _fall_short(self, error: str, *, is_final: bool) -> None:
        if is_final or self._job.attempts >= MAX_ATTEMPTS:
            jobs.end_attempt(
                self._connection, self._job.id, "partial" if self._refusals and self._vectors() else "failed", error
            )
        else:
            jobs.end_attempt(
                self._connection,
                self._job.id,
                "queued",
                error,
                wait=_FIRST_RETRY_SECONDS * 2 ** (self._job.attempts - 1),
            )

    def _vectors(self) -> int:
        query = "SELECT count(*) FROM jt_memo.embeddings WHERE space_id = %s::int AND entry_id = ANY(%s::uuid[])"
        return int(scalar(self._connection, query, [self._space_id, self._job.entry_ids]))
