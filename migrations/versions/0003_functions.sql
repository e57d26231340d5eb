-- Who is asking. These run with the caller's rights, so row security shows them only the caller's own rows.
-- Every function fixes its search_path, or a caller could put operators of their own in front.

CREATE FUNCTION jt_memo.person() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT role FROM jt_memo.members WHERE role = current_user), (
        SELECT coalesce(member, (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = v.tableoid))
        FROM jt_memo.viewers v WHERE role = current_user
    ));
END $$;
COMMENT ON FUNCTION jt_memo.person IS 'The member, or the person whom a viewer reads for. Null for any other role.';

CREATE FUNCTION jt_memo.has_all_projects() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jt_memo.members WHERE all_projects)
        OR EXISTS (SELECT FROM jt_memo.viewers WHERE member IS NULL);
END $$;

CREATE FUNCTION jt_memo.open_scopes() RETURNS SETOF integer
LANGUAGE plpgsql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT id FROM jt_memo.scopes WHERE owner = ANY(ARRAY['', (SELECT jt_memo.person())]);
END $$;
COMMENT ON FUNCTION jt_memo.open_scopes IS 'The scopes whose entries a member or a viewer sees.';

-- What members may have done with the administrator's rights. None of it takes a caller's word for anything.

CREATE FUNCTION jt_memo.take_turn() RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE stamp timestamptz;
BEGIN
    PERFORM pg_advisory_xact_lock(x'6A746801'::bigint);
    stamp := clock_timestamp();
    DELETE FROM jt_memo.turns WHERE transaction_id <> pg_current_xact_id()::text OR taken_at < now();
    INSERT INTO jt_memo.turns VALUES (pg_current_xact_id()::text, stamp) ON CONFLICT DO NOTHING;
    RETURN stamp;
END $$;
COMMENT ON FUNCTION jt_memo.take_turn IS 'Waits for the writers'' lock, and returns the stamp to record with.';

CREATE FUNCTION jt_memo.turn_began() RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT taken_at FROM jt_memo.turns WHERE transaction_id = pg_current_xact_id()::text AND taken_at >= now());
END $$;
COMMENT ON FUNCTION jt_memo.turn_began IS 'The earliest stamp that this transaction may record. Null without a turn.';

CREATE FUNCTION jt_memo.is_free_for(submission uuid, person text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM jt_memo.submissions WHERE id = submission AND owner <> person);
END $$;
COMMENT ON FUNCTION jt_memo.is_free_for IS 'Whether a submission''s id is nobody else''s.';

-- An entry's visibility can change only at these moments, so asking the definition at each gives its spans.
CREATE FUNCTION jt_memo.derived_spans()
RETURNS TABLE (entry_number bigint, reason text, since timestamptz, until timestamptz, scope_id integer, entry_id uuid)
LANGUAGE sql STABLE AS $$
    SELECT e.number, hidden.reason, step.since, step.until, e.scope_id, e.id
    FROM jt_memo.entries e,
    LATERAL (
        SELECT moment AS since, lead(moment, 1, 'infinity') OVER (ORDER BY moment) AS until
        FROM (
            SELECT unnest(ARRAY[e.received_at, e.valid_from, e.valid_until])
            UNION SELECT recorded_at FROM jt_memo.entry_actions WHERE entry_id = e.id
            UNION SELECT recorded_at FROM jt_memo.entry_relations WHERE target_id = e.id AND kind = 'correction'
        ) moments (moment)
        WHERE moment >= e.received_at
    ) step,
    LATERAL (SELECT * FROM jt_memo.standings_at(step.since) s WHERE s.id = e.id OFFSET 0) standing,
    LATERAL (VALUES
        ('history', standing.timing <> 'current'),
        ('candidate', standing.claim_status = 'candidate'),
        ('rejected', standing.claim_status = 'rejected'),
        ('archived', standing.archived)
    ) hidden (reason, applies)
    WHERE hidden.applies
$$;
COMMENT ON FUNCTION jt_memo.derived_spans IS 'What hidden_spans should hold.';

