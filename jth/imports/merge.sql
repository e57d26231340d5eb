-- Moves an export from its staging tables (in_*) into the store. `moments` maps each of its times to the time to
-- record: the same in an empty database, and otherwise now, in the same order.

INSERT INTO jt_memo.projects SELECT * FROM in_projects ON CONFLICT DO NOTHING;
INSERT INTO jt_memo.project_origins SELECT * FROM in_project_origins ON CONFLICT DO NOTHING;

INSERT INTO jt_memo.submissions (id, kind, origin, host, session_id, turn_id, project_id, settings_key, diagnostic, block,
    owner, received_at)
SELECT id, kind, origin, host, session_id, turn_id, project_id, settings_key, diagnostic, block, owner, m.stamp
FROM in_submissions JOIN moments m ON m.original = received_at ON CONFLICT DO NOTHING;

INSERT INTO jt_memo.entries (id, content, content_hash, kind, scope, project_ids, business_ids, scope_id,
    source_session_id, basis, initial_status, held_reason, checks, origin, owner, submission_id, source_occurred_at,
    received_at, valid_from, valid_until, awaits_vector, erased_at)
SELECT id, content, content_hash, kind, scope, project_ids, business_ids, scope_id, source_session_id, basis,
    initial_status, held_reason, checks, origin, owner, submission_id, source_occurred_at, m.stamp, valid_from,
    valid_until, awaits_vector, erased_at
FROM in_entries JOIN added USING (id) JOIN moments m ON m.original = received_at ORDER BY received_at, number;

INSERT INTO jt_memo.submission_items
SELECT i.* FROM in_submission_items i JOIN added ON added.id = i.entry_id ON CONFLICT DO NOTHING;

INSERT INTO jt_memo.messages
SELECT * FROM in_messages WHERE id IN (SELECT message_id FROM in_declaration_sources JOIN added ON added.id = entry_id)
ON CONFLICT DO NOTHING;

INSERT INTO jt_memo.declaration_sources (entry_id, submission_id, message_id, purpose, quote, quote_start, span, recorded_at)
SELECT entry_id, submission_id, message_id, purpose, quote, quote_start, span, m.stamp
FROM in_declaration_sources s JOIN added ON added.id = entry_id JOIN moments m ON m.original = recorded_at ORDER BY s.id;

INSERT INTO jt_memo.erased_spans (host_message_id, occurred_at, role, span)
SELECT host_message_id, occurred_at, role, span FROM in_erased_spans
EXCEPT SELECT host_message_id, occurred_at, role, span FROM jt_memo.erased_spans;

INSERT INTO jt_memo.entry_actions (entry_id, action, actor, origin, session_id, reason, evidence, recorded_at)
SELECT entry_id, action, actor, origin, session_id, reason, evidence, m.stamp
FROM in_entry_actions a JOIN added ON added.id = entry_id JOIN moments m ON m.original = recorded_at ORDER BY a.id;

INSERT INTO jt_memo.entry_relations (entry_id, kind, target_id, submission_id, actor, origin, recorded_at)
SELECT entry_id, kind, target_id, submission_id, actor, origin, m.stamp
FROM in_entry_relations r JOIN added later ON later.id = entry_id JOIN added earlier ON earlier.id = target_id
JOIN moments m ON m.original = recorded_at ORDER BY r.id;

INSERT INTO jt_memo.held_changes (entry_id, kind, target_id, recorded_at)
SELECT entry_id, kind, coalesce(k.known_id, target_id), m.stamp
FROM in_held_changes JOIN added ON added.id = entry_id LEFT JOIN known k ON k.id = target_id
JOIN moments m ON m.original = recorded_at ON CONFLICT DO NOTHING;

INSERT INTO jt_memo.dismissals SELECT * FROM in_dismissals
WHERE entry_id IN (TABLE added) AND other_id IN (TABLE added);

INSERT INTO jt_memo.verifications (entry_id, outcome, detail, worktree, branch, commit, since, checked_at)
SELECT entry_id, outcome, detail, worktree, branch, commit, since, checked_at
FROM in_verifications v JOIN added ON added.id = entry_id ORDER BY v.id;

INSERT INTO jt_memo.memory_uses SELECT u.* FROM in_memory_uses u JOIN added ON added.id = entry_id;

INSERT INTO jt_memo.publications
SELECT entry_id, m.stamp FROM in_publications JOIN added ON added.id = entry_id JOIN moments m ON m.original = published_at;

INSERT INTO jt_memo.embeddings (space_id, entry_id, scope_id, entry_number, vector_hash, vector)
SELECT space_id, e.id, e.scope_id, e.number, sha256(halfvec_send(vector)), vector
FROM in_embeddings JOIN added ON added.id = entry_id JOIN jt_memo.entries e ON e.id = entry_id;

INSERT INTO jt_flow.checkpoints SELECT * FROM in_checkpoints ON CONFLICT DO NOTHING;

-- Jobs are not exported, and every submission has one.
WITH jobless AS MATERIALIZED (
    SELECT id, gen_random_uuid() AS receipt FROM in_submissions s WHERE NOT EXISTS (SELECT FROM jt_memo.jobs WHERE id = s.id)
), receipts AS (
    INSERT INTO jt_memo.index_receipts (id, kind, vectors) SELECT receipt, 'noop', 0 FROM jobless
)
INSERT INTO jt_memo.jobs (id, status, entry_ids, index_receipt_id) SELECT id, 'complete', '{}', receipt FROM jobless;
