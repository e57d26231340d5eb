"""The migrations, against the table definitions and against databases that are not ours to change."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from jth.db import schema, tables
from jth.db.migrate import scripts_folder


def test_the_migrations_give_the_tables_as_they_are_defined(database_url):
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(database_url), poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        options = {"include_schemas": True, "version_table_schema": "jt_memo"}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []


def test_the_known_revisions_are_alembics():
    revisions = [script.revision for script in ScriptDirectory(str(scripts_folder())).walk_revisions()]
    assert tuple(reversed(revisions)) == schema.REVISIONS


def test_every_table_and_column_has_a_comment(world):
    uncommented = world.sql("""
        SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        WHERE relnamespace::regnamespace::text IN ('jt_memo', 'jt_flow') AND relkind IN ('r', 'v')
            AND (obj_description(c.oid) IS NULL OR col_description(c.oid, attnum) IS NULL)""")
    assert uncommented == []


def test_racing_migrations_run_once(bare, empty_database_url):
    bare.configure(JTH_DATABASE_URL=empty_database_url)
    assert "not set up yet. Run `jth init`" in bare.refusal("memo", "list", "--user")
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda _: bare.jth("memo", "init")["migrated"], range(3)))
    assert sorted(outcomes) == [False, False, True]
    assert bare.jth("memo", "list", "--user")["results"] == []
    assert [path.name for path in bare.project.iterdir()] == [".git"]


def test_a_newer_revision_is_refused_untouched(world):
    world.sql("UPDATE jt_memo.alembic_version SET version_num = '9999'")
    for command in (["init", "--yes"], ["memo", "remember", "x"]):
        assert "Upgrade jth" in world.refusal(*command)
    assert world.value("SELECT version_num FROM jt_memo.alembic_version") == "9999"


def test_another_programs_schema_is_refused_untouched(bare, empty_database_url):
    bare.configure(JTH_DATABASE_URL=empty_database_url)
    bare.sql("CREATE SCHEMA jt_memo; CREATE TABLE jt_memo.schema_version (version int)")
    assert "separate database" in bare.refusal("init", "--yes")
    assert bare.value("SELECT count(*) FROM pg_tables WHERE starts_with(schemaname, 'jt_')") == 1
