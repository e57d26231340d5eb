"""The tables behind `jth report`."""

from sqlalchemy import BigInteger, Text

from jth.db.tables.columns import Time, column, role, table

table(
    "counters",
    "Sums for `jth report`: by minute for 2 days, by hour for 35, by day for 400, and then dropped.",
    column("period", Time, "The start of the minute, hour or UTC day.", primary_key=True),
    column("project_id", Text, "The project; empty for what belongs to none.", primary_key=True),
    column("name", Text, "What is counted.", primary_key=True),
    column("subject", Text, "The hook event or the entry's id that it is counted for, if any.", primary_key=True),
    column("value", BigInteger, "The sum."),
    role("owner", "The database role that it is counted for.", primary_key=True),
)
table(
    "counted_batches",
    "The last batch that each local journal added to the counters, so that none is added twice.",
    column("journal", Text, "A digest of the journal's machine and path.", primary_key=True),
    column("batch", Text, "The batch's name."),
    role("owner", "The database role that added it.", primary_key=True),
)
