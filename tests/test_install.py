"""Editing the hosts' files, and putting them back."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from rig.conversation import Conversation
from rig.hosts import Codex
from rig.model import ScriptedModel
from rig.world import JTH

THEIR_HOOK = {"hooks": [{"type": "command", "command": "echo theirs"}]}
THEIRS = {
    ".codex/hooks.json": json.dumps({"hooks": {"Stop": [THEIR_HOOK]}}, indent=4),
    ".codex/config.toml": '# ours\r\nmodel = "x"  # with care\r\n\r\n[features]\r\nmemories = true # we like it\r\n',
    ".claude/settings.local.json": "\ufeff" + json.dumps({"autoMemoryEnabled": True, "hooks": {"Stop": [THEIR_HOOK]}}),
    ".mcp.json": '{"mcpServers": {"other": {"command": "other"}}}',
    "AGENTS.md": "# 说明\n\nBe brief.\n",
}
INIT = ("init", "--yes", "--host", "codex", "--host", "claude")


def write(world, files):
    for name, text in files.items():
        (world.project / name).parent.mkdir(exist_ok=True)
        (world.project / name).write_bytes(text.encode())


def snapshot(world):
    paths = [path for path in world.project.rglob("*") if ".git" not in path.parts or path.name == "exclude"]
    return {str(path.relative_to(world.project)): path.is_file() and path.read_bytes() for path in paths}


def codex_config(world):
    return tomllib.loads((world.project / ".codex/config.toml").read_text())


def claude_settings(world):
    return json.loads((world.project / ".claude/settings.local.json").read_bytes())


@pytest.mark.parametrize("files", [{}, THEIRS], ids=["nothing", "other people's files"])
def test_installing_twice_and_uninstalling_leaves_the_files_as_they_were(world, files):
    write(world, files)
    before, untracked = snapshot(world), world.git("status", "--porcelain", "-uall")
    notes = " ".join(world.jth(*INIT, "--agents-md")["notes"])
    installed = snapshot(world)

    assert all(said in notes for said in ("update_plan", "Codex's own memory off", "Claude Code's own memory off"))
    assert (codex_config(world)["features"]["memories"], claude_settings(world)["autoMemoryEnabled"]) == (False, False)
    assert b"jth inject" in installed["AGENTS.md"]
    assert world.git("status", "--porcelain", "-uall") == (untracked or "?? AGENTS.md\n")
    if files:
        assert b'model = "x"  # with care\r\n' in installed[".codex/config.toml"]
        assert claude_settings(world)["hooks"]["Stop"][0] == THEIR_HOOK
    assert world.jth("install")["changed"] == world.jth("init", "--yes")["changed"] == []

    world.jth("memo", "remember", "This stays.")
    world.jth("uninstall")
    assert snapshot(world) == before
    assert len(world.jth("memo", "list")["results"]) == 1


def test_what_others_changed_meanwhile_survives_installing_and_uninstalling(world):
    write(world, THEIRS)
    world.jth(*INIT)
    config = world.project / ".codex/config.toml"
    config.write_bytes(b"# added later\r\n" + config.read_bytes().replace(b"enabled = true", b"enabled = false"))
    settings = claude_settings(world)
    settings["permissions"]["allow"].append("Bash(ls)")
    settings["hooks"]["SessionStart"][0]["hooks"] += THEIR_HOOK["hooks"]
    write(world, {".claude/settings.local.json": json.dumps(settings)})

    assert world.jth("install")["changed"] == []
    world.jth("uninstall")
    assert codex_config(world) == {
        "model": "x",
        "features": {"memories": True},
        "tools": {"update_plan": {"enabled": False}},
    }
    assert all(comment in config.read_text() for comment in ("# added later", "# ours", "# we like it"))
    assert claude_settings(world) == {
        "autoMemoryEnabled": True,
        "hooks": {"Stop": [THEIR_HOOK], "SessionStart": [THEIR_HOOK]},
        "permissions": {"allow": ["Bash(ls)"]},
    }


def test_a_hosts_own_memory_can_be_left_to_the_layer_above_and_the_choice_is_kept(world):
    world.jth(*INIT)
    world.jth("init", "--yes", "--codex-memory", "inherit", "--claude-memory", "inherit")
    world.jth("init", "--yes")
    assert not {"features", "memories"} & codex_config(world).keys()
    assert "autoMemoryEnabled" not in claude_settings(world)
    world.jth("memo", "codex", "install", "--codex-memory", "off")
    assert codex_config(world)["memories"] == {"use_memories": False, "generate_memories": False}


@pytest.mark.parametrize(
    ("name", "text", "where"),
    [
        (".codex/hooks.json", '{\n"hooks": {,}\n}', "line 2"),
        (".codex/config.toml", 'model = "x"\n\n[features\n', "line 3"),
        (".claude/settings.local.json", "{\n\n// no comments\n}", "line 3"),
        (".mcp.json", '{"mcpServers": []}', "`mcpServers` must be a table"),
    ],
)
def test_an_invalid_file_is_refused_by_name_and_line(world, name, text, where):
    write(world, {name: text})
    before = snapshot(world)
    message = world.refusal(*INIT)
    assert (name in message, where in message) == (True, True), message
    assert snapshot(world) == before


def test_a_link_that_came_with_the_repository_is_not_followed_out_of_it(world):
    (outside := world.home / "outside").mkdir()
    (world.project / ".agents").symlink_to(outside)
    world.git("add", ".agents")
    assert "links out of it" in world.refusal(*INIT)
    assert list(outside.iterdir()) == []


def test_trust_covers_only_jths_hooks_and_follows_jth_to_another_environment(world):
    with ScriptedModel() as model:
        codex = Codex(world, model)
        write(world, {".codex/hooks.json": THEIRS[".codex/hooks.json"]})
        assert "run `jth init --trust`" in world.jth("init", "--yes")["warnings"][0]
        assert world.jth("init", "--yes", "--trust")["hosts"][0]["trusted"]
        assert len(tomllib.loads(codex.config.read_text())["hooks"]["state"]) == 4

        def stop_check():
            return next(
                check for check in json.loads(world.run("doctor").stdout)["checks"] if check["name"] == "codex.Stop"
            )

        assert stop_check()["detail"] == "Installed and trusted, but it has never fired."
        Conversation(world).stop("Done.")
        assert "last fired 20" in stop_check()["detail"]

        other = world.home / "other env"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", other], check=True)
        [site] = other.glob("lib/*/site-packages")
        (site / "first.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
        (other / "bin/jth").write_text(f'#!/bin/sh\nexec "{other}/bin/python" -m jth "$@"\n')
        (other / "bin/jth").chmod(0o755)
        done = subprocess.run(
            [other / "bin/jth", "install"], cwd=world.project, env=world.env, capture_output=True, text=True
        )
        assert json.loads(done.stdout)["warnings"] == []

        hooks = (world.project / ".codex/hooks.json").read_text()
        assert (hooks.count(str(other)), os.fspath(JTH) in hooks) == (4, False)
        assert "jth-memory" in codex.turn("Hello.", {"say": "Hi."}).context
        assert (stop_check()["status"], stop_check()["mend"]) == ("error", "jth install")


def test_without_codex_trust_is_said_to_be_missing(world):
    assert "There is no `codex` on PATH" in world.jth("init", "--yes", "--trust", PATH=str(world.bin))["warnings"][0]


def test_doctor_calls_no_model_and_names_each_mend(world, provider):
    world.jth("install", "--host", "claude")
    world.memory().remember("This waits for its vector.")
    mends = {check["name"]: check["mend"] for check in world.jth("doctor")["checks"] if check["status"] != "ok"}
    assert (mends["queue"], mends["claude.Stop"], provider.requests) == (
        "jth memo work",
        "Start a new `claude` session here, with its hooks on.",
        [],
    )

    done = world.run("doctor", JTH_DATABASE_URL="postgresql://127.0.0.1:1/x")
    errors = [check["name"] for check in json.loads(done.stdout)["checks"] if check["status"] == "error"]
    assert (done.returncode, errors) == (1, ["database"])


def test_dotted_keys_stay_where_they_are(world):
    write(
        world,
        {".codex/config.toml": 'tools.web_search = true\nmcp_servers.a.command = "x"\nsandbox_mode = "read-only"\n'},
    )
    world.jth("init", "--yes")
    config = codex_config(world)
    assert (config["sandbox_mode"], config["mcp_servers"].keys()) == ("read-only", {"a", "jth"})
    assert config["tools"] == {"web_search": True, "update_plan": {"enabled": True}}
    assert world.jth("install")["changed"] == []


def test_what_was_there_under_jths_names_comes_back_even_after_a_move(world):
    (world.project / ".agents/skills").mkdir(parents=True)
    write(
        world,
        {
            ".agents/skills/jth-memo/SKILL.md": "Theirs.",
            ".mcp.json": '{"mcpServers": {"jth": {"command": "theirs"}}}',
            ".claude/settings.local.json": '{"permissions": {"allow": ["Bash(jth memo recall *)"]}}',
        },
    )
    before = snapshot(world)
    world.jth(*INIT)
    world.project = world.project.rename(world.home / "moved")
    world.jth("init", "--yes")
    world.jth("uninstall")
    assert snapshot(world) == before
