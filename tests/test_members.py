"""`jth db member`, and what becomes of members in a restore and an upgrade."""

from pathlib import Path

import psycopg
import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from test_upgrade import RELEASES, backup_of

from jth import DatabaseError, InputError
from jth.db import backup, members
from jth.db.migrate import migrate, scripts_folder
from jth.profile import read_settings_file
from jth.resident import control
from rig.conversation import block, item
from rig.team import Person, hand_over, login, settings_for, unique
from rig.world import contents

RULE = "Dependencies are installed with pnpm."


def member(person, *arguments):
    return person.jth("db", "member", *arguments)


def test_a_member_is_added_listed_narrowed_and_removed(team, bare):
    team.a.memory().remember(RULE)
    name = unique("member_c")
    added = member(team.administrator, "add", name, "--project", "api", "--project", "docs")
    url = read_settings_file(added["settings_file"])["JTH_DATABASE_URL"]
    assert Path(added["settings_file"]).stat().st_mode & 0o777 == 0o600
    assert conninfo_to_dict(url)["password"] not in str(added) + team.administrator.log()
    assert (added["projects"], added["businesses"]) == (["api", "docs"], ["shop"])

    newcomer = Person(bare, "member_c", url)
    memory = newcomer.memory()
    assert contents(memory.list()) == [RULE]
    memory.remember("The docs are built nightly.")
    assert [each["name"] for each in member(newcomer, "list")["results"]] == [name]
    assert len(member(team.administrator, "list")["results"]) == 3

    assert member(team.administrator, "remove", name, "--project", "api")["projects"] == ["docs"]
    assert contents(memory.list()) == []
    member(team.administrator, "remove", name)
    with pytest.raises(DatabaseError, match="jth db member add"):
        memory.list()  # on a connection that was open already
    newcomer.stop()
    assert len(team.a.memory().list()) == 2
    assert not Path(added["settings_file"]).exists()


def test_bad_members_are_refused(team, postgres):
    login(postgres, team.url, "unbound", "BYPASSRLS")
    login(postgres, team.url, "file_writer", "IN ROLE pg_write_server_files")
    login(postgres, team.url, "deputy", f"IN ROLE {team.a.role}")
    login(postgres, team.url, "granted", f"ROLE {team.b.role}")
    settings = settings_for(team.administrator.database_url, team.administrator.data_dir)
    for name, projects, cause in (
        ('x"; DROP', ["api"], "letters, digits"),
        (unique("member_d"), [], "--project"),
        (unique("unbound"), ["api"], "get around row security"),
        (unique("file_writer"), ["api"], "get around row security"),
        (unique("deputy"), ["api"], "can act as the other"),
        (unique("granted"), ["api"], "can act as the other"),
        (team.administrator.role, ["api"], "get around row security"),
    ):
        with pytest.raises(InputError, match=cause):
            members.add(settings, name, projects, [], all_projects=False, rotate=False)
    postgres.execute(f"DROP ROLE {unique('deputy')}, {unique('granted')}")  # grants outlive this test's database
    with pytest.raises(InputError, match="no member"):
        members.remove(settings, "nobody", [])
    assert "embedded server" in team.administrator.refusal("db", "member", "add", "x", JTH_DATABASE_URL="")


def test_a_restore_keeps_todays_members_and_stops_nothing_before_it_refuses(team):
    team.a.memory().remember("I like tabs.", user=True)
    path = team.administrator.jth("db", "backup")["path"]
    member(team.administrator, "remove", team.b.role)
    team.administrator.jth("memo", "list")
    assert "--force" in team.administrator.refusal("db", "restore", path)
    assert control.running(team.administrator.profile) == 1

    team.administrator.jth("db", "restore", path, "--force", JTH_DATABASE_URL=team.url)  # even as a superuser
    assert member(team.administrator, "list")["administrator"] == team.administrator.role
    a = team.a.memory()
    a.remember(RULE)
    assert contents(a.list()) == [RULE, "I like tabs."]
    with pytest.raises(DatabaseError, match="jth db member add"):
        team.b.memory().list()
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        team.a.sql("DELETE FROM jt_memo.entries")


