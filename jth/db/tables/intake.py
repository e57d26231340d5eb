"""What was handed in, and the evidence that came with it."""

import sqlalchemy as sa
from sqlalchemy import ARRAY, BigInteger, Boolean, Integer, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from jth.db.tables.columns import Time, choice, column, key, link, origin, role, table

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
    role("owner", "The database role whose conversation it is, if that is known.", null=True),
)
