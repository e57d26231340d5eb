"""`jth init`: settings, the questionnaire, and telling projects apart."""

import json
import shutil
import subprocess

import pexpect
import pytest

from jth.profile import read_settings_file
from rig.conversation import Conversation, block, item
from rig.provider import Provider
from rig.world import JTH, contents, eventually

UNREACHABLE = "postgresql://app:notreal@127.0.0.1:1/x"


@pytest.fixture
def configured(bare, database_url):
    bare.configure(JTH_DATABASE_URL=database_url, EMBEDDING_MODEL="none")
    yield bare
    bare.stop()


def converse(world, *exchanges):
    """Run `jth init` on a terminal, and return all that it showed."""
    shown = ""
    with pexpect.spawn(
        str(JTH), ["init"], cwd=world.project, env=world.env, encoding="utf-8", timeout=60, dimensions=(40, 200)
    ) as terminal:
        for question, answer in exchanges:
            terminal.expect(f"{question}[^\\n]*: $")
            shown += terminal.before + terminal.after
            terminal.sendline(answer)
        shown += terminal.read()
    assert terminal.exitstatus == 0, shown
    return shown


def test_the_questionnaire_mends_wrong_answers_hides_secrets_and_asks_once(bare, empty_database_url):
    with Provider() as provider:
        provider.quirk = lambda _, headers: None if headers["Authorization"] == "Bearer right-key" else (401, {})
        shown = converse(
            bare,
            ("Database", "own"),
            ("PostgreSQL URL", UNREACHABLE),
            ("PostgreSQL URL", empty_database_url),
            ("Embeddings", "endpoint"),
            ("Base URL", "http://127.0.0.1:1/v1"),
            ("Embedding model", "test-model"),
            ("API key", "wrong-key"),
            ("Keep it anyway", "n"),
            ("Try another", ""),
            ("Base URL", provider.url),
            ("Embedding model", ""),
            ("API key", "wrong-key"),
            ("Try another", ""),
            ("Base URL", ""),
            ("Embedding model", ""),
            ("API key", "right-key"),
            ("Project id", "billing"),
            ("trust", "n"),
        )
        assert "Cannot connect to the database" in shown
        assert "check EMBEDDING_API_KEY" in shown
        assert not any(secret in shown for secret in ("notreal", "wrong-key", "right-key"))
        saved = bare.settings_file.read_text()
        assert read_settings_file(str(bare.settings_file))["EMBEDDING_API_KEY"] == "right-key"

        assert "billing" in converse(bare)
        assert bare.settings_file.read_text() == saved
        bare.stop()


def test_a_foreign_schema_gets_the_offer_of_a_separate_database(bare, empty_database_url, postgres):
    bare.configure(JTH_DATABASE_URL=empty_database_url, EMBEDDING_MODEL="none")
    bare.sql("CREATE SCHEMA jt_memo; CREATE TABLE jt_memo.schema_version (version int)")
    converse(
        bare, ("Create a separate database", "y"), ("Its name", "jth_separate"), ("Project id", ""), ("trust", "n")
    )
    assert bare.jth("db", "status")["database"] == "jth_separate"
    bare.stop()
    postgres.drop(bare.database_url)


@pytest.mark.parametrize(
    "url", [UNREACHABLE, "postgresql://app:not@notreal@db/x", "postgresql://app:notreal/x@db/x", "app:notreal@db"]
)
def test_with_no_database_no_file_is_touched_and_no_password_shown(bare, url):
    before = sorted(bare.home.rglob("*"))
    message = bare.refusal("init", "--yes", JTH_DATABASE_URL=url)
    assert ("JTH_DATABASE_URL" in message, "notreal" in message) == (True, False)
    assert sorted(bare.home.rglob("*")) == before


