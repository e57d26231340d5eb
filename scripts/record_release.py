"""Records what a release leaves on disk, for tests/test_upgrade.py to open with every later one.

Run it once for each release, with that release installed: `.venv/bin/python scripts/record_release.py`.
"""

import gzip
import json
import os
import shutil
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from jth import Memory, Statement, connect
from jth.db import schema

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from rig.conversation import Conversation, block, item  # noqa: E402
from rig.provider import Provider  # noqa: E402
from rig.world import World  # noqa: E402


def state_things(memory: Memory) -> None:
    """Every scope, kind, state, relation and decision that a person can bring about."""

    def remember(text: str, **options: object) -> str:
        return memory.remember(text, **options).entries[0].id

    memory.pin(remember("Dependencies are installed with pnpm.", quote="we only use pnpm here", kind="rule"))
    remember("数据库迁移必须先备份。")
    remember("Caching in Redis failed: eviction lost the sessions.", kind="deadend")
    remember("Answers are kept short.", user=True)
    remember("Invoices are numbered by year.", business="billing")
    remember("Both services share one logger.", project=["api", "web"])
    remember("The file Makefile exists.")
    remember("The freeze begins in the far future.", valid_from="2999-01-01")
    remember("The old certificate is trusted.", valid_until="2001-01-01")
    remember("The deploy password=swordfish is in the vault.")
    memory.remember_many([Statement("Logs are kept for 30 days.", occurred_at="2020-11-02")])
    remember("Logs are kept for 30 days.")
    thursdays = remember("Releases are cut on Thursdays.", corrects=remember("Releases are cut on Tuesdays."))
    remember("Hotfixes go out on any day.", supplements=thursdays)
    remember("Indent with tabs.", conflicts_with=remember("Indent with spaces."))
    memory.revert(remember("The timeout is 9 seconds.", corrects=remember("The timeout is 5 seconds.")))
    memory.dismiss(remember("A worker listens on port 81."), remember("A worker listens on port 82."))
    memory.archive(remember("The office printer is upstairs."), reason="moved")
    memory.forget(remember("Staging runs on the old cluster."), reason="retired")
    memory.checkpoint({"goal": "Paint the car", "done": ["sanding"], "next": ["primer"]})
    memory.verify()


def hold_a_session(world: World, memory: Memory) -> None:
    """Every basis, a held change, a use, a mute, an erased quote and a block that cannot be parsed."""
    session = Conversation(world)
    session.start()
    session.prompt("When are releases cut? The car is red. Also, the zanzibar deal is on.")
    thursdays, indent = (memory.recall(query)[0].id for query in ("releases Thursdays", "indent tabs"))
    session.tool("make test", "connect ECONNREFUSED 127.0.0.1:6432")
    stored = session.declare(
        memory,
        item("The car is red."),
        item("A deal is on.", "the zanzibar deal is on"),
        item("Tests need port 6432.", "ECONNREFUSED 127.0.0.1:6432", "tool_observation"),
        used=[thursdays],
    )
    memory.erase(stored.entries[1].id)
    memory.mute(indent, session=session.id)
    proposal = "I suggest squashing every merge."
    session.assistant(proposal).person("Yes, always squash them.")
    stored = session.declare(
        memory,
        item("Merges are squashed.", proposal, "user_confirmed", confirmation_quote="always squash them"),
        item("The build is slow.", proposal, "agent_inference"),
        item("Nobody reads the wiki.", proposal, "assistant_proposal"),
    )
    memory.approve(stored.entries[1].id, reason="measured", evidence="the build log")
    memory.reject(stored.entries[2].id, reason="untrue")
    session.person("For this task, leave the lock file alone.").declare(
        memory,
        item("Leave the lock file alone.", scope="current_task"),
        item("Releases are cut daily.", "never said", change={"kind": "correction", "target": thursdays}),
    )
    session.person("Go on.").stop('Done.\n\n<!-- jth-memory {"items": [broken -->')


