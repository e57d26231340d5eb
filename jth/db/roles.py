"""Database roles: their passwords, and what members and viewers are granted. Row security narrows it to their rows."""

from psycopg import sql

from jth.db.connection import Connection, scalar
from jth.errors import AccessError

_READING = (
    "GRANT CONNECT ON DATABASE {database} TO {role}",
    "GRANT USAGE ON SCHEMA jt_memo, jt_flow TO {role}",
    "GRANT SELECT ON ALL TABLES IN SCHEMA jt_memo, jt_flow TO {role}",
    "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA jt_memo TO {role}",
    "REVOKE EXECUTE ON FUNCTION {writers} FROM PUBLIC, {role}",
)
# They run with the administrator's rights, and write.
_MEMBERS_WRITERS = "jt_memo.take_turn, jt_memo.refresh_visibility, jt_memo.index_scope, jt_memo.post_in_turn"
_WRITERS = f"{_MEMBERS_WRITERS}, jt_memo.count_vector"
_WRITING = (
    f"GRANT EXECUTE ON FUNCTION {_MEMBERS_WRITERS} TO {{role}}",
    "GRANT TEMPORARY ON DATABASE {database} TO {role}",  # an import is staged in temporary tables
)
# Members may do what a table has a policy for, but set no counter: entries' numbers order history.
_POLICIES = """
    SELECT relnamespace::regnamespace || '.' || quote_ident(relname) AS relation, polcmd::text AS command, (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
        WHERE attrelid = polrelid AND attnum > 0 AND NOT attisdropped AND attidentity = ''
    ) AS columns
    FROM pg_policy JOIN pg_class c ON c.oid = polrelid
    WHERE polcmd <> 'r' AND relnamespace IN ('jt_memo'::regnamespace, 'jt_flow'::regnamespace)
"""
_PRIVILEGES = {"a": "INSERT ({added})", "w": "UPDATE ({changed})", "d": "DELETE", "*": "INSERT ({added}), DELETE"}
_CHANGEABLE = {
    "jt_memo.entries": "checks",
    "jt_memo.projects": "business_ids",
    "jt_memo.scope_totals": "entries, length, last_number",
    "jt_memo.jobs": "status, embedder_key, space_id, attempts, run_after, error, failure_history, index_receipt_id",
}
_REVOKING = (
    "REVOKE ALL ON ALL TABLES IN SCHEMA jt_memo, jt_flow FROM {role}",
    "REVOKE ALL ON ALL FUNCTIONS IN SCHEMA jt_memo FROM {role}",
    "REVOKE ALL ON SCHEMA jt_memo, jt_flow FROM {role}",
    "REVOKE ALL ON DATABASE {database} FROM {role}",
    "ALTER DEFAULT PRIVILEGES FOR ROLE {owner} IN SCHEMA jt_memo, jt_flow REVOKE ALL ON TABLES FROM {role}",
)
_ACCOUNTS = """
    SELECT role, is_member FROM (
        SELECT role, true FROM jt_memo.members UNION ALL SELECT role, false FROM jt_memo.viewers
    ) account (role, is_member) JOIN pg_roles ON rolname = role
"""
# A backup from before there were members has no table for them, so they wait in this one for its migration.
_KEEP_ACCOUNTS = """
    DROP TABLE IF EXISTS jt_memo.kept_accounts;
    CREATE TABLE jt_memo.kept_accounts AS SELECT {}::json AS members, {}::json AS viewers;
"""
_KEPT_ACCOUNTS = "SELECT members::text, viewers::text FROM jt_memo.kept_accounts"
_ACCOUNTS_TO_KEEP = """
    SELECT members::text, viewers::text FROM (
        SELECT (SELECT json_agg(m) FROM jt_memo.members m), (SELECT json_agg(v) FROM jt_memo.viewers v)
    ) present (members, viewers) WHERE coalesce(members, viewers) IS NOT NULL OR EXISTS (SELECT FROM jt_memo.entries)
"""
PUT_BACK_KEPT_ACCOUNTS = """
    DO $$ BEGIN
        IF to_regclass('jt_memo.kept_accounts') IS NOT NULL AND to_regclass('jt_memo.members') IS NOT NULL THEN
            DELETE FROM jt_memo.viewers;
            DELETE FROM jt_memo.members;
            INSERT INTO jt_memo.members
            SELECT m.* FROM jt_memo.kept_accounts, json_populate_recordset(NULL::jt_memo.members, members) m;
            INSERT INTO jt_memo.viewers
            SELECT v.* FROM jt_memo.kept_accounts, json_populate_recordset(NULL::jt_memo.viewers, viewers) v;
            DROP TABLE jt_memo.kept_accounts;
        END IF;
    END $$;
"""


