-- A term's postings are packed into runs. A search then reads a row for every 200 postings instead of one for each.

CREATE FUNCTION jt_memo.packed_posting(entry_number bigint, weight real, length real) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT int8send(
        (entry_number::integer::bigint << 32) | (least(weight * 2, 32767)::bigint << 16) | least(length * 2, 32767)::bigint
    )
$$;
COMMENT ON FUNCTION jt_memo.packed_posting IS 'Eight bytes: the number in four, then the weight and the length in halves.';

CREATE FUNCTION jt_memo.unpacked_postings(packed bytea) RETURNS TABLE (entry_number bigint, weight real, length real)
LANGUAGE sql IMMUTABLE AS $$
    SELECT posting >> 32, (posting >> 16 & 65535)::real / 2::real, (posting & 65535)::real / 2::real
    FROM generate_series(1, octet_length(packed), 8) start,
    LATERAL (SELECT ('x' || encode(substr(packed, start, 8), 'hex'))::bit(64)::bigint OFFSET 0) one (posting)
$$;
COMMENT ON FUNCTION jt_memo.unpacked_postings IS 'The postings in a run.';

CREATE TABLE jt_memo.posting_runs (
    scope_id INTEGER NOT NULL,
    term TEXT COLLATE "C" NOT NULL,
    run INTEGER NOT NULL,
    packed BYTEA NOT NULL,
    CONSTRAINT posting_runs_pkey PRIMARY KEY (scope_id, term, run)
);
COMMENT ON TABLE jt_memo.posting_runs IS 'The keyword index, packed. The view `postings` unpacks it. Rebuildable.';
COMMENT ON COLUMN jt_memo.posting_runs.scope_id IS 'The entries'' scope.';
COMMENT ON COLUMN jt_memo.posting_runs.term IS 'A stem, an identifier, or one or two Chinese characters.';
COMMENT ON COLUMN jt_memo.posting_runs.run IS '0 for the run that still grows; full ones count up from 1.';
COMMENT ON COLUMN jt_memo.posting_runs.packed IS 'The postings, as packed_posting makes them.';
-- Runs stay in their rows, with room beside them for their next version.
ALTER TABLE jt_memo.posting_runs ALTER packed SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160, fillfactor = 70);

INSERT INTO jt_memo.posting_runs
SELECT scope_id, term, run, string_agg(jt_memo.packed_posting(entry_number, weight, length), '')
FROM (
    SELECT *, (row_number() OVER (PARTITION BY scope_id, term ORDER BY entry_number) - 1) / 200 AS run FROM jt_memo.postings
) numbered GROUP BY scope_id, term, run;
DROP TABLE jt_memo.postings;

ALTER TABLE jt_memo.posting_runs ENABLE ROW LEVEL SECURITY;
CREATE POLICY see ON jt_memo.posting_runs FOR SELECT USING (scope_id IN (SELECT jt_memo.open_scopes()));

CREATE VIEW jt_memo.postings WITH (security_invoker = true) AS
    SELECT scope_id, term, entry_number, weight, length FROM jt_memo.posting_runs, jt_memo.unpacked_postings(packed);
COMMENT ON VIEW jt_memo.postings IS 'The keyword index: one row for each term of each entry.';
COMMENT ON COLUMN jt_memo.postings.scope_id IS 'The entry''s scope.';
COMMENT ON COLUMN jt_memo.postings.term IS 'A stem, an identifier, or one or two Chinese characters.';
COMMENT ON COLUMN jt_memo.postings.entry_number IS 'The entry''s number.';
COMMENT ON COLUMN jt_memo.postings.weight IS '1 for each use in the statement, 0.5 in its quote or date.';
COMMENT ON COLUMN jt_memo.postings.length IS 'The sum of all the entry''s weights.';

CREATE FUNCTION jt_memo.post(scope integer, runs json) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE filled text[];
BEGIN
    WITH grown AS (
        INSERT INTO jt_memo.posting_runs AS r SELECT scope, key, 0, decode(value, 'base64') FROM json_each_text(runs)
        ON CONFLICT (scope_id, term, run) DO UPDATE SET packed = r.packed || excluded.packed
        RETURNING term, octet_length(packed) / 8 AS postings
    )
    SELECT array_agg(term) INTO filled FROM grown WHERE postings >= 200;
    UPDATE jt_memo.posting_runs r
    SET run = (SELECT max(run) + 1 FROM jt_memo.posting_runs WHERE scope_id = scope AND term = r.term)
    WHERE scope_id = scope AND term = ANY(filled) AND run = 0;
END $$;
COMMENT ON FUNCTION jt_memo.post IS 'Adds postings to a scope. `runs` maps each term to packed postings, in base64.';

-- Members cannot write runs themselves, or they could change what a search of the past finds.
CREATE FUNCTION jt_memo.post_in_turn(scope integer, runs json) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (
        WITH given AS (SELECT decode(value, 'base64') AS packed FROM json_each_text(runs))
        SELECT FROM given WHERE (packed <> '' AND octet_length(packed) % 8 = 0) IS NOT TRUE
        UNION ALL
        SELECT FROM (SELECT DISTINCT entry_number FROM given, jt_memo.unpacked_postings(packed)) posted WHERE (
            SELECT e.scope_id = post_in_turn.scope AND e.received_at >= (SELECT jt_memo.turn_began())
            FROM jt_memo.entries e WHERE e.number = entry_number
        ) IS NOT TRUE
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'a member posts only the entries of their own transaction';
    END IF;
    PERFORM jt_memo.post(scope, runs);
END $$;
COMMENT ON FUNCTION jt_memo.post_in_turn IS 'As post, for the entries that a member has just stored.';

CREATE INDEX entries_by_source_time_idx ON jt_memo.entries (scope_id, source_occurred_at)
    WHERE source_occurred_at IS NOT NULL;
