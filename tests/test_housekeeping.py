"""Nothing that jth keeps beside its memories grows without bound."""

import os
import socket
import subprocess
import sys
import time

import pytest

from jth import files, logs
from jth.hosts import journal
from jth.memo import sessions
from jth.resident import client, control
from rig.conversation import Conversation
from rig.world import eventually

DAY = 86_400


def test_processes_that_share_the_log_rotate_it_and_keep_it_private(bare):
    script = """
import logging, sys
from jth import logs, profile
logs.MAX_BYTES = 50_000
logs.start(profile.locate("/")[0])
for number in range(70):
    logging.getLogger("jth").info("%s %s %s", sys.argv[1], number, "." * 1000)
input()
logging.getLogger("jth").info("last of %s", sys.argv[1])
"""
    log, writers = bare.data_dir / "logs" / "jth.log", []
    for name in "abc":
        writers.append(subprocess.Popen([sys.executable, "-c", script, name], stdin=subprocess.PIPE, umask=0o022))
        eventually(lambda name=name: f"{name} 69 ".encode() in (files.read(str(log)) or b""))
    for writer in writers:
        writer.communicate(b"\n")

    assert all(f"last of {name}" in log.read_text() for name in "abc")
    kept = {path.name: path.stat() for path in log.parent.iterdir()}
    assert kept.keys() == {"jth.log", "jth.log.1", "jth.log.2"}
    assert all(status.st_size <= 50_000 and not status.st_mode & 0o077 for status in kept.values())


def test_a_full_journal_takes_no_more_and_failed_batches_do_not_pile_up(bare):
    def refuse(*_):
        raise ConnectionError

    folder = bare.root / "journal"
    for _ in range(3):
        for _ in range(6):
            journal.append(str(folder), "x" * (1 << 20))
        with pytest.raises(ConnectionError):
            journal.drain(str(folder), refuse)
    assert [path.stat().st_size >> 20 for path in folder.iterdir()] == [journal.MAX_BYTES >> 20] * 2


def test_the_resident_process_clears_away_what_was_left_behind(world):
    def left(name, age):
        files.touch(path := str(world.data_dir / name))
        os.utime(path, (time.time() - age,) * 2)
        return world.data_dir / name

    stale = [
        left("spool/1-a.transcript", 0),
        left("spool/1-a.json.b.tmp", 0),
        left("run/calls/denied", DAY),
        left("run/unbriefed/ended", 40 * DAY),
        dead_socket := world.data_dir / "run" / f"other-settings{client.SOCKET_SUFFIX}",
    ]
    wanted = [
        left("spool/2-a.json", DAY),
        left("spool/2-a.transcript", DAY),
        left(f"spool/{time.time_ns()}-a.transcript", DAY),
        left("run/calls/under-way", 0),
        left("run/unbriefed/idle", DAY),
    ]
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind(str(dead_socket))
    with left("logs/postgres.log", 0).open("ab", buffering=0) as server_log:
        server_log.write(b"." * 2 * logs.MAX_BYTES + b"before")
        world.jth("memo", "list")
        older = world.data_dir / "logs" / "postgres.log.1"
        eventually(older.exists)
        server_log.write(b"after")

    assert [path for path in stale + wanted if path.exists()] == wanted
    assert (older.stat().st_size, older.read_bytes()[-6:]) == (logs.MAX_BYTES, b"before")
    assert older.with_suffix("").read_bytes() == b"after"
    assert control.running(world.profile) == 1


def test_a_long_silent_session_loses_its_receipts_and_is_briefed_again(world, memory):
    memory.remember("Only squash merges.", kind="rule")
    silent, active = Conversation(world), Conversation(world)
    for session in (silent, active):
        eventually(lambda session=session: "squash" in session.start())
    long_ago = f"now() - interval '{sessions.RECEIPT_DAYS + 1} days'"
    world.sql(f"UPDATE jt_memo.deliveries SET delivered_at = {long_ago}")
    world.sql(f"UPDATE jt_memo.sessions SET last_seen_at = {long_ago} WHERE id = %s", silent.id)

    with memory._store.database.connection() as connection:
        sessions.expire_receipts(connection)
    assert world.sql("SELECT session_id FROM jt_memo.deliveries") == [(active.id,)]
    assert ["squash" in session.start("resume") for session in (silent, active)] == [True, False]