def administrator(connection: Connection) -> str | None:
    """The role that owns jth's tables, if there are any."""
    owner: str | None = scalar(
        connection,
        "SELECT pg_get_userbyid(relowner) FROM pg_class"
        " WHERE relnamespace = to_regnamespace('jt_memo') AND relname = 'entries'",
    )
    return owner


def require_administrator(connection: Connection, doing: str, advice: str = "") -> None:
    owner = administrator(connection)
    if owner and not scalar(connection, "SELECT pg_has_role(%s, 'USAGE')", [owner]):
        raise AccessError(f"Only this database's administrator, the role {owner}, can {doing}. {advice}".rstrip())


def login(connection: Connection, role: str, password: str, *, exists: bool) -> str:
    """The password appears only as its SCRAM verifier, so that the SQL can be printed and logged."""
    verifier = connection.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
    return f"{'ALTER' if exists else 'CREATE'} ROLE {sql.Identifier(role).as_string()} LOGIN PASSWORD '{verifier}'"


def statements(connection: Connection, role: str, *templates: str) -> list[str]:
    names = {"role": role, "database": connection.info.dbname, "owner": administrator(connection) or ""}
    quoted = {key: sql.Identifier(name).as_string(connection) for key, name in names.items()}
    return [template.format(writers=_WRITERS, **quoted) for template in templates]


def reading(connection: Connection, role: str) -> list[str]:
    return statements(connection, role, *_READING)


def writing(connection: Connection, role: str) -> list[str]:
    grants = []
    for relation, command, columns in connection.execute(_POLICIES).fetchall():
        changed = _CHANGEABLE.get(relation, columns)
        privilege = _PRIVILEGES[command].format(added=columns, changed=changed)
        grants.append(f"GRANT {privilege} ON {relation} TO {{role}}")
    return statements(connection, role, *_READING, *_WRITING, *grants)


def revoke(connection: Connection, role: str) -> None:
    if scalar(connection, "SELECT true FROM pg_roles WHERE rolname = %s", [role]):
        connection.execute(";".join(statements(connection, role, *_REVOKING)))


def keeping_accounts(connection: Connection) -> str:
    """SQL to end a restore with, so that an old backup lets nobody back in. An unused database takes the backup's."""
    for table, query in (("kept_accounts", _KEPT_ACCOUNTS), ("members", _ACCOUNTS_TO_KEEP)):
        exists = scalar(connection, "SELECT to_regclass(%s)", [f"jt_memo.{table}"])
        if exists and (row := connection.execute(query).fetchone()):
            return sql.SQL(_KEEP_ACCOUNTS).format(*row).as_string(connection) + PUT_BACK_KEPT_ACCOUNTS
    return ""


def grant_again(connection: Connection) -> None:
    """After a migration has added tables, or a restore has made them anew."""
    script = [f"REVOKE EXECUTE ON FUNCTION {_WRITERS} FROM PUBLIC"]
    for role, is_member in connection.execute(_ACCOUNTS).fetchall():
        script += (writing if is_member else reading)(connection, role)
    connection.execute(";".join(script))
