"""Leaving with everything: export and import, backup and restore."""

import gzip
import io
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from jth import InputError, settings
from jth.db import migrate, schema
from rig.conversation import Conversation, item
from rig.world import contents


def live_a_little(world, memory):
    """Some of everything. Returns the moments in between."""
    moments = []

    def step(result):
        moments.append(datetime.now(UTC))
        return result

    old = step(memory.remember("The car is red.", quote="it is a red car")).entries[0].id
    step(memory.work())
    new = step(memory.remember("The car is blue.", corrects=old)).entries[0].id
    step(memory.remember("The car is green.", conflicts_with=new))
    step(memory.archive(memory.remember("A car of mine.", user=True).entries[0].id, reason="old"))
    session = Conversation(world).person("The doctor has a car in notes.md.")
    memory.read(new, source_session=session.id)
    guess = session.declare(
        memory, item("The doctor has a car."), item("A guess at a car.", basis="agent_inference"), used=[new]
    ).entries[1]
    step(memory.approve(guess.id, reason="r", evidence="e"))
    memory.erase(memory.remember("The zanzibar car.").entries[0].id)
    memory.remember("The file car.md exists.", valid_until="2999-01-01")
    memory.verify()
    memory.checkpoint({"goal": "Paint the car"})
    step(memory.work())
    return [*moments, None]


def answers(memory, moments):
    everything = {"history": True, "candidates": True, "archived": True, "limit": 50}
    found = [memory.search(query, as_of=moment, **everything) for moment in moments for query in ("car", "automobile")]
    reads = [
        memory.read(entry.id, as_of=moment) for moment in moments for entry in memory.list(as_of=moment, **everything)
    ]
    return found, reads, memory.conflicts(), memory.usage(), memory.resume(), memory.doctor()


@pytest.fixture
def elsewhere(world, postgres):
    """Switches the world to a second, empty database."""
    url = postgres.create()
    yield lambda: world.configure(JTH_DATABASE_URL=url) or world.memory()
    world.stop()
    postgres.drop(url)


@pytest.mark.parametrize("way", ["export", "backup"])
def test_a_copy_gives_the_same_searches_reads_and_past(world, provider, elsewhere, way):
    moments = live_a_little(world, memory := world.memory())
    before = answers(memory, moments)
    assert (before[-1].ok, len(before[1]) > 20) == (True, True)
    path = world.home / "memory.jsonl.gz"
    world.jth(*(("memo", "export", "--output", path) if way == "export" else ("db", "backup", path)))
    assert path.stat().st_mode & 0o777 == 0o600

    copy = elsewhere()
    if way == "export":
        assert (world.jth("memo", "import", path)["mode"], copy.stats().entries) == ("restore", 0)
    world.jth(*(("memo", "import", path, "--apply") if way == "export" else ("db", "restore", path)))
    assert answers(world.memory(), moments) == before
    assert world.memory().remember("Life goes on.").entries[0].created


def test_a_merge_records_anew_keeps_local_decisions_and_never_brings_back_the_erased(
    world, memory, elsewhere, postgres
):
    port, tabs = (memory.remember(text).entries[0].id for text in ("The port is 1.", "Use tabs."))
    session = Conversation(world).person("The zanzibar deal is on, and tests use make.")
    session.declare(memory, item("The zanzibar deal is on"), item("Tests use make."))
    memory.remember("The port is 2.", corrects=port)
    memory.remember("Use spaces.", corrects=tabs)
    memory.forget(memory.remember("Long gone.").entries[0].id, reason="r")
    with (path := world.home / "theirs.jsonl").open("wb") as file:
        memory.export(file)

    ours = elsewhere()
    ours.erase(ours.remember("The zanzibar deal is on").entries[0].id)
    ours.remember("Use tabs.")
    ours.remember("The port is 3.", corrects=ours.remember("The port is 1.").entries[0].id)
    before = datetime.now(UTC)
    outcome = ours.import_export(path, apply=True)

    assert (outcome.mode, outcome.added, ours.import_export(path, apply=True).added) == ("merge", 4, 0)
    states = {entry.content: entry.state for entry in ours.list()}
    assert states == {
        "Tests use make.": "active",
        "Use spaces.": "active",
        "The port is 2.": "conflicted",
        "The port is 3.": "conflicted",
    }
    assert contents(ours.list(as_of=before)) == ["The port is 3.", "Use tabs."]
    assert "zanzibar" not in world.dump(postgres.binaries)
    assert ours.doctor().ok


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b"red", b"rad"), "altered"),
        (lambda data: b"\n".join(data.splitlines()[:-1]), "cut short"),
        (lambda data: data[: len(data) // 2], "not a sound jth export"),
        (lambda data: b"\n".join(data.splitlines()[:2] + data.splitlines()[3:]), "missing"),
        (lambda data: gzip.compress(data)[:-20], "not a sound jth export"),
        (lambda data: b'{"text": "x"}\n', "remember --file"),
    ],
    ids=range(6),
)
def test_a_damaged_export_is_noticed_before_anything_is_written(world, memory, elsewhere, damage, message):
    memory.remember("The car is red.")
    memory.export(buffer := io.BytesIO())
    (path := world.home / "memory.jsonl").write_bytes(damage(buffer.getvalue()))
    copy = elsewhere()
    with pytest.raises(InputError, match=message):
        copy.import_export(path, apply=True)
    assert copy.stats().entries == 0

    path.write_bytes(b"\xef\xbb\xbf" + buffer.getvalue().replace(b"\n", b"\r\n\r\n"))
    assert copy.import_export(path, apply=True).added == 1


