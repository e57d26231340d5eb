"""Statements, and what has been decided about them."""

import sqlalchemy as sa
from sqlalchemy import ARRAY, BigInteger, Boolean, LargeBinary, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from jth.db.tables.columns import SCOPES, Time, choice, column, key, link, origin, role, table

table(
    "entries",
    "Statements. Only erasing, renaming a project and a new check change a row.",
    key(Uuid, "The entry's id."),
    column("number", BigInteger, "Counts up in the order of recording.", sa.Identity(), unique=True),
    column("content", Text, "The statement, with secrets masked. Empty once erased."),
    column("content_hash", LargeBinary, "SHA-256 of the statement. Outlives erasure, to keep imports out."),
    choice("kind", "fact rule deadend", "What sort of statement it is."),
    choice("scope", SCOPES, "Who it is for."),
    column("project_ids", ARRAY(Text), "The projects of a project entry."),
    column("business_ids", ARRAY(Text), "The businesses of a business entry."),
    link("scope_id", "scopes", "The same audience, as search knows it."),
    column("source_session_id", Text, "The conversation it came from.", null=True),
    choice(
        "basis",
        "user_statement user_confirmed tool_observation assistant_proposal agent_inference document",
        "What it rests on.",
    ),
    choice("initial_status", "asserted verified observed candidate", "Its claim status before any review."),
    column("held_reason", Text, "Why it was held as a candidate.", null=True),
    column("checks", JSONB, "What it claims about the repository, as data.", server_default="[]"),
    origin(),
    role("owner", "The database role that stored it."),
    link("submission_id", "submissions", "The submission that first brought it."),
    column("source_occurred_at", Time, "The time of the last cited message.", null=True),
    column("received_at", Time, "When it was recorded."),
    column("valid_from", Time, "When it comes into force, if that was stated.", null=True),
    column("valid_until", Time, "When it stops being in force, if that was stated.", null=True),
    column("awaits_vector", Boolean, "Whether an embedder was configured when it was stored."),
    column("erased_at", Time, "When its text was erased.", null=True),
    sa.Index(None, "scope_id", "number"),
    sa.Index(None, "content_hash"),
    sa.Index(
        "entries_by_source_time_idx",
        "scope_id",
        "source_occurred_at",
        postgresql_where=sa.text("source_occurred_at IS NOT NULL"),
    ),
    sa.Index("dead_ends_idx", "scope_id", "number", postgresql_where=sa.text("kind = 'deadend'")),
    sa.Index("standing_entries_idx", "scope_id", postgresql_where=sa.text("kind = 'rule' OR scope = 'user'")),
    sa.Index(
        "unusual_entries_idx",
        "scope_id",
        "number",
        postgresql_where=sa.text("initial_status <> 'asserted' OR valid_from IS NOT NULL OR valid_until IS NOT NULL"),
    ),
    sa.CheckConstraint("valid_from < valid_until", name="validity"),
)
table(
    "entry_relations",
    "Corrections, supplements and conflicts. Append-only.",
    key(BigInteger, "Counts up in the order of recording."),
    link("entry_id", "entries", "The later statement."),
    choice("kind", "correction supplement conflict", "What it is to its target."),
    link("target_id", "entries", "The earlier statement.", index=True),
    link("submission_id", "submissions", "The submission whose evidence it rests on."),
    role("actor", "The database role that recorded it."),
    origin(),
    column("recorded_at", Time, "When it took effect."),
    sa.UniqueConstraint("entry_id", "target_id", "kind"),
    sa.Index("one_successor_idx", "target_id", unique=True, postgresql_where=sa.text("kind = 'correction'")),
    sa.CheckConstraint("entry_id <> target_id", name="two_entries"),
)
table(
    "held_changes",
    "Declared changes that were held for review instead of being applied.",
    link("entry_id", "entries", "The candidate.", primary_key=True),
    choice("kind", "correction supplement conflict", "The change that was asked for."),
    link("target_id", "entries", "The entry that was left untouched.", primary_key=True),
    column("recorded_at", Time, "When it was held."),
)
table(
    "entry_actions",
    "Decisions about entries. Append-only.",
    key(BigInteger, "Counts up in the order of recording."),
    link("entry_id", "entries", "The entry.", index=True),
    choice("action", "approve reject archive restore forget revert erase pin unpin", "The decision."),
    role("actor", "The database role that made it."),
    origin(),
    column("session_id", Text, "The agent's conversation, if an agent made it.", null=True),
    column("reason", Text, "Why.", null=True),
    column("evidence", Text, "What an approval rests on.", null=True),
    column("recorded_at", Time, "When it took effect."),
    sa.Index("pins_idx", "entry_id", postgresql_where=sa.text("action = 'pin'")),
)
table(
    "verifications",
    "The outcomes of entries' checks. A row lasts for as long as the outcome stays the same.",
    key(BigInteger, "Counts up in the order of recording."),
    link("entry_id", "entries", "The entry.", index=True),
    choice("outcome", "passed violated broken", "What came out."),
    column("detail", Text, "What disagreed, or why the check could not run."),
    column("worktree", Text, "The checkout that it ran in."),
    column("branch", Text, "Its branch.", null=True),
    column("commit", Text, "Its commit at the last run.", null=True),
    column("since", Time, "The first run with this outcome.", server_default=sa.func.now()),
    column("checked_at", Time, "The last run.", server_default=sa.func.now()),
    role("owner", "The database role whose checkout it ran in."),
)
table(
    "dismissals",
    "Pairs that only seem to conflict or to repeat each other.",
    link("entry_id", "entries", "The one with the lower id.", primary_key=True),
    link("other_id", "entries", "The other.", primary_key=True),
    role("actor", "The database role that dismissed it."),
    column("recorded_at", Time, "When.", server_default=sa.func.now()),
)