def bring_things_in(world: World, memory: Memory, provider: Provider) -> None:
    """Notes, an extraction that is done, and one that waits."""
    (world.project / "AGENTS.md").write_text("# Style\n\n- Name tests after behaviour.\n")
    memory.import_notes(apply=True)
    answer = json.dumps({"items": [item("The queue is drained nightly.")]})
    reply = {"choices": [{"message": {"content": answer}, "finish_reason": "stop"}], "usage": {"total_tokens": 42}}
    provider.quirk = lambda body, _: (200, reply) if "messages" in body else None
    for name, wait in (("done", True), ("waiting", False)):
        message = {"message_id": "1", "role": "user", "text": "The queue is drained nightly."}
        source = {"provider": "other", "session_id": name}
        scope = {"project_ids": ["api"], "business_ids": []}
        memory.send(
            {"schema_version": 1, "submission_id": name, "source": source, "scope": scope, "messages": [message]},
            wait=wait,
        )


def share(world: World, provider: Provider) -> None:
    """A viewer, and a member who stores shared and private memory. tests/test_upgrade.py makes their roles."""
    world.jth("db", "viewer")
    added = world.jth("db", "member", "add", "teammate", "--project", "api", JTH_DATABASE_URL=world.database_url)
    with open(added["settings_file"], "a") as file:
        file.write(f"EMBEDDING_BASE_URL={provider.url}\nEMBEDDING_MODEL=test-model\n")
    theirs = connect(added["settings_file"], background=False)
    theirs.remember("Staging is reset at noon.", project="api")
    theirs.remember("Diffs are shown before edits.", user=True)


def leave_work_undone(memory: Memory, provider: Provider) -> None:
    provider.fail(401)
    memory.remember("The physician visits on Mondays.")
    memory.work()
    provider.recover()
    memory.remember("The gate opens at dawn.")


def answers(world: World, memory: Memory, earlier: datetime) -> dict[str, object]:
    ids = [row.id for row in world.sql("SELECT id::text FROM jt_memo.entries ORDER BY number")]
    return {
        "home": str(world.home),
        "earlier": earlier,
        "list_earlier": memory.list(as_of=earlier, history=True, candidates=True, archived=True),
        "reads": [memory.read(entry_id) for entry_id in ids],
        "declared_conflicts": memory.conflicts().declared,
        "usage": memory.usage(),
    }


def spool_a_declaration(world: World, target: Path) -> None:
    """With its database out of reach, so that it stays in the spool."""
    world.configure(JTH_DATABASE_URL=f"host={world.home} dbname=unreachable")
    said = "Backups are verified weekly."
    Conversation(world).person(said).stop(f"Noted.\n\n{block(item(said))}")
    world.stop()
    world.configure(JTH_DATABASE_URL="")
    shutil.copytree(world.data_dir / "spool", target / "spool")


def main() -> None:
    (target := TESTS / "data" / "releases" / schema.REVISIONS[-1]).mkdir(parents=True)
    with closing(World(Path(tempfile.mkdtemp(prefix="jth-")).resolve())) as world, Provider(width=64) as provider:
        os.environ.clear()
        os.environ.update(world.env)
        world.configure(EMBEDDING_BASE_URL=provider.url, EMBEDDING_MODEL="test-model")
        world.configure(JTH_EXTRACT_BASE_URL=provider.url, JTH_EXTRACT_MODEL="small")
        (world.project / "Makefile").touch()
        world.jth("init", "--yes", "--business", "billing")
        memory = world.memory()
        state_things(memory)
        memory.work()
        earlier = datetime.now(UTC)
        hold_a_session(world, memory)
        bring_things_in(world, memory, provider)
        share(world, provider)
        memory.work()
        world.run("report")  # which stores the hooks' counts
        world.stop()
        leave_work_undone(memory := world.memory(), provider)

        recorded = msgspec.json.encode(answers(world, memory, earlier))
        (target / "answers.json.gz").write_bytes(gzip.compress(recorded))
        backup = Path(world.jth("db", "backup")["path"])
        (target / "backup.dump.gz").write_bytes(gzip.compress(backup.read_bytes()))
        world.jth("memo", "export", "--output", target / "export.jsonl.gz")
        tables = world.sql("SELECT schemaname || '.' || tablename FROM pg_tables WHERE starts_with(schemaname, 'jt_')")
        empty = [name for (name,) in tables if not world.value(f"SELECT count(*) FROM {name}")]
        spool_a_declaration(world, target)
    print(f"Recorded {target}. Tables left empty: {', '.join(empty) or 'none'}.")


if __name__ == "__main__":
    main()
