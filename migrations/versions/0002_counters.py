"""Counters for `jth report`."""

from alembic import op

revision = "0002"
down_revision = "0001"

_SCRIPT = """
CREATE TABLE jt_memo.counters (
    period timestamptz NOT NULL,
    project_id text NOT NULL,
    name text NOT NULL,
    subject text NOT NULL,
    value bigint NOT NULL,
    CONSTRAINT counters_pkey PRIMARY KEY (period, project_id, name, subject)
);
COMMENT ON TABLE jt_memo.counters
    IS 'Sums for `jth report`: by minute for 2 days, by hour for 35, by day for 400, and then dropped.';
COMMENT ON COLUMN jt_memo.counters.period IS 'The start of the minute, hour or UTC day.';
COMMENT ON COLUMN jt_memo.counters.project_id IS 'The project; empty for what belongs to none.';
COMMENT ON COLUMN jt_memo.counters.name IS 'What is counted.';
COMMENT ON COLUMN jt_memo.counters.subject IS 'The hook event or the entry''s id that it is counted for, if any.';
COMMENT ON COLUMN jt_memo.counters.value IS 'The sum.';

CREATE TABLE jt_memo.counted_batches (
    journal text NOT NULL,
    batch text NOT NULL,
    CONSTRAINT counted_batches_pkey PRIMARY KEY (journal)
);
COMMENT ON TABLE jt_memo.counted_batches
    IS 'The last batch that each local journal added to the counters, so that none is added twice.';
COMMENT ON COLUMN jt_memo.counted_batches.journal IS 'A digest of the journal''s machine and path.';
COMMENT ON COLUMN jt_memo.counted_batches.batch IS 'The batch''s name.';
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_SCRIPT)
