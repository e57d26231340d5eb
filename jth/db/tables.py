"""The tables as they are today. Alembic drafts migrations from this, and a test holds it to their result."""

from typing import Any

import sqlalchemy as sa
from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import ARRAY, REAL, BigInteger, Boolean, Integer, LargeBinary, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

metadata = sa.MetaData(
    schema="jt_memo",
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
        "ck": "%(table_name)s_%(constraint_name)s_check",
    },
)

Time = sa.DateTime(timezone=True)
Column = sa.Column[Any]


def table(name: str, comment: str, *items: Any, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *items, comment=comment, **options)


def column(name: str, type_: Any, comment: str, *items: Any, null: bool = False, **options: Any) -> Column:
    return sa.Column(name, type_, *items, comment=comment, nullable=null, **options)


def key(type_: Any, comment: str) -> Column:
    counter = [sa.Identity()] if type_ in (Integer, BigInteger) else []
    return column("id", type_, comment, *counter, primary_key=True)


def link(name: str, target: str, comment: str, **options: Any) -> Column:
    return column(name, None, comment, sa.ForeignKey(f"jt_memo.{target}.id"), **options)


def choice(name: str, values: str, comment: str) -> Column:
    names = values.split()
    return column(
        name,
        sa.Enum(*names, name=name, native_enum=False, create_constraint=True, length=24),
        f"{comment} One of: {', '.join(names)}.",
    )


def role(name: str, comment: str) -> Column:
    return column(name, Text, comment, server_default=sa.text("CURRENT_USER"))


def origin() -> Column:
    return choice("origin", "person agent", "Who was at work.")


SCOPES = "project business user current_task unspecified"

