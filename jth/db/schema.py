"""Telling whose schema a database holds, and at which revision."""

from typing import Any

import psycopg

from jth.errors import DatabaseError, ForeignSchemaError, RevisionError

# Oldest first. Listed here so that opening a connection need not import Alembic; a test keeps it true.
REVISIONS = ("0001", "0002", "0003", "0004")


def revision(connection: psycopg.Connection[Any]) -> str | None:
    """The stored revision, or None for a database that jth has not set up. Refuses what is not ours."""
    rows = connection.execute(
        "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('jt_memo') AND relkind = 'r'"
    )
    tables = {name for (name,) in rows}
    if not tables:
        return None
    if "alembic_version" not in tables or "schema_version" in tables:
        raise ForeignSchemaError(
            "This database has a `jt_memo` schema that another program made, and jth has left it untouched. "
            "Point JTH_DATABASE_URL at a separate database, or remove the setting to use the embedded one."
        )
    row = connection.execute("SELECT version_num FROM jt_memo.alembic_version").fetchone()
    return _known(row[0] if row else None)


def require_current(stored: str | None) -> None:
    if stored is None or _known(stored) != REVISIONS[-1]:
        problem = f"is at the older revision {stored}" if stored else "is not set up yet"
        kind = RevisionError if stored else DatabaseError
        raise kind(f"The database {problem}. Run `jth init` (or `jth memo init` outside a project).")


def _known(stored: str | None) -> str:
    if stored not in REVISIONS:
        raise RevisionError(
            f"The database is at revision {stored}, which is newer than this jth knows ({REVISIONS[-1]}). "
            "It was left untouched. Upgrade jth."
        )
    return stored
