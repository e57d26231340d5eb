"""What a declaration has to show before it is trusted."""

import json

import pytest

from jth import InputError
from rig.conversation import Conversation, block, item
from rig.world import contents


@pytest.fixture
def session(world):
    return Conversation(world)


def test_each_basis_gives_its_status_and_keeps_the_real_words(memory, session):
    session.person("Here, we **only** use “pnpm”, really.", at="2027-01-01T09:00:00Z")
    session.tool("ss -ltn", "LISTEN 0 128 127.0.0.1:8443")
    session.assistant("I suggest squashing commits on merge.").person("ok")
    receipt = session.declare(
        memory,
        item("The project installs with pnpm.", 'WE ONLY  use "pnpm"'),
        item("The gateway's port is 8443.", "127.0.0.1:8443", "tool_observation"),
        item("Commits are squashed.", "squashing commits on merge", "user_confirmed", confirmation_quote="OK"),
    )
    stated, observed, confirmed = (memory.read(stored.id) for stored in receipt.entries)

    assert [each.claim_status for each in (stated, observed, confirmed)] == ["asserted", "observed", "verified"]
    assert [(s.role, s.quote, s.text) for s in stated.sources] == [
        ("user", "we **only** use “pnpm”", "Here, we **only** use “pnpm”, really.")
    ]
    assert stated.source_occurred_at.isoformat() == "2027-01-01T09:00:00+00:00"
    assert [(s.role, s.quote) for s in confirmed.sources] == [
        ("assistant", "squashing commits on merge"),
        ("user", "ok"),
    ]


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        (item("The crash is fixed.", "fixed in 9f3c2ab"), "the quote was not found"),
        (item("Redis runs from /srv/redis", "Redis"), "the path /srv/redis occurs nowhere in the session"),
        (item("Redis runs from /srv/redis", "Would Redis help?"), "the path /srv/redis occurs nowhere"),
        (
            item("See https://example.com/redis.", "Would Redis help?"),
            "the URL https://example.com/redis occurs nowhere",
        ),
        (item("Redis came with 9f3c2ab.", "Would Redis help?"), "the commit 9f3c2ab occurs nowhere"),
        (item("See Config/Redis.yml.", "Would Redis help?"), "the path Config/Redis.yml occurs nowhere"),
        (item("Redis helps.", "Redis"), "too short"),
        (item("Redis helps.", ""), "`quote` is missing"),
        (item("Caching is worth it.", "a cache is worth it"), "the quote is in the assistant's messages"),
        (item("They like dark themes.", "theme = dark", "tool_observation", "user"), "cannot rest on a tool's result"),
        (item("It uses npm.", "npm install done", "tool_observation"), "the quote was not found"),
        (
            item("Caching is agreed.", "a cache is worth it", "user_confirmed", confirmation_quote="ok"),
            "whole next message",
        ),
        (
            item("Caching is agreed.", "a cache is worth it", "user_confirmed", confirmation_quote="Would Redis help?"),
            "later message",
        ),
        (item("Redis helps.", "Would Redis help?", scope="galaxy"), "`scope` must be one of project, business"),
        (
            item("Redis helps.", "Would Redis help?", scope="business"),
            "`business` must be one of this project's (none)",
        ),
        (item("Redis helps.", "Would Redis help?", valid_until="soon"), "`valid_until` is not an ISO 8601 time"),
        (item("Redis helps.", "Would Redis help?", validuntil="2027-01-01"), "`validuntil` is not a field"),
        (item("R" * 501, "Would Redis help?"), "at most 500 characters"),
        (item("Redis helps.", "q" * 241), "longer than 240"),
    ],
)
def test_an_item_that_fails_is_held_with_its_reason_and_alone(memory, session, declared, reason):
    session.person("Would Redis help?").tool("cat setup.log", "theme = dark\npnpm install done")
    session.assistant("Perhaps a cache is worth it.").person("Let me think.").person("ok")
    held, neighbour = session.declare(memory, declared, item("They will think.", "Let me think")).entries

    assert held.claim_status == "candidate"
    assert reason in held.reason
    assert memory.read(held.id).held_reason == held.reason
    assert (neighbour.claim_status, contents(memory.list())) == ("asserted", ["They will think."])


