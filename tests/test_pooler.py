"""A team behind real PgBouncer in transaction mode, over TLS."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from jth import Statement
from rig.conversation import block, item
from rig.pgbouncer import pooling
from rig.provider import Provider
from rig.team import hand_over
from rig.world import contents, eventually

RULE = "Dependencies are installed with pnpm."


@pytest.fixture
def pooled(team):
    team.direct_url = team.administrator.database_url
    with pooling([person.database_url for person in team.people]) as urls, Provider(width=64) as team.provider:
        for person, url in zip(team.people, urls, strict=True):
            person.configure(JTH_DATABASE_URL=url)
        team.use(team.provider)
        yield team
        for person in team.people:
            person.stop()


def test_members_share_and_keep_apart_and_leave_nothing_on_the_servers_sessions(pooled):
    pooled.a.conversation().person(RULE).stop(block(item(RULE, kind="rule")))
    pooled.a.jth("memo", "remember", "--user", "I install with pnpm at home.")
    pooled.a.jth("memo", "work")
    eventually(lambda: RULE in pooled.b.conversation().start())  # a hook gives up on a slow first start
    b = pooled.b.memory()
    for _ in range(8):  # often enough for psycopg to prepare a statement
        found = b.search("pnpm")
        assert (contents(found), found.mode, found[0].received_at.utcoffset().seconds) == ([RULE], "hybrid", 0)
    assert b.doctor().ok

    with psycopg.connect(pooled.b.database_url, autocommit=True, prepare_threshold=None) as connection:
        assert connection.pgconn.ssl_in_use
        query = (
            "SELECT pg_backend_pid(), current_setting('statement_timeout'),"
            " (SELECT count(*) FROM pg_prepared_statements)"
            " + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"
        )
        backends = {connection.execute(query).fetchone() for _ in range(8)}
    assert len(backends) > 1
    assert {backend[1:] for backend in backends} == {("0", 0)}


@pytest.mark.parametrize("route", ["direct", "pooled"])
def test_workers_on_two_machines_embed_each_text_once(route, request):
    team = request.getfixturevalue("pooled" if route == "pooled" else "team")
    with Provider(width=16) as provider:
        team.use(provider)
        a, b = team.a.memory(), team.b.memory()
        texts = [f"Statement {n} is shared." for n in range(12)]
        for text in texts:
            a.remember(text)
        # The first two jobs are answered only once both workers are in the middle of one.
        both = threading.Barrier(2, timeout=60)

        def meet(body, _):
            if set(body["input"]) & set(texts[:2]):
                both.wait()

        provider.quirk = meet
        with ThreadPoolExecutor(2) as pool:
            statuses = list(pool.map(lambda memory: memory.work(), (a, b)))
    assert (both.broken, [status.counts["complete"] for status in statuses]) == (False, [12, 12])
    assert sorted(text for text in provider.texts if text in texts) == sorted(texts)


def test_the_administrator_migrates_and_indexes_through_it_but_backs_up_directly(
    pooled, empty_database_url, monkeypatch
):
    monkeypatch.setattr("jth.search.vector.INDEXED_FROM", 20)
    administrator = pooled.administrator
    memory = administrator.memory()
    memory.remember_many([Statement(f"A word{n}.") for n in range(20)])
    memory.work()
    assert administrator.value("SELECT count(*) FROM pg_indexes WHERE strpos(indexdef, 'USING hnsw') > 0") == 1

    assert "JTH_DATABASE_DIRECT_URL" in administrator.refusal("db", "backup")
    assert administrator.jth("db", "backup", JTH_DATABASE_DIRECT_URL=pooled.direct_url)["path"]

    hand_over(empty_database_url, administrator.database_url)
    url = make_conninfo(administrator.database_url, dbname=conninfo_to_dict(empty_database_url)["dbname"])
    assert [administrator.jth("memo", "init", JTH_DATABASE_URL=url)["migrated"] for _ in range(2)] == [True, False]
