"""The projections that search reads. All can be rebuilt."""

import sqlalchemy as sa
from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import BigInteger, Integer, LargeBinary, Text

from jth.db.tables.columns import Time, column, link, table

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
    "posting_runs",
    "The keyword index, packed. The view `postings` unpacks it. Rebuildable.",
    column("scope_id", Integer, "The entries' scope.", primary_key=True),
    column("term", Text(collation="C"), "A stem, an identifier, or one or two Chinese characters.", primary_key=True),
    column("run", Integer, "0 for the run that still grows; full ones count up from 1.", primary_key=True),
    column("packed", LargeBinary, "The postings, as packed_posting makes them."),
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