def test_with_no_network_it_succeeds_on_keywords_and_vectors_follow(bare, database_url, model_folder):
    cache, bare.env["HF_HOME"] = bare.env["HF_HOME"], str(bare.home / "empty cache")
    outcome = bare.jth("init", "--yes", JTH_DATABASE_URL=database_url)
    assert (outcome["embedder"]["ready"], "by keyword for now" in outcome["warnings"][0]) == (False, True)
    bare.jth("memo", "remember", "Releases are cut on Tuesdays.")
    found = bare.jth("memo", "search", "releases")
    assert (found["mode"], len(found["results"]), len(found["warnings"])) == ("keyword", 1, 1)

    (bare.home / "empty cache").symlink_to(cache)
    eventually(lambda: bare.value("SELECT state FROM jt_memo.entry_states") == "active")
    bare.stop()


def test_process_variables_are_saved_so_that_hooks_and_terminal_agree(bare, database_url):
    folders = {"JTH_DATA_DIR": str(bare.home / "my data"), "JTH_CONFIG_DIR": str(bare.home / "my settings")}
    outcome = bare.jth("init", "--yes", JTH_DATABASE_URL=database_url, EMBEDDING_MODEL="none", **folders)
    assert "Saved JTH_DATABASE_URL, EMBEDDING_MODEL, JTH_DATA_DIR from the environment" in outcome["notes"][0]

    command = json.loads((bare.project / ".codex/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    session = Conversation(bare).person("Releases are cut on Tuesdays.")
    event = session.event(
        "Stop", cwd=str(bare.project), last_assistant_message=block(item("Releases are cut on Tuesdays."))
    )
    subprocess.run(
        ["/bin/sh", "-c", command], input=json.dumps(event), text=True, env={"HOME": str(bare.home)}, check=True
    )
    bare.env["JTH_CONFIG_DIR"] = folders["JTH_CONFIG_DIR"]
    assert bare.jth("memo", "work")["counts"]["complete"] == 1
    assert bare.jth("db", "stop")["resident_processes_stopped"] == 1
    assert not bare.data_dir.exists()


def test_a_settings_file_is_bound_at_init_and_one_in_the_project_is_ignored(bare, database_url):
    (bare.project / ".env").write_text(f"JTH_DATABASE_URL={UNREACHABLE}\n")
    chosen = bare.home / "team.env"
    chosen.write_bytes(
        f'\ufeff# ours\r\n\r\nexport jth_database_url="{database_url}"\r\n'
        "EMBEDDING_MODEL = None\r\nJTH_DATA_DIR=team-data\r\n".encode()
    )
    bare.jth("init", "--yes", "--env-file", chosen)
    bare.jth("memo", "remember", "Releases are cut on Tuesdays.")
    assert "Tuesdays" in Conversation(bare).prompt("When are releases cut?")
    assert bare.jth("init", "--yes")["settings_file"] == str(chosen)
    assert (bare.home / "team-data/logs").is_dir()
    bare.jth("db", "stop")

    chosen.unlink()
    assert "team.env does not exist" in bare.refusal("memo", "list")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("JTH_DATABASE_URL: postgres://app:notreal@db", "line 3: expected NAME=value"),
        ("JTH_DATABSE_URL=postgres://app:notreal@db", "Did you mean JTH_DATABASE_URL?"),
        ("EMBEDDING_BATCH_SIZE=ten", "EMBEDDING_BATCH_SIZE must be a whole number"),
        ("EMBEDDING_BASE_URL=localhost:1", "must be an http"),
        ("EMBEDDING_BASE_URL=http://127.0.0.1:1", "EMBEDDING_MODEL must name"),
        ("EMBEDDING_MODEL=text-embedding-3-small", "EMBEDDING_BASE_URL is not set"),
    ],
)
def test_a_bad_setting_is_named(bare, line, message):
    bare.settings_file.parent.mkdir()
    bare.settings_file.write_text(f"# settings\n\n{line}\n")
    for command in (["init", "--yes"], ["memo", "list", "--user"]):
        assert message in (refusal := bare.refusal(*command))
        assert "notreal" not in refusal


@pytest.mark.parametrize("remotes", [(None, None), ("git@example.com:one/api.git", "git@example.com:two/api.git")])
def test_unrelated_repositories_of_one_name_share_nothing(configured, remotes):
    first, second = (
        configured.repository(configured.home / str(n) / "api", remote) for n, remote in enumerate(remotes)
    )
    ids = [configured.jth("init", "--yes", cwd=folder)["project"] for folder in (first, second)]
    configured.jth("memo", "remember", "Never use an ORM.", "--kind", "rule", cwd=first)

    assert (ids[0], ids[1][:4]) == ("api", "api-")
    assert contents(configured.jth("memo", "search", "ORM", cwd=second)) == []
    start = Conversation(configured).event("SessionStart", source="startup", cwd=str(second))
    assert "ORM" not in configured.hook(start)


