"""Storing a submission: its entries, sources, relations, terms and job, in the caller's one transaction."""

import hashlib
import json
import uuid
from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

from jth.db.connection import Connection, insert, scalar
from jth.memo import changes, jobs
from jth.memo.drafts import PERSONS_BASES, Actor, Citation, Draft, Scope
from jth.memo.store import Store
from jth.records import Stored
from jth.search import index

NAMESPACE = uuid.UUID("6f1d3c0e-8b1a-4c57-9a34-6a7468000001")

_SAME_CONTENT = """
    SELECT s.id::text, s.scope_id, e.content_hash, s.basis, s.kind, s.valid_from, s.valid_until, s.claim_status,
        s.erased_at, s.state = 'superseded' OR s.archived OR s.claim_status = 'rejected' AS is_retired,
        e.owner = current_user AS is_own
    FROM jt_memo.entries e, LATERAL (SELECT * FROM jt_memo.entry_states_at(%s) WHERE id = e.id OFFSET 0) s
    WHERE e.content_hash = ANY(%s::bytea[]) AND e.scope_id = ANY(%s::int[]) ORDER BY e.number
"""
# When the person last turned away from these entries: by the clock of the conversation, where there is one.
_RETIRED_AT = """
    SELECT max(moment) FROM (
        SELECT recorded_at FROM jt_memo.entry_actions
        WHERE entry_id = ANY(%(ids)s::uuid[]) AND action IN ('archive', 'reject', 'forget', 'erase')
        UNION ALL
        SELECT coalesce(max(m.occurred_at), r.recorded_at) FROM jt_memo.entry_relations r
        LEFT JOIN jt_memo.declaration_sources s USING (entry_id, submission_id)
        LEFT JOIN jt_memo.messages m ON m.id = s.message_id
        WHERE r.target_id = ANY(%(ids)s::uuid[]) AND r.kind = 'correction' GROUP BY r.id
    ) retired (moment)
"""
_BY_SCOPE = """
    SELECT array_agg(id::text) FROM jt_memo.entries WHERE id = ANY(%s::uuid[]) GROUP BY scope_id ORDER BY min(number)
"""


class Header(NamedTuple):
    """A submission's own columns."""

    id: str
    kind: str
    actor: Actor
    project_id: str | None = None
    host: str | None = None
    turn_id: str | None = None
    diagnostic: str | None = None
    block: str | None = None


def content_hash(content: str) -> bytes:
    return hashlib.sha256(content.encode()).digest()


def fingerprint(content: str) -> str:
    return content_hash(content).hex()[:16]


def own_id(connection: Connection, submission_id: str) -> str:
    """A derived id, or one of this role's own where another role has used it."""
    [(is_free, role)] = connection.execute(
        "SELECT jt_memo.is_free_for(%s::uuid, current_user) AS is_free, current_user AS role", [submission_id]
    )
    return submission_id if is_free else str(uuid.uuid5(NAMESPACE, f"{role}\n{submission_id}"))


def list_under(connection: Connection, submission_id: str, part_id: str) -> None:
    """List what one submission stored under another that it was made for."""
    connection.execute(
        "INSERT INTO jt_memo.submission_items SELECT %(id)s::uuid, position + (SELECT coalesce(max(position) + 1, 0)"
        " FROM jt_memo.submission_items WHERE submission_id = %(id)s::uuid), entry_id, created, claim_status, reason"
        " FROM jt_memo.submission_items WHERE submission_id = %(part)s::uuid"
        " AND entry_id NOT IN (SELECT entry_id FROM jt_memo.submission_items WHERE submission_id = %(id)s::uuid)",
        {"id": submission_id, "part": part_id},
    )


def submit(store: Store, connection: Connection, now: datetime, header: Header, drafts: list[Draft]) -> list[Stored]:
    """Store the drafts under a new submission, and say what became of each."""
    add_submission(store, connection, now, header)
    intake = _Intake(connection, now, header, awaits_vector=store.embedder is not None)
    # A change has to see what the drafts before it did.
    batches = [[draft] for draft in drafts] if any(draft.changes for draft in drafts) else [drafts]
    stored = [outcome for batch in batches for outcome in intake.store(batch)]
    items = [
        {"submission_id": header.id, "position": position, "entry_id": outcome.id}
        | {"created": outcome.created, "claim_status": outcome.claim_status, "reason": outcome.reason}
        for position, outcome in enumerate(stored)
    ]
    insert(connection, "submission_items", items)
    enqueue(store, connection, now, header, [outcome.id for outcome in stored if outcome.created])
    return stored


