"""Taking in an agent's declaration, however it arrived."""

import json
import uuid
from collections.abc import Sequence
from datetime import datetime

from jth.block import MAX_BYTES
from jth.db.connection import Connection, insert, scalar
from jth.masking import mask
from jth.memo import declaration, erasure, evidence, ids, intake, reading, suspects
from jth.memo.drafts import Actor, Draft
from jth.memo.store import Store
from jth.records import Receipt
from jth.text import cut, storable


def submission_id(connection: Connection, host: str | None, session_id: str, turn_id: str | None, body: str) -> str:
    derived = uuid.uuid5(intake.NAMESPACE, f"{host}\n{session_id}\n{turn_id}\n{storable(body)}")
    return intake.own_id(connection, str(derived))


def inquiry_into(body: str) -> evidence.Inquiry:
    """For a caller that reads the conversation itself."""
    return evidence.Inquiry(declaration.parse(storable(body)).items)


def declare(
    store: Store,
    body: str,
    transcripts: Sequence[evidence.Transcript],
    origin: evidence.Origin,
    *,
    host: str | None,
    turn_id: str | None,
    problem: str | None = None,
    inquiry: evidence.Inquiry | None = None,
    is_live: bool = True,
    extracted: bool = False,
    hold: str | None = None,
) -> Receipt:
    """Store what a declaration's JSON declares. Sending it again changes nothing, and returns the same.

    `transcripts` are ever longer ends of the conversation, and last the whole; or else an `inquiry` has read it
    already. Only a live session is told what was held. A second model's `extracted` items are not bound by an
    agent's limits. `hold` is a reason to hold every item.
    """
    body = storable(body)
    with store.database.connection() as connection:
        header = intake.Header(
            submission_id(connection, host, origin.session_id, turn_id, body),
            "declaration",
            Actor("agent", origin.session_id),
            origin.project,
            host,
            turn_id,
        )
        if known := reading.receipt(connection, header.id):
            return known
        erased = erasure.erased_spans(connection)
    parsed = (
        declaration.Declaration(problems=[problem]) if problem else declaration.parse(body, is_limited=not extracted)
    )
    inquiry = inquiry or evidence.Inquiry(parsed.items)
    for transcript in transcripts:
        inquiry.read(evidence.readable(transcript, erased), is_whole=transcript is transcripts[-1])
    drafts, secrets = evidence.bind(inquiry, origin)
    for draft in drafts if hold else ():
        draft.reasons.append(str(hold))
    header = header._replace(block=mask(body[:MAX_BYTES], secrets) if parsed.problems else None)
    with store.database.writing() as (connection, now):
        if not reading.receipt(connection, header.id):
            has_news = _commit(store, connection, now, header, parsed, drafts)
            if has_news and is_live:
                insert(connection, "notices", [{"submission_id": header.id, "session_id": origin.session_id}])
        receipt = reading.receipt(connection, header.id)
    assert receipt is not None
    return receipt


def _commit(
    store: Store,
    connection: Connection,
    now: datetime,
    header: intake.Header,
    parsed: declaration.Declaration,
    drafts: list[Draft],
) -> bool:
    """Returns whether there is anything to tell the session."""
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
    if parsed.problems:
        unread = {
            "path": "block",
            "error": "; ".join(parsed.problems),
            "value": json.dumps(header.block, ensure_ascii=False),
        }
        insert(connection, "intake_problems", [{"submission_id": header.id, **unread}])
    return bool(problems or is_suspect or any(outcome.reason for outcome in stored))


def _delivery(connection: Connection, session_id: str | None, reference: str) -> dict[str, object] | None:
    if not (bounds := ids.prefix_range(reference)):
        return None
    found: dict[str, object] | None = scalar(
        connection,
        "SELECT json_build_object('entry_id', entry_id, 'version', version) FROM jt_memo.deliveries"
        " WHERE session_id = %s AND owner = current_user AND entry_id BETWEEN %s::uuid AND %s::uuid",
        [session_id, *bounds],
    )
    return found
