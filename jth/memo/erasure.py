"""Really removing one entry's text: the only thing that rewrites history."""

import json
import os
import re
import uuid
from collections import defaultdict
from datetime import datetime
from typing import Any

from jth import jsonl
from jth.db import roles
from jth.db.connection import Connection, stamped_transaction
from jth.masking import Span
from jth.memo import lifecycle, reindex
from jth.memo.drafts import Actor, blanked
from jth.memo.quotes import Quote
from jth.memo.store import Store
from jth.records import Erased
from jth.search import index

_NOTE = "[erased]"
# Free text that may repeat a statement.
_MENTIONS = {
    "submissions": ("block", "diagnostic"),
    "entry_actions": ("reason", "evidence"),
    "submission_items": ("reason",),
    "entries": ("held_reason",),
    "intake_problems": ("value", "reason"),
    "extraction_outputs": ("raw",),
}
_OF_ENTRY = "submission_id IN (SELECT submission_id FROM jt_memo.submission_items WHERE entry_id = %(id)s::uuid)"
_CLEAR = (
    f"UPDATE jt_memo.intake_problems SET value = %(note)s WHERE {_OF_ENTRY}",
    f"UPDATE jt_memo.extraction_outputs SET raw = %(note)s WHERE {_OF_ENTRY}",
    "DELETE FROM jt_memo.verifications WHERE entry_id = %(id)s::uuid",
    "DELETE FROM jt_memo.embeddings WHERE entry_id = %(id)s::uuid",
    "UPDATE jt_memo.entries SET content = '', held_reason = NULL, checks = '[]', erased_at = %(now)s"
    " WHERE id = %(id)s::uuid",
    "UPDATE jt_memo.submission_items SET reason = %(note)s WHERE entry_id = %(id)s::uuid AND reason IS NOT NULL",
    "UPDATE jt_memo.entry_actions SET reason = CASE WHEN reason IS NOT NULL THEN %(note)s END,"
    " evidence = CASE WHEN evidence IS NOT NULL THEN %(note)s END WHERE entry_id = %(id)s::uuid",
    "UPDATE jt_memo.submissions SET block = %(note)s WHERE block IS NOT NULL"
    " AND id IN (SELECT submission_id FROM jt_memo.submission_items WHERE entry_id = %(id)s::uuid)",
    # A provider's error may echo any part of the text that it refused.
    """UPDATE jt_memo.jobs SET error = CASE WHEN error IS NOT NULL THEN %(note)s END, failure_history = (
        SELECT coalesce(jsonb_agg(failure || jsonb_build_object('error', %(note)s::text)), '[]')
        FROM jsonb_array_elements(failure_history) failure
    ) WHERE %(id)s::uuid = ANY(entry_ids)""",
)
_ESCAPE = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_SESSIONS = """
    SELECT DISTINCT session_id FROM jt_memo.submission_items JOIN jt_memo.submissions ON id = submission_id
    WHERE entry_id = %s::uuid AND session_id IS NOT NULL
"""
_KEEP_SPAN = """
    INSERT INTO jt_memo.erased_spans (host_message_id, occurred_at, role, span, owner)
    SELECT host_message_id, occurred_at, role, %s, owner FROM jt_memo.messages
    WHERE id = %s AND host_message_id IS NOT NULL
"""
# The messages of its sessions and its scope. Another entry with the same statement is pointed out instead.
_NEARBY = """
    SELECT m.id, m.text FROM jt_memo.messages m, jt_memo.entries erased
    WHERE erased.id = %(id)s::uuid AND (m.id = ANY(%(cited)s::uuid[]) OR (
        SELECT bool_or(m.session_id = ANY(%(sessions)s::text[]) OR e.scope_id = erased.scope_id)
            AND bool_and(e.content_hash <> erased.content_hash)
        FROM jt_memo.declaration_sources s JOIN jt_memo.entries e ON e.id = s.entry_id WHERE s.message_id = m.id
    ))
"""
_REQUOTE = """
    UPDATE jt_memo.declaration_sources SET quote = substr(%(text)s, quote_start + 1, length(quote))
    WHERE message_id = %(new)s AND quote <> substr(%(text)s, quote_start + 1, length(quote)) RETURNING entry_id::text
"""


def erased_spans(connection: Connection) -> dict[tuple[Any, ...], list[Span]]:
    """By the message's id, time and role. Not by session, since a fork inherits its parent's messages."""
    spans = defaultdict(list)
    for *message, span in connection.execute(
        "SELECT host_message_id, occurred_at, role, span FROM jt_memo.erased_spans"
    ):
        spans[tuple(message)].append(tuple(span))
    return spans


def erase(store: Store, actor: Actor, entry_id: str, reason: str | None) -> Erased:
    with store.database.connection() as connection:
        advice = f"Ask them to erase {entry_id[:8]}; `jth memo forget` keeps it from agents meanwhile."
        roles.require_administrator(connection, "erase, since that rewrites history", advice)
        with stamped_transaction(connection) as now:
            connection.execute("SET LOCAL statement_timeout = 0")
            [entry] = connection.execute(
                "SELECT content, erased_at FROM jt_memo.entries WHERE id = %s::uuid", [entry_id]
            )
            requoted = [] if entry.erased_at else _erase(store, connection, now, actor, entry_id, entry.content, reason)
        # Old row versions and the planner's samples hold the text too.
        index.settle(connection, ("messages", "jobs", *_MENTIONS))
        twins = connection.execute(
            "SELECT id::text FROM jt_memo.entries WHERE erased_at IS NULL"
            " AND content_hash = (SELECT content_hash FROM jt_memo.entries WHERE id = %s::uuid)",
            [entry_id],
        ).fetchall()
    folder = store.settings.profile.path("backups")
    backups = sorted(os.path.join(folder, name) for name in os.listdir(folder)) if os.path.isdir(folder) else []
    warnings = [
        "Backups, dumps and exports made before now still hold the text, as does the host's own transcript. "
        "PostgreSQL's write-ahead log and free pages do until they are overwritten.",
        *(f"Entry {twin.id[:8]} says the same: `jth memo erase {twin.id[:8]} --yes`." for twin in twins),
    ]
    return Erased(entry_id, True, requoted, backups, warnings)