def enqueue(store: Store, connection: Connection, now: datetime, header: Header, entry_ids: list[str]) -> None:
    """A member's entries get a job for each scope: a worker must see all of a job's, and access can be lost."""
    groups = [entry_ids]
    if connection.is_member and store.embedder and len(entry_ids) > 1:
        groups = [ids for (ids,) in connection.execute(_BY_SCOPE, [entry_ids])]
    jobs.enqueue(connection, header.id, groups[0], store.embedder_key)
    for group in groups[1:]:
        part = Header(str(uuid.uuid4()), "reindex", Actor(header.actor.origin))
        add_submission(store, connection, now, part)
        jobs.enqueue(connection, part.id, group, store.embedder_key)


def add_submission(store: Store, connection: Connection, now: datetime, header: Header) -> None:
    columns = header._asdict() | header.actor._asdict() | {"settings_key": store.settings_key, "received_at": now}
    del columns["actor"]
    insert(connection, "submissions", [columns])


class _Intake:
    def __init__(self, connection: Connection, now: datetime, header: Header, *, awaits_vector: bool) -> None:
        self._connection = connection
        self._now = now
        self._header = header
        self._awaits_vector = awaits_vector

    def store(self, drafts: list[Draft]) -> list[Stored]:
        connection = self._connection
        scope_ids = {scope: self._scope_id(scope) for scope in {draft.scope for draft in drafts}}
        hashes = [content_hash(draft.content) for draft in drafts]
        live: dict[tuple[Any, ...], tuple[str, str]] = {}
        retired, teammates = defaultdict(list), set()
        for row in connection.execute(_SAME_CONTENT, [self._now, hashes, list(scope_ids.values())]):
            if row.is_retired:
                retired[row.scope_id, row.content_hash].append(row)
            else:
                live[_repeat_key(row.scope_id, row.content_hash, row, row.claim_status)] = row.id, row.claim_status
                if connection.is_member and not row.is_own and row.claim_status == "candidate":
                    teammates.add(row.id)

        outcomes, new_rows, cited, planned = [], [], [], []
        for draft, digest in zip(drafts, hashes, strict=True):
            scope_id = scope_ids[draft.scope]
            repeated = live.get(_repeat_key(scope_id, digest, draft, draft.status))
            earlier = retired.get((scope_id, digest))
            if earlier and not repeated and not self._is_said_afresh(draft, earlier):
                if tombstone := next((row for row in earlier if row.erased_at), None):
                    outcomes.append(Stored(tombstone.id, False, tombstone.claim_status, "this statement was erased"))
                    continue
                if draft.status != "candidate":
                    draft.reasons.append(f"it repeats {earlier[-1].id[:8]}, which was retired, and was not said afresh")
            plan = changes.plan(connection, self._now, self._header.actor, draft, scope_id, repeated and repeated[0])
            key = _repeat_key(scope_id, digest, draft, draft.status)
            reason = "; ".join(draft.reasons) or None
            # A teammate's candidate must not gain a change that they did not make.
            if is_new := key not in live or bool(plan and live[key][0] in teammates):
                live[key] = str(uuid.uuid4()), draft.status
                new_rows.append(self._entry_row(live[key][0], draft, scope_id, digest, reason))
            entry_id, status = live[key]
            if draft.checks and not is_new:  # a check is no part of history, and the latest one counts
                query = "UPDATE jt_memo.entries SET checks = %s WHERE id = %s::uuid"
                connection.execute(query, [json.dumps(draft.checks), entry_id])
            outcomes.append(Stored(entry_id, is_new, status, reason))
            cited += [(entry_id, citation) for citation in draft.citations]
            planned += [(entry_id, change, status == "candidate") for change in plan]

        insert(connection, "entries", new_rows)
        self._add_sources(cited)
        index.post(connection, [row["id"] for row in new_rows], self._now)
        hidden = (
            row for row in new_rows if row["initial_status"] == "candidate" or row["valid_from"] or row["valid_until"]
        )
        index.refresh_visibility(connection, [row["id"] for row in hidden])
        linker = changes.Linker(connection, self._now, self._header.id, self._header.actor)
        for entry_id, change, is_held in planned:
            (linker.hold if is_held else linker.apply)(entry_id, change)
        return outcomes

    def _is_said_afresh(self, draft: Draft, earlier: list[Any]) -> bool:
        if draft.basis not in PERSONS_BASES or draft.reasons or draft.occurred_at is None:
            return False
        retired_at: datetime = scalar(self._connection, _RETIRED_AT, {"ids": [row.id for row in earlier]})
        return draft.occurred_at > retired_at

    def _scope_id(self, scope: Scope) -> int:
        subject = scope.subject or (self._header.id if scope.kind == "unspecified" else "")
        is_shared = scope.kind in ("project", "business")
        columns = "scope, subject, owner, project_ids, business_ids"
        owner = "CASE WHEN %s THEN '' ELSE current_user::text COLLATE \"default\" END"
        row = f"%s::varchar, %s::text, {owner}, %s::text[], %s::text[]"
        values = [scope.kind, subject, is_shared, list(scope.project_ids), list(scope.business_ids)]
        scope_id: int = scalar(
            self._connection, f"SELECT id FROM jt_memo.scopes WHERE ({columns}) = ({row})", values
        ) or scalar(self._connection, f"INSERT INTO jt_memo.scopes ({columns}) VALUES ({row}) RETURNING id", values)
        return scope_id

    def _entry_row(
        self, entry_id: str, draft: Draft, scope_id: int, digest: bytes, reason: str | None
    ) -> dict[str, Any]:
        is_task = draft.scope.kind == "current_task"
        return {
            "id": entry_id,
            "content": draft.content,
            "content_hash": "\\x" + digest.hex(),
            "kind": draft.kind or "fact",
            "scope": draft.scope.kind,
            "project_ids": draft.scope.project_ids,
            "business_ids": draft.scope.business_ids,
            "scope_id": scope_id,
            "source_session_id": self._header.actor.session_id or (draft.scope.subject if is_task else None),
            "basis": draft.basis,
            "initial_status": draft.status,
            "held_reason": reason,
            "checks": draft.checks or draft.implied_checks,
            "origin": self._header.actor.origin,
            "submission_id": self._header.id,
            "source_occurred_at": draft.occurred_at,
            "received_at": self._now,
            "valid_from": draft.valid_from,
            "valid_until": draft.valid_until,
            "awaits_vector": self._awaits_vector,
        }

    def _add_sources(self, cited: list[tuple[str, Citation]]) -> None:
        session_id = self._header.actor.session_id
        # Members cannot share a message's row, even if both cite the same file.
        owner = self._connection.info.user if self._connection.is_member else ""
        messages, sources = [], []
        for entry_id, (purpose, message, start, end, span) in cited:
            identity = f"{session_id}\n{message.id}\n{message.occurred_at}\n{message.text}"
            message_id = str(uuid.uuid5(NAMESPACE, owner + identity))
            messages.append(
                {"role": message.role, "text": message.text, "occurred_at": message.occurred_at}
                | {"id": message_id, "host_message_id": message.id, "session_id": session_id}
            )
            source = {
                "entry_id": entry_id,
                "submission_id": self._header.id,
                "message_id": message_id,
                "purpose": purpose,
            }
            sources.append(
                source
                | {"quote": message.text[start:end], "quote_start": start, "span": span, "recorded_at": self._now}
            )
        insert(self._connection, "messages", messages, skip_known=True)
        insert(self._connection, "declaration_sources", sources, skip_known=True)


def _repeat_key(scope_id: int, digest: bytes, statement: Any, status: str) -> tuple[Any, ...]:
    """Statements with equal keys are one entry. Candidates and trusted entries never merge."""
    validity = statement.valid_from, statement.valid_until
    return scope_id, digest, statement.basis, statement.kind or "fact", validity, status == "candidate"
