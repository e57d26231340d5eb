"""Two members on one database: what they share, and that jth's commands work for them."""

import io
import json
import re
from datetime import UTC, datetime

import httpx
import pytest
from test_panel import PAGES, serving

from jth import AccessError, NotFoundError, Statement
from jth.db import backup, members
from jth.db.connection import connect
from jth.memo import sessions
from jth.memo.sessions import Session
from rig.conversation import block, item
from rig.provider import Provider
from rig.team import settings_for
from rig.world import contents, eventually

RULE = "Dependencies are installed with pnpm."
ASIDE = "My review went badly, by the way."


def say_with_an_aside(person, memory):
    return person.conversation().person(f"{ASIDE} {RULE}").declare(memory, item(RULE)).entries[0].id


def faults(person):
    return [check.detail for check in person.memory().doctor().checks if check.status != "ok"]


def test_a_declaration_reaches_a_teammates_hooks_and_can_be_corrected_there(team):
    first = team.a.conversation()
    first.person(f"{ASIDE} {RULE}").stop(block(item(RULE, kind="rule")))
    team.a.jth("memo", "work")

    second = team.b.conversation()
    eventually(lambda: RULE in second.start())  # a hook gives up on a slow first start
    [entry] = team.b.jth("memo", "recall", "pnpm")["results"]
    correction = "Dependencies are installed with bun."
    change = {"kind": "correction", "target": entry["id"]}
    second.person(correction).stop(block(item(correction, change=change), used=[entry["id"]]))
    team.b.jth("memo", "work")

    assert contents(team.a.jth("memo", "list")) == [correction]
    assert team.a.sql("SELECT actor FROM jt_memo.entry_relations") == [(team.b.role,)]
    assert team.b.jth("report")["memories"]["used"] == 1
    assert "Traceback" not in team.a.log() + team.b.log()


def test_a_teammate_reads_the_quote_but_not_the_text_around_it(team):
    a, b = team.a.memory(), team.b.memory()
    entry_id = say_with_an_aside(team.a, a)
    [own], [shared] = a.read(entry_id).sources, b.read(entry_id).sources
    assert (own.text, shared.text) == (f"{ASIDE} {RULE}", RULE)
    assert (shared.role, shared.quote, shared.occurred_at) == (own.role, own.quote, own.occurred_at)


def test_each_sees_their_own_projects_and_preferences(team):
    a, b = team.a.memory(), team.b.memory()
    a.remember("Shared by the project.")
    a.remember("Shared by the business.", business="shop")
    hidden = [
        a.remember("Shared with nobody.", user=True),
        a.remember("Shared on the web only.", project="web"),
        a.remember("Shared by two projects at once.", project=["api", "web"]),
    ]
    everything = {"project": ["api", "web"], "business": "shop", "user": True}
    assert len(a.recall("shared", limit=10, **everything)) == 5
    assert set(contents(b.recall("shared", limit=10, **everything))) == {
        "Shared by the project.",
        "Shared by the business.",
    }
    for stored in hidden:
        with pytest.raises(NotFoundError):
            b.read(stored.entries[0].id)
    for selectors in ({"project": "web"}, {"project": ["api", "web"]}, {"business": "bank"}):
        with pytest.raises(AccessError, match="not among your projects"):
            b.remember("An intrusion.", **selectors)
    assert ([each.id for each in b.projects()], b.stats().entries) == (["api"], 2)


def test_an_item_with_no_valid_scope_stays_private_and_awaits_its_owners_review(team):
    a, session = team.a.memory(), team.a.conversation()
    for number, scope in enumerate(("personal", "task", ["user"], None)):
        assert "`scope`" in session.state(a, f"Private matter {number}.", scope=scope).reason
    for scope, meant in (("User", "user"), ("Current-Task", "current_task")):
        stored = session.state(a, f"This is for {scope}.", scope=scope)
        assert (stored.reason, a.read(stored.id).scope) == (None, meant)
    assert (len(a.review_list()), len(a.review_list(project="api"))) == (4, 0)
    assert team.b.sql("SELECT content FROM jt_memo.entries UNION ALL SELECT quote FROM jt_memo.quotes") == []


def test_a_member_reviews_and_looks_after_a_teammates_entries(team):
    a, b = team.a.memory(), team.b.memory()
    old = a.remember("The port is 8000.").entries[0].id
    session = team.a.conversation().person("Which port?").assistant("The port is 9000.")
    change = {"kind": "correction", "target": old}
    held = session.declare(a, item("The port is 9000.", basis="assistant_proposal", change=change)).entries[0].id
    before = datetime.now(UTC)
    echo = team.b.conversation().person("Which port?").assistant("The port is 9000.")
    [own] = echo.declare(b, item("The port is 9000.", basis="assistant_proposal", change=change)).entries
    b.forget(own.id, reason="a teammate has proposed it")

    assert [entry.id for entry in b.review_list()] == [held]
    b.approve(held, reason="checked", evidence="the configuration", apply_change=True)
    assert contents(a.recall("port")) == ["The port is 9000."]
    b.revert(held)
    [again] = b.recall("port")
    assert not a.remember(again.content).entries[0].created
    b.pin(again.id)
    b.archive(again.id, reason="old")
    assert (contents(a.recall("port")), contents(a.archives())) == ([], [again.content])
    b.restore(again.id, reason="not so old")
    other = a.remember("The port is 7000.").entries[0].id
    assert b.conflicts().suspected
    b.dismiss(again.id, other)
    b.forget(other, reason="wrong")

    assert [entry.id for entry in b.recall("port", as_of=before)] == [old]
    assert {action.actor for action in a.read(again.id).actions} == {team.b.role}
    assert b.digest().days
    assert b.tidy() is not None
    for person in team.people:
        assert faults(person) == []


