-- The one definition of an entry's state, as a function of time. These are plain SQL functions so that
-- the planner inlines them, and computes only the rows and columns that a query asks for.

CREATE FUNCTION jt_memo.standings_at(moment timestamptz)
RETURNS TABLE (id uuid, claim_status text, archived boolean, pinned boolean, timing text)
LANGUAGE sql STABLE AS $$
    SELECT
        e.id,
        coalesce((
            SELECT CASE a.action WHEN 'approve' THEN 'verified' ELSE 'rejected' END
            FROM jt_memo.entry_actions a
            WHERE a.entry_id = e.id AND a.action IN ('approve', 'reject') AND a.recorded_at <= moment
            ORDER BY a.recorded_at DESC LIMIT 1
        ), e.initial_status::text),
        coalesce((
            SELECT a.action = 'archive' FROM jt_memo.entry_actions a
            WHERE a.entry_id = e.id AND a.action IN ('archive', 'restore') AND a.recorded_at <= moment
            ORDER BY a.recorded_at DESC LIMIT 1
        ), false),
        coalesce((
            SELECT a.action = 'pin' FROM jt_memo.entry_actions a
            WHERE a.entry_id = e.id AND a.action IN ('pin', 'unpin') AND a.recorded_at <= moment
            ORDER BY a.recorded_at DESC LIMIT 1
        ), false),
        CASE
            WHEN (
                SELECT true FROM jt_memo.entry_relations r
                WHERE r.target_id = e.id AND r.kind = 'correction' AND r.recorded_at <= moment
                UNION ALL
                SELECT true FROM jt_memo.entry_actions a
                WHERE a.entry_id = e.id AND a.action IN ('forget', 'erase') AND a.recorded_at <= moment
                LIMIT 1
            ) THEN 'superseded'
            WHEN moment < e.valid_from THEN 'scheduled'
            WHEN moment >= e.valid_until THEN 'expired'
            ELSE 'current'
        END
    FROM jt_memo.entries e
    WHERE e.received_at <= moment
$$;
COMMENT ON FUNCTION jt_memo.standings_at IS 'What its own history says of each entry at a moment.';

CREATE FUNCTION jt_memo.opponents_at(entry uuid, moment timestamptz)
RETURNS TABLE (id uuid)
LANGUAGE sql STABLE AS $$
    SELECT other.id
    FROM (
        SELECT r.target_id FROM jt_memo.entry_relations r
        WHERE r.entry_id = entry AND r.kind = 'conflict' AND r.recorded_at <= moment
        UNION ALL
        SELECT r.entry_id FROM jt_memo.entry_relations r
        WHERE r.target_id = entry AND r.kind = 'conflict' AND r.recorded_at <= moment
    ) other (id)
    WHERE (
        SELECT s.timing IN ('current', 'scheduled') AND s.claim_status <> 'rejected'
        FROM jt_memo.standings_at(moment) s WHERE s.id = other.id
    )
$$;
COMMENT ON FUNCTION jt_memo.opponents_at IS 'The entries, alive at a moment, that one entry conflicts with.';

CREATE FUNCTION jt_memo.entry_states_at(moment timestamptz)
RETURNS TABLE (
    id uuid, content text, state text, claim_status text, archived boolean, pinned boolean, kind text,
    scope text, project_ids text[], business_ids text[], basis text, held_reason text, origin text,
    owner text, source_session_id text, submission_id uuid, source_occurred_at timestamptz,
    received_at timestamptz, published_at timestamptz, valid_from timestamptz, valid_until timestamptz,
    erased_at timestamptz, checks jsonb, version integer, number bigint, scope_id integer
)
LANGUAGE sql STABLE AS $$
    SELECT
        e.id,
        e.content,
        CASE
            WHEN s.timing <> 'current' THEN s.timing
            WHEN (SELECT true FROM jt_memo.opponents_at(e.id, moment) LIMIT 1) AND s.claim_status <> 'rejected'
                THEN 'conflicted'
            WHEN e.awaits_vector AND p.published_at IS NULL THEN 'pending'
            ELSE 'active'
        END,
        s.claim_status, s.archived, s.pinned, e.kind::text, e.scope::text, e.project_ids, e.business_ids,
        e.basis::text, e.held_reason, e.origin::text, e.owner, e.source_session_id, e.submission_id,
        e.source_occurred_at, e.received_at, p.published_at, e.valid_from, e.valid_until, e.erased_at,
        e.checks,
        (
            SELECT 1 + count(*)::integer FROM (
                SELECT r.recorded_at FROM jt_memo.entry_relations r WHERE r.entry_id = e.id
                UNION ALL
                SELECT r.recorded_at FROM jt_memo.entry_relations r WHERE r.target_id = e.id
                UNION ALL
                SELECT a.recorded_at FROM jt_memo.entry_actions a
                WHERE a.entry_id = e.id AND a.action NOT IN ('pin', 'unpin', 'revert')
            ) change WHERE change.recorded_at <= moment
        ),
        e.number, e.scope_id
    FROM jt_memo.entries e
    JOIN jt_memo.standings_at(moment) s ON s.id = e.id
    LEFT JOIN jt_memo.publications p ON p.entry_id = e.id AND p.published_at <= moment
$$;
COMMENT ON FUNCTION jt_memo.entry_states_at IS 'The entries recorded by a moment, each in its state of then.';

CREATE VIEW jt_memo.entry_states WITH (security_invoker = true) AS
    SELECT * FROM jt_memo.entry_states_at(statement_timestamp());
COMMENT ON VIEW jt_memo.entry_states IS 'Every entry as it stands now. Start browsing here.';
COMMENT ON COLUMN jt_memo.entry_states.state IS
    'The first that fits: superseded, scheduled, expired, conflicted, pending, active.';
COMMENT ON COLUMN jt_memo.entry_states.claim_status IS
    'Where the claim came from: asserted, verified, observed, candidate or rejected.';
COMMENT ON COLUMN jt_memo.entry_states.archived IS 'Whether it is put away. Separate from its state.';
COMMENT ON COLUMN jt_memo.entry_states.pinned IS 'Whether it is pinned.';
COMMENT ON COLUMN jt_memo.entry_states.published_at IS 'When it got its first vector.';
COMMENT ON COLUMN jt_memo.entry_states.version IS 'Counts up with its relations, reviews and archiving.';

-- The view's other columns are those of `entries`, and say the same.
DO $$
DECLARE shared record;
BEGIN
    FOR shared IN
        SELECT t.attname, col_description(t.attrelid, t.attnum) AS description
        FROM pg_attribute t JOIN pg_attribute v USING (attname)
        WHERE t.attrelid = 'jt_memo.entries'::regclass AND v.attrelid = 'jt_memo.entry_states'::regclass
    LOOP
        EXECUTE 'COMMENT ON COLUMN jt_memo.entry_states.' || quote_ident(shared.attname)
            || ' IS ' || quote_literal(shared.description);
    END LOOP;
END $$;
