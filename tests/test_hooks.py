"""The hooks as whole processes: what they capture, and that nothing makes them break a turn."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest

from jth.hosts import spool
from jth.resident import client, control
from rig.conversation import Conversation, block, item
from rig.world import contents, eventually

RULE = "Dependencies are installed with pnpm."


@pytest.fixture
def session(world):
    return Conversation(world).person(RULE)


def stored(world):
    world.jth("memo", "work")
    return [(entry["content"], entry["claim_status"]) for entry in world.jth("memo", "list", "--candidates")["results"]]


def set_reachable(world, postgres, reachable):
    name = psycopg.conninfo.conninfo_to_dict(world.database_url)["dbname"]
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {reachable}")
    postgres.execute(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}' AND NOT {reachable}"
    )


def resident(world):
    [process] = [
        process
        for process in psutil.process_iter(["cmdline"])
        if (process.info["cmdline"] or [])[-2:] == ["jth.resident", str(world.settings_file)]
    ]
    return process


def test_stop_alone_gets_a_declaration_stored(world, session):
    assert session.stop(f"Noted.\n\n{block(item(RULE))}") == ""
    eventually(lambda: world.sql("SELECT * FROM jt_memo.entry_states WHERE claim_status = 'asserted'"))
    eventually(lambda: not list((world.data_dir / "spool").iterdir()))


def test_a_reply_without_a_block_causes_no_work(world, provider, session):
    session.stop(f"The format is:\n```\n{block(item(RULE))}\n```")
    assert control.running(world.profile) == 0
    session.start()
    session.prompt("How are dependencies installed?")
    session.stop(block(used=["0123abcd"]))
    assert stored(world) == []
    assert provider.requests == []


def test_awkward_blocks_are_stored(world, session):
    session.stop(block(item("An arrow --> is fine.", RULE)))
    session.stop(f"Noted.\r\n\r\n{block(item(RULE))}\r\n")
    assert stored(world) == [(RULE, "asserted"), ("An arrow --> is fine.", "asserted")]


def test_replaying_a_stop_changes_nothing(world, session):
    for _ in range(3):
        session.stop(block(item(RULE)))
    assert stored(world) == [(RULE, "asserted")]
    assert world.value("SELECT count(*) FROM jt_memo.submissions") == 1


def test_with_the_database_out_of_reach_nothing_breaks_or_is_lost(world, postgres, session):
    set_reachable(world, postgres, False)
    assert "jth-memory" in session.start()
    assert [session.prompt(f"Question {n} about dependencies?") for n in range(10)] == [""] * 10
    session.stop(block(item(RULE)))
    assert "Waiting in the spool: 1 declaration" in world.refusal("memo", "status")

    set_reachable(world, postgres, True)
    eventually(lambda: world.sql("SELECT * FROM jt_memo.entry_states WHERE claim_status = 'asserted'"))


def test_with_the_tables_locked_hooks_give_up_and_nothing_is_lost(world, session):
    world.jth("memo", "remember", "Only squash merges.", "--kind", "rule")
    late = Conversation(world)
    with psycopg.connect(world.database_url) as locker:
        locker.execute("LOCK jt_memo.entries, jt_memo.submissions")
        assert "jth-memory" in late.start()
        assert session.prompt("How are dependencies installed?") == ""
        session.stop(block(item(RULE)))
    assert stored(world) == [(RULE, "asserted"), ("Only squash merges.", "asserted")]
    assert "Only squash merges." in late.prompt("ok"), "the briefing that timed out is made up for"
    assert late.prompt("ok") == ""


def test_a_frozen_or_killed_resident_process_loses_nothing(world, session):
    session.start()
    process = resident(world)
    process.send_signal(signal.SIGSTOP)
    try:
        assert session.prompt("How are dependencies installed?") == ""
        session.stop(block(item(RULE)))
    finally:
        process.kill()
    eventually(lambda: not control.running(world.profile))
    assert stored(world) == [(RULE, "asserted")]


def test_a_hanging_embedder_delays_no_cue(world, provider, session):
    provider.hang()
    session.stop(block(item(RULE)))
    eventually(lambda: provider.requests)
    assert RULE in Conversation(world).prompt("How are dependencies installed?")
    assert not any("How are" in text for text in provider.texts)


def test_unknown_and_broken_records_do_not_stop_a_capture(world, session):
    world.jth("install", "--host", "codex")
    assert world.jth("memo", "codex", "status")["last_capture_at"] is None
    session.add("Hologram", content=7).add("UserMessage", content=None).write(
        {"type": "item_completed", "payload": [1]}
    )
    with session.path.open("ab") as file:
        file.write(b'\n\xff"item_completed"\n["item_completed"]\n' + b"x" * (33 << 20) + b"\n")
    session.person("Releases are cut on Tuesdays.").write({"type": "from_the_future"})
    session.stop(block(item(RULE), item("Releases are cut on Tuesdays.")))

    assert [status for _, status in stored(world)] == ["asserted", "asserted"]
    assert "The last capture was 20" in json.dumps(world.jth("doctor"))
    assert "over 32 MiB" in world.log()


@pytest.mark.parametrize("fate", ["archived", "deleted", "null"])
@pytest.mark.parametrize("is_linked", [True, False])
def test_evidence_outlives_what_happens_to_the_transcript(world, postgres, fate, is_linked):
    elsewhere = Path(tempfile.mkdtemp(dir="/dev/shm" if os.path.isdir("/dev/shm") else None))
    codex_home = world.home / ".codex" if is_linked else elsewhere
    try:
        session = Conversation(world, codex_home / "sessions/2027/01/02").person(RULE)
        set_reachable(world, postgres, False)
        session.stop(block(item(RULE)), **({"transcript_path": None} if fate == "null" else {}))
        was_linked = any((world.data_dir / "spool").glob("*.transcript"))
        if fate == "archived":
            (codex_home / "archived_sessions").mkdir()
            session.path.rename(codex_home / "archived_sessions" / session.path.name)
        else:
            session.path.unlink()
        set_reachable(world, postgres, True)
        assert stored(world) == [(RULE, "asserted" if was_linked or fate == "archived" else "candidate")]
        assert was_linked or not is_linked or fate == "null"
    finally:
        shutil.rmtree(elsewhere)


def test_evidence_comes_only_from_up_to_the_turn(world, postgres):
    session = Conversation(world).person("Hello there.")
    set_reachable(world, postgres, False)
    session.stop(block(item(RULE)))
    session.person(RULE)
    set_reachable(world, postgres, True)
    assert stored(world) == [(RULE, "candidate")]


def test_a_declaration_goes_only_where_its_hook_meant_it_to(world, postgres, session):
    other_url = postgres.create()
    set_reachable(world, postgres, False)
    session.stop(block(item(RULE)))
    assert world.jth("memo", "work", JTH_DATABASE_URL=other_url)["spooled"] == 1
    set_reachable(world, postgres, True)
    assert stored(world) == [(RULE, "asserted")]
    postgres.drop(other_url)


def test_a_damaged_spool_file_is_kept_and_holds_up_nothing(world, session):
    (world.data_dir / "spool").mkdir()
    (world.data_dir / "spool" / "1-damaged.json").write_text("{")
    session.stop(block(item(RULE)))
    assert stored(world) == [(RULE, "asserted")]
    assert "1-damaged.json" in world.jth("memo", "status")["warnings"][0]


@pytest.mark.parametrize("host", ["codex", "claude", "unknown"])
@pytest.mark.parametrize(
    "stdin",
    ["", "{", "[]", '{"hook_event_name":"Stop","last_assistant_message":7,"cwd":3}', '{"hook_event_name":"New"}'],
)
def test_a_bad_event_gets_silence(world, host, stdin):
    done = world.run("hook", host, stdin=stdin)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_bad_settings_get_silence_and_the_declaration_waits(world, session):
    good = world.settings_file.read_text()
    world.settings_file.write_text(good + "this is no setting\n")
    assert session.prompt("How are dependencies installed?") == ""
    session.stop(block(item(RULE)))
    assert "line 4: expected NAME=value" in world.log()
    world.settings_file.write_text(good)
    assert stored(world) == [(RULE, "asserted")]


def test_an_event_over_the_limit_becomes_a_diagnostic(world, session):
    session.world.hook(session.event("Stop", last_assistant_message="x" * (33 << 20)))
    assert "larger than 32 MiB" in world.jth("memo", "work")["jobs"][0]["diagnostic"]


def fill_the_spool(world):
    (world.data_dir / "spool").mkdir()
    for number in range(spool.MAX_WAITING):
        (world.data_dir / "spool" / f"{number}-0.json").touch()


def stall_the_settings(world):
    world.settings_file.unlink()
    os.mkfifo(world.settings_file)


@pytest.mark.parametrize(
    ("obstruct", "reason"),
    [
        (lambda world: (world.data_dir / "spool").write_text("in the way"), "Cannot write in"),
        (fill_the_spool, "10,000 declarations are waiting"),
        (lambda world: world.settings_file.write_text("JTH_DATA_DIR"), "expected NAME=value"),
        (stall_the_settings, "ran out of time"),
    ],
)
def test_a_declaration_that_cannot_be_spooled_is_told_to_the_person(world, session, obstruct, reason):
    settings = world.settings_file.read_text()
    obstruct(world)
    session.assistant(reply := block(item(RULE)))
    done = world.run("hook", "codex", stdin=json.dumps(session.event("Stop", last_assistant_message=reply)))
    world.settings_file.unlink()
    world.settings_file.write_text(settings)
    assert (done.returncode, done.stderr) == (0, "")
    [(key, message)] = json.loads(done.stdout).items()
    assert (key, reason in message, "jth memo backfill --apply" in message) == ("systemMessage", True, True)
    assert world.memory().backfill(apply=True).stored == 1


def test_a_declaration_that_the_database_can_never_take_holds_up_nothing(world, session):
    session.stop(block(item(RULE)), session_id=os.urandom(8_000).hex())
    session.stop(block(item(RULE)))
    assert stored(world) == [(RULE, "asserted")]


def test_hooks_can_be_switched_off(world, session):
    start = session.event("SessionStart", source="startup")
    assert world.hook(start, JTH_DISABLE="1") == ""
    assert world.hook(start | {"cwd": str(world.home)}) == ""
    world.jth("pause")
    assert session.start() == session.stop(block(item(RULE))) == ""
    world.jth("unpause")
    assert session.start()
    assert stored(world) == []


def test_the_hook_imports_only_a_little_of_the_standard_library(world, session):
    session.start()
    for event in (
        session.event("UserPromptSubmit", prompt="dependencies?"),
        session.event("Stop", last_assistant_message=block()),
    ):
        command = [sys.executable, "-X", "importtime", "-c", "from jth.__main__ import main; main()", "hook", "codex"]
        done = subprocess.run(command, input=json.dumps(event), env=world.env, capture_output=True, text=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.partition("| site\n")[2].splitlines()}
        assert "jth.resident.client" in imported
        assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"jth"}
        assert not imported & {"typing", "pathlib", "subprocess", "dataclasses", "logging"}


def test_a_changed_setting_takes_effect_at_once_and_the_old_process_leaves(world, provider):
    world.jth("memo", "remember", RULE)
    world.jth("memo", "work")
    old_socket = Path(client.socket_path(world.profile))
    assert world.jth("memo", "search", "pnpm")["mode"] == "hybrid"
    assert old_socket.parent.stat().st_mode & 0o777 == 0o700

    world.configure(EMBEDDING_MODEL="none")
    found = world.jth("memo", "search", "pnpm")
    assert (found["mode"], contents(found)) == ("keyword", [RULE])
    eventually(lambda: not old_socket.exists())
