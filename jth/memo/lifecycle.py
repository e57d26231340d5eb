"""Decisions about entries: review, archiving, forgetting, reverting and pinning."""

import uuid
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jth.db.connection import Connection, insert, scalar
from jth.errors import InputError
from jth.masking import mask
from jth.memo import changes, intake, reading
from jth.memo.drafts import Actor, Draft, Message, Scope, cite
from jth.memo.store import Store
from jth.records import Decision, Summary
from jth.search import index
from jth.text import storable

_MAX_REASON_CHARS = 2_000
_HAS_CORRECTED = "SELECT true FROM jt_memo.entry_relations WHERE entry_id = %s::uuid AND kind = 'correction' LIMIT 1"

# Whether an entry already stands as the action would leave it.
_IS_DONE: dict[str, Callable[[Any], bool]] = {
    "approve": lambda entry: entry.claim_status == "verified",
    "reject": lambda entry: entry.claim_status == "rejected",
    "archive": lambda entry: entry.archived,
    "restore": lambda entry: not entry.archived,
    "forget": lambda entry: entry.state == "superseded",
    "pin": lambda entry: entry.pinned,
    "unpin": lambda entry: not entry.pinned,
}


def decide(store: Store, actor: Actor, action: str, entry_ids: list[str], reason: str | None) -> Decision:
    """Append an action to each entry that does not already stand so."""
    with store.database.writing() as (connection, now):
        entries = [_standing(connection, now, entry_id) for entry_id in entry_ids]
        undone = [entry.id for entry in entries if not _IS_DONE[action](entry)]
        record(connection, now, actor, action, undone, reason)
        decision = _decision(store, connection, now, action, entries)
        if action == "reject" and undone and scalar(connection, _HAS_CORRECTED, [undone[0]]):
            short = undone[0][:8]
            decision.warnings.append(
                f"What {short} corrected stays superseded. `jth memo revert {short}` brings it back."
            )
    if action in ("restore", "pin"):
        decision.warnings += _still_superseded(entries)
    return decision


def approve(store: Store, actor: Actor, entry_id: str, reason: str, evidence: str, *, apply_change: bool) -> Decision:
    """Accept a statement. A correction that was held with it becomes a conflict, unless `apply_change`."""
    with store.database.writing() as (connection, now):
        entry = _standing(connection, now, entry_id)
        held = connection.execute(
            "SELECT kind, target_id::text FROM jt_memo.held_changes WHERE entry_id = %s::uuid ORDER BY 2", [entry_id]
        ).fetchall()
        if apply_change and not held:
            raise InputError(f"No change was held with {entry_id[:8]}. Approve it without --apply-change.")
        if apply_change and entry.state in ("superseded", "scheduled", "expired"):
            raise InputError(f"{entry_id[:8]} is {entry.state}, so it cannot take another entry's place.")
        if apply_change or not _IS_DONE["approve"](entry):
            record(connection, now, actor, "approve", [entry_id], reason, _explanation(evidence, "evidence"))
        warnings = _still_superseded([entry])
        linker = changes.Linker(connection, now, str(entry.submission_id), actor)
        for kind, declared_target in held if entry.state != "superseded" else ():
            target = _standing(connection, now, changes.latest_version(connection, declared_target), erased_too=True)
            if target.scope_id != entry.scope_id:
                problem = f"{target.id[:8]} lies in another scope, so the {kind} was not recorded."
                if apply_change:
                    raise InputError(
                        f"{problem} Approve it without --apply-change, then `jth memo forget {target.id[:8]}`."
                    )
                warnings.append(problem)
            elif target.state != "superseded":
                applied = "conflict" if kind == "correction" and not apply_change else kind
                linker.apply(entry_id, changes.Change(applied, target.id))
        decision = _decision(store, connection, now, "approve", [entry])
    decision.warnings += warnings
    return decision


def revert(store: Store, actor: Actor, entry_id: str, reason: str | None) -> Decision:
    """Undo a correction, named by either of its sides, by asserting the earlier statement anew."""
    with store.database.writing() as (connection, now):
        correction, earlier = _correction_sides(connection, now, _standing(connection, now, entry_id))
        if earlier.valid_until and earlier.valid_until <= now:
            raise InputError(
                f"{earlier.id[:8]} has expired since. State what holds now with `jth memo remember --corrects`."
            )
        if earlier.valid_from and earlier.valid_from > now:
            raise InputError(f"{earlier.id[:8]} is not yet in force, so it cannot take {correction.id[:8]}'s place.")
        subject = scalar(connection, "SELECT subject FROM jt_memo.scopes WHERE id = %s", [earlier.scope_id])
        source = Message("user", earlier.content, None, now)
        draft = Draft(
            content=earlier.content,
            scope=Scope(earlier.scope, tuple(earlier.project_ids), tuple(earlier.business_ids), subject),
            basis="user_statement",
            kind=earlier.kind,
            citations=[cite("quote", source, (0, len(source.text)), [])],
            valid_from=earlier.valid_from,
            valid_until=earlier.valid_until,
            changes=[("correction", correction.id)],
        )
        [stored] = intake.submit(store, connection, now, intake.Header(str(uuid.uuid4()), "remember", actor), [draft])
        if stored.reason:
            raise InputError(f"Cannot revert {correction.id[:8]}: {stored.reason}.")
        record(connection, now, actor, "revert", [correction.id], reason)
        return _decision(store, connection, now, "revert", [_standing(connection, now, stored.id), correction])


