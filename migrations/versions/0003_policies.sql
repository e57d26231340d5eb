-- Row security. The tables' owner is not bound by it, so one person on their own pays nothing.
-- What has no policy is refused: history has none for UPDATE or DELETE.
-- A function in `(SELECT ...)` runs once for a statement, and `(SELECT true ...)` stays one index probe for a row.

DO $$
DECLARE each regclass;
BEGIN
    FOR each IN
        SELECT oid FROM pg_class WHERE relkind = 'r' AND relname <> 'alembic_version'
            AND relnamespace IN ('jt_memo'::regnamespace, 'jt_flow'::regnamespace)
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', each);
    END LOOP;
END $$;

-- Who sees which scopes. Everything else follows from these.

CREATE POLICY see ON jt_memo.viewers FOR SELECT USING (current_user IN (role, member));
CREATE POLICY see ON jt_memo.members FOR SELECT
    USING (role = current_user OR role IN (SELECT member FROM jt_memo.viewers));

CREATE POLICY see ON jt_memo.projects FOR SELECT
    USING (id IN (SELECT unnest(project_ids) FROM jt_memo.members) OR (SELECT jt_memo.has_all_projects()));
-- Linking a project to a business opens that business's memory, so it is for those who see all of it anyway.
CREATE POLICY add ON jt_memo.projects FOR INSERT WITH CHECK (jt_memo.has_all_projects());
CREATE POLICY change ON jt_memo.projects FOR UPDATE USING (jt_memo.has_all_projects());
CREATE POLICY use ON jt_memo.project_origins USING (project_id IN (SELECT id FROM jt_memo.projects));

DO $$
DECLARE is_open text := $policy$
    CASE scope
        WHEN 'project' THEN owner = '' AND project_ids <> '{}'
            AND (project_ids <@ ARRAY(SELECT id FROM jt_memo.projects) OR (SELECT jt_memo.has_all_projects()))
        WHEN 'business' THEN owner = '' AND business_ids <> '{}' AND (
            business_ids <@ ARRAY(SELECT unnest(p.business_ids) FROM jt_memo.projects p)
            OR (SELECT jt_memo.has_all_projects()))
        ELSE owner = (SELECT jt_memo.person())
    END $policy$;
BEGIN
    EXECUTE format('CREATE POLICY see ON jt_memo.scopes FOR SELECT USING (%s)', is_open);
    EXECUTE format('CREATE POLICY add ON jt_memo.scopes FOR INSERT WITH CHECK (%s)', is_open);
END $$;

-- The other tables, by the conditions that they share. Each row names a table, when its rows are seen, and when one
-- may be added. Where `changes` is set, rows that are seen can also be updated and deleted.
-- A member is granted exactly the commands that a table has a policy for.
DO $$
DECLARE
    of_team text := '(SELECT jt_memo.person()) IS NOT NULL';
    own text := 'owner = (SELECT jt_memo.person())';
    by_self text := 'actor = (SELECT jt_memo.person())';
    own_submission text := '(SELECT true FROM jt_memo.submissions s WHERE s.id = submission_id)';
    open_scope text := 'scope_id IN (SELECT jt_memo.open_scopes())';
    open_entry text := '(SELECT true FROM jt_memo.entries e WHERE e.id = entry_id)';
    open_target text := '(SELECT true FROM jt_memo.entries e WHERE e.id = target_id)';
    open_other text := '(SELECT true FROM jt_memo.entries e WHERE e.id = other_id)';
    open_scopes text := 'scope_ids <@ ARRAY(SELECT jt_memo.open_scopes())';
    open_job text := own || $c$ OR scope_ids <> '{}' AND $c$ || open_scopes;
    -- No earlier than the writers' lock was taken, which is held until the commit: so the past never changes.
    in_turn text := ' BETWEEN (SELECT jt_memo.turn_began()) AND clock_timestamp()';
    of_new_entry text := 'scope_id = (SELECT e.scope_id FROM jt_memo.entries e'
        ' WHERE e.number = entry_number AND e.received_at >= (SELECT jt_memo.turn_began()))';
    rule record;
