"""The embedding queue and its results."""

import sqlalchemy as sa
from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import ARRAY, REAL, Boolean, Integer, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from jth.db.tables.columns import Time, choice, column, key, link, role, table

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
    role("owner", "The database role that queued it."),
    column(
        "scope_ids",
        ARRAY(Integer),
        "Its entries' scopes. Any member who sees them all may work on it.",
        server_default="{}",
    ),
    sa.Index("jobs_unfinished_idx", "embedder_key", postgresql_where=sa.text("status <> 'complete'")),
)