def test_the_panel_shows_a_member_what_is_theirs_to_see(team):
    a = team.a.memory()
    entry_id = say_with_an_aside(team.a, a)
    a.remember("A private preference.", user=True)
    with serving(team.b, "--no-open") as address, httpx.Client(trust_env=False) as client:
        pages = [client.get(address.copy_with(path=path)) for path in (*PAGES, f"/entries/{entry_id}")]
    assert {page.status_code for page in pages} == {200}
    assert RULE in pages[-1].text
    assert re.search(rf"<figcaption>\s*{team.a.role}\s+said", pages[-1].text)
    assert not [page.url for page in pages if ASIDE in page.text or "A private preference" in page.text]


def test_a_members_export_is_whole_without_a_teammates_conversation(team, world, memory):
    say_with_an_aside(team.a, team.a.memory())
    b = team.b.memory()
    b.remember("I like tabs.", user=True)
    b.export(exported := io.BytesIO())
    assert ASIDE.encode() not in exported.getvalue()
    (path := world.root / "team.jsonl").write_bytes(exported.getvalue())

    assert b.import_export(path, apply=True).added == 0
    memory.import_export(path, apply=True)
    assert contents(memory.list()) == ["I like tabs.", RULE]
    assert memory.doctor().ok


def test_a_member_brings_their_own_memory_along(team, world, provider):
    memory = world.memory()
    old = memory.remember("The car is red.").entries[0].id
    memory.pin(memory.remember("The car is blue.", corrects=old).entries[0].id)
    memory.erase(memory.remember("The door code is to be erased.").entries[0].id)
    tabs = memory.remember("I like tabs.", user=True).entries[0].id
    memory.read(tabs, source_session="script-1")
    memory.record(block(used=[tabs]), source_session="script-1")
    memory.dismiss(old, tabs)
    memory.checkpoint({"goal": "Move to the team's server"})
    memory.work()
    with (path := world.root / "mine.jsonl").open("wb") as file:
        memory.export(file)

    team.use(provider)
    a, b = team.a.memory(), team.b.memory()
    before = datetime.now(UTC)
    assert b.import_export(path, apply=True).mode == "merge"
    assert contents(b.list()) == ["I like tabs.", "The car is blue."]
    assert contents(a.search("automobile", mode="semantic", min_similarity=0.3)) == ["The car is blue."]
    assert contents(a.list(as_of=before)) == []
    assert team.b.value("SELECT count(*) FROM jt_memo.memory_uses, jt_memo.dismissals") == 1
    assert faults(team.administrator) == []


def test_what_only_the_administrator_may_do_is_refused_with_the_reason(team):
    a, settings = team.a.memory(), settings_for(team.a.database_url, team.a.data_dir)
    entry_id = a.remember(RULE).entries[0].id
    for attempt in (
        lambda: a.erase(entry_id),
        lambda: a.reindex(rebuild=True),
        lambda: a.rename_project("api", "core"),
        lambda: backup.backup(settings),
        lambda: backup.restore(settings, "any.dump", overwrite=True, before=pytest.fail),
        lambda: members.add(settings, team.a.role, [], [], all_projects=True, rotate=False),
        lambda: members.remove(settings, team.b.role, []),
    ):
        with pytest.raises(AccessError, match=f"administrator, the role {team.administrator.role},"):
            attempt()

    administrator = team.administrator.memory()
    administrator.rename_project("api", "core")
    assert contents(team.b.memory().list(project="core")) == [RULE]
    assert administrator.erase(entry_id).erased
    assert team.b.memory().read(entry_id).content == ""


def test_init_connects_a_member_only_as_the_administrator_chose(team):
    folder = team.b.repository(team.b.home / "clone", "https://example.invalid/api.git")
    assert "not among your projects (api)" in team.b.refusal("init", "--yes", cwd=folder)
    assert "Only the administrator" in team.b.refusal("init", "--yes", "--project=api", "--business=bank", cwd=folder)
    assert team.b.jth("init", "--yes", "--project=api", cwd=folder)["business_ids"] == ["shop"]
    folder = team.a.repository(team.a.home / "another", "https://example.invalid/api.git")
    assert team.a.jth("init", "--yes", cwd=folder)["project"] == "api"
    checks = json.loads(team.a.run("doctor", cwd=folder).stdout)["checks"]
    assert [check["status"] for check in checks if check["name"] == "database"] == ["ok"]


