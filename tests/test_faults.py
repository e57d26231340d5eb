"""A short run of the fault harness, and proof that each of its checks can fail."""

import pytest

from rig import faults
from rig.conversation import Conversation, item
from rig.faults import audit, sandbox
from rig.world import contents, require

CAR, DOCTOR = "The car is red.", "The doctor is in."
OF_CAR = f"entry_id = (SELECT id FROM jt_memo.entries WHERE content = '{CAR}')"


def test_nothing_is_lost_or_doubled_whatever_breaks():
    require(sandbox.is_available(), "`unshare` with leave to make namespaces")
    figures = faults.run(declarations=120, kills=5, seed=1, timeout=1500)
    assert figures["problems"] == []
    assert figures["counts"]["stored"] >= figures["counts"]["spooled"] >= 120
    assert figures["counts"]["told of a full disk"] > 0


def tamper(world, statement):
    world.sql(f"SET session_replication_role = replica; {statement}")


DAMAGE = {
    "lost": lambda world, declared: declared.update({"Never stored.": True}),
    "never declared": lambda world, declared: declared.pop(CAR),
    "stored more than once": lambda world, _: Conversation(world).state(world.memory(), CAR),
    "lost its evidence": lambda world, _: Conversation(world).declare(world.memory(), item(CAR)),
    "still in the spool": lambda world, _: (world.data_dir / "spool" / "1-a.json").write_text("{}"),
    "no vector": lambda world, _: tamper(world, f"DELETE FROM jt_memo.embeddings WHERE {OF_CAR}"),
    "wrong vector": lambda world, _: tamper(
        world, f"UPDATE jt_memo.embeddings SET vector = (SELECT vector FROM jt_memo.embeddings WHERE {OF_CAR})"
    ),
    "a job failed for another's fault": lambda world, _: tamper(
        world, "UPDATE jt_memo.jobs SET status = 'failed', index_receipt_id = NULL, error = 'DiskFull'"
    ),
    "not found": lambda world, _: world.memory().archive(world.memory().recall("car")[0].id, reason="hidden"),
    "memo doctor": lambda world, _: tamper(world, "DELETE FROM jt_memo.posting_runs"),
    "in the log": lambda world, _: (world.data_dir / "logs" / "jth.log.1").write_text(
        "Traceback (most recent call last):\n  File\nKeyError: 1\n"
    ),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_the_audit_notices(world, provider, problem):
    declared, memory = {CAR: True, DOCTOR: True, "Refused for lack of room.": False}, world.memory()
    for folder in ("spool", "logs"):
        (world.data_dir / folder).mkdir(exist_ok=True)
    for statement in (CAR, DOCTOR):
        Conversation(world).state(memory, statement)
    memory.work()

    def problems():
        found = [*audit.failed_jobs(world), *audit.everything(world, declared, provider, [("first", 384)])]
        found += audit.unfound(declared, lambda route, query: contents(getattr(memory, route)(query)))
        return {each.partition(":")[0] for each in found}

    assert problems() == set()
    DAMAGE[problem](world, declared)
    assert problem in problems()