def test_an_embedded_backup_goes_to_the_administrator_and_a_failed_migration_keeps_the_members(team, bare):
    settings = settings_for(team.administrator.database_url, team.administrator.data_dir)
    path = str(backup_of(RELEASES[0], bare))
    for _ in range(2):  # the second finds no table of members to keep
        backup.restore(settings, path, overwrite=True, before=lambda: None)
    team.administrator.sql("CREATE TABLE jt_memo.counted_batches ()")  # in the way of the next revision
    with pytest.raises(DatabaseError, match="counted_batches"):
        migrate(settings)
    team.administrator.sql("DROP TABLE jt_memo.counted_batches")
    migrate(settings)

    assert [each.name for each in members.every(settings).results] == [team.a.role, team.b.role]
    assert contents(team.administrator.memory().list(user=True)) != [] == contents(team.a.memory().list(user=True))
    for table in ("jt_memo.sessions", "jt_flow.checkpoints"):
        assert team.administrator.sql(f"SELECT DISTINCT owner FROM {table}") == [(team.administrator.role,)]


def test_roles_that_shared_a_database_by_hand_become_members(team, postgres, bare, empty_database_url):
    database = conninfo_to_dict(empty_database_url)["dbname"]
    for person in team.people:
        person.configure(JTH_DATABASE_URL=make_conninfo(person.database_url, dbname=database))
    hand_over(empty_database_url, team.administrator.database_url)
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(team.administrator.database_url),
        poolclass=sqlalchemy.NullPool,
    )
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(scripts_folder()))
        command.upgrade(config, "0002")
    team.administrator.sql(
        f"GRANT USAGE ON SCHEMA jt_memo, jt_flow TO {team.a.role}, {team.b.role};"
        f"GRANT ALL ON ALL TABLES IN SCHEMA jt_memo, jt_flow TO {team.a.role};"
        f"GRANT SELECT ON ALL TABLES IN SCHEMA jt_memo, jt_flow TO {team.b.role}"
    )
    team.a.sql("INSERT INTO jt_memo.messages (id, role, text) VALUES (gen_random_uuid(), 'user', 'From before.')")

    assert "Ask them to run `jth memo init`" in team.a.refusal("memo", "init")
    team.administrator.jth("memo", "init", JTH_DATABASE_URL=empty_database_url)  # even as a superuser
    [writer] = member(team.administrator, "list")["results"]
    assert (writer["name"], writer["all_projects"]) == (team.a.role, True)
    team.a.memory().remember(RULE, project="anything")
    assert team.a.value("SELECT count(*) FROM jt_memo.messages") == 2
    assert team.b.sql("SELECT content FROM jt_memo.entry_states UNION ALL SELECT text FROM jt_memo.messages") == [
        (RULE,)
    ]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        team.a.sql("TRUNCATE jt_memo.entry_actions")


def test_an_older_jth_says_so_and_keeps_its_declarations_in_the_spool(team):
    team.a.jth("memo", "remember", "The resident process has a connection open.")
    current = team.a.value("SELECT version_num FROM jt_memo.alembic_version")
    team.administrator.sql("UPDATE jt_memo.alembic_version SET version_num = '9999'")
    team.a.conversation().person(RULE).stop(block(item(RULE)))
    assert "Upgrade jth" in team.a.refusal("memo", "work")
    assert "Upgrade jth. Waiting in the spool: 1 declaration" in team.a.refusal("memo", "status")
    assert team.administrator.value("SELECT count(*) FROM jt_memo.entries") == 1

    team.administrator.sql("UPDATE jt_memo.alembic_version SET version_num = %s", current)
    team.a.jth("memo", "work")
    assert RULE in contents(team.b.memory().list())