def test_a_declaration_for_a_lost_project_waits_without_holding_up_the_rest(team):
    team.administrator.sql("UPDATE jt_memo.members SET project_ids = '{web}' WHERE role = %s", team.a.role)
    session = team.a.conversation()
    session.person(RULE).stop(block(item(RULE)))
    session.person("I always want tabs.").stop(block(item("I always want tabs.", scope="user")))
    status = team.a.jth("memo", "work")
    assert (status["spooled"], "AccessError" in status["warnings"][0]) == (1, True)
    assert contents(team.a.jth("memo", "list")) == ["I always want tabs."]

    team.administrator.sql("UPDATE jt_memo.members SET project_ids = '{api}' WHERE role = %s", team.a.role)
    team.a.jth("memo", "work")
    assert contents(team.b.memory().list()) == [RULE]


def test_a_teammates_worker_takes_shared_jobs_for_the_same_model_only(team):
    with Provider() as provider, Provider() as another:
        team.use(provider)
        a = team.a.memory()
        a.remember("The car is red.")
        a.remember("My doctor is away.", user=True)

        team.b.configure(EMBEDDING_BASE_URL=another.url, EMBEDDING_MODEL="another-model")
        team.b.memory().work()
        assert another.texts == []
        team.b.memory().reindex()
        assert (a.status().counts["queued"], "The car is red." in another.texts) == (2, True)

        team.use(provider)
        team.b.memory().work()
        assert ("The car is red." in provider.texts, "My doctor is away." in provider.texts) == (True, False)
        assert a.work().counts["queued"] == 0
        assert provider.texts.count("The car is red.") == 1
    spaces = "SELECT model, count(*) FROM jt_memo.embeddings JOIN jt_memo.embedding_spaces ON id = space_id GROUP BY 1"
    assert dict(team.administrator.sql(spaces)) == {"test-model": 2, "another-model": 1}


def test_the_jobs_of_a_lost_project_are_left_to_a_worker_that_sees_them(team):
    with Provider() as provider:
        team.use(provider)
        a, private = team.a.memory(), "My doctor is away."
        team.a.conversation().person(f"{private} {RULE}").declare(a, item(private, scope="user"), item(RULE))
        team.administrator.sql("UPDATE jt_memo.members SET project_ids = '{web}' WHERE role = %s", team.a.role)
        assert a.work().counts["queued"] == 1
        assert (private in provider.texts, RULE in provider.texts) == (True, False)
        team.b.memory().work()
    assert team.administrator.value("SELECT count(*) FROM jt_memo.embeddings") == 2


def test_roles_may_use_the_same_session_and_submission_ids(team):
    entry_id = team.a.memory().remember(RULE).entries[0].id
    session = Session("script-1", "codex", "api", (), None)
    document = {"schema_version": 1, "submission_id": "chat-7", "source": {"provider": "other", "session_id": "s1"}}
    document["scope"] = {"project_ids": ["api"], "business_ids": []}
    for person in (*team.people, team.administrator):
        person.configure(JTH_EXTRACT_BASE_URL="http://127.0.0.1:9/v1", JTH_EXTRACT_MODEL="never-called")
        memory = person.memory()
        with connect(settings_for(person.database_url, person.data_dir)) as connection:
            sessions.note(connection, session)
        memory.read(entry_id, source_session=session.id)
        memory.mute(entry_id, session=session.id)
        assert memory.record(block(used=[entry_id]), source_session=session.id).used == [entry_id]
        memory.send(document | {"messages": [{"message_id": "1", "role": "user", "text": person.role}]})
    for table in ("sessions", "deliveries", "mutes", "memory_uses", "extractions"):
        assert team.administrator.value(f"SELECT count(*) FROM jt_memo.{table}") == 3, table


def test_a_member_with_a_bad_key_fails_only_their_own_jobs(team):
    with Provider() as provider:
        team.use(provider)
        team.b.configure(EMBEDDING_API_KEY="revoked")
        provider.quirk = lambda _, headers: (401, {"error": "bad key"}) if headers["Authorization"] else None
        a, b = team.a.memory(), team.b.memory()
        a.remember("The car is red.")
        b.remember("The doctor is in.")
        assert [job.status for job in b.work().jobs] == ["failed", "queued"]
        a.retry()
        assert a.work().counts["complete"] == 2


def test_a_members_worker_indexes_a_large_scope_and_their_search_uses_it(team, monkeypatch):
    monkeypatch.setattr("jth.search.vector.INDEXED_FROM", 1000)
    with Provider(width=64) as provider:
        team.use(provider)
        team.a.configure(EMBEDDING_BATCH_SIZE=100)
        a = team.a.memory()
        a.remember_many([Statement(f"A word{n} and thing{n % 37}.") for n in range(1000)])
        a.remember("The car is red.")
        a.work()
        assert contents(team.b.memory().search("automobile", mode="semantic", limit=1)) == ["The car is red."]
    team.b.stop()  # a backend reports its statistics when it ends
    scans = "SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE starts_with(indexrelname, 'embeddings_near_')"
    eventually(lambda: team.administrator.value(scans))