def test_a_selection_exports_only_itself_and_the_handbook_only_what_is_live(world, memory, elsewhere):
    memory.remember("Use <b>pnpm</b>.", kind="rule", corrects=memory.remember("Use npm.").entries[0].id)
    memory.remember("A private preference.", user=True)
    handbook = world.run("memo", "export", "--format", "markdown").stdout
    assert "## Project api\n\n### Rules\n\n- Use \\<b\\>pnpm" in handbook
    assert ("private preference" in handbook, "Use npm" in handbook) == (True, False)

    (path := world.home / "api.jsonl").write_text(world.run("memo", "export", "--project", "api").stdout)
    assert "private" not in path.read_text()
    copy = elsewhere()
    assert (copy.import_export(path, apply=True).added, copy.doctor().ok) == (2, True)


def test_restore_overwrites_only_when_told_and_only_with_a_sound_backup(bare):
    bare.jth("init", "--yes", EMBEDDING_MODEL="none")
    bare.jth("memo", "remember", "Before the backup.")
    backup = Path(bare.jth("db", "backup")["path"])
    bare.jth("memo", "remember", "After the backup.")
    (cut := bare.home / "cut.dump").write_bytes(backup.read_bytes()[:50_000])

    assert "--force" in bare.refusal("db", "restore", backup)
    assert "nothing was changed" in bare.refusal("db", "restore", cut, "--force").lower()
    assert len(bare.jth("memo", "list")["results"]) == 2
    replaced = bare.jth("db", "restore", backup, "--force")["backup_of_replaced"]
    assert contents(bare.jth("memo", "list")) == ["Before the backup."]
    bare.jth("db", "restore", replaced, "--force")
    assert len(bare.jth("memo", "list")["results"]) == 2


def test_an_embedded_database_with_data_is_backed_up_before_it_is_migrated(bare, postgres, monkeypatch):
    bare.jth("init", "--yes", EMBEDDING_MODEL="none")
    bare.jth("memo", "remember", "Worth keeping.")
    scripts = Path(shutil.copytree(migrate.scripts_folder(), bare.root / "migrations"))
    (scripts / "versions/next.py").write_text(
        f"revision, down_revision = 'next', {schema.REVISIONS[-1]!r}\ndef upgrade(): pass\n"
    )
    monkeypatch.setattr(migrate, "scripts_folder", lambda: scripts)
    monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "next"))

    assert migrate.migrate(settings.load(bare.profile))
    [backup] = (bare.data_dir / "backups").iterdir()
    assert "Worth keeping." in subprocess.check_output(
        [postgres.binaries / "pg_restore", "--file=-", backup], text=True
    )


def test_a_merge_keeps_an_entry_whose_correction_the_file_takes_back(world, memory, elsewhere):
    wrong = memory.remember("The port is 2.", corrects=memory.remember("The port is 1.").entries[0].id)
    memory.remember("The port is 1.", corrects=wrong.entries[0].id)
    with (path := world.home / "theirs.jsonl").open("wb") as file:
        memory.export(file)

    ours = elsewhere()
    ours.remember("The port is 1.")
    ours.import_export(path, apply=True)
    assert [(entry.content, entry.state) for entry in ours.list()] == [("The port is 1.", "active")]


def test_an_agent_neither_backs_up_nor_restores(world, memory):
    session = Conversation(world)
    session.start()
    (dump := world.home / "any.dump").touch()
    for arguments in (["backup"], ["restore", dump, "--force"]):
        assert "Only the person" in world.refusal("db", *arguments, CODEX_THREAD_ID=session.id)
