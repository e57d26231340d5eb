"""Extraction by a second model. It runs only when asked, and its items go through the same intake as an agent's."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from jth import files
from jth.db import locks
from jth.db.connection import Connection, insert, scalar
from jth.errors import InputError
from jth.imports import chat, conversation
from jth.masking import mask
from jth.memo import declaration, declare, erasure, evidence, ids, intake, jobs, lookup, reading, sessions
from jth.memo.drafts import PERSON, Actor, Message
from jth.memo.evidence import Origin
from jth.memo.store import Store
from jth.records import Output, Receipt, Results, Summary
from jth.search.selection import Selection, Visibility

_MAX_KNOWN = 24
_ITEMS_AT_ONCE = 10
_EXTRACTION_LOCKS = 0x6A74_6805

_WAITING = """
    SELECT id::text FROM jt_memo.extractions JOIN jt_memo.jobs USING (id)
    WHERE status IN ('queued', 'running') AND endpoint_key = %s AND (%s::uuid IS NULL OR id = %s::uuid)
    ORDER BY created_at
"""
_REQUEUE = """
    WITH chosen AS (
        UPDATE jt_memo.extractions x
        SET model = coalesce(%(model)s, model), timeout_ms = coalesce(%(timeout)s, timeout_ms),
            endpoint_key = %(endpoint)s
        FROM jt_memo.jobs j JOIN jt_memo.submissions s USING (id)
        WHERE j.id = x.id AND j.status IN ('failed', 'partial') AND (%(id)s::uuid IS NULL OR x.id = %(id)s::uuid)
            AND (x.endpoint_key = %(endpoint)s OR s.settings_key = %(settings)s)
        RETURNING x.id
    ) UPDATE jt_memo.jobs SET status = 'queued' WHERE id IN (TABLE chosen) RETURNING id::text
"""


def job_id(connection: Connection, name: str) -> str:
    return intake.own_id(connection, _as_uuid(name))


def _as_uuid(name: str) -> str:
    """A sender's own name for a submission need not be a UUID."""
    try:
        return str(uuid.UUID(name))
    except ValueError:
        return str(uuid.uuid5(intake.NAMESPACE, name))


def send(
    store: Store, name: str, host: str, origin: Origin, messages: Iterable[Message], model: str | None, *, review: bool
) -> tuple[str, bool]:
    """Queue a conversation. Returns the job's id, and whether it is new."""
    settings = chat.configured(store.settings)
    if not (model := model or settings.model):
        raise InputError("No extraction model is chosen. Pass --model, or pick one with `jth memo model`.")
    ids.checked_name(origin.session_id, "session")
    actor = Actor(PERSON.origin, origin.session_id)
    digest = hashlib.sha256(msgspec.json.encode([host, origin._replace(place=None)]))

    def digested() -> Iterator[Message]:
        for message in messages:
            digest.update(msgspec.json.encode(list(conversation.batches([message]))))
            yield message

    with store.database.connection() as connection, connection.transaction():
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(
            "SELECT pg_advisory_xact_lock(%s::int, %s::int)", jobs.lock_of(_EXTRACTION_LOCKS, _as_uuid(name))
        )
        header = intake.Header(job_id(connection, name), "extraction", actor, origin.project, host)
        if is_new := not reading.receipt(connection, header.id):
            intake.add_submission(store, connection, reading.clock(connection), header)
            insert(connection, "jobs", [{"id": header.id, "status": "queued", "entry_ids": []}])
        for number, batch in enumerate(_batches(connection, digested())):
            content = msgspec.json.encode(batch)
            if is_new:
                insert(
                    connection,
                    "extraction_batches",
                    [{"submission_id": header.id, "batch": number, "messages": content.decode()}],
                )
        row = {
            "id": header.id,
            "content_hash": digest.hexdigest(),
            "audience": origin,
            "review": review,
            "model": model,
        }
        if is_new:
            insert(
                connection,
                "extractions",
                [row | {"timeout_ms": settings.timeout_ms, "endpoint_key": files.digest(settings.base_url)}],
            )
        elif (
            scalar(connection, "SELECT content_hash FROM jt_memo.extractions WHERE id = %s::uuid", [header.id])
            != row["content_hash"]
        ):
            raise InputError(f"Submission {name} was sent before with other content. Give this one an id of its own.")
    return header.id, is_new


