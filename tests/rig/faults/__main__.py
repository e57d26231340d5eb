"""One run, from inside the sandbox. It prints its figures as JSON."""

import json
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import psycopg

from jth.errors import DatabaseError
from jth.hosts import spool
from jth.resident import client
from rig.faults import audit, sandbox
from rig.faults.breaking import MODELS, Breaker
from rig.faults.sessions import Agent, Record, look_up
from rig.provider import Provider
from rig.world import World, eventually

SESSIONS = 8
_UNFINISHED = "SELECT count(*) FROM jt_memo.jobs WHERE status IN ('queued', 'running')"


def main(root, declarations, kills, seed):
    sandbox.enter(root)
    world, record, started = World(root), Record(), time.monotonic()
    world.data_dir.mkdir(0o755)  # or root's cluster would move out to the machine's own disk
    with Provider(MODELS[0][1]) as provider:
        world.configure(EMBEDDING_BASE_URL=provider.url, EMBEDDING_MODEL="test-model")
        world.jth("init", "--yes", "--host", "codex")
        world.stop()
        world.configure(EMBEDDING_TIMEOUT_MS=2000)
        _work_and_break(world, Breaker(world, provider, record, seed), record, declarations, kills, seed)
        _settle(world, record)
        record.problems += audit.unfound(record.statements, partial(look_up, world))
        problems = record.problems + audit.everything(world, record.statements, provider, MODELS)
        record.counts["stored"] = world.value("SELECT count(*) FROM jt_memo.entries")
        world.jth("db", "stop")
    with suppress(AssertionError):
        eventually(lambda: not sandbox.processes())
    problems += (f"left over: {command}" for command in sandbox.processes().values())
    counts = dict(sorted(record.counts.items()))
    print(json.dumps({"seconds": round(time.monotonic() - started), "counts": counts, "problems": problems}))


def _work_and_break(world, breaker, record, declarations, kills, seed):
    def await_progress(share):
        while record.counts["spooled"] < share * declarations:
            time.sleep(0.05)

    def is_done():
        return record.counts["spooled"] >= declarations and not any(each.is_alive() for each in breakers)

    plan = [
        (breaker.kills(), kills),
        (breaker.cuts(), kills // 2),
        (breaker.embedder(), kills // 2),
        (breaker.disk(), kills // 10 + 1),
    ]
    breakers = [_started(breaker.strike, faults, times, await_progress) for faults, times in plan]
    # Half of the transcripts lie on another disk: it never fills, and the spool cannot link to them.
    (elsewhere := world.root / "elsewhere").mkdir()
    sandbox.mount_disk(elsewhere)
    agents = [Agent(world, record, n, elsewhere if n % 2 else None, seed) for n in range(SESSIONS)]
    for thread in [_started(agent.work, is_done) for agent in agents]:
        thread.join()


def _settle(world, record):
    """One wake-up, as from any hook, is all that it takes, but for the failed jobs that wait for `retry`."""

    def is_quiet():
        with suppress(psycopg.OperationalError, DatabaseError):  # it may still be recovering from the last kill
            return not spool.waiting(world.profile) and not world.value(_UNFINISHED)

    def await_quiet():
        try:
            eventually(is_quiet, 600)
        except AssertionError:
            record.problems.append("the spool or the queue never emptied by itself")

    client.wake(world.profile)
    await_quiet()
    record.problems += audit.failed_jobs(world)
    record.counts["jobs that needed retry"] = len(world.jth("memo", "retry", "--all")["retried"])
    await_quiet()


def _started(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _abort(failure):
    """The other threads would wait for a dead one for ever."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


threading.excepthook = _abort
main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
