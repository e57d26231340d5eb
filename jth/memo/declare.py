"""Taking in an agent's declaration, however it arrived."""

import uuid
from datetime import datetime

from jth.block import MAX_BYTES
from jth.db.connection import Connection, insert, scalar
from jth.masking import mask
from jth.memo import declaration, erasure, evidence, ids, intake, reading, suspects
from jth.memo.drafts import Actor, Draft
from jth.memo.store import Store
from jth.records import Receipt
from jth.text import cut, storable


def declare(
    store: Store,
    body: str,
    transcript: evidence.Transcript | None,
    origin: evidence.Origin,
    *,
    host: str | None,
    turn_id: str | None,
    problem: str | None = None,
) -> Receipt:
    """Store what a declaration's JSON declares. Sending it again changes nothing, and returns the same."""
    body = storable(body)
    submission_id = str(uuid.uuid5(intake.NAMESPACE, f"{host}\n{origin.session_id}\n{turn_id}\n{body}"))
    with store.database.connection() as connection:
        if known := reading.receipt(connection, submission_id):
            return known
        erased = erasure.erased_spans(connection)
    parsed = declaration.Declaration(problems=[problem]) if problem else declaration.parse(body)
    drafts, secrets = evidence.bind(parsed.items, transcript and evidence.readable(transcript, erased), origin)
    header = intake.Header(
        submission_id,
        "declaration",
        Actor("agent", origin.session_id),
        origin.project,
        host,
        turn_id,
        block=mask(body[:MAX_BYTES], secrets) if parsed.problems else None,
    )
    with store.database.writing() as (connection, now):
        if not reading.receipt(connection, submission_id):
            _commit(store, connection, now, header, parsed, drafts)
        receipt = reading.receipt(connection, submission_id)
    assert receipt is not None
    return receipt


def _commit(
    store: Store,
    connection: Connection,
    now: datetime,
    header: intake.Header,
    parsed: declaration.Declaration,
    drafts: list[Draft],
) -> None:
    session_id = header.actor.session_id
    problems, uses = list(parsed.problems), []
    for reference in parsed.used:
        if use := _delivery(connection, session_id, reference):
            uses.append(use | {"submission_id": header.id, "session_id": session_id, "used_at": now})
        else:
            problems.append(f"`used` names {cut(mask(reference), 36)}, for which this session has no receipt")
    stored = intake.submit(store, connection, now, header._replace(diagnostic="; ".join(problems) or None), drafts)
    insert(connection, "memory_uses", uses, skip_known=True)
    is_suspect = suspects.of_entries(connection, [outcome.id for outcome in stored if outcome.created], now)
    if problems or is_suspect or any(outcome.reason for outcome in stored):
        insert(connection, "notices", [{"submission_id": header.id, "session_id": session_id}])


def _delivery(connection: Connection, session_id: str | None, reference: str) -> dict[str, object] | None:
    if not (bounds := ids.prefix_range(reference)):
        return None
    found: dict[str, object] | None = scalar(
        connection,
        "SELECT json_build_object('entry_id', entry_id, 'version', version) FROM jt_memo.deliveries"
        " WHERE session_id = %s AND entry_id BETWEEN %s::uuid AND %s::uuid",
        [session_id, *bounds],
    )
    return found