def test_another_clone_or_a_moved_folder_finds_the_same_project(configured):
    configured.git("remote", "add", "origin", "https://app:notreal@example.com/Team/api.git")
    configured.jth("init", "--yes", "--project", "billing", "--business", "payments")
    clone = configured.repository(configured.home / "other name", "git@example.com:team/api")
    assert "not a connected project" in configured.refusal("memo", "list", cwd=clone)
    outcome = configured.jth("init", "--yes", cwd=clone)
    assert (outcome["project"], outcome["business_ids"]) == ("billing", ["payments"])
    assert configured.jth("project", "list")["results"][0]["remotes"] == ["example.com/team/api"]

    local = configured.repository(configured.home / "local")
    configured.jth("init", "--yes", cwd=local)
    moved = local.rename(configured.home / "moved")
    configured.git("clone", "-q", moved, copy := configured.home / "copy")
    assert [configured.jth("init", "--yes", cwd=folder)["project"] for folder in (moved, copy)] == ["local", "local"]
    configured.jth("uninstall", cwd=moved)
    assert not (moved / ".codex/hooks.json").exists()


def test_a_repository_that_takes_a_projects_place_or_lies_inside_it_is_not_that_project(configured):
    configured.jth("init", "--yes")
    assert "not a connected project" in configured.refusal(
        "memo", "list", cwd=configured.repository(configured.project / "vendor")
    )
    shutil.rmtree(configured.project)
    configured.repository(configured.project)
    assert "not a connected project" in configured.refusal("memo", "list")
    assert configured.jth("init", "--yes")["project"] != "api"


def test_a_folder_of_a_larger_repository_or_outside_git_can_be_a_project(configured):
    (part := configured.project / "services" / "tax").mkdir(parents=True)
    (plain := configured.home / "notes").mkdir()
    assert configured.jth("init", "--yes", cwd=part)["root"] == str(configured.project)
    assert [configured.jth("init", "--yes", "--workspace", folder)["project"] for folder in (part, plain)] == [
        "tax",
        "notes",
    ]
    assert configured.jth("init", "--yes", cwd=part)["project"] == "tax"
    assert configured.git("status", "--porcelain") == ""
    assert configured.jth("init", "--yes", cwd=plain.rename(configured.home / "moved"))["project"] == "notes"


def test_one_projects_variables_do_not_redirect_another(bare, database_url):
    bare.jth("init", "--yes", JTH_DATABASE_URL=database_url)
    shared, other = bare.settings_file.read_text(), bare.repository(bare.home / "web")
    with Provider() as provider:
        outcome = bare.jth("init", "--yes", cwd=other, EMBEDDING_BASE_URL=provider.url, EMBEDDING_MODEL="theirs")
        assert bare.jth("init", "--yes", cwd=other)["embedder"]["model"] == "theirs"
        bare.stop()
    assert (outcome["database"]["managed"], bare.settings_file.read_text()) == (False, shared)


def test_renaming_a_project_keeps_its_memory_and_its_folder(configured):
    configured.jth("init", "--yes")
    configured.jth("memo", "remember", "Releases are cut on Tuesdays.")
    configured.jth("memo", "remember", "Shared.", "--project", "api", "--project", "web")
    assert "exists already" in configured.refusal("project", "rename", "api", "web")

    assert configured.jth("project", "rename", "api", "zeta")["folders"] == [str(configured.project)]
    assert contents(configured.jth("memo", "list")) == ["Releases are cut on Tuesdays."]
    assert not configured.jth("memo", "remember", "Shared.", "--project", "zeta", "--project", "web")["entries"][0][
        "created"
    ]
    assert configured.jth("init", "--yes")["project"] == "zeta"
    assert configured.jth("memo", "doctor")["ok"]
