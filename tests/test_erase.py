"""Erasing, checked by searching a dump of the whole database."""

import json

from jth import Statement
from rig.conversation import Conversation, block, item
from rig.world import contents

SECRET = "The zanzibar contract lives in src/old.py."


def test_erasing_leaves_no_trace_but_a_tombstone(world, provider, postgres):
    world.configure(EMBEDDING_INCLUDE_QUOTES="true")
    memory = world.memory()
    predecessor = memory.remember("The contract is unsigned.").entries[0].id
    session = Conversation(world).person("First, the zanzibar deal is in src/old.py, and second, tests use make.")
    memory.read(predecessor, source_session=session.id)
    declared = item(
        SECRET,
        "the zanzibar deal is in src/old.py",
        check="notes.md contains 'zanzibar'",
        change={"kind": "correction", "target": predecessor},
    )
    overlapping = item("Tests use make.", "zanzibar deal is in src/old.py, and second, tests use make")
    erased, neighbour = (
        stored.id for stored in session.declare(memory, declared, overlapping, {"quote": "zanzibar"}).entries
    )
    memory.record(f'<!-- jth-memory {{"items":[{{"text":"{SECRET}" -->', source_session=session.id)
    memory.verify()
    memory.approve(erased, reason="zanzibar checked", evidence="zanzibar.pdf")
    provider.quirk = lambda body, _: (
        (400, {"error": "bad: zanzibar"}) if any(SECRET in text for text in body["input"]) else None
    )
    memory.work()
    provider.recover()
    memory.retry()
    memory.work()
    assert "zanzibar" in world.dump(postgres.binaries)

    (world.data_dir / "backups").mkdir()
    (backup := world.data_dir / "backups" / "before.dump").touch()
    outcome = memory.erase(erased)
    assert (outcome.blanked, outcome.backups) == ([neighbour], [str(backup)])
    assert world.sql("SELECT * FROM jt_memo.embeddings WHERE entry_id = ANY(%s::uuid[])", [erased, neighbour]) == []
    provider.requests.clear()
    memory.work()

    for trace in ("zanzibar", "old.py"):
        assert trace not in world.dump(postgres.binaries) + json.dumps(provider.requests) + world.log()
    tombstone = memory.read(erased)
    assert (tombstone.content, tombstone.state, tombstone.sources, tombstone.erased_at is None) == (
        "",
        "superseded",
        [],
        False,
    )
    assert [relation.target_id for relation in tombstone.relations] == [predecessor]
    assert memory.read(neighbour).sources[0].text.endswith("█, and second, tests use make.")
    assert contents(memory.list(history=True, candidates=True, archived=True)) == [
        "Tests use make.",
        "The contract is unsigned.",
    ]
    assert memory.search("tests").warnings == []
    assert memory.doctor().ok


def test_neither_a_replay_nor_an_import_brings_it_back_but_the_person_can(world, memory, postgres):
    session = Conversation(world).person(SECRET)
    session.stop(reply := block(item(SECRET)))
    entry_id = world.jth("memo", "work") and memory.list()[0].id
    assert "--yes" in world.refusal("memo", "erase", entry_id)
    assert world.jth("memo", "erase", entry_id, "--yes")["erased"]

    session.stop(reply)
    session.person("Go on.").stop(reply)
    world.jth("memo", "work")
    [imported] = memory.remember_many([Statement(SECRET)]).entries
    assert (imported.id, imported.created) == (entry_id, False)
    assert "zanzibar" not in world.dump(postgres.binaries)
    assert memory.remember(SECRET).entries[0].created


def test_another_entry_with_the_same_text_is_pointed_out_and_left_whole(memory):
    erased, twin = (memory.remember(SECRET, project=project).entries[0].id for project in ("api", "web"))
    assert twin[:8] in memory.erase(erased).warnings[-1]
    assert memory.read(twin).sources[0].quote == SECRET
    assert memory.erase(erased).erased
    assert memory.doctor().ok


def test_a_later_citation_of_the_same_message_does_not_bring_it_back(world, memory, postgres):
    session = Conversation(world).person("Our zanzibar client owes 40k. Also, deploys go out on Tuesdays.")
    session.person("As I said, our Zanzibar **client** owes 40k, and tests use make.")
    memory.record('<!-- jth-memory {"cut": "\\u004fur zanzibar client owes 40k -->', source_session=session.id)
    erased, _ = session.declare(
        memory, item("A client owes 40k.", "Our zanzibar client owes 40k."), item("Tests use make.")
    ).entries
    memory.erase(erased.id)

    later, again = session.declare(
        memory, item("Deploys go out on Tuesdays."), item("Someone owes.", "client owes 40k.")
    ).entries
    assert (later.claim_status, again.claim_status) == ("asserted", "candidate")
    assert "zanzibar" not in world.dump(postgres.binaries).lower()


def test_other_projects_and_longer_words_are_left_alone(memory):
    others = [
        memory.remember(text, project=project).entries[0].id
        for text, project in (("Run npm install here", "web"), ("Use pnpm install", "api"))
    ]
    assert memory.erase(memory.remember("npm install").entries[0].id).blanked == []
    assert [memory.read(other).sources[0].quote for other in others] == ["Run npm install here", "Use pnpm install"]
