"""The read-only account for DataGrip, Navicat and psql."""

import os
import secrets
import socket
from urllib.parse import quote

import psycopg
from msgspec import Struct
from psycopg import sql

from jth import files
from jth.db import roles, schema
from jth.db.connection import Connection, connect, scalar, translated_errors
from jth.db.server import DATABASE, LOOPBACK, PORT_FILE, Server, is_free
from jth.errors import DatabaseError
from jth.profile import read_settings_file
from jth.settings import Settings

ROLE = "jth_viewer"
_DEFAULT_PORT = 5432
_ACCESS_RULES = (
    "# jth: begin. By TCP, only the viewer may come in.\n"
    f"host {DATABASE} {ROLE} {LOOPBACK}/32 scram-sha-256\n"
    "host all all all reject\n"
    "host replication all all reject\n"
    "# jth: end\n"
)
_GRANTS = (
    "ALTER DEFAULT PRIVILEGES FOR ROLE {owner} IN SCHEMA jt_memo, jt_flow GRANT SELECT ON TABLES TO {role}",
    "ALTER ROLE {role} SET default_transaction_read_only = on",
    "ALTER ROLE {role} SET search_path = jt_memo, jt_flow, public",
    # A window left open in a transaction would hold up a migration.
    "ALTER ROLE {role} SET idle_in_transaction_session_timeout = '5min'",
)
# What PostgreSQL lets every role do that still writes, or holds up those who do.
_OPEN_FUNCTIONS = """
    SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace
        AND proname ~ '^(lo_(creat|from_bytea|put|unlink|truncate)|lowrite|pg_logical_emit_message|pg_.*advisory_)'
"""


class Viewer(Struct, omit_defaults=True):
    host: str
    port: int
    database: str
    user: str
    jdbc_url: str
    password_file: str
    warnings: list[str]
    # For an administrator to run, where jth's own role may not.
    sql: str | None = None


def enable(settings: Settings, *, rotate: bool) -> Viewer:
    path = os.path.join(files.private_dir(settings.profile.data_dir), "gui-connection.env")
    saved = read_settings_file(path)
    server = None if settings.database_url else Server(settings)
    port = server and _listen(server)
    with translated_errors(), connect(settings) as connection:
        schema.require_current(schema.revision(connection))
        role, member = _account(connection)
        info = connection.info
        host = LOOPBACK if server or info.host.startswith("/") else info.host
        place = {"PGHOST": host, "PGPORT": str(port or info.port), "PGDATABASE": info.dbname, "PGUSER": role}
        is_same_server = server is not None or all(
            saved.get(name) == place[name] for name in ("PGHOST", "PGPORT", "PGUSER")
        )
        password = saved.get("PGPASSWORD") if is_same_server and not rotate else None
        exists = scalar(connection, "SELECT rolcanlogin FROM pg_roles WHERE rolname = %s", [role])
        if exists and not (password or rotate or server):
            raise DatabaseError(
                f"The role {role} exists on this server, and its password is not on this machine. "
                "Ask whoever made it, or give it a new one with `jth db viewer --rotate`."
            )
        password = password or secrets.token_urlsafe(24)
        content = "".join(f"{name}={value}\n" for name, value in (place | {"PGPASSWORD": password}).items())
        statements = [roles.login(connection, role, password, exists=exists is not None)]
        statements += _grants(connection, role, member) + (_closing(connection) if server else [])
        refused = _run(connection, statements)
        files.write_durably(path, content.encode())
        if rotate and not refused:
            _disconnect(connection, role)
        address = f"[{host}]" if ":" in host else host
        jdbc_url = f"jdbc:postgresql://{address}:{place['PGPORT']}/{quote(info.dbname)}"
        warnings = (
            ["jth's database role may not create the viewer. Have an administrator run the SQL."] if refused else []
        )
        return Viewer(host, int(place["PGPORT"]), info.dbname, role, jdbc_url, path, warnings, refused)


