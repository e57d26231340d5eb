-- Roles that were let in by hand keep every project: as members if they could write, and otherwise as viewers.
WITH earlier AS (
    SELECT rolname, has_table_privilege(r.oid, c.oid, 'INSERT') AS could_write
    FROM pg_roles r, pg_class c
    WHERE c.oid = 'jt_memo.entries'::regclass AND NOT pg_has_role(r.oid, c.relowner, 'USAGE')
        AND (rolcanlogin OR rolname IN (SELECT owner FROM jt_memo.submissions))
        AND has_table_privilege(r.oid, c.oid, 'SELECT')
), writers AS (
    INSERT INTO jt_memo.members (role, project_ids, all_projects) SELECT rolname, '{}', true FROM earlier WHERE could_write
)
INSERT INTO jt_memo.viewers (role) SELECT rolname FROM earlier WHERE NOT could_write;

-- Row security does not bind TRUNCATE, triggers or sequences. jth grants members what they need after each migration.
DO $$
DECLARE given record;
BEGIN
    FOR given IN
        SELECT c.oid::regclass AS relation, privilege_type,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_class c, aclexplode(relacl)
        WHERE relnamespace IN ('jt_memo'::regnamespace, 'jt_flow'::regnamespace)
            AND grantee <> relowner AND privilege_type <> 'SELECT'
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s CASCADE', given.privilege_type, given.relation, given.grantee);
    END LOOP;
END $$;