table(
    "projects",
    "Projects that `jth init` has connected.",
    key(Text, "The name that commands select by."),
    column("business_ids", ARRAY(Text), "The businesses whose knowledge it shares."),
    column("created_at", Time, "When it was first connected.", server_default=sa.func.now()),
)
table(
    "project_origins",
    "How a checkout is recognised as a project.",
    column("origin", Text, "A remote without credentials, a checkout's token or a folder.", primary_key=True),
    column("project_id", Text, "The project.", sa.ForeignKey("jt_memo.projects.id", onupdate="CASCADE")),
)
table(
    "sessions",
    "Conversations that jth's hooks have seen.",
    key(Text, "The host's id for the conversation."),
    column("host", Text, "The agent host."),
    column("project_id", Text, "The project it worked in.", null=True),
    column("transcript_path", Text, "Where the host keeps the transcript.", null=True),
    role("owner", "The database role whose conversation it is."),
    column("folder", Text, "The checkout that it worked in.", null=True),
    column("briefed", Boolean, "Whether it has had its briefing.", server_default="false"),
    column("last_seen_at", Time, "When a hook last fired in it.", server_default=sa.func.now()),
)
table(
    "scopes",
    "Each distinct audience that entries are filed under. Search indexes are laid out by it.",
    key(Integer, "The scope's number."),
    choice("scope", SCOPES, "The kind of audience."),
    column("project_ids", ARRAY(Text), "Sorted. All of them must be asked for."),
    column("business_ids", ARRAY(Text), "Sorted. All of them must be asked for."),
    column("subject", Text, "The session of a current_task scope, the submission of an unspecified one."),
    column("owner", Text, "The database role of a private scope; empty for a shared one."),
    sa.UniqueConstraint("scope", "subject", "owner", "project_ids", "business_ids", name="scopes_identity_key"),
)
table(
    "submissions",
    "Everything that was handed in: one declaration, or one batch of statements.",
    key(Uuid, "For a declaration, derived from its host, session, turn and block."),
    choice("kind", "declaration remember import extraction reindex", "What was handed in."),
    origin(),
    column("host", Text, "The agent host.", null=True),
    column("session_id", Text, "The conversation it came from.", null=True, index=True),
    column("turn_id", Text, "The turn it came from.", null=True),
    column("project_id", Text, "The connected project it came from.", null=True),
    column("settings_key", Text, "A digest of the path of the settings file that applied."),
    column("diagnostic", Text, "What could not be taken, and why.", null=True),
    column("block", Text, "The masked declaration, kept only where part of it could not be read.", null=True),
    role("owner", "The database role that handed it in."),
    column("received_at", Time, "When it was recorded.", index=True),
)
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
    "submission_items",
    "What became of each statement of a submission.",
    link("submission_id", "submissions", "The submission.", primary_key=True),
    column("position", Integer, "The statement's place in it, from 0.", primary_key=True),
    link("entry_id", "entries", "The entry that it made or repeated.", index=True),
    column("created", Boolean, "False for a repeat."),
    column("claim_status", Text, "The entry's claim status at the time."),
    column("reason", Text, "Why it was held.", null=True),
)
table(
    "intake_problems",
    "What a submission could not take, for `jth memo recover`.",
    link("submission_id", "submissions", "The submission.", primary_key=True),
    column("path", Text, "Where in it.", primary_key=True),
    column("batch", Integer, "The batch, for an extraction.", null=True),
    column("error", Text, "Why it could not be taken."),
    column("value", Text, "The masked JSON of what stood there."),
    column("action", Text, "How it was settled: replace or dismiss.", null=True),
    column("reason", Text, "Why.", null=True),
    column("mend_hash", Text, "A digest of the mend, so that sending it again changes nothing.", null=True),
)
table(
    "extractions",
    "Conversations that were handed to a second model.",
    link("id", "submissions", "The submission, and its job.", primary_key=True),
    column("content_hash", Text, "SHA-256 of what was sent."),
    column("audience", JSONB, "The session, projects and businesses that its items are for."),
    column("review", Boolean, "Whether every item is held for review."),
    column("endpoint_key", Text, "A digest of the endpoint that alone may get it."),
    column("model", Text, "The model."),
    column("timeout_ms", Integer, "How long one answer may take."),
)
table(
    "extraction_batches",
    "The masked parts of a conversation that the model has yet to read, or that a problem may need.",
    link("submission_id", "submissions", "The extraction.", primary_key=True),
    column("batch", Integer, "The part's number, from 0.", primary_key=True),
    column("messages", Text, "Its messages, as JSON."),
)
table(
    "extraction_outputs",
    "The model's answers, saved before they are parsed.",
    link("submission_id", "submissions", "The extraction.", primary_key=True),
    column("batch", Integer, "The part that it answers.", primary_key=True),
    column("model", Text, "The model.", primary_key=True),
    column("raw", Text, "The answer, masked."),
    column("finish_reason", Text, "Why the model stopped.", null=True),
    column("usage", JSONB, "The tokens that the endpoint reported.", null=True),
    column("created_at", Time, "When it arrived.", server_default=sa.func.now()),
)
table(
    "messages",
    "The cited parts of conversations: up to 16,000 characters around a quote, masked.",
    key(Uuid, "Derived from the session, the message and the part, so that entries share it."),
    column("session_id", Text, "The conversation.", null=True),
    column("host_message_id", Text, "The host's id for the message, or a document's file and line.", null=True),
    choice("role", "user assistant tool document", "Who wrote it."),
    column("text", Text, "The message, or the part around the quote."),
    column("occurred_at", Time, "When it was written.", null=True),
    role("owner", "The database role whose conversation it is."),
)
table(
    "declaration_sources",
    "The evidence for entries: each row is one quote.",
    key(BigInteger, "Counts up in the order of recording."),
    link("entry_id", "entries", "The entry that it supports."),
    link("submission_id", "submissions", "The submission that cited it."),
    column(
        "message_id",
        Uuid,
        "The message that it stands in.",
        sa.ForeignKey("jt_memo.messages.id", onupdate="CASCADE"),
        index=True,
    ),
    choice("purpose", "quote confirmation", "What it shows."),
    column("quote", Text, "The real words, as they stand in the message."),
    column("quote_start", Integer, "Where they start in messages.text, in characters from 0."),
    column("span", ARRAY(Integer), "Where they start and end in the host's whole message."),
    column("recorded_at", Time, "When it was recorded."),
    sa.UniqueConstraint("entry_id", "message_id", "purpose"),
)
table(
    "erased_spans",
    "Where erased quotes stand in the hosts' transcripts, so that no later citation brings them back.",
    key(BigInteger, "The span's number."),
    column("host_message_id", Text, "The host's id for the message."),
    column("occurred_at", Time, "When the message was written.", null=True),
    column("role", Text, "Who wrote it."),
    column("span", ARRAY(Integer), "The start and the end, in characters from 0."),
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
)
table(
    "dismissals",
    "Pairs that only seem to conflict or to repeat each other.",
    link("entry_id", "entries", "The one with the lower id.", primary_key=True),
    link("other_id", "entries", "The other.", primary_key=True),
    role("actor", "The database role that dismissed it."),
    column("recorded_at", Time, "When.", server_default=sa.func.now()),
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
    role("owner", "The database role whose conversation it is."),
)
table(
    "mutes",
    "Entries that are kept out of one session.",
    column("session_id", Text, "The conversation.", primary_key=True),
    link("entry_id", "entries", "The entry.", primary_key=True),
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
    "embedding_spaces",
    "Sets of vectors that can be compared with each other.",
    key(Integer, "The space's number."),
    column("model", Text, "The model's name in the settings."),
    column("dimensions", Integer, "The width of its vectors."),
    column("recipe", Text, "What is embedded: statement, or statement+quote."),
    column("probe", HALFVEC(), "Its vector for a fixed text, since servers echo any model name."),
    column("unrelated_mean", REAL, "Measured: the typical similarity of unrelated texts."),
    column("unrelated_deviation", REAL, "Measured: its standard deviation."),
    column("reads_chinese", Boolean, "Measured: whether unrelated Chinese texts look unrelated to it."),
    column("created_at", Time, "When it was first seen.", server_default=sa.func.now()),
)
table(
    "embeddings",
    "Unit vectors of entries. An index that `jth memo reindex` can rebuild.",
    link("space_id", "embedding_spaces", "The space.", primary_key=True),
    link("entry_id", "entries", "The entry.", primary_key=True),
    column("scope_id", Integer, "The entry's scope."),
    column("entry_number", BigInteger, "The entry's number."),
    column("vector_hash", LargeBinary, "SHA-256 of the vector's binary form."),
    column("vector", HALFVEC(), "The vector."),
    sa.Index(None, "space_id", "scope_id", "entry_number"),
    sa.Index(None, "entry_id"),
    sa.CheckConstraint("l2_norm(vector) > 0", name="nonzero"),
)
table(
    "vector_totals",
    "How many vectors each scope has in each space. A trigger keeps it. Rebuildable.",
    link("space_id", "embedding_spaces", "The space.", primary_key=True),
    column("scope_id", Integer, "The scope.", primary_key=True),
    column("vectors", BigInteger, "How many."),
)
table(
    "publications",
    "When each entry got its first vector. Kept apart so that rebuilding vectors rewrites no history.",
    link("entry_id", "entries", "The entry.", primary_key=True),
    column("published_at", Time, "When it stopped being pending."),
)
table(
    "index_receipts",
    "Proof that a job finished.",
    key(Uuid, "The receipt's id."),
    choice("kind", "indexed noop", "Whether there was anything to embed."),
    link("space_id", "embedding_spaces", "The space that was filled.", null=True),
    column("vectors", Integer, "How many of the job's entries had a vector in it."),
    column("created_at", Time, "When the job finished.", server_default=sa.func.now()),
)
table(
    "jobs",
    "The embedding queue: one job for each submission.",
    link("id", "submissions", "The submission's id.", primary_key=True),
    choice("status", "queued running complete partial failed", "How far it is."),
    column("entry_ids", ARRAY(Uuid), "The entries to embed."),
    column("embedder_key", Text, "A digest of the provider and model that alone may take it.", null=True),
    link("space_id", "embedding_spaces", "The space it fills, once the embedder has answered.", null=True),
    column("attempts", Integer, "Attempts used by its own faults; outages use none.", server_default="0"),
    column("run_after", Time, "When it is next due.", server_default=sa.func.now()),
    column("error", Text, "Why the last attempt fell short.", null=True),
    column("failure_history", JSONB, "Every error so far, with its time.", server_default="[]"),
    link("index_receipt_id", "index_receipts", "Its receipt, once complete.", null=True),
    column("created_at", Time, "When it was queued.", server_default=sa.func.now(), index=True),
    sa.Index("jobs_unfinished_idx", "embedder_key", postgresql_where=sa.text("status <> 'complete'")),
)
table(
    "postings",
    "The keyword index: one row for each term of each entry. Rebuildable.",
    column("scope_id", Integer, "The entry's scope."),
    column("term", Text(collation="C"), "A stem, an identifier, or one or two Chinese characters."),
    column("entry_number", BigInteger, "The entry's number."),
    column("weight", REAL, "1 for each use in the statement, 0.5 in its quote or date."),
    column("length", REAL, "The sum of all the entry's weights."),
    sa.PrimaryKeyConstraint("scope_id", "term", "entry_number", postgresql_include=["weight", "length"]),
)
table(
    "frames",
    "What each short statement is about, for finding suspected conflicts. Rebuildable.",
    column("entry_number", BigInteger, "The entry's number.", primary_key=True, autoincrement=False),
    column("scope_id", Integer, "The entry's scope."),
    column("frame", BigInteger, "A digest of its words, without its values and negations."),
    sa.Index(None, "scope_id", "frame", "entry_number"),
)
table(
    "scope_totals",
    "Each scope's running size, for ranking as of any time. Rebuildable.",
    link("scope_id", "scopes", "The scope.", primary_key=True),
    column("recorded_at", Time, "From when these totals hold.", primary_key=True),
    column("entries", BigInteger, "How many entries are in the keyword index."),
    column("length", sa.Double, "The sum of their lengths."),
    column("last_number", BigInteger, "The highest entry number so far."),
)
table(
    "hidden_spans",
    "When an entry is left out of a default search, and why. Rebuildable from entry_states_at.",
    column("entry_number", BigInteger, "The entry's number.", primary_key=True),
    column("reason", Text, "One of: history, candidate, archived, rejected.", primary_key=True),
    column("since", Time, "The span's start.", primary_key=True),
    column("until", Time, "The span's end; infinity while it lasts."),
    column("scope_id", Integer, "The entry's scope."),
    sa.Index(None, "scope_id", "until", postgresql_include=["since", "reason", "entry_number"]),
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
