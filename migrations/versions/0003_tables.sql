CREATE TABLE jt_memo.members (
    role text NOT NULL,
    project_ids text[] NOT NULL,
    all_projects boolean NOT NULL,
    added_at timestamptz DEFAULT now() NOT NULL,
    CONSTRAINT members_pkey PRIMARY KEY (role)
);
COMMENT ON TABLE jt_memo.members IS 'The people who share this database. The owner of its tables needs no row.';
COMMENT ON COLUMN jt_memo.members.role IS 'The person''s database role.';
COMMENT ON COLUMN jt_memo.members.project_ids IS 'The projects whose memory they share.';
COMMENT ON COLUMN jt_memo.members.all_projects IS 'Whether they share every project, and may connect new ones.';
COMMENT ON COLUMN jt_memo.members.added_at IS 'When they joined.';

CREATE TABLE jt_memo.viewers (
    role text NOT NULL,
    member text,
    CONSTRAINT viewers_pkey PRIMARY KEY (role),
    CONSTRAINT viewers_member_fkey FOREIGN KEY (member) REFERENCES jt_memo.members (role) ON DELETE CASCADE
);
COMMENT ON TABLE jt_memo.viewers IS 'Read-only accounts. Each sees what one person sees.';
COMMENT ON COLUMN jt_memo.viewers.role IS 'The account''s database role.';
COMMENT ON COLUMN jt_memo.viewers.member IS 'Whose it is; null for the administrator''s.';

CREATE TABLE jt_memo.turns (
    transaction_id text NOT NULL,
    taken_at timestamptz NOT NULL,
    CONSTRAINT turns_pkey PRIMARY KEY (transaction_id)
);
COMMENT ON TABLE jt_memo.turns IS 'The latest turn that a member took at adding to history. It bounds their stamps.';
COMMENT ON COLUMN jt_memo.turns.transaction_id IS 'The transaction that took it.';
COMMENT ON COLUMN jt_memo.turns.taken_at IS 'When it got the writers'' lock.';

CREATE INDEX scopes_owner_idx ON jt_memo.scopes (owner);

ALTER TABLE jt_memo.jobs ADD owner text DEFAULT CURRENT_USER NOT NULL, ADD scope_ids integer[] DEFAULT '{}' NOT NULL;
COMMENT ON COLUMN jt_memo.jobs.owner IS 'The database role that queued it.';
COMMENT ON COLUMN jt_memo.jobs.scope_ids IS 'Its entries'' scopes. Any member who sees them all may work on it.';
UPDATE jt_memo.jobs j SET owner = s.owner FROM jt_memo.submissions s WHERE s.id = j.id AND s.owner <> j.owner;
UPDATE jt_memo.jobs j SET scope_ids = ARRAY(SELECT DISTINCT scope_id FROM jt_memo.entries WHERE id = ANY(j.entry_ids))
WHERE status <> 'complete';

ALTER TABLE jt_memo.mutes ADD owner text DEFAULT CURRENT_USER NOT NULL;
COMMENT ON COLUMN jt_memo.mutes.owner IS 'The database role whose conversation it is.';
UPDATE jt_memo.mutes m SET owner = s.owner FROM jt_memo.sessions s WHERE s.id = m.session_id AND s.owner <> m.owner;

-- Two roles may use one session's id: a person who changes role, or two scripts with the same name for theirs.
ALTER TABLE jt_memo.sessions DROP CONSTRAINT sessions_pkey, ADD CONSTRAINT sessions_pkey PRIMARY KEY (id, owner);
ALTER TABLE jt_memo.deliveries DROP CONSTRAINT deliveries_pkey,
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (session_id, entry_id, owner);
ALTER TABLE jt_memo.mutes DROP CONSTRAINT mutes_pkey, ADD CONSTRAINT mutes_pkey PRIMARY KEY (session_id, entry_id, owner);

ALTER TABLE jt_memo.verifications ADD owner text DEFAULT CURRENT_USER NOT NULL;
COMMENT ON COLUMN jt_memo.verifications.owner IS 'The database role whose checkout it ran in.';

ALTER TABLE jt_memo.erased_spans ADD owner text;
ALTER TABLE jt_memo.erased_spans ALTER owner SET DEFAULT CURRENT_USER;
COMMENT ON COLUMN jt_memo.erased_spans.owner IS 'The database role whose conversation it is, if that is known.';

ALTER TABLE jt_memo.counters ADD owner text DEFAULT CURRENT_USER NOT NULL, DROP CONSTRAINT counters_pkey,
    ADD CONSTRAINT counters_pkey PRIMARY KEY (period, project_id, name, subject, owner);
COMMENT ON COLUMN jt_memo.counters.owner IS 'The database role that it is counted for.';

ALTER TABLE jt_memo.counted_batches ADD owner text DEFAULT CURRENT_USER NOT NULL, DROP CONSTRAINT counted_batches_pkey,
    ADD CONSTRAINT counted_batches_pkey PRIMARY KEY (journal, owner);
COMMENT ON COLUMN jt_memo.counted_batches.owner IS 'The database role that added it.';