def made_by(connection: Connection, submission_id: str, *, awaiting_review: bool = False) -> list[str]:
    rows = connection.execute(
        "SELECT entry_id::text FROM jt_memo.submission_items WHERE submission_id = %s::uuid AND created AND ("
        "SELECT erased_at IS NULL AND (NOT %s OR claim_status = 'candidate' AND state <> 'superseded' AND NOT archived)"
        " FROM jt_memo.entry_states WHERE id = entry_id) ORDER BY position",
        [submission_id, awaiting_review],
    )
    return [row.entry_id for row in rows]


def tasks_awaiting_review(connection: Connection, project: str) -> list[str]:
    """One's own sessions in a project that hold a candidate of their own scope."""
    rows = connection.execute(
        "SELECT t.subject FROM jt_memo.scopes t WHERE t.scope = 'current_task' AND t.owner = current_user AND EXISTS ("
        "SELECT FROM jt_memo.entries e JOIN jt_memo.submissions s ON s.id = e.submission_id"
        " WHERE e.scope_id = t.id AND e.initial_status = 'candidate' AND s.project_id = %s)",
        [project],
    )
    return [row.subject for row in rows]


def task_entries(connection: Connection, session_id: str) -> list[str]:
    rows = connection.execute(
        "SELECT e.id::text FROM jt_memo.scopes s JOIN jt_memo.entries e ON e.scope_id = s.id WHERE s.subject = %s"
        " AND s.scope = 'current_task' AND s.owner = current_user AND e.erased_at IS NULL ORDER BY e.number",
        [session_id],
    )
    return [row.id for row in rows]


def record(
    connection: Connection,
    now: datetime,
    actor: Actor,
    action: str,
    entry_ids: list[str],
    reason: str | None,
    evidence: str | None = None,
) -> None:
    reason = None if reason is None else _explanation(reason, "reason")
    shared = {"action": action, **actor._asdict(), "reason": reason, "evidence": evidence, "recorded_at": now}
    insert(connection, "entry_actions", [{"entry_id": entry_id, **shared} for entry_id in entry_ids])
    index.refresh_visibility(connection, entry_ids)


def _explanation(text: str, name: str) -> str:
    if not text.strip() or len(text) > _MAX_REASON_CHARS:
        raise InputError(f"The {name} must be 1 to {_MAX_REASON_CHARS:,} characters.")
    return mask(storable(text).strip())


def _standing(connection: Connection, now: datetime, entry_id: str, *, erased_too: bool = False) -> Any:
    [entry] = connection.execute("SELECT * FROM jt_memo.entry_states_at(%s) WHERE id = %s::uuid", [now, entry_id])
    if entry.erased_at and not erased_too:
        raise InputError(f"{entry_id[:8]} was erased; only its tombstone is left.")
    return entry._replace(id=entry_id)


def _correction_sides(connection: Connection, now: datetime, entry: Any) -> tuple[Any, Any]:
    side = "target_id" if entry.state == "superseded" else "entry_id"
    pairs = connection.execute(
        "SELECT entry_id::text, target_id::text FROM jt_memo.entry_relations"
        f" WHERE {side} = %s::uuid AND kind = 'correction'",
        [entry.id],
    ).fetchall()
    if not pairs:
        raise InputError(f"{entry.id[:8]} is no side of a live correction. `jth memo remember` states it afresh.")
    if len(pairs) > 1:
        names = ", ".join(pair.target_id[:8] for pair in pairs)
        raise InputError(f"{entry.id[:8]} corrected several entries. Name the one to bring back: {names}.")
    correction = _standing(connection, now, pairs[0].entry_id, erased_too=True)
    if correction.state == "superseded":
        latest = changes.latest_version(connection, correction.id)
        mend = f"`jth memo revert {latest[:8]}` undoes the latest" if latest != correction.id else "state it afresh"
        raise InputError(f"The correction {correction.id[:8]} has been superseded itself; {mend}.")
    return correction, _standing(connection, now, pairs[0].target_id)


def _still_superseded(entries: list[Any]) -> list[str]:
    return [f"{entry.id[:8]} stays superseded." for entry in entries if entry.state == "superseded"]


def _decision(store: Store, connection: Connection, now: datetime, action: str, entries: list[Any]) -> Decision:
    fields = reading.summary_fields(store, connection, [entry.number for entry in entries], now)
    return Decision(action, [Summary(**each) for each in fields])