def _erase(
    store: Store, connection: Connection, now: datetime, actor: Actor, entry_id: str, content: str, reason: str | None
) -> list[str]:
    index.unpost(connection, [entry_id], now)
    cited = connection.execute(
        "DELETE FROM jt_memo.declaration_sources WHERE entry_id = %s::uuid RETURNING *", [entry_id]
    ).fetchall()
    sessions = [row.session_id for row in connection.execute(_SESSIONS, [entry_id])]
    for source in cited:
        connection.execute(_KEEP_SPAN, [source.span, source.message_id])
    connection.execute(
        "DELETE FROM jt_memo.messages m WHERE id = ANY(%s::uuid[])"
        " AND NOT EXISTS (SELECT FROM jt_memo.declaration_sources WHERE message_id = m.id)",
        [[source.message_id for source in cited]],
    )
    for statement in _CLEAR:
        connection.execute(statement, {"id": entry_id, "now": now, "note": _NOTE})
    lifecycle.record(connection, now, actor, "erase", [entry_id], reason)
    # A short phrase such as "ok" is blanked where it was cited, but not wherever it occurs.
    phrases = [Quote(text.rstrip(".。")) for text in {content, *(source.quote for source in cited)}]
    phrases = [phrase for phrase in phrases if not phrase.is_short]
    _blank_mentions(connection, phrases)
    _blank_batches(connection, phrases)
    requoted = _blank_messages(connection, entry_id, sessions, cited, phrases)
    _rebuild(store, connection, now, actor, requoted)
    return requoted


def _blank_mentions(connection: Connection, phrases: list[Quote]) -> None:
    for table, columns in _MENTIONS.items():
        for column in columns:
            for (text,) in connection.execute(
                f"SELECT DISTINCT {column} FROM jt_memo.{table} WHERE {column} <> ''"
            ).fetchall():
                # A declaration that could not be parsed is JSON text kept in a JSON string.
                readings = {text, once := _unescaped(text), _unescaped(once)}
                if any(phrase.find_all(reading) for reading in readings for phrase in phrases):
                    connection.execute(f"UPDATE jt_memo.{table} SET {column} = %s WHERE {column} = %s", [_NOTE, text])


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text)


def _blank_batches(connection: Connection, phrases: list[Quote]) -> None:
    """In the conversations that wait for extraction."""
    with connection.cursor("batches") as batches:
        for batch in batches.execute("SELECT * FROM jt_memo.extraction_batches"):
            messages = json.loads(batch.messages)
            cleared = jsonl.with_strings(
                messages, lambda text: blanked(text, [span for each in phrases for span in each.find_all(text)])
            )
            if cleared != messages:
                query = "UPDATE jt_memo.extraction_batches SET messages = %s WHERE submission_id = %s AND batch = %s"
                connection.execute(query, [json.dumps(cleared, ensure_ascii=False), batch.submission_id, batch.batch])


def _blank_messages(
    connection: Connection, entry_id: str, sessions: list[str], cited: list[Any], phrases: list[Quote]
) -> list[str]:
    """Blank the erased words in the messages that stay. Returns the entries whose own quote changed."""
    requoted: set[str] = set()
    cited_ids = [source.message_id for source in cited]
    with connection.cursor("nearby") as nearby:
        for message_id, text in nearby.execute(_NEARBY, {"id": entry_id, "sessions": sessions, "cited": cited_ids}):
            spans = [
                (each.quote_start, each.quote_start + len(each.quote))
                for each in cited
                if each.message_id == message_id
            ]
            spans += (span for phrase in phrases for span in phrase.find_all(text))
            if spans:
                # Under a new id: the old one derives from the text, and would take in its next citation.
                parameters = {"id": message_id, "new": uuid.uuid4(), "text": blanked(text, spans)}
                connection.execute(
                    "UPDATE jt_memo.messages SET id = %(new)s, text = %(text)s WHERE id = %(id)s", parameters
                )
                requoted.update(row.entry_id for row in connection.execute(_REQUOTE, parameters))
    return sorted(requoted)


def _rebuild(store: Store, connection: Connection, now: datetime, actor: Actor, entry_ids: list[str]) -> None:
    """Terms and vectors are made from quotes too, so those of a blanked quote are made again."""
    index.unpost(connection, entry_ids, now)
    index.post(connection, entry_ids, now)
    stale = connection.execute(
        "DELETE FROM jt_memo.embeddings v USING jt_memo.embedding_spaces s WHERE s.id = v.space_id"
        " AND s.recipe <> 'statement' AND v.entry_id = ANY(%s::uuid[]) RETURNING v.entry_id::text",
        [entry_ids],
    ).fetchall()
    own = connection.execute(
        "SELECT e.id::text FROM jt_memo.entries e JOIN jt_memo.submissions s ON s.id = e.submission_id"
        " WHERE e.id = ANY(%s::uuid[]) AND s.settings_key = %s",
        [[row.entry_id for row in stale], store.settings_key],
    ).fetchall()
    reindex.enqueue(store, connection, now, actor, [row.id for row in own])
