"""Really removing one entry's text: the only thing that rewrites history."""

import os
import uuid
from datetime import datetime
from typing import Any

import msgspec

from jth.db.connection import Connection, stamped_transaction
from jth.memo import intake, jobs, lifecycle, quotes
from jth.memo.drafts import Actor
from jth.memo.store import Store
from jth.records import Erased
from jth.search import index

# As many as the characters that they replace, so that other quotes keep their places in the message.
BLANK = "█"
_NOTE = "[erased]"
# Free text that may repeat a statement.
_MENTIONS = {
    "submissions": ("block", "diagnostic"),
    "entry_actions": ("reason", "evidence"),
    "submission_items": ("reason",),
    "entries": ("held_reason",),
}
_CLEAR = (
    "DELETE FROM jt_memo.embeddings WHERE entry_id = %(id)s::uuid",
    "UPDATE jt_memo.entries SET content = '', held_reason = NULL, declared_check = NULL, erased_at = %(now)s"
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


def erase(store: Store, actor: Actor, entry_id: str, reason: str | None) -> Erased:
    with store.database.connection() as connection:
        with stamped_transaction(connection) as now:
            connection.execute("SET LOCAL statement_timeout = 0")
            [entry] = connection.execute(
                "SELECT content, erased_at FROM jt_memo.entries WHERE id = %s::uuid", [entry_id]
            )
            blanked = [] if entry.erased_at else _erase(store, connection, now, actor, entry_id, entry.content, reason)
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
    return Erased(entry_id, True, blanked, backups, warnings)


def _erase(
    store: Store, connection: Connection, now: datetime, actor: Actor, entry_id: str, content: str, reason: str | None
) -> list[str]:
    index.unpost(connection, [entry_id], now)
    cited = connection.execute(
        "DELETE FROM jt_memo.declaration_sources WHERE entry_id = %s::uuid RETURNING *", [entry_id]
    ).fetchall()
    connection.execute(
        "DELETE FROM jt_memo.messages m WHERE id = ANY(%s::uuid[])"
        " AND NOT EXISTS (SELECT FROM jt_memo.declaration_sources WHERE message_id = m.id)",
        [[source.message_id for source in cited]],
    )
    for statement in _CLEAR:
        connection.execute(statement, {"id": entry_id, "now": now, "note": _NOTE})
    lifecycle.record(connection, now, actor, "erase", [entry_id], reason)
    # A short phrase such as "ok" is blanked where it was cited, but not wherever it occurs.
    phrases = {text for text in (content, *(source.quote for source in cited)) if not quotes.Quote(text).is_short}
    for phrase in phrases:
        _blank_mentions(connection, phrase)
    blanked = _blank_messages(connection, cited, phrases, content)
    _rebuild(store, connection, now, actor, blanked)
    return blanked


def _blank_mentions(connection: Connection, phrase: str) -> None:
    for spelling in {phrase, msgspec.json.encode(phrase).decode()[1:-1]}:
        for table, columns in _MENTIONS.items():
            for column in columns:
                connection.execute(
                    f"UPDATE jt_memo.{table} SET {column} = replace({column}, %(phrase)s, %(note)s)"
                    f" WHERE strpos({column}, %(phrase)s) > 0",
                    {"phrase": spelling, "note": _NOTE},
                )


def _blank_messages(connection: Connection, cited: list[Any], phrases: set[str], content: str) -> list[str]:
    """Blank the erased words in the messages that stay. Returns the entries whose own quote changed."""
    messages = connection.execute(
        "SELECT id, text FROM jt_memo.messages m WHERE (id = ANY(%s::uuid[])"
        " OR EXISTS (SELECT FROM unnest(%s::text[]) phrase WHERE strpos(text, phrase) > 0))"
        # Another entry with the same statement is not this one's to damage; the caller is told of it.
        " AND NOT (id <> ALL(%s::uuid[]) AND EXISTS (SELECT FROM jt_memo.declaration_sources s"
        " JOIN jt_memo.entries e ON e.id = s.entry_id WHERE s.message_id = m.id AND e.content = %s))",
        [(ids := [source.message_id for source in cited]), list(phrases), ids, content],
    ).fetchall()
    changed: set[str] = set()
    for message_id, text in messages:
        spans = [(source.quote_start, len(source.quote)) for source in cited if source.message_id == message_id]
        spans += [(start, len(phrase)) for phrase in phrases for start in _occurrences(text, phrase)]
        for start, length in spans:
            text = text[:start] + BLANK * length + text[start + length :]
        parameters = {"id": message_id, "text": text}
        connection.execute("UPDATE jt_memo.messages SET text = %(text)s WHERE id = %(id)s", parameters)
        requoted = connection.execute(
            "UPDATE jt_memo.declaration_sources SET quote = substr(%(text)s, quote_start + 1, length(quote))"
            " WHERE message_id = %(id)s AND quote <> substr(%(text)s, quote_start + 1, length(quote))"
            " RETURNING entry_id::text",
            parameters,
        )
        changed.update(row.entry_id for row in requoted)
    return sorted(changed)


def _occurrences(text: str, phrase: str) -> list[int]:
    starts = [text.find(phrase)]
    while starts[-1] >= 0:
        starts.append(text.find(phrase, starts[-1] + len(phrase)))
    return starts[:-1]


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
    if own:
        header = intake.Header(str(uuid.uuid4()), "reindex", actor)
        intake.add_submission(store, connection, now, header)
        jobs.enqueue(connection, header.id, [row.id for row in own], store.embedder_key)