def _batches(connection: Connection, messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Without erased words. A hook's quote is placed in the message as written, and an extraction's in its batch."""
    erased = erasure.erased_spans(connection)

    def blanked(these: Iterable[Message]) -> Iterable[Message]:
        return evidence.readable(lambda: these, erased)()

    return (list(blanked(batch)) for batch in conversation.batches(blanked(messages)))


def run(store: Store, only: str | None = None) -> None:
    """Do the waiting extractions for this endpoint. One that another process holds is left to it."""
    endpoint = files.digest(chat.configured(store.settings).base_url)
    with store.database.connection() as connection:
        for (waiting,) in connection.execute(_WAITING, [endpoint, only, only]).fetchall():
            with locks.holding(connection, *jobs.lock_of(_EXTRACTION_LOCKS, waiting)) as is_held:
                if is_held and scalar(connection, _WAITING, [endpoint, waiting, waiting]):
                    _extract(store, connection, waiting)


def retry(store: Store, only: str | None, model: str | None, timeout_ms: int | None) -> list[str]:
    parameters = {"id": only, "model": model, "timeout": timeout_ms, "settings": store.settings_key}
    parameters["endpoint"] = files.digest(chat.configured(store.settings).base_url)
    with store.database.connection() as connection:
        return [row.id for row in connection.execute(_REQUEUE, parameters)]


def outputs(connection: Connection, submission_id: str) -> Results[Output]:
    rows = connection.execute(
        "SELECT batch, model, raw, finish_reason, usage, created_at FROM jt_memo.extraction_outputs"
        " WHERE submission_id = %s::uuid ORDER BY batch, created_at",
        [submission_id],
    )
    return Results(results=[Output(*row) for row in rows])


def take_items(store: Store, submission_id: str, batch: int, items: list[Any]) -> list[Receipt]:
    """Declare items against their batch and the one before it, and list them under the extraction too."""
    with store.database.connection() as connection:
        [job] = connection.execute(
            "SELECT audience, review, host FROM jt_memo.extractions JOIN jt_memo.submissions USING (id)"
            " WHERE id = %s::uuid",
            [submission_id],
        )
        messages = _messages(connection, submission_id, batch - 1) + _messages(connection, submission_id, batch)
    receipts = []
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        body = json.dumps({"items": items[start : start + _ITEMS_AT_ONCE]}, ensure_ascii=False)
        hold = "review was asked for when it was sent" if job.review else None
        origin = msgspec.convert(job.audience, Origin)
        receipts.append(
            declare.declare(
                store,
                body,
                [lambda: messages],
                origin,
                host=job.host,
                turn_id=f"{submission_id}:{batch}",
                is_live=False,
                extracted=True,
                hold=hold,
            )
        )
        with store.database.writing() as (connection, _):
            intake.list_under(connection, submission_id, receipts[-1].submission_id)
    return receipts


def _extract(store: Store, connection: Connection, submission_id: str) -> None:
    connection.execute(
        "UPDATE jt_memo.jobs SET status = 'running', attempts = attempts + 1 WHERE id = %s::uuid", [submission_id]
    )
    [job] = connection.execute(
        "SELECT *, id::text AS name FROM jt_memo.extractions WHERE id = %s::uuid", [submission_id]
    )
    query = "SELECT batch FROM jt_memo.extraction_batches WHERE submission_id = %s::uuid ORDER BY batch"
    problems = "SELECT count(*) FROM jt_memo.intake_problems WHERE submission_id = %s::uuid"
    try:
        for (batch,) in connection.execute(query, [submission_id]).fetchall():
            _take_answer(store, connection, submission_id, batch, _answer(store, connection, job, batch))
    except chat.ChatError as error:
        jobs.end_attempt(
            connection, submission_id, "failed", f"{error}. `jth memo retry {submission_id[:8]} --extract` tries again."
        )
        return
    if count := scalar(connection, problems, [submission_id]):
        jobs.end_attempt(
            connection,
            submission_id,
            "partial",
            f"{count} of its items could not be taken. See `jth memo recover {submission_id[:8]}`.",
        )
    else:
        jobs.end_attempt(connection, submission_id, "complete", receipt=jobs.add_receipt(connection, None, 0))


def _answer(store: Store, connection: Connection, job: Any, batch: int) -> str:
    """Saved before it is parsed, so that nothing is paid for twice."""
    saved = "SELECT raw FROM jt_memo.extraction_outputs WHERE submission_id = %s AND batch = %s AND model = %s"
    if (raw := scalar(connection, saved, [job.id, batch, job.model])) is not None:
        return str(raw)
    origin, messages = msgspec.convert(job.audience, Origin), _messages(connection, job.name, batch)
    known = _known(store, origin, messages)
    answer = chat.complete(
        chat.configured(store.settings),
        job.model,
        job.timeout_ms,
        conversation.INSTRUCTIONS,
        conversation.prompt(messages, known),
    )
    row = {"submission_id": job.name, "batch": batch, "model": job.model, "raw": mask(answer.text)}
    with connection.transaction():
        insert(connection, "extraction_outputs", [row | {"finish_reason": answer.finish_reason, "usage": answer.usage}])
        sessions.deliver(connection, origin.session_id, known, in_context=False)
        connection.execute("SET LOCAL synchronous_commit = on")
    return mask(answer.text)


def _known(store: Store, origin: Origin, messages: list[Message]) -> list[Summary]:
    """The live entries that the conversation may correct."""
    said = "\n".join(message.text for message in messages if message.role != "tool") or messages[0].text
    selection = Selection((origin.project, *origin.other_projects), origin.businesses, True)
    found = lookup.recall(store, said, selection, Visibility(), _MAX_KNOWN)
    return [entry for entry in found if not reading.is_cut(entry)]


def _take_answer(store: Store, connection: Connection, submission_id: str, batch: int, raw: str) -> None:
    items, rest = conversation.items_of(raw)
    problems = [
        (f"batches[{batch}].items[{place}]", error, json.dumps(item))
        for place, item in enumerate(items)
        if (error := declaration.problem_with(item))
    ]
    if rest is not None:
        problems.append((f"batches[{batch}]", "the answer breaks off, or holds no list of items", json.dumps(rest)))
    take_items(store, submission_id, batch, [item for item in items if not declaration.problem_with(item)])
    with connection.transaction():
        connection.execute(
            "DELETE FROM jt_memo.intake_problems WHERE submission_id = %s::uuid AND batch = %s AND action IS NULL",
            [submission_id, batch],
        )
        rows = [
            {"submission_id": submission_id, "batch": batch, "path": path, "error": error, "value": value}
            for path, error, value in problems
        ]
        insert(connection, "intake_problems", rows, skip_known=True)
        # A conversation is kept only for as long as something may still need it as evidence.
        connection.execute(
            "DELETE FROM jt_memo.extraction_batches b WHERE submission_id = %(id)s::uuid"
            " AND (batch < %(batch)s OR NOT EXISTS ("
            "SELECT FROM jt_memo.extraction_batches WHERE submission_id = b.submission_id AND batch > %(batch)s))"
            " AND NOT EXISTS (SELECT FROM jt_memo.intake_problems WHERE submission_id = b.submission_id"
            " AND batch - b.batch IN (0, 1))",
            {"id": submission_id, "batch": batch},
        )


def _messages(connection: Connection, submission_id: str, batch: int) -> list[Message]:
    query = "SELECT messages FROM jt_memo.extraction_batches WHERE submission_id = %s::uuid AND batch = %s"
    return msgspec.json.decode(scalar(connection, query, [submission_id, batch]) or "[]", type=list[Message])
