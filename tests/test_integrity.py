"""Each check of `jth memo doctor`, against data damaged on purpose."""

import json

import pytest

from rig.world import contents

FIRST = "(SELECT id FROM jt_memo.entries WHERE number = 1)"
DAMAGE = {
    "content_hashes": "UPDATE jt_memo.entries SET content_hash = 'x' WHERE number = 1",
    "vector_hashes": "UPDATE jt_memo.embeddings SET vector = vector + vector WHERE entry_number = 1",
    "vector_widths": "UPDATE jt_memo.embeddings SET vector = '[1]', vector_hash = sha256(halfvec_send('[1]'))",
    "vector_entries": "UPDATE jt_memo.embeddings SET scope_id = 9 WHERE entry_number = 1",
    "vector_counts": "DELETE FROM jt_memo.embeddings WHERE entry_number = 1",
    "vector_totals": "UPDATE jt_memo.vector_totals SET vectors = 0",
    "receipts": "UPDATE jt_memo.index_receipts SET vectors = 7",
    "submission_items": f"DELETE FROM jt_memo.submission_items WHERE entry_id = {FIRST}",
    "sources": "UPDATE jt_memo.messages SET role = 'assistant'",
    "quotes": "UPDATE jt_memo.messages SET text = 'something else'",
    "scopes": "UPDATE jt_memo.entries SET project_ids = '{web}' WHERE number = 1",
    "relation_scopes": "UPDATE jt_memo.entries SET scope_id = (SELECT max(id) FROM jt_memo.scopes) WHERE number = 1",
    "relation_evidence": "UPDATE jt_memo.entries SET initial_status = 'candidate' WHERE number = 2",
    "cycles": """INSERT INTO jt_memo.entry_relations (entry_id, kind, target_id, submission_id, origin, recorded_at)
        SELECT target_id, kind, entry_id, submission_id, origin, recorded_at FROM jt_memo.entry_relations""",
    "hidden_spans": "DELETE FROM jt_memo.hidden_spans",
    "scope_totals": "UPDATE jt_memo.scope_totals SET entries = entries + 1",
    "postings": "UPDATE jt_memo.posting_runs SET term = 'stray' WHERE term = 'pnpm'",
}


@pytest.fixture
def memory(world, provider):
    memory = world.memory()
    old = memory.remember("It installs with npm.").entries[0].id
    memory.remember("It installs with pnpm.", corrects=old)
    memory.remember("Answers are short.", user=True)
    memory.work()
    return memory


def test_sound_data_passes_and_every_check_is_tried_here(memory):
    assert {check.name: check.status for check in memory.doctor().checks} == dict.fromkeys([*DAMAGE, "jobs"], "ok")


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_caught_and_a_named_command_mends_it(world, memory, name):
    world.sql(DAMAGE[name])
    report = memory.doctor()
    [check] = [check for check in report.checks if check.name == name]
    assert (report.ok, check.status) == (False, "error")
    assert memory.doctor() == report, "it repairs nothing"

    if check.mend.startswith("jth "):
        memory.reindex(rebuild="--rebuild" in check.mend)
        assert memory.doctor().ok
        assert contents(memory.search("installs pnpm")) == ["It installs with pnpm."]


def test_errors_exit_1_and_warnings_do_not(world, memory):
    world.sql("UPDATE jt_memo.jobs SET status = 'failed'")
    assert [check["name"] for check in world.jth("memo", "doctor")["checks"] if check["status"] == "warning"] == [
        "jobs"
    ]
    world.sql(DAMAGE["hidden_spans"])
    done = world.run("memo", "doctor")
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (1, False)


def test_stats_agree_with_the_state_of_each_entry(world, provider, memory):
    def stored(text, **options):
        return memory.remember(text, **options).entries[0].id

    ids = [stored(f"Fact {number}.") for number in range(6)]
    stored("Fact 0 is wrong.", conflicts_with=ids[0])
    stored("It is over.", valid_until="2020-01-01")
    stored("It is to come.", valid_from="2999-01-01")
    memory.archive(ids[1], reason="old")
    memory.forget(ids[2], reason="old")
    memory.erase(ids[3])
    memory.work()
    stored("It waits.")
    stored("It waits too.")
    stats = memory.stats()
    for column in ("scope", "state", "claim_status"):
        each = world.sql(f"SELECT {column}, count(*) FROM jt_memo.entry_states WHERE erased_at IS NULL GROUP BY 1")
        assert {name: count for name, count in getattr(stats, column).items() if count} == dict(each)
    assert all(stats.state.values())
    assert stats.archived["archived"] == 1


def test_stats(memory):
    stats = memory.stats()
    assert (stats.entries, stats.scope["user"], stats.state["superseded"], stats.claim_status["asserted"]) == (
        3,
        1,
        1,
        3,
    )
    assert (memory.stats(user=True).entries, stats.archived) == (1, {"archived": 0, "not_archived": 3})
    assert stats.table_bytes["jt_memo.embeddings"] > 0