CREATE FUNCTION jt_memo.refresh_visibility(entry_ids uuid[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM jt_memo.hidden_spans
    WHERE entry_number = ANY(ARRAY(SELECT number FROM jt_memo.entries WHERE id = ANY(entry_ids)));
    INSERT INTO jt_memo.hidden_spans
    SELECT entry_number, reason, since, until, scope_id FROM jt_memo.derived_spans() WHERE entry_id = ANY(entry_ids);
END $$;
COMMENT ON FUNCTION jt_memo.refresh_visibility IS 'Derives these entries'' hidden_spans again from their history.';

ALTER FUNCTION jt_memo.count_vector SECURITY DEFINER SET search_path = pg_catalog, pg_temp;

CREATE FUNCTION jt_memo.index_definition(space integer, scope integer) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(
        'embeddings_near_%1$s_%2$s ON jt_memo.embeddings USING hnsw ((vector::%3$s.halfvec(%4$s)) %3$s.halfvec_ip_ops)'
        ' WITH (ef_construction = 100) WHERE space_id = %1$s AND scope_id = %2$s',
        space, scope, x.extnamespace::regnamespace, s.dimensions
    ) FROM jt_memo.embedding_spaces s, pg_extension x WHERE s.id = space AND x.extname = 'vector'
$$;
COMMENT ON FUNCTION jt_memo.index_definition IS 'What follows CREATE INDEX, for one scope''s vectors in one space.';

-- A function cannot build CONCURRENTLY, so new vectors wait for this one. Small scopes are not worth that.
CREATE FUNCTION jt_memo.index_scope(space integer, scope integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE index_name text := format('jt_memo.embeddings_near_%s_%s', space, scope);
BEGIN
    IF EXISTS (SELECT FROM jt_memo.vector_totals WHERE space_id = space AND scope_id = scope AND vectors >= 1000)
        AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(index_name) AND indisvalid)
    THEN
        EXECUTE 'DROP INDEX IF EXISTS ' || index_name;
        EXECUTE 'CREATE INDEX ' || jt_memo.index_definition(space, scope);
        ANALYZE jt_memo.embeddings;
    END IF;
END $$;
COMMENT ON FUNCTION jt_memo.index_scope IS 'Gives a large scope its HNSW index, for a member''s worker.';

-- A policy shows a row or hides it. These two views show part of a row, so they read with their owner's rights and
-- do their own filtering, behind a barrier.

CREATE VIEW jt_memo.quotes WITH (security_barrier = true) AS
    SELECT s.id, s.entry_id, s.submission_id, s.purpose, s.quote, s.span, s.recorded_at,
        CASE WHEN is_own THEN s.quote_start ELSE 0 END AS quote_start,
        CASE WHEN is_own THEN m.id ELSE encode(substr(sha256(uuid_send(m.id) || int8send(s.id)), 1, 16), 'hex')::uuid END
            AS message_id,
        CASE WHEN is_own THEN m.text ELSE s.quote END AS text,
        m.session_id, m.host_message_id, m.role, m.occurred_at, m.owner
    FROM jt_memo.declaration_sources s JOIN jt_memo.messages m ON m.id = s.message_id,
    LATERAL (SELECT NOT row_security_active(m.tableoid) OR m.owner = (SELECT jt_memo.person())) reader (is_own)
    WHERE NOT row_security_active(m.tableoid)
        OR (SELECT scope_id FROM jt_memo.entries WHERE id = s.entry_id) IN (SELECT jt_memo.open_scopes());
COMMENT ON VIEW jt_memo.quotes IS
    'Each quote with its message. Of a teammate''s message there is only the quote, under an id of its own.';

CREATE VIEW jt_memo.shared_submissions WITH (security_barrier = true) AS
    SELECT id, kind, origin, host, session_id, turn_id, owner, received_at FROM jt_memo.submissions s
    WHERE NOT row_security_active(s.tableoid) OR owner = (SELECT jt_memo.person()) OR EXISTS (
        SELECT FROM (
            SELECT entry_id FROM jt_memo.submission_items WHERE submission_id = s.id
            UNION ALL SELECT entry_id FROM jt_memo.memory_uses WHERE submission_id = s.id
        ) named JOIN jt_memo.entries e ON e.id = named.entry_id WHERE e.scope_id IN (SELECT jt_memo.open_scopes())
    );
COMMENT ON VIEW jt_memo.shared_submissions IS 'Who handed in or used the entries that one sees, and when.';

-- The views' columns say what those of their tables say.
DO $$
DECLARE shared record;
BEGIN
    FOR shared IN
        SELECT view_name, t.attname, col_description(t.attrelid, t.attnum) AS description
        FROM (VALUES (1, 'quotes', 'messages'), (2, 'quotes', 'declaration_sources'),
            (3, 'shared_submissions', 'submissions')) origins (place, view_name, table_name)
        JOIN pg_attribute v ON v.attrelid = ('jt_memo.' || view_name)::regclass
        JOIN pg_attribute t ON t.attrelid = ('jt_memo.' || table_name)::regclass AND t.attname = v.attname
        ORDER BY place
    LOOP
        EXECUTE format('COMMENT ON COLUMN jt_memo.%I.%I IS %L', shared.view_name, shared.attname, shared.description);
    END LOOP;
END $$;
