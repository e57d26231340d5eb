"""The read-only account, over TCP with its real password."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from jth.profile import read_settings_file
from rig.world import contents, require

FACT = "发布日是周二。"
JDBC_DRIVER = Path(os.environ.get("JTH_TEST_JDBC_JAR", "/usr/share/java/postgresql.jar"))
JAVA = """
public class Browse {
    public static void main(String[] arguments) throws Exception {
        var connection = java.sql.DriverManager.getConnection(arguments[0], arguments[1], System.getenv("PGPASSWORD"));
        var rows = connection.createStatement().executeQuery("SELECT content, state FROM entry_states");
        while (rows.next()) System.out.println(rows.getString(1) + " " + rows.getString(2));
        var columns = connection.getMetaData().getColumns(null, "jt_memo", "entries", "received_at");
        while (columns.next()) System.out.println(columns.getString("REMARKS"));
    }
}
"""

# They all want port 5432.
pytestmark = pytest.mark.xdist_group("ports")


@pytest.fixture
def running(bare):
    bare.jth("init", "--yes", EMBEDDING_MODEL="none")
    bare.jth("memo", "remember", FACT)
    return bare


def password(viewer):
    return read_settings_file(viewer["password_file"])["PGPASSWORD"]


def connect(viewer, **other):
    parameters = {"host": viewer["host"], "port": viewer["port"], "dbname": viewer["database"], "user": viewer["user"]}
    return psycopg.connect(
        autocommit=True, **parameters | (other if "password" in other else other | {"password": password(viewer)})
    )


def test_it_reads_everything_and_writes_nothing(running):
    viewer = running.jth("db", "viewer")
    assert Path(viewer["password_file"]).stat().st_mode & 0o777 == 0o600
    assert password(viewer) not in str(viewer) + running.log()
    assert running.value("SHOW listen_addresses") == viewer["host"] == "127.0.0.1"
    assert running.value("SELECT rolpassword FROM pg_authid WHERE rolname = 'jth_viewer'").startswith("SCRAM-SHA-256$")
    running.sql("CREATE TABLE jt_flow.from_a_later_migration (id int)")

    with connect(viewer) as connection:
        assert connection.execute("SELECT content FROM jt_memo.entry_states").fetchall() == [(FACT,)]
        relations = running.sql(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE starts_with(table_schema, 'jt_')"
        )
        assert len(relations) > 20
        for schema, name in relations:
            connection.execute(f"SELECT * FROM {schema}.{name}")
        connection.execute("SET default_transaction_read_only = off")
        for statement in (
            "DELETE FROM jt_memo.entries",
            "UPDATE jt_memo.entries SET content = ''",
            "INSERT INTO jt_flow.from_a_later_migration VALUES (1)",
            "TRUNCATE jt_memo.posting_runs",
            "CREATE TABLE public.mine (id int)",
            "CREATE TEMPORARY TABLE mine (id int)",
            "CREATE SCHEMA mine",
            "SELECT nextval('jt_memo.entries_number_seq')",
            "SELECT lo_from_bytea(0, 'x')",
            "SELECT pg_logical_emit_message(false, 'x', 'x')",
            "SELECT pg_advisory_lock(1)",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)

    for other in ({"user": "jth"}, {"dbname": "postgres"}, {"password": "wrong"}):
        with pytest.raises(psycopg.OperationalError, match=r"rejects|password authentication failed"):
            connect(viewer, **other)
    running.jth("memo", "remember", "jth itself still writes.")


def test_it_keeps_its_port_and_password_until_rotated_or_disabled(running):
    with socket.socket() as squatter:
        with suppress(OSError):  # taken already, which serves as well
            squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            squatter.bind(("127.0.0.1", 5432))
            squatter.listen()
        viewer = running.jth("db", "viewer")
    first = password(viewer)
    assert viewer["port"] != 5432

    running.jth("db", "stop")
    with socket.create_server(("127.0.0.1", viewer["port"])):
        assert contents(running.jth("memo", "list")) == [FACT], "a taken port does not keep memory from starting"
    assert (running.jth("db", "viewer"), password(viewer)) == (viewer, first)

    running.jth("db", "viewer", "--rotate")
    connect(viewer).close()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        connect(viewer, password=first)

    running.jth("db", "viewer", "--disable")
    assert (running.value("SHOW listen_addresses"), Path(viewer["password_file"]).exists()) == ("", False)
    connect(running.jth("db", "viewer")).close()


def test_through_the_jdbc_driver_that_datagrip_uses(running):
    java = require(JDBC_DRIVER.exists() and shutil.which("java"), "A JDK with PostgreSQL's JDBC driver")
    viewer = running.jth("db", "viewer")
    (source := running.root / "Browse.java").write_text(JAVA)
    command = [java, "-cp", JDBC_DRIVER, source, viewer["jdbc_url"], viewer["user"]]
    done = subprocess.run(
        command, env=running.env | {"PGPASSWORD": password(viewer)}, capture_output=True, encoding="utf-8"
    )
    assert done.stdout.splitlines() == [f"{FACT} active", "When it was recorded."], done.stderr


def test_on_an_external_server_it_creates_the_role_or_prints_the_sql(running):
    """The embedded server plays the external one, since roles belong to a whole server."""
    administrator = running.database_url
    running.sql(
        "CREATE ROLE member LOGIN; GRANT USAGE ON SCHEMA jt_memo TO member;"
        " GRANT SELECT ON jt_memo.alembic_version TO member"
    )

    printed = running.jth("db", "viewer", JTH_DATABASE_URL=make_conninfo(administrator, user="member"))
    assert password(printed) not in printed["sql"]
    assert running.sql("SELECT 1 FROM pg_roles WHERE rolname = 'jth_viewer'") == []
    running.sql(printed["sql"])
    with psycopg.connect(make_conninfo(administrator, user="jth_viewer")) as connection:
        assert connection.execute("SELECT content FROM entry_states").fetchall() == [(FACT,)]

    Path(printed["password_file"]).unlink()
    assert "--rotate" in running.refusal("db", "viewer", JTH_DATABASE_URL=administrator)
    assert "sql" not in running.jth("db", "viewer", "--rotate", JTH_DATABASE_URL=administrator)
