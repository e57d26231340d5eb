"""Bringing a database to the newest revision."""

from contextlib import suppress
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from jth.db import backup, locks, roles, schema
from jth.db.connection import HISTORY_LOCK, Connection, connect, scalar, translated_errors
from jth.errors import DatabaseError
from jth.settings import Settings

_MIGRATION_LOCK = 0x6A74_6802
_OLDEST_POSTGRES = 15
_OLDEST_PGVECTOR = (0, 8)
# An earlier jth checks the revision only as it connects, so it would go on writing in its own way.
_DISCONNECT_EARLIER_RELEASES = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = 'jth'
        AND pid <> pg_backend_pid()
        AND pid NOT IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = %s)  -- they came to migrate
"""


def migrate(settings: Settings) -> bool:
    """Create or upgrade the schemas in one transaction. Returns whether anything had to be done."""
    with (
        translated_errors(),
        connect(settings, create=True) as connection,
        locks.holding(connection, _MIGRATION_LOCK, wait=True),
    ):
        if (stored := schema.revision(connection)) == schema.REVISIONS[-1]:
            return False
        roles.require_administrator(connection, "upgrade it", "Ask them to run `jth memo init` with this version.")
        _require_capable_server(connection)
        taken = backup.backup(settings) if not settings.database_url and backup.holds_data(settings) else None
        try:
            _upgrade(connection, is_in_use=stored is not None)
        except BaseException:
            if taken:  # each new process tries again, and their backups would fill the disk
                Path(taken).replace(Path(taken).with_name(f"jth-failed-migration-from-{stored}.dump"))
            raise
    return True


def create_beside(settings: Settings, name: str) -> str:
    """Create a database on the same server, and return the connection string for it."""
    with translated_errors(), connect(settings) as connection, suppress(psycopg.errors.DuplicateDatabase):
        connection.execute(
            sql.SQL("CREATE DATABASE {} ENCODING 'UTF8' TEMPLATE template0").format(sql.Identifier(name))
        )
    return make_conninfo(settings.database_url or "", dbname=name)


def scripts_folder() -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "_migrations" if (package / "_migrations").is_dir() else package.parent / "migrations"


def _upgrade(connection: Connection, *, is_in_use: bool) -> None:
    import sqlalchemy
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(scripts_folder()).replace("%", "%%"))
    owner = roles.administrator(connection)
    connection.autocommit = False
    connection.row_factory = psycopg.rows.tuple_row
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: connection)
    try:
        with engine.begin() as transaction:
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [HISTORY_LOCK])
            if owner:  # what a superuser adds must not end up with another owner than the rest
                connection.execute("SELECT set_config('role', %s, true)", [owner])
            config.attributes["connection"] = transaction
            command.upgrade(config, "head")
            connection.execute(roles.PUT_BACK_KEPT_ACCOUNTS)
            roles.grant_again(connection)
            if is_in_use:
                connection.execute("RESET ROLE")
                connection.execute(_DISCONNECT_EARLIER_RELEASES, [_MIGRATION_LOCK])
    except sqlalchemy.exc.DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        raise DatabaseError(f"Migrating the database failed, and nothing was changed: {reason}.") from error


def _require_capable_server(connection: Connection) -> None:
    if connection.info.server_version < _OLDEST_POSTGRES * 10_000:
        raise DatabaseError(f"jth needs PostgreSQL {_OLDEST_POSTGRES} or newer.")
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise DatabaseError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except psycopg.Error as error:
        raise DatabaseError(
            f"Cannot enable pgvector: {error.diag.message_primary}. Install it on the server, and have an "
            "administrator run `CREATE EXTENSION vector` in this database."
        ) from None
    version = scalar(connection, "SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_PGVECTOR:
        raise DatabaseError(f"pgvector is {version}; jth needs 0.8 or newer. Run `ALTER EXTENSION vector UPDATE`.")
    try:
        connection.execute("SELECT '[1,2,3]'::vector <=> '[3,2,1]' UNION SELECT '[1]'::halfvec <#> '[1]'")
    except psycopg.OperationalError:
        raise DatabaseError(
            "pgvector crashed in a self-test: its build needs instructions that this CPU lacks. "
            "Set JTH_DATABASE_URL to a PostgreSQL with pgvector of your own."
        ) from None