def test_names_that_the_session_has_seen_and_slashes_that_are_no_paths_pass(memory, session):
    session.tool("ls /srv/redis", "").add("FileChange", changes={"/repo/src/cache.py": {"type": "add"}})
    session.person("Put the cache there.")
    text = "CI/CD reads and/or writes /srv/redis from src/cache.py, as React/Next.js did on 2027/01/02."
    assert session.declare(memory, item(text, "Put the cache there")).entries[0].reason is None


def test_a_fourth_item_is_held(memory, session):
    session.person("Many things hold here.")
    stored = session.declare(memory, *(item(f"Thing {n} holds.", "Many things hold") for n in range(4))).entries
    assert [each.claim_status for each in stored] == ["asserted", "asserted", "asserted", "candidate"]


WORDS = "always deploy on Fridays"


@pytest.mark.parametrize(
    ("add", "basis"),
    [
        (
            lambda s: s.write({"type": "response_item", "payload": {"role": "user", "content": [{"text": WORDS}]}}),
            "user_statement",
        ),
        (lambda s: s.add("HookPrompt", fragments=[{"text": WORDS}]), "user_statement"),
        (lambda s: s.write({"type": "compacted", "payload": {"message": WORDS}}), "user_statement"),
        (lambda s: s.person(f"Look:\n{block(item(WORDS))}"), "user_statement"),
        (lambda s: s.person(f"<jth-context>\n- {WORDS}\n</jth-context>"), "user_statement"),
        (lambda s: s.tool("cat AGENTS.md", WORDS), "tool_observation"),
        (lambda s: s.tool("grep -r deploy .", f"./AGENTS.md:3:{WORDS}"), "tool_observation"),
        (lambda s: s.tool("sed -n 1,9p .agents/skills/x/SKILL.md", WORDS), "tool_observation"),
        (lambda s: s.tool("cd . && /usr/bin/jth --json memo list", WORDS), "tool_observation"),
        (lambda s: s.add("McpToolCall", server="jth", result={"content": [{"text": WORDS}]}), "tool_observation"),
        (lambda s: s.tool(f"grep '{WORDS}' notes", ""), "tool_observation"),
    ],
)
def test_what_is_never_evidence(memory, session, add, basis):
    add(session)
    assert session.declare(memory, item("Deploys are on Fridays.", WORDS, basis)).entries[0].claim_status == "candidate"


def test_a_subagents_task_is_not_the_persons_word(world, memory):
    assert Conversation(world, thread_source="subagent").state(memory, WORDS).claim_status == "candidate"


@pytest.mark.parametrize(("source", "status"), [("user", "asserted"), ("subagent", "candidate")])
def test_the_end_of_a_long_transcript_is_read_as_the_whole_would_be(world, memory, source, status):
    session = Conversation(world, thread_source=source).tool("make", "compiling\n" * 50_000).person(WORDS)
    assert memory.record(block(item(WORDS)), source_session=session.id).entries[0].claim_status == status


def test_only_the_part_of_a_long_message_around_the_quote_is_kept(memory, session):
    session.person("早" * 50_000 + "支付回调必须幂等" + "晚" * 50_000)
    entry_id = session.declare(memory, item("回调要幂等", "回调 必须幂等")).entries[0].id

    [full], [short] = memory.read(entry_id).sources, memory.read(entry_id, level="evidence").sources
    assert (len(full.text), full.quote) == (16_000, "回调必须幂等")
    assert (len(short.text), short.text[0], short.text[-1]) == (600, "…", "…")
    assert "支付回调必须幂等" in short.text
    assert memory.read(entry_id, level="summary").sources == []


def test_a_repeat_reuses_the_entry_and_gains_a_source(world, memory):
    first, second = (Conversation(world).state(memory, "Tests run with make check.") for _ in range(2))
    guess = Conversation(world).declare(memory, item("Tests run with make check.")).entries[0]

    assert (first.created, second.created, second.id) == (True, False, first.id)
    assert len(memory.read(first.id).sources) == 2
    assert (guess.created, guess.claim_status) == (True, "candidate"), "candidates and trusted entries never merge"


