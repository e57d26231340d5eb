"""Bringing in notes and past sessions."""

import sys

import pytest

from jth.imports.markdown import statements
from jth.memo import evidence
from rig.conversation import Conversation, block, item
from rig.world import contents

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

NOTES = """\
---
title: front matter
---
# Builds

We install with pnpm,
never with `npm`.

- Releases
  are weekly
  - except in December
- Tags are signed

Never commit:

1. build output
2. password=swordfish

```sh
not a statement
```

| Port | Service |
|---|---|
| 8443 | gateway |

<!-- jth:begin -->
## Memory

Ours.
<!-- jth:end -->

<!-- jth-memory {"items": []} -->
> 日志保留三十天。
"""


def write(world, files):
    for name, text in files.items():
        (world.project / name).parent.mkdir(exist_ok=True, parents=True)
        (world.project / name).write_bytes(text.encode())


def test_markdown_is_parsed_not_cut_into_lines():
    assert list(statements(NOTES)) == [
        (6, "Builds: We install with pnpm, never with `npm`."),
        (9, "Builds: Releases are weekly (except in December)"),
        (12, "Builds: Tags are signed"),
        (16, "Builds: Never commit: build output"),
        (17, "Builds: Never commit: password=swordfish"),
        (25, "Builds: Port: 8443; Service: gateway"),
        (34, "Builds: 日志保留三十天。"),
    ]


def test_notes_are_previewed_then_stored_as_candidates_and_reviewed_as_a_batch(world, memory):
    write(
        world,
        {
            "AGENTS.md": "\ufeff" + NOTES.replace("\n", "\r\n"),
            ".cursor/rules/a.mdc": "Be brief.",
            "README.md": "Not a note.",
        },
    )
    preview = world.jth("memo", "import")
    assert (preview["files"], len(preview["results"]), memory.stats().entries) == (
        [".cursor/rules/a.mdc", "AGENTS.md"],
        8,
        0,
    )

    done = world.jth("memo", "import", "--apply")
    entry = memory.read(done["results"][5]["id"])
    assert (entry.content, entry.claim_status) == ("Builds: Never commit: password=[masked]", "candidate")
    assert (entry.sources[0].location, entry.sources[0].fingerprint) == (
        "AGENTS.md:17",
        done["results"][5]["fingerprint"],
    )

    memory.reject(entry.id, reason="no")
    world.jth(
        "memo",
        "review",
        "approve",
        "--submission",
        done["submission_id"],
        "--reason",
        "ours",
        "--evidence",
        "AGENTS.md",
    )
    again = world.jth("memo", "import", "--apply")
    assert (len(memory.list()), again["results"], again["known"], again["submission_id"]) == (7, [], 8, None)
    assert memory.doctor().ok

    world.jth("memo", "import", "--undo", done["submission_id"][:8])
    assert len(memory.list(candidates=True)) == 0


def test_changed_and_vanished_sources_are_reported(world, memory):
    write(world, {"MEMORY.md": "Port 5432 is the database's.\n\nKept.\n\nTags are signed.\n", "memory/old.md": "Gone."})
    memory.import_notes(apply=True)
    write(world, {"MEMORY.md": "\n\nKept.\n\n\n\nPort 6432 is the database's.\n"})
    (world.project / "memory/old.md").unlink()
    outcome = memory.import_notes()
    assert [contents(each) for each in (outcome.results, outcome.changed, outcome.vanished)] == [
        ["Port 6432 is the database's."],
        ["Port 5432 is the database's."],
        ["Tags are signed.", "Gone."],
    ]


def test_what_is_ignored_or_lies_outside_is_not_read(world, memory):
    write(world, {".gitignore": "secrets.md", ".contextignored": "memory/private/"})
    write(world, {f"memory/{name}.md": f"The note {name}." for name in ("secrets", "private/diary", "open")})
    (outside := world.home / "outside").mkdir()
    (outside / "theirs.md").write_text("Outside.")
    for name, target in {
        "CLAUDE.md": outside / "theirs.md",
        ".memory": outside,
        "AGENTS.md": "memory/secrets.md",
    }.items():
        (world.project / name).symlink_to(target)

    outcome = memory.import_notes()
    assert (contents(outcome.results), len(outcome.skipped)) == (["The note open."], 5)
    assert memory.import_notes(["memory/secrets.md", "CLAUDE.md"]).results == []
    assert contents(memory.import_notes(["memory/secrets.md", outside], ignored=True).results) == [
        "The note secrets.",
        "Outside.",
    ]


@pytest.mark.parametrize("recent_chars", [1, 1 << 20])
def test_backfill_finds_archived_and_compressed_sessions_of_this_project(world, memory, monkeypatch, recent_chars):
    monkeypatch.setattr("jth.imports.backfill._RECENT_CHARS", recent_chars)

    def past(text, **options):
        session = Conversation(world, **options).person(text, at="2026-03-01T10:00:00Z")
        return (
            session.person("Go on.").assistant(block(item(text), item("Said only later."))).person("Said only later.")
        )

    past("Plainly stored.")
    packed = past("Archived and packed.", folder=world.home / ".codex/archived_sessions").path
    packed.with_suffix(".jsonl.zst").write_bytes(zstd.compress(packed.read_bytes()))
    packed.unlink()
    past("Another project's.", cwd=str(world.home))
    past("A subagent's.", thread_source="subagent")

    preview = memory.backfill()
    assert (preview.transcripts, preview.missed, memory.stats().entries) == (2, 2, 0)
    memory.backfill(apply=True)
    assert {(entry.content, entry.source_occurred_at.month) for entry in memory.list()} == {
        ("Plainly stored.", 3),
        ("Archived and packed.", 3),
    }
    assert (memory.backfill(apply=True).missed, world.sql("SELECT * FROM jt_memo.notices")) == (0, [])


def test_long_tool_output_does_not_make_backfill_read_a_transcript_again(world, memory, monkeypatch):
    monkeypatch.setattr("jth.imports.backfill._RECENT_CHARS", 5_000)
    monkeypatch.setattr("jth.memo.evidence.read_together", lambda *_: pytest.fail("read again"))
    session = Conversation(world).person("Builds run on Fridays.")
    session.tool("make", "compiling\n" * 1_000).assistant(block(item("Builds run on Fridays.")))
    outcome = memory.backfill(apply=True)
    assert (outcome.stored, outcome.held) == (1, 0)


def test_one_more_pass_serves_every_old_quote_of_a_backfill(world, memory, monkeypatch):
    monkeypatch.setattr("jth.imports.backfill._RECENT_CHARS", 1)
    passes = []
    monkeypatch.setattr(
        evidence, "read_together", lambda *both, real=evidence.read_together: passes.append(real(*both))
    )
    texts = [f"Rule number {n} holds." for n in range(5)]
    session = Conversation(world).person(" ".join(texts))
    for text in texts:
        session.person("Go on.").assistant(block(item(text), item(f"Too early for {text}", f"Later: {text}")))
        session.person(f"Later: {text}")
    outcome = memory.backfill(apply=True)
    assert (outcome.stored, outcome.held, len(passes)) == (10, 5, 1)
    assert contents(memory.list()) == texts[::-1]