def disable(settings: Settings) -> dict[str, object]:
    with translated_errors(), connect(settings) as connection:
        role, _ = _account(connection)
        exists = scalar(connection, "SELECT true FROM pg_roles WHERE rolname = %s", [role])
        locking = roles.statements(connection, role, "ALTER ROLE {role} NOLOGIN PASSWORD NULL")
        refused = _run(connection, locking) if exists else None
        if exists and not refused:
            _disconnect(connection, role)
    if refused:
        raise DatabaseError(f"jth's database role may not change the viewer. Have an administrator run: {refused}")
    files.remove(settings.profile.path("gui-connection.env"))
    if not settings.database_url:
        server = Server(settings)
        if (server.cluster.data / PORT_FILE).exists():
            (server.cluster.data / PORT_FILE).unlink()
            _write_rules(server, "")
            _restart(server)
    return {"disabled": True}


def _listen(server: Server) -> int:
    """Have the server listen on loopback: on the port that it had before, unless that has been taken."""
    server.ready()
    postmaster = server.postmaster()
    assert postmaster is not None
    if postmaster.socket_dir != str(server.cluster.socket_dir):
        raise DatabaseError("jth did not start this server, so it cannot open a port on it. Stop it, and try again.")
    if postmaster.tcp_address:
        return postmaster.port
    port_file = server.cluster.data / PORT_FILE
    port = int(files.read(str(port_file)) or _DEFAULT_PORT)
    if not is_free(port):
        with socket.create_server((LOOPBACK, 0)) as probe:
            ephemeral: int = probe.getsockname()[1]
        # Preferably below the ports that the system hands to outgoing connections, so that it stays free.
        port = next(filter(is_free, range(15432, 15532)), ephemeral)
    _write_rules(server, _ACCESS_RULES)
    files.write_durably(str(port_file), str(port).encode())
    server.cluster.hand_over(port_file)
    _restart(server)
    return port


def _write_rules(server: Server, rules: str) -> None:
    path = server.cluster.data / "pg_hba.conf"
    files.write_durably(str(path), rules.encode() + path.read_bytes().replace(_ACCESS_RULES.encode(), b""))
    server.cluster.hand_over(path)


def _restart(server: Server) -> None:
    with server.lock:
        server.stop()
        server.ready()


def _account(connection: Connection) -> tuple[str, str | None]:
    """The viewer's role, and the member whose it is. Each has their own, since it shows what they see."""
    member = scalar(
        connection,
        "SELECT current_user::text FROM pg_class WHERE relnamespace = to_regnamespace('jt_memo')"
        " AND relname = 'entries' AND row_security_active(oid) AND has_any_column_privilege(oid, 'INSERT')",
    )
    return (f"{member}_viewer" if member else ROLE), member


def _grants(connection: Connection, role: str, member: str | None) -> list[str]:
    listing = sql.SQL("INSERT INTO jt_memo.viewers VALUES ({}, {}) ON CONFLICT DO NOTHING").format(role, member)
    return [*roles.reading(connection, role), *roles.statements(connection, role, *_GRANTS), listing.as_string()]


def _closing(connection: Connection) -> list[str]:
    """Only on jth's own server: on someone else's, other roles may rely on these."""
    return [
        f"REVOKE TEMPORARY ON DATABASE {DATABASE} FROM PUBLIC",
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
        *(f"REVOKE EXECUTE ON FUNCTION {name} FROM PUBLIC" for (name,) in connection.execute(_OPEN_FUNCTIONS)),
    ]


def _run(connection: Connection, statements: list[str]) -> str | None:
    """Run all or nothing. Returns the script if this role may not."""
    script = "".join(f"{statement};\n" for statement in statements)
    try:
        connection.execute(script)
    except psycopg.errors.InsufficientPrivilege:
        return script
    return None


def _disconnect(connection: Connection, role: str) -> None:
    query = sql.SQL("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = {}").format(role)
    _run(connection, [query.as_string()])
