"""A shared database: an administrator who is no superuser, and two members with homes of their own."""

import os
import secrets
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import jth
from jth import settings
from jth.bindings import Binding
from jth.db import members
from jth.db.migrate import migrate
from jth.profile import Profile, read_settings_file
from rig.conversation import Conversation
from rig.world import World

# Both share `api`, and through it the business `shop`.
PROJECTS = {"member_a": ["api", "web"], "member_b": ["api"]}


def unique(name):
    """Roles belong to the whole server, which other test processes may use too."""
    return f"{name}_{os.getpid()}"


def settings_for(url, folder):
    return settings.parse(Profile(str(folder / ".env"), str(folder)), {"JTH_DATABASE_URL": url})


def login(postgres, url, name, options=""):
    """Create a role, and return the URL for it."""
    password = secrets.token_hex(8)
    postgres.execute(f"CREATE ROLE {unique(name)} LOGIN PASSWORD '{password}' {options}")
    return make_conninfo(url, user=unique(name), password=password)


def hand_over(url, owner_url):
    """All that a superuser has to do."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE EXTENSION vector")
        connection.execute(f"ALTER DATABASE {connection.info.dbname} OWNER TO {conninfo_to_dict(owner_url)['user']}")


@contextmanager
def template(postgres, folder):
    """Yields each person's URL for a database that has been set up for them."""
    url = postgres.create("template0")
    urls = {"administrator": login(postgres, url, "administrator", "CREATEROLE")}
    hand_over(url, urls["administrator"])
    administrator = settings_for(urls["administrator"], folder)
    migrate(administrator)
    for name, projects in PROJECTS.items():
        members.add(administrator, unique(name), ["api"], ["shop"], all_projects=False, rotate=True)
        added = members.add(administrator, unique(name), projects, [], all_projects=False, rotate=True)
        urls[name] = read_settings_file(added.settings_file)["JTH_DATABASE_URL"]
    yield urls
    postgres.drop(url)
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        query = "SELECT rolname FROM pg_roles WHERE rolname ~ %s ORDER BY rolcreaterole"
        for (role,) in connection.execute(query, [unique("") + "(_viewer)?$"]).fetchall():
            connection.execute(f"DROP ROLE {role}")


class Person(World):
    """One person's machine. Its `sql` runs under their role, as psql would."""

    def __init__(self, world, name, url):
        super().__init__(world.root, name)
        self.role = conninfo_to_dict(url)["user"]
        self._transcripts = world.home / ".codex/sessions/2027/01/02"  # where the library in this process looks
        self.configure(JTH_DATABASE_URL=url, JTH_DATA_DIR=self.data_dir, EMBEDDING_MODEL="none")
        Binding(str(self.project), "api", ["shop"], str(self.settings_file), None, None, {}).save(str(self.data_dir))

    def memory(self):
        self._opened.append(jth.connect(str(self.settings_file), folder=self.project, background=False))
        return self._opened[-1]

    def conversation(self):
        return Conversation(self, self._transcripts)


class Team:
    def __init__(self, world, postgres, urls):
        self.url = postgres.create(conninfo_to_dict(urls["administrator"])["dbname"])
        self.database = conninfo_to_dict(self.url)["dbname"]
        self.people = [Person(world, name, make_conninfo(url, dbname=self.database)) for name, url in urls.items()]
        self.administrator, self.a, self.b = self.people
        postgres.execute(f"ALTER DATABASE {self.database} OWNER TO {self.administrator.role}")

    def use(self, provider):
        for person in self.people:
            person.configure(EMBEDDING_BASE_URL=provider.url, EMBEDDING_MODEL="test-model")


def everything_seen(url):
    """Each table's and view's rows, as text."""
    with psycopg.connect(url) as connection:
        relations = connection.execute(
            "SELECT oid::regclass::text, relname FROM pg_class"
            " WHERE relkind IN ('r', 'v') AND relnamespace IN ('jt_memo'::regnamespace, 'jt_flow'::regnamespace)"
        ).fetchall()
        return {
            name: [row for (row,) in connection.execute(f"SELECT to_jsonb(t)::text FROM {relation} t")]
            for relation, name in relations
        }