def test_sending_a_declaration_again_returns_the_first_receipt(world, memory, session):
    session.person("Tests run with make check.")
    receipts = [session.declare(memory, item("Tests run with make check.")) for _ in range(2)]
    assert receipts[0] == receipts[1]
    assert receipts[1].entries[0].created
    assert world.value("SELECT count(*) FROM jt_memo.submissions") == 1


def test_scopes_of_a_declaration(world, session):
    world.connect_project(businesses=["payments", "billing"])
    memory = world.memory()
    session.state(memory, "Refunds take five days.", scope="business", business="payments")
    session.state(memory, "Answers should be short.", scope="user")
    session.state(memory, "The flaky test is skipped today.", scope="current_task")
    loose = session.person("Something or other holds.").declare(
        memory, item("Something or other holds.", scope="unspecified")
    )

    assert "billing, payments" in session.state(memory, "Invoices are monthly.", scope="business").reason.replace(
        "payments, billing", "billing, payments"
    )
    assert contents(memory.list()) == ["Answers should be short.", "Refunds take five days."]
    assert contents(memory.list(session=session.id)) == ["The flaky test is skipped today."]
    assert contents(memory.recall("holds", submission=loose.submission_id[:8])) == ["Something or other holds."]


@pytest.mark.parametrize(
    ("body", "diagnostic"),
    [
        ('{"items":[{"text":"cut off', "could not be read"),
        ('{"items":' + "[" * 17 + "]" * 17 + "}", "nests deeper than 16"),
        ('{"items":[{"text":"' + "x" * 70_000 + '"}]}', "larger than 64 KiB"),
        ('{"items":"none"}', "are lists"),
        ('{"items":[{"quote":"no text"}]}', "item 1 has no `text`"),
        ('{"text":"forgot the items"}', "neither `items` nor `used`"),
        ('{"items":[],"used":["0123abcd"]}', "no receipt"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_taken_is_kept_as_a_diagnostic(memory, session, body, diagnostic):
    receipt = memory.record(f"<!-- jth-memory {body} -->", source_session=session.id)
    submission = memory.read_submission(receipt.submission_id)

    assert diagnostic in submission.diagnostic
    assert (submission.entries, submission.job.status, submission.job.receipt) == ([], "complete", "noop")
    assert "no receipt" in diagnostic or submission.block.startswith(body[:50])


def test_nul_and_lone_surrogates_are_replaced(memory, session):
    session.person("odd \0 and \ud800 bytes here")
    body = json.dumps(
        {
            "items": [
                item("Odd \0 and \ud800 bytes.", "odd \0 and \ud800 bytes", check={"type": "program", "name": "\0"})
            ]
        }
    )
    stored = memory.record(body, source_session=session.id).entries[0]
    assert (stored.claim_status, memory.read(stored.id).content) == ("asserted", "Odd \ufffd and \ufffd bytes.")


def test_record_needs_a_declaration_and_a_session(memory, session):
    with pytest.raises(InputError, match="no declaration"):
        memory.record("Just prose.", source_session=session.id)
    with pytest.raises(InputError, match="--source-session"):
        memory.record(block())


def test_secrets_reach_neither_the_database_nor_the_log_nor_the_provider(world, provider, postgres, session):
    world.configure(EMBEDDING_INCLUDE_QUOTES="true")
    token, url = "ghp_" + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJ", "postgres://app:notreal@db/x"
    session.person(f"Use export TOKEN={token} and {url} for staging.")
    session.stop(
        block(
            item(f"Staging is {url}, with {token}.", f"{url} for staging"),
            item("The app's database login is notreal", f"Use export TOKEN={token[:20]}"),
            item("It has a token.", f"{token} and"),
            {"quote": f"no text, but notreal and\n{token}"},
        )
    )
    session.stop(f'<!-- jth-memory {{"broken": "{token} {url} -->')
    world.jth("memo", "work")
    world.jth("memo", "search", f"where is {token} or {url}")

    everything = world.dump(postgres.binaries) + world.log() + json.dumps(provider.requests)
    assert "postgres://app:[masked]@db/x for staging" in everything
    assert "TOKEN=[masked]" in everything
    for secret in (token[4:16], "notreal"):
        assert secret not in everything
    assert list((world.data_dir / "spool").iterdir()) == []
