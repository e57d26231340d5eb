"""Every test gets a scratch home and, if it asks, its own database, cloned from a migrated template."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from jth import settings
from jth.db.migrate import migrate
from jth.db.server import Server
from jth.embedding.local import fetch_model
from jth.profile import Profile
from rig.provider import Provider
from rig.team import Team, template
from rig.world import CACHE, World, remove_cluster

os.environ["HF_HOME"] = str(CACHE / "huggingface")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
hypothesis.settings.load_profile("seeded")

_EXTERNAL_SERVER = os.environ.get("JTH_TEST_DATABASE_URL")
_numbers = itertools.count()


class Postgres:
    def __init__(self, url, folder):
        self.url = url
        self.template = f"jth_template_{os.getpid()}"
        self.execute(f"CREATE DATABASE {self.template} ENCODING 'UTF8' TEMPLATE template0")
        url = make_conninfo(url, dbname=self.template)
        migrate(settings.parse(Profile(str(folder / ".env"), str(folder)), {"JTH_DATABASE_URL": url}))

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def create(self, template=None):
        name = f"jth_test_{os.getpid()}_{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template or self.template}")
        return make_conninfo(self.url, dbname=name)

    def drop(self, url):
        self.execute(f"DROP DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres():
    """jth's embedded server, or the one in JTH_TEST_DATABASE_URL."""
    folder = Path(tempfile.mkdtemp(prefix="jth-test-"))
    server = Server(settings.parse(Profile(str(folder / ".env"), str(folder)), {}))
    try:
        running = Postgres(_EXTERNAL_SERVER or make_conninfo(**server.ready(create=True)), folder)
        running.binaries = server.cluster.prepare() or server.cluster.binaries
        yield running
        running.execute(f"DROP DATABASE {running.template}")
    finally:
        server.stop()
        remove_cluster(folder)
        shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def bare(monkeypatch):
    """A scratch home with a git repository in it, and nothing of jth's."""
    world = World(Path(tempfile.mkdtemp(prefix="jth-test-")).resolve())
    for name in list(os.environ):
        if (
            name.startswith(("JTH_", "EMBEDDING_", "CODEX_", "CLAUDE_", "PG", "XDG_", "GIT_"))
            or "PROXY" in name.upper()
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.chdir(world.project)
    yield world
    world.close()


@pytest.fixture
def database_url(postgres):
    url = postgres.create()
    yield url
    postgres.drop(url)


@pytest.fixture
def empty_database_url(postgres):
    url = postgres.create("template0")
    yield url
    postgres.drop(url)


@pytest.fixture
def world(bare, database_url):
    """The project `api`, connected to a database of its own, with keyword search only."""
    bare.configure(JTH_DATABASE_URL=database_url, EMBEDDING_MODEL="none")
    bare.connect_project()
    yield bare
    bare.stop()


@pytest.fixture
def memory(world):
    return world.memory()


@pytest.fixture
def provider(world):
    """An embeddings endpoint on a real socket, which the world is set to use."""
    with Provider() as running:
        world.configure(EMBEDDING_BASE_URL=running.url, EMBEDDING_MODEL="test-model")
        yield running
        world.stop()


@pytest.fixture(scope="session")
def team_template(postgres, tmp_path_factory):
    with template(postgres, tmp_path_factory.mktemp("team")) as urls:
        yield urls


@pytest.fixture
def team(bare, postgres, team_template):
    """A shared database, with its administrator and the members `a` and `b`."""
    made = Team(bare, postgres, team_template)
    yield made
    for person in made.people:
        person.stop()
    postgres.drop(made.url)


@pytest.fixture(scope="session")
def model_folder():
    return fetch_model()


@pytest.fixture
def local_model(world, model_folder):
    world.configure(EMBEDDING_MODEL="")
