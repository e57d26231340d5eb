"""Corrections, supplements, conflicts, review, and the moments at which they took effect."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from jth import DatabaseError, InputError, NotFoundError, Statement
from jth.memo import intake
from rig.conversation import Conversation, item
from rig.world import contents, eventually

NPM, PNPM, YARN = (f"The project installs with {tool}." for tool in ("npm", "pnpm", "yarn"))
DAY = timedelta(days=1)


def now():
    return datetime.now(UTC)


def remember(memory, text, **options):
    return memory.remember(text, **options).entries[0].id


def live(memory, **options):
    return {entry.content: entry.state for entry in memory.recall("installs", limit=50, **options)}


def corrects(*targets):
    return {"kind": "correction", "target": list(targets)}


@pytest.fixture
def npm(memory):
    return remember(memory, NPM)


@pytest.fixture
def session(world, memory, npm):
    """A session that has been given the entry `npm`."""
    conversation = Conversation(world)
    memory.read(npm, source_session=conversation.id)
    return conversation


def test_a_declared_correction_supersedes_and_the_past_stays(memory, npm, session):
    before = now()
    pnpm = session.state(memory, PNPM, change=corrects(npm[:8])).id

    assert live(memory) == {PNPM: "active"}
    assert live(memory, history=True) == {PNPM: "active", NPM: "superseded"}
    assert live(memory, as_of=before) == {NPM: "active"}
    assert [(r.kind, r.entry_id, r.target_id, r.content) for r in memory.read(npm).relations] == [
        ("correction", pnpm, npm, PNPM)
    ]
    past = memory.read(npm, as_of=before)
    assert (past.state, past.version, past.relations, memory.read(npm).version) == ("active", 1, [], 2)
    with pytest.raises(NotFoundError, match="not yet recorded"):
        memory.read(pnpm, as_of=before)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("no receipt", "no receipt"),
        ("a receipt from an as-of read", "no receipt"),
        ("an unknown target", "no receipt"),
        ("a changed target", "has changed since"),
        ("another scope", "another scope"),
        ("a bad quote", "not found"),
        ("an inference", "cannot rest on agent_inference"),
        ("no time", "has no time"),
        ("an older source", "is older than"),
        ("expired", "has expired"),
        ("scheduled", "not yet in force"),
    ],
)
def test_a_correction_is_held(world, memory, npm, session, case, reason):
    if "receipt" in case:
        session = Conversation(world)
    if case == "a receipt from an as-of read":
        memory.read(npm, as_of=now(), source_session=session.id)
    if case == "a changed target":
        memory.remember("It pins exact versions.", supplements=npm)
    at = {"no time": "never", "an older source": (now() - DAY).isoformat()}.get(case)
    fields = {
        "an unknown target": {"change": corrects("0123abcd")},
        "another scope": {"scope": "user"},
        "a bad quote": {"quote": "nobody said this"},
        "an inference": {"basis": "agent_inference"},
        "expired": {"valid_until": (now() - DAY).isoformat()},
        "scheduled": {"valid_from": (now() + DAY).isoformat()},
    }.get(case, {})
    [held] = session.person(PNPM, at).declare(memory, item(PNPM, **{"change": corrects(npm)} | fields)).entries

    assert (held.claim_status, reason in held.reason) == ("candidate", True), held.reason
    assert live(memory) == {NPM: "active"}
    assert [entry.id for entry in memory.review_list()] == [held.id]
    assert memory.doctor().ok


def test_pinning_and_use_leave_a_receipt_good(memory, npm, session):
    memory.pin(npm)
    assert session.declare(memory, used=[npm[:8], npm]).used == [npm]
    assert [(use.id, use.uses) for use in memory.usage()] == [(npm, 1)]
    assert memory.read(npm).claim_status == "asserted"
    assert session.state(memory, PNPM, change=corrects(npm)).reason is None


def test_items_of_one_declaration_can_share_a_target_but_only_one_corrects_it(memory, npm, session):
    session.person(f"It pins versions. {PNPM} {YARN}")
    supplement = item("It pins versions.", change={"kind": "supplement", "target": npm})
    stored = session.declare(
        memory, supplement, item(PNPM, change=corrects(npm)), item(YARN, change=corrects(npm))
    ).entries
    assert [each.claim_status for each in stored] == ["asserted", "asserted", "candidate"]


def test_a_tools_result_can_only_dispute_what_the_person_said(memory, npm, session):
    session.tool("cat notes", YARN).declare(memory, item(YARN, basis="tool_observation", change=corrects(npm)))
    assert live(memory) == {NPM: "conflicted", YARN: "conflicted"}


def test_a_conflict_follows_a_correction_and_ends_with_one_side(memory, npm):
    yarn = remember(memory, YARN, conflicts_with=npm)
    assert [pair.ids for pair in memory.conflicts().declared] == [[npm, yarn]]
    assert memory.recall("yarn")[0].conflicts_with == [npm]

    pnpm = remember(memory, PNPM, corrects=npm)
    assert live(memory) == {YARN: "conflicted", PNPM: "conflicted"}
    assert [set(pair.ids) for pair in memory.conflicts().declared] == [{yarn, pnpm}]
    memory.forget(yarn, reason="never true")
    assert (live(memory), memory.conflicts().declared) == ({PNPM: "active"}, [])


def test_one_statement_that_corrects_both_sides_ends_a_conflict(memory, npm):
    memory.remember(PNPM, corrects=[npm, remember(memory, YARN, conflicts_with=npm)])
    assert live(memory) == {PNPM: "active"}


def test_a_repeats_change_still_applies(memory, npm):
    pnpm = remember(memory, PNPM)
    for _ in range(2):
        [stored] = memory.remember(PNPM, corrects=npm).entries
        assert (stored.id, stored.created, stored.reason) == (pnpm, False, None)
    assert remember(memory, PNPM, corrects=pnpm) == pnpm
    assert live(memory) == {PNPM: "active"}


def test_a_correction_keeps_a_rule_a_rule_and_its_pin_and_leaves_no_twin(world, memory):
    rule = remember(memory, NPM, kind="rule")
    memory.pin(rule)
    Conversation(world).tool("cat notes", NPM).declare(memory, item(NPM, basis="tool_observation"))
    successor = memory.read(remember(memory, PNPM, corrects=rule))
    assert (successor.kind, successor.pinned, live(memory)) == ("rule", True, {PNPM: "active"})
    assert "jth memo revert" in memory.reject(successor.id, reason="wrong").warnings[0]
    assert memory.doctor().ok


def test_a_correction_takes_its_targets_scope(memory):
    old = remember(memory, NPM, user=True)
    assert memory.read(remember(memory, PNPM, corrects=old)).scope == "user"


@pytest.mark.parametrize("retire", ["archive", "reject", "forget"])
def test_a_repeat_revives_nothing_unless_the_person_says_it_afresh(world, memory, retire):
    session = Conversation(world)
    first = session.state(memory, NPM).id
    getattr(memory, retire)(first, reason="no")

    stale = session.person("Go on.").declare(memory, item(NPM)).entries[0]
    assert (stale.claim_status, "not said afresh" in stale.reason, live(memory)) == ("candidate", True, {})
    assert memory.remember_many([Statement(NPM)]).entries[0].claim_status == "candidate"
    afresh = session.state(memory, NPM)
    assert (afresh.claim_status, afresh.id != first, live(memory)) == ("asserted", True, {NPM: "active"})


def test_approving_a_held_correction_leaves_a_conflict_unless_the_change_is_applied(world, memory, npm):
    held = Conversation(world).state(memory, PNPM, change=corrects(npm)).id
    [approved] = memory.approve(held, reason="checked", evidence="package.json").results
    assert (approved.claim_status, live(memory)) == ("verified", {NPM: "conflicted", PNPM: "conflicted"})

    memory.approve(held, reason="sure", evidence="lock file", apply_change=True)
    assert live(memory) == {PNPM: "active"}
    action = memory.read(held).actions[0]
    assert (action.action, action.actor, action.origin, action.reason, action.evidence) == (
        "approve",
        world.value("SELECT current_user::text"),
        "person",
        "checked",
        "package.json",
    )
    assert memory.doctor().ok


def test_a_held_correction_of_another_scope_is_never_applied(memory, npm):
    held = remember(memory, PNPM, corrects=npm, user=True)
    with pytest.raises(InputError, match="another scope"):
        memory.approve(held, reason="r", evidence="e", apply_change=True)
    assert memory.read(held).claim_status == "candidate"
    assert "another scope" in memory.approve(held, reason="r", evidence="e").warnings[0]


def test_a_rejected_entry_is_only_read_by_id_or_listed_for_review(memory, npm):
    memory.reject(npm, reason="wrong")
    assert live(memory, history=True, candidates=True, archived=True) == {}
    assert memory.read(npm).claim_status == memory.review_list()[0].claim_status == "rejected"
    assert len(memory.review_list(rejected=False)) == 0


def test_only_revert_brings_a_superseded_statement_back(memory, npm):
    memory.archive(npm, reason="unsure")
    pnpm = remember(memory, PNPM, corrects=npm)
    assert memory.restore(npm, reason="r").warnings == memory.approve(npm, reason="r", evidence="e").warnings != []
    assert live(memory) == {PNPM: "active"}

    anew, undone = memory.revert(pnpm).results
    assert (anew.id != npm, undone.state, live(memory)) == (True, "superseded", {NPM: "active"})
    with pytest.raises(InputError, match="no side of a live correction"):
        memory.revert(remember(memory, "Never corrected."))


def test_archiving_a_session_touches_only_its_task_entries(world, memory):
    session = Conversation(world)
    session.state(memory, NPM)
    task = session.state(memory, "The flaky test is skipped.", scope="current_task").id
    assert [entry.id for entry in memory.archive(session=session.id, reason="done").results] == [task]
    assert [entry.id for entry in memory.archives(session=session.id)] == [task]
    assert live(memory) == {NPM: "active"}


def test_validity_decides_when_an_entry_is_in_force(memory):
    start = now() + DAY
    memory.remember(NPM, valid_until=start)
    memory.remember(PNPM, valid_from=start)
    assert live(memory) == live(memory, as_of=start - timedelta(microseconds=1)) == {NPM: "active"}
    assert live(memory, history=True) == {NPM: "active", PNPM: "scheduled"}
    assert live(memory, as_of=start, history=True) == {NPM: "expired", PNPM: "active"}
    assert live(memory, as_of=now() - DAY, history=True) == {}


def test_old_material_keeps_its_source_time_but_is_recorded_now(memory):
    memory.remember_many([Statement(NPM, occurred_at="2020-01-01T00:00:00Z")])
    assert memory.list()[0].source_occurred_at.year == 2020
    assert live(memory, as_of="2021-01-01") == {}


def test_browsing_finds_an_old_pending_entry_among_embedded_ones(world, provider):
    memory = world.memory()
    provider.fail(401, "bad key")
    memory.remember("It waits.")
    memory.work()
    provider.recover()
    memory.remember("It is embedded.")
    before = datetime.now(UTC)
    memory.work()
    assert contents(memory.browse(state="pending")) == ["It waits."]
    memory.retry()
    memory.work()
    assert contents(memory.browse(state="pending")) == []
    assert contents(memory.browse(state="pending", as_of=before)) == ["It is embedded.", "It waits."]


def test_pending_is_part_of_the_past_too(world, provider):
    memory = world.memory()
    memory.remember(NPM)
    before = now()
    memory.work()
    assert [hit.state for hit in (*memory.search("npm", as_of=before), *memory.search("npm"))] == ["pending", "active"]


def test_two_connections_that_race_to_correct_leave_one_successor(world, memory):
    for round_ in range(10):
        target, start = remember(memory, f"Round {round_} is undecided."), threading.Barrier(2)

        def correct(name, target=target, start=start, round_=round_):
            racer = world.memory()
            racer.list()
            start.wait()
            with racer:
                return racer.remember(f"Round {round_} goes to {name}.", corrects=target).entries[0]

        with ThreadPoolExecutor(2) as pool:
            winner, loser = sorted(pool.map(correct, ["left", "right"]), key=lambda stored: stored.claim_status)
        assert (winner.claim_status, loser.claim_status, "already superseded" in loser.reason) == (
            "asserted",
            "candidate",
            True,
        )
        assert [relation.entry_id for relation in memory.read(target).relations] == [winner.id]


@pytest.fixture
def halfway(monkeypatch):
    """Stops a write after all of its statements and before its commit, until `resume` is set."""

    class Halfway:
        reached, resume, submit = threading.Event(), threading.Event(), staticmethod(intake.submit)

    def submit(store, connection, *arguments):
        stored = Halfway.submit(store, connection, *arguments)
        Halfway.pid = connection.info.backend_pid
        Halfway.reached.set()
        Halfway.resume.wait()
        return stored

    yield Halfway, lambda: monkeypatch.setattr(intake, "submit", submit)
    Halfway.resume.set()


def test_a_late_commit_does_not_change_an_answer_about_the_past(world, memory, npm, halfway):
    writer, arm = halfway
    arm()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(world.memory().remember, PNPM, corrects=npm)
        writer.reached.wait()
        moment = now()
        assert live(memory) == {NPM: "active"}, "a present-day query waits for no writer"
        answer = pool.submit(live, memory, as_of=moment)
        try:
            eventually(
                lambda: (
                    answer.done()
                    or world.sql(
                        "SELECT 1 FROM pg_locks WHERE NOT granted AND %s = ANY(pg_blocking_pids(pid))", writer.pid
                    )
                )
            )
        finally:
            writer.resume.set()
    assert answer.result() == live(memory, as_of=moment)


def test_a_correction_that_is_killed_halfway_leaves_exactly_one_version(world, memory, npm, halfway):
    writer, arm = halfway
    arm()
    with ThreadPoolExecutor(1) as pool:
        correction = pool.submit(world.memory().remember, PNPM, corrects=npm)
        writer.reached.wait()
        world.sql("SELECT pg_terminate_backend(%s, 5000)", writer.pid)
        writer.resume.set()
        with pytest.raises(DatabaseError):
            correction.result()
    assert live(memory, history=True, candidates=True) == {NPM: "active"}
    memory.remember(PNPM, corrects=npm)
    assert live(memory) == {PNPM: "active"}


def test_an_ambiguous_prefix_is_refused(memory, monkeypatch):
    real = uuid.uuid4
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID("abcdef01" + real().hex[8:]))
    first, _ = remember(memory, NPM), remember(memory, PNPM)
    with pytest.raises(InputError, match="More than one entry"):
        memory.read("abcdef01")
    assert memory.read(first[:18].upper()).id == first


def test_at_100000_entries_reading_and_correcting_touch_only_indexed_rows(world, memory, npm, monkeypatch):
    world.sql("""
        INSERT INTO jt_memo.entries (id, content, content_hash, kind, scope, project_ids, business_ids, scope_id, basis,
            initial_status, origin, submission_id, received_at, awaits_vector)
        SELECT gen_random_uuid(), n::text, sha256(n::text::bytea), kind, scope, project_ids, business_ids, scope_id,
            basis, initial_status, origin, submission_id, received_at, true
        FROM jt_memo.entries, generate_series(1, 100000) n;
        INSERT INTO jt_memo.messages (id, role, text) SELECT id, 'user', content FROM jt_memo.entries WHERE number > 1;
        INSERT INTO jt_memo.declaration_sources
            (entry_id, submission_id, message_id, purpose, quote, quote_start, span, recorded_at)
        SELECT id, submission_id, id, 'quote', content, 0, '{0,1}', received_at FROM jt_memo.entries WHERE number > 1;
        INSERT INTO jt_memo.publications SELECT id, received_at FROM jt_memo.entries;
        INSERT INTO jt_memo.entry_actions (entry_id, action, origin, recorded_at)
        SELECT id, 'archive', origin, received_at FROM jt_memo.entries WHERE number % 10 = 0;
        INSERT INTO jt_memo.entry_relations (entry_id, kind, target_id, submission_id, origin, recorded_at)
        SELECT e.id, 'correction', t.id, e.submission_id, e.origin, e.received_at
        FROM jt_memo.entries e JOIN jt_memo.entries t ON t.number = e.number - 1 WHERE e.number % 10 = 5;
        INSERT INTO jt_memo.hidden_spans SELECT number, 'archived', received_at, 'infinity', scope_id
        FROM jt_memo.entries WHERE number % 10 = 0;
        ANALYZE""")
    plans, execute = [], psycopg.Connection.execute

    def explaining(connection, query, parameters=None, **options):
        if "jt_memo." in query:
            with connection.transaction(force_rollback=True):
                [([plan],)] = execute(connection, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", parameters)
            plans.append((query, plan["Plan"]))
        return execute(connection, query, parameters, **options)

    def most_rows(node):
        rows = (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
        return max([rows, *map(most_rows, node.get("Plans", ()))])

    monkeypatch.setattr(psycopg.Connection, "execute", explaining)
    memory.read(npm[:8])
    memory.read(remember(memory, PNPM, corrects=npm[:8]), as_of=now())
    monkeypatch.undo()
    assert len(plans) > 20
    assert [query for query, plan in plans if most_rows(plan) > 50] == []
    assert contents(memory.recall("pnpm")) == [PNPM]