BEGIN
    FOR rule IN SELECT * FROM (VALUES
        -- Shared with whoever sees the entry.
        ('jt_memo.entries', ARRAY[open_scope], ARRAY[own, own_submission, 'received_at' || in_turn,
            '(SELECT (s.scope, s.project_ids, s.business_ids) = (entries.scope, entries.project_ids,'
            ' entries.business_ids) FROM jt_memo.scopes s WHERE s.id = scope_id)',
            $c$CASE WHEN erased_at IS NULL THEN content_hash = sha256(convert_to(content, 'UTF8'))
                ELSE content = '' END$c$], false),
        ('jt_memo.entry_actions', ARRAY[open_entry], ARRAY[by_self, 'recorded_at' || in_turn,
            $c$(SELECT action <> 'erase' OR e.erased_at IS NOT NULL FROM jt_memo.entries e WHERE e.id = entry_id)$c$],
            false),
        ('jt_memo.entry_relations', ARRAY[open_entry], ARRAY[by_self, 'recorded_at' || in_turn,
            '(SELECT e.scope_id = t.scope_id FROM jt_memo.entries e, jt_memo.entries t'
            ' WHERE e.id = entry_id AND t.id = target_id)',
            -- Whoever approves a teammate's candidate records its held change, under the submission that made it.
            '(' || own_submission || $c$ OR (
                SELECT e.submission_id = entry_relations.submission_id
                    AND EXISTS (SELECT FROM jt_memo.held_changes h WHERE h.entry_id = e.id)
                    AND EXISTS (SELECT FROM jt_memo.entry_actions a WHERE a.entry_id = e.id AND a.action = 'approve')
                FROM jt_memo.entries e WHERE e.id = entry_id))$c$], false),
        ('jt_memo.held_changes', ARRAY[open_entry, open_target],
            ARRAY['(SELECT e.' || own || ' FROM jt_memo.entries e WHERE e.id = entry_id)', open_target,
                'recorded_at' || in_turn], false),
        ('jt_memo.dismissals', ARRAY[open_entry, open_other],
            ARRAY[open_entry, open_other, by_self, 'recorded_at BETWEEN now() AND clock_timestamp()'], false),
        ('jt_memo.declaration_sources', ARRAY[open_entry], ARRAY[open_entry, own_submission, 'recorded_at' || in_turn,
            '(SELECT true FROM jt_memo.messages m WHERE m.id = message_id)'], false),
        ('jt_memo.submission_items', ARRAY[open_entry], ARRAY[open_entry, own_submission], false),
        ('jt_memo.memory_uses', ARRAY[open_entry], ARRAY[open_entry, 'used_at' || in_turn,
            '(SELECT s.session_id = memory_uses.session_id FROM jt_memo.submissions s WHERE s.id = submission_id)'], false),
        ('jt_memo.publications', ARRAY[open_entry], ARRAY[open_entry, 'published_at' || in_turn], false),

        -- Search indexes. hidden_spans and vector_totals are written only by functions.
        ('jt_memo.postings', ARRAY[open_scope], ARRAY[of_new_entry], false),
        ('jt_memo.frames', ARRAY[open_scope], ARRAY[of_new_entry], false),
        ('jt_memo.scope_totals', ARRAY[open_scope], ARRAY[open_scope, 'recorded_at' || in_turn], false),
        ('jt_memo.hidden_spans', ARRAY[open_scope], NULL, false),
        ('jt_memo.vector_totals', ARRAY[open_scope], NULL, false),
        ('jt_memo.embeddings', ARRAY[open_scope], ARRAY[
            '(SELECT (e.scope_id, e.number) = (embeddings.scope_id, entry_number) AND e.erased_at IS NULL'
            ' FROM jt_memo.entries e WHERE e.id = entry_id)',
            'vector_dims(vector) = (SELECT dimensions FROM jt_memo.embedding_spaces s WHERE s.id = space_id)'], false),

        -- The queue. A job that is private is left to its owner's worker.
        ('jt_memo.jobs', ARRAY[open_job], ARRAY[own, '(SELECT true FROM jt_memo.submissions s WHERE s.id = jobs.id)'], false),
        ('jt_memo.index_receipts', ARRAY[of_team], ARRAY[of_team], false),
        ('jt_memo.embedding_spaces', ARRAY[of_team], ARRAY[of_team], false),
        ('jt_memo.turns', ARRAY[of_team], NULL, false),

        -- Private. A check's outcome is too, or a teammate's check could ask about the files in one's checkout.
        ('jt_memo.submissions', ARRAY[own], ARRAY[own, 'received_at BETWEEN now() AND clock_timestamp()'], false),
        ('jt_memo.messages', ARRAY[own], ARRAY[own], false),
        ('jt_memo.erased_spans', ARRAY[own || ' OR owner IS NULL AND ' || of_team], ARRAY[own], false),
        ('jt_flow.checkpoints', ARRAY[own], ARRAY[own], false),
        ('jt_memo.sessions', ARRAY[own], ARRAY[own], true),
        ('jt_memo.deliveries', ARRAY[own], ARRAY[own], true),
        ('jt_memo.mutes', ARRAY[own], ARRAY[own], true),
        ('jt_memo.notices', ARRAY[own_submission], ARRAY[own_submission], true),
        ('jt_memo.verifications', ARRAY[own, open_entry], ARRAY[own, open_entry], true),
        ('jt_memo.counters', ARRAY[own], ARRAY[own], true),
        ('jt_memo.counted_batches', ARRAY[own], ARRAY[own], true),
        ('jt_memo.intake_problems', ARRAY[own_submission], ARRAY[own_submission], true),
        ('jt_memo.extraction_batches', ARRAY[own_submission], ARRAY[own_submission], true),
        ('jt_memo.extraction_outputs', ARRAY[own_submission], ARRAY[own_submission], false),
        ('jt_memo.extractions', ARRAY['(SELECT true FROM jt_memo.submissions s WHERE s.id = extractions.id)'],
            ARRAY['(SELECT true FROM jt_memo.submissions s WHERE s.id = extractions.id)'], true)
    ) rules (relation, seen, added, changes)
    LOOP
        EXECUTE format('CREATE POLICY see ON %s FOR SELECT USING (%s)', rule.relation,
            array_to_string(rule.seen, ' AND '));
        IF rule.added IS NOT NULL THEN
            EXECUTE format('CREATE POLICY add ON %s FOR INSERT WITH CHECK (%s)', rule.relation,
                array_to_string(rule.added, ' AND '));
        END IF;
        IF rule.changes THEN
            EXECUTE format('CREATE POLICY change ON %1$s FOR UPDATE USING (%2$s);'
                ' CREATE POLICY remove ON %1$s FOR DELETE USING (%2$s)', rule.relation,
                array_to_string(rule.seen, ' AND '));
        END IF;
    END LOOP;

    -- Members are granted only the column `checks`, which is no part of history.
    EXECUTE format('CREATE POLICY change ON jt_memo.entries FOR UPDATE USING (%s AND %s AND erased_at IS NULL)',
        own, open_scope);
    EXECUTE format('CREATE POLICY change ON jt_memo.scope_totals FOR UPDATE USING (%s AND recorded_at %s)',
        open_scope, in_turn);
    -- A worker that cannot see a job's entries would find nothing left to do, and call it complete.
    EXECUTE format($c$CREATE POLICY change ON jt_memo.jobs FOR UPDATE
        USING (%1$s AND (%2$s OR scope_ids <> '{}' AND status <> 'complete')) WITH CHECK (%1$s)$c$, open_scopes, own);
END $$;
