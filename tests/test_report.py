"""`jth report`, against histories whose numbers are known."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pexpect
import psycopg

from jth.hosts import journal, tally
from jth.resident import control
from rig.conversation import Conversation, block, item
from rig.world import JTH

RULE = "Only squash merges."
PNPM = "Dependencies are installed with pnpm."
RELEASES = "Releases are cut on Tuesdays."
DAY = 86_400


def remember(memory, text, **options):
    return memory.remember(text, **options).entries[0].id


def outcomes(hooks):
    return {name: count for name, count in hooks.items() if count and name != "latency_ms"}


def backdate(world, days, *counts):
    journal.append(tally.folder(world.profile), [time.time() - days * DAY, "api", counts])


def test_a_scripted_history_gives_its_known_numbers(world, memory):
    rule, pnpm, releases = remember(memory, RULE, kind="rule"), remember(memory, PNPM), remember(memory, RELEASES)
    remember(memory, "The manual is in MANUAL.txt.", check={"type": "file_exists", "path": "MANUAL.txt"})
    first, second, third = sessions = [Conversation(world) for _ in range(3)]
    told = [session.start() for session in sessions]
    told += [session.prompt("How are dependencies installed, zebra?") for session in (first, second)]
    told.append(third.prompt("ok"))
    first.stop(block(used=[pnpm[:8]]))
    world.jth("memo", "recall", "releases", CODEX_THREAD_ID=second.id)
    world.jth("memo", "read", releases, CODEX_THREAD_ID=second.id)
    world.jth("memo", "read", releases)  # the person's own look is not counted
    second.person("Releases moved to Thursdays.")
    change = {"kind": "correction", "target": releases[:8]}
    second.stop(
        block(
            item("Releases moved to Thursdays.", change=change),
            item("Nobody said this one."),
            used=[pnpm[:8], releases[:8]],
        )
    )
    third.stop("Nothing to keep.")
    memory.work()
    memory.verify()

    report = world.jth("report")
    assert report["memories"] == {
        "declared": 2,
        "held": 1,
        "injected": 5,
        "found": 1,
        "read": 1,
        "used": 3,
        "corrected": 1,
        "stale": 1,
    }
    assert report["uptake"] == {"injected": 2, "used": 1, "share": 0.5}
    assert {event: outcomes(hooks) for event, hooks in report["hooks_by_event"].items()} == {
        "SessionStart": {"fired": 3, "spoke": 3, "gave_memories": 3},
        "UserPromptSubmit": {"fired": 3, "spoke": 2, "silent": 1, "gave_memories": 2},
        "Stop": {"fired": 3, "silent": 3},
    }
    assert outcomes(report["hooks"]) == {"fired": 9, "spoke": 5, "silent": 4, "gave_memories": 5}
    assert report["cost"]["characters_injected"] == sum(map(len, told))
    assert [(e["id"], e["injected"], e["used"]) for e in report["most_used"]] == [(pnpm, 2, 2), (releases, 0, 1)]
    assert [(e["id"], e["injected"]) for e in report["never_used"]] == [(rule, 3)]
    assert world.jth("report")["memories"] == report["memories"], "asking changes nothing"

    for elsewhere in (["--project", "web"], ["--since", "2999-01-01"]):
        other = world.jth("report", *elsewhere)
    assert (other["memories"]["declared"], other["memories"]["used"], other["most_used"]) == (0, 0, [])
    assert other["memories"]["injected"] == other["hooks"]["fired"] == "unavailable"
    assert world.jth("report", cwd=world.home)["memories"] == report["memories"]
    assert "only its own project" in world.refusal("report", "--project", "web", CODEX_THREAD_ID=first.id)

    screen = pexpect.run(f"{JTH} report", env=world.env, cwd=world.project, encoding="utf-8")
    assert all(text in screen for text in ("50% (1 of 2)", "Often injected, never used", RULE, "unavailable"))

    memory.erase(rule)
    world.jth("project", "rename", "api", "billing")
    renamed = world.jth("report")
    assert (renamed["projects"], renamed["memories"], renamed["never_used"]) == (["billing"], report["memories"], [])


def test_what_was_not_recorded_is_unavailable(world):
    report = world.jth("report")
    missing = [report["uptake"]["share"], report["cost"]["embedding_tokens"], report["counted_from"]]
    missing += [report["hooks"]["fired"], report["memories"]["injected"], report["cost"]["characters_injected"]]
    assert {*missing, *report["hooks"]["latency_ms"].values()} == {"unavailable"}


def test_prompts_are_not_stored_and_a_bare_stop_starts_nothing(world, postgres):
    session = Conversation(world)
    session.stop("A zebra.")
    assert control.running(world.profile) == 0
    session.prompt("What about the zebra crossing?")
    assert not any(b"zebra" in path.read_bytes() for path in world.data_dir.rglob("*") if path.is_file())
    assert world.jth("report")["hooks"]["fired"] == 2
    assert "zebra" not in world.dump(postgres.binaries)


def test_hooks_that_fail_or_run_out_of_time_are_counted_and_inject_nothing(world, postgres, memory):
    remember(memory, PNPM)
    session, name = Conversation(world), psycopg.conninfo.conninfo_to_dict(world.database_url)["dbname"]
    world.jth("memo", "list")
    with psycopg.connect(world.database_url) as locker:
        locker.execute("LOCK jt_memo.entries")
        assert session.prompt("How are dependencies installed?") == ""
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    session.prompt("How are dependencies installed?")
    assert "database" in world.refusal("report")
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    good = world.settings_file.read_text()
    world.settings_file.write_text(good + "this is no setting\n")
    session.prompt("How are dependencies installed?")
    world.settings_file.write_text(good)

    report = world.jth("report")
    assert outcomes(report["hooks"]) == {"fired": 3, "timed_out": 1, "database_unreachable": 1, "failed": 1}
    assert report["memories"]["injected"] == report["cost"]["characters_injected"] == 0


def test_latency_comes_from_what_the_hooks_recorded(world, memory):
    for seconds in [0.004] * 18 + [0.15] * 2:
        tally.add(world.profile, "api", tally.hook("Stop", "silent", seconds, gave_memories=False))
    latency = memory.report().hooks.latency_ms
    assert (latency.mean, latency.p50_at_most, latency.p95_at_most) == (18.6, 5, 200)


def test_embedding_tokens_are_the_providers_own(world, provider):
    memory = world.memory()
    remember(memory, PNPM)
    memory.work()
    unmetered = len(provider.requests)
    assert (memory.report().cost.embedding_tokens, memory.report().cost.embedding_requests) == (
        "unavailable",
        unmetered,
    )

    for usage in ({"total_tokens": 7}, {"prompt_tokens": 5}, "odd"):
        provider.quirk = lambda body, _, usage=usage: (200, {"data": provider.rows(body), "usage": usage})
        assert memory.search("pnpm").mode == "hybrid"
    report = memory.report()
    assert (report.cost.embedding_tokens, report.cost.embedding_requests_unmetered) == (12, unmetered + 1)
    assert "more were spent" in report.warnings[0]


def test_old_counters_are_merged_and_then_dropped(world, memory):
    world.sql(
        "INSERT INTO jt_memo.counters SELECT date_trunc('day', now(), 'UTC') - days * interval '24 hours'"
        " + minutes * interval '1 minute', 'api', 'characters', '', 1"
        " FROM unnest('{10, 100, 500}'::int[]) days, generate_series(0, 119) minutes"
    )
    backdate(world, 50, ("characters", "", 1000))
    assert memory.report().cost.characters_injected == 1240
    assert sorted(row.value for row in world.sql("SELECT value FROM jt_memo.counters")) == [60, 60, 120, 1000]
    since = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 70 * DAY))
    assert memory.report(since=since).cost.characters_injected == 1120
    assert "kept for 400 days" in memory.report(since="2001-01-01").warnings[0]


def test_no_count_is_lost_or_doubled_by_races_crashes_or_torn_lines(world, memory):
    folder = Path(tally.folder(world.profile))
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(lambda: [backdate(world, 0, ("characters", "", 1)) for _ in range(500)]) for _ in "ab"]
        while not all(writer.done() for writer in writers):
            memory.report()
    assert memory.report().cost.characters_injected == 1000

    (folder / "open").write_text('\n[1,"api",[["charac')
    backdate(world, 0, ("characters", "", 1))
    (folder / "open").rename(world.root / "batch")
    for _ in range(2):  # as if killed between the commit and removing the batch
        shutil.copy(world.root / "batch", folder / "same.batch")
        assert memory.report().cost.characters_injected == 1001


def test_a_full_or_blocked_journal_costs_no_turn(world):
    folder = Path(tally.folder(world.profile))
    folder.mkdir(parents=True)
    (folder / "open").write_text(json.dumps(" " * journal.MAX_BYTES))
    assert Conversation(world).start()
    assert (folder / "open").stat().st_size == journal.MAX_BYTES + 2
    assert "some counts are missing" in world.jth("report")["warnings"][0]
    folder.rmdir()
    folder.write_text("in the way")
    assert Conversation(world).start()
