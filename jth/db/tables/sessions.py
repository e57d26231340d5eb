"""Conversations: what each was given, used and left behind."""

import sqlalchemy as sa
from sqlalchemy import Boolean, Integer, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from jth.db.tables.columns import Time, column, key, link, role, table

table(
    "sessions",
    "Conversations that jth's hooks have seen.",
    key(Text, "The host's id for the conversation."),
    column("host", Text, "The agent host."),
    column("project_id", Text, "The project it worked in.", null=True),
    column("transcript_path", Text, "Where the host keeps the transcript.", null=True),
    role("owner", "The database role whose conversation it is.", primary_key=True),
    column("folder", Text, "The checkout that it worked in.", null=True),
    column("briefed", Boolean, "Whether it has had its briefing.", server_default="false"),
    column("last_seen_at", Time, "When a hook last fired in it.", server_default=sa.func.now()),
)
table(
    "deliveries",
    "Receipts: which session was given which entry's whole text. `used` and `change` need one.",
    column("session_id", Text, "The conversation.", primary_key=True),
    link("entry_id", "entries", "The entry.", primary_key=True),
    column("version", Integer, "The entry's version when it was last given."),
    column("delivered_at", Time, "When it was last given."),
    column("in_context", Boolean, "False once compaction has dropped it."),
    column("warned", Boolean, "Whether a failed tool call has pointed to it.", server_default="false"),
    column("knows_retired", Boolean, "Whether the session has been told that it no longer holds."),
    role("owner", "The database role whose conversation it is.", primary_key=True),
)
table(
    "mutes",
    "Entries that are kept out of one session.",
    column("session_id", Text, "The conversation.", primary_key=True),
    link("entry_id", "entries", "The entry.", primary_key=True),
    role("owner", "The database role whose conversation it is.", primary_key=True),
)
table(
    "memory_uses",
    "Agents' reports that an entry helped. They change no status.",
    link("entry_id", "entries", "The entry.", primary_key=True),
    link("submission_id", "submissions", "The declaration that reported it.", primary_key=True, index=True),
    column("session_id", Text, "The conversation."),
    column("version", Integer, "The version that the session had been given."),
    column("used_at", Time, "When it was reported."),
)
table(
    "notices",
    "Submissions with something held or suspect, which their session has not been told yet.",
    link("submission_id", "submissions", "The submission.", primary_key=True),
    column("session_id", Text, "The conversation to tell.", index=True),
)
table(
    "checkpoints",
    "Where a long task stood, for handing it over between sessions.",
    key(Uuid, "The checkpoint's id."),
    column("project_id", Text, "The project.", index=True),
    column("worktree", Text, "The folder that was worked in."),
    column("branch", Text, "Its branch.", null=True),
    column("commit", Text, "Its commit.", null=True),
    column("session_id", Text, "The conversation that wrote it.", null=True),
    column("content", JSONB, "The goal, what is done, decided and verified, and what comes next."),
    column("closed", Boolean, "Whether it ends the task."),
    role("owner", "The database role that wrote it."),
    column("recorded_at", Time, "When it was written."),
    schema="jt_flow",
)
