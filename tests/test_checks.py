"""Checks against the repository, suspected conflicts, tidying and the digest."""

import builtins
import json
import os
import subprocess
from pathlib import Path

import pexpect
import pytest

from jth import InputError, Statement
from jth.hosts.codex.install import UNLESS_IT_SUCCEEDED
from jth.memo import verification
from jth.search import frames
from rig.conversation import Conversation, block, item
from rig.world import JTH, contents

FILES = {
    "README.md": "\ufeff# Installation\r\n安装说明\r\n",
    "package.json": '{"engines": {"node": "22"}, "private": true, "a.b": [{"port": 8080}]}',
    "pyproject.toml": "[tool.ruff]\nline-length = 120\n",
    "config.yaml": "db:\n  port: 5432\non: {push: no}\nodd: !!timestamp x\n",
    "docs/说明.md": "",
    ".gitignore": ".env",
    ".env": "",
    "broken.json": "{",
    "src/old.py": "",
}


@pytest.fixture(autouse=True)
def checkout(bare):
    for name, text in FILES.items():
        (bare.project / name).parent.mkdir(exist_ok=True)
        (bare.project / name).write_bytes(text.encode())


def outcome(memory, text, **options):
    [verdict] = memory.verify(memory.remember(text, **options).entries[0].id)
    return verdict.outcome


@pytest.mark.parametrize(
    ("expected", "statements"),
    [
        (
            "passed",
            [
                "The file README.md exists.",
                "There is no file yarn.lock",
                "文件 README.md 存在",
                "yarn.lock不存在。",
                "the file README.md contains Installation",
                '`README.md` does not contain "npm install"',
                "README.md 中包含“安装说明”",
                "engines.node in package.json is 22",
                "package.json sets private to true",
                "a.b.0.port in package.json is 8080",
                "In pyproject.toml, tool.ruff.line-length is 120",
                "config.yaml 中的 db.port 是 5432",
                "git is on PATH",
                "on.push in config.yaml is no",
                "docs/说明.md 存在",
                "The port in config.yaml is 5432",
                "文件 src/old.py 包含所有的工具函数",
                "git 在 PATH 中",
                "Old logic lives in src/old.py.",
                "README.md contains the install steps",
            ],
        ),
        (
            "violated",
            [
                "The file yarn.lock exists.",
                "README.md does not exist",
                "the file README.md contains Usage",
                "README.md 不包含 Installation",
                "gone.md contains 'x'",
                "db.port in config.yaml is 6432",
                "private in package.json is 1",
                "no-such-program is on the PATH",
            ],
        ),
        ("broken", ["name in broken.json is 'x'", "the file src/ contains 'x'"]),
        (
            "uncheckable",
            [
                "Releases are cut on Tuesdays.",
                "New logic goes in src/new.py.",
                "A cache exists.",
                "origin/main exists",
                "Never commit .env to git",
                "the file ../x exists",
                "the file /etc/passwd contains 'root'",
            ],
        ),
    ],
)
def test_plain_statements_compile_to_checks(memory, expected, statements):
    assert {text: outcome(memory, text) for text in statements} == dict.fromkeys(statements, expected)


def test_a_declared_check(world, memory):
    check = {"type": "key_equals", "path": "package.json", "key": "engines", "value": {"node": "22"}}
    assert outcome(memory, "Node 22.", check=json.dumps(check)) == "passed"
    assert outcome(memory, "The docs say how to use it.", check="README.md contains Usage") == "violated"
    assert outcome(memory, "The file yarn.lock exists.", project="web") == "uncheckable"
    assert outcome(memory, "The docs say how to use it.", check="README.md contains Installation") == "passed"
    assert "fails here already" in memory.remember("The file yarn.lock exists.").warnings[0]
    with pytest.raises(InputError, match="credential"):
        memory.remember("It logs in.", check=check | {"key": "db.password", "value": "swordfish"})
    held = Conversation(world).state(memory, "The build works.", check={"type": "shell", "run": "touch x"})
    assert (held.claim_status, "the check is malformed" in held.reason) == ("candidate", True)


@pytest.mark.parametrize("path", ["../secret", "src/../../secret", "/etc/passwd", "~/secret"])
def test_a_path_that_leads_out_is_refused(memory, path):
    with pytest.raises(InputError, match="outside the project"):
        memory.remember("It exists.", check={"type": "file_exists", "path": path})


def test_a_link_out_or_a_pipe_is_broken_not_followed(world, memory):
    (world.home / "secret.txt").write_text("hidden")
    (world.project / "link.txt").symlink_to(world.home / "secret.txt")
    (world.project / "up").symlink_to(world.home)
    os.mkfifo(world.project / "pipe.txt")
    for text in (
        "link.txt contains 'hidden'",
        "up/secret.txt exists",
        "up/none.txt does not exist",
        "pipe.txt contains 'x'",
    ):
        assert outcome(memory, text) == "broken"
    with pytest.raises(InputError, match="without a path"):
        memory.remember("It runs.", check={"type": "program", "name": "../tool"})


def test_verify_exits_1_only_on_a_violation_and_records_without_changing_status(world, memory):
    world.git("commit", "-q", "--allow-empty", "-m", "Start")
    anchored = memory.remember("Old logic lives in src/old.py.").entries[0].id
    memory.remember("name in broken.json is 'x'")
    for _ in range(2):
        assert [each["outcome"] for each in world.jth("memo", "verify")["results"]] == ["passed", "broken"]
    (world.project / "src/old.py").unlink()
    assert world.run("memo", "verify").returncode == 1

    entry = memory.read(anchored)
    assert [(each.outcome, each.commit) for each in entry.verifications] == [
        (name, world.git("rev-parse", "HEAD").strip()) for name in ("passed", "violated")
    ]
    assert (entry.claim_status, entry.state, entry.version, entry.stale) == ("asserted", "active", 1, True)


def test_a_renamed_file_makes_its_memory_stale_in_that_worktree_only(world, memory):
    world.git("add", ".")
    world.git("commit", "-q", "-m", "Start")
    world.git("worktree", "add", "-q", worktree := world.home / "other")
    Conversation(world).person("The tax rounding lives in src/old.py.").stop(
        block(item("The tax rounding lives in src/old.py."))
    )
    world.jth("memo", "work")
    world.git("mv", "src/old.py", "src/new.py")

    assert "STALE: src/old.py does not exist] The tax" in Conversation(world).prompt("Where is the tax rounding?")
    assert "asserted] The tax" in Conversation(world).prompt("Where is the tax rounding?", cwd=str(worktree))
    assert [
        world.jth("memo", "search", "tax", cwd=folder)["results"][0]["stale"] for folder in (world.project, worktree)
    ] == [True, False]
    assert memory.digest().days[0].counts == {"learned": 1, "corrected": 0, "used": 0, "stale": 1}


def test_verify_counts_every_entry_but_lists_few_that_have_no_check(memory, monkeypatch):
    monkeypatch.setattr(verification, "_MAX_LISTED_WITHOUT_CHECK", 2)
    memory.remember_many(Statement(text) for text in ("Be brief.", "Be kind."))
    assert not memory.verify().more
    memory.remember_many(Statement(text) for text in ("Be exact.", "The file gone.txt exists."))
    verdicts = memory.verify()
    assert contents(verdicts) == ["Be brief.", "Be kind.", "The file gone.txt exists."]
    assert (verdicts.more, verdicts.counts) == (True, {"passed": 0, "broken": 0, "violated": 1, "uncheckable": 3})


def test_verify_over_10000_entries_reads_each_file_once(memory, monkeypatch):
    names = ["README.md", "./README.md", "package.json", "config.yaml"]
    memory.remember_many(Statement(f"{names[n % 4]} does not contain 'word {n}'") for n in range(10_000))
    memory.remember("private in package.json is true")
    opened, real = [], builtins.open
    monkeypatch.setattr(
        builtins, "open", lambda path, *more, **options: opened.append(path) or real(path, *more, **options)
    )
    assert memory.verify().counts["passed"] == 10_001
    assert sorted(Path(path).name for path in opened if "/api/" in str(path)) == [
        "README.md",
        "config.yaml",
        "package.json",
    ]


def test_a_suspected_conflict_is_pointed_out_until_it_is_settled_or_dismissed(world, memory):
    tabs = memory.remember("Use tabs.").entries[0].id
    memory.remember("Use spaces.", project="web")
    spaces = memory.remember("Indent with spaces.")
    assert [(pair.ids, pair.reason) for pair in spaces.suspected] == [
        ([tabs, spaces.entries[0].id], "tabs against spaces")
    ]
    assert {entry.state for entry in memory.list()} == {"active"}, "jth picks no winner"

    old_port = memory.remember("The database listens on port 5432.").entries[0].id
    session = Conversation(world)
    new_port = session.state(memory, "The database listens on port 6432.").id
    context = session.prompt("ok")
    assert f"{new_port[:8]} seems to conflict with {old_port[:8]}" in context
    assert session.prompt("ok") == ""
    assert len(world.jth("memo", "conflicts")["suspected"]) == 2

    assert (
        session.state(
            memory, "The database listens on port 6432.", change={"kind": "correction", "target": old_port}
        ).reason
        is None
    )
    assert world.jth("memo", "conflicts", "--dismiss", spaces.entries[0].id, tabs) == {"declared": [], "suspected": []}
    assert memory.conflicts().suspected == []


def is_suspected(first, second):
    readings = frames.read(first), frames.read(second)
    return all(readings) and readings[0].frame == readings[1].frame and frames.disagreement(*readings) is not None


def test_suspicion_is_precise_on_pairs_that_it_was_not_tuned_on():
    pairs = map(json.loads, (Path(__file__).parent / "data" / "conflict-pairs.jsonl").read_text().splitlines())
    judged = [
        (is_suspected(pair["first"], pair["second"]), pair["conflict"]) for pair in pairs if pair["half"] == "test"
    ]
    right = judged.count((True, True))
    precision, recall = right / (right + judged.count((True, False))), right / (right + judged.count((False, True)))
    print(f"precision {precision:.2f}, recall {recall:.2f}")
    assert (precision >= 0.8, recall >= 0.3) == (True, True)


def test_the_work_of_finding_conflicts_grows_with_the_pairs_not_the_entries(memory, monkeypatch):
    memory.remember_many(Statement(f"Service s{n}x listens on port {n}.") for n in range(1_500))
    memory.remember_many(Statement(f"The limit is {n}.") for n in range(500))
    memory.remember("Service s7x listens on port 9999.")
    compared, real = [], frames.disagreement
    monkeypatch.setattr(frames, "disagreement", lambda *pair: compared.append(pair) or real(*pair))
    assert (len(memory.conflicts().suspected), len(memory.tidy()), len(compared)) == (1, 0, 2)


def test_a_successful_codex_tool_call_starts_no_python(bare):
    session = Conversation(bare)
    for code, expected in ((0, ""), (2, "started\n")):
        with session.path.open("a") as file:
            file.write(f'{{"item":{{"exit_code":{code},"duration":1}}}}\n')
        event = json.dumps(session.event("PostToolUse", tool_response="x" * 100_000), separators=(",", ":"))
        command = ["/bin/bash", "-c", f"{UNLESS_IT_SUCCEEDED}echo started"]
        assert subprocess.run(command, input=event, capture_output=True, text=True).stdout == expected


def test_only_a_matching_failure_brings_up_a_dead_end(world, memory):
    memory.remember(
        "Upgrading to React 19 fails: react-datepicker has an ERESOLVE peer dependency conflict.", kind="deadend"
    )
    session = Conversation(world)

    def failure(command, error):
        return world.hook(session.event("PostToolUseFailure", tool_input={"command": command}, error=error), "claude")

    assert failure("npm install react@19", "Error: network timeout, exit code 1") == ""
    assert "DEAD END" in failure(
        "npm install react@19", "npm error ERESOLVE could not resolve peer react from react-datepicker"
    )


def test_tidy_proposes_and_changes_nothing_until_told(world, memory):
    session = Conversation(world)
    session.start()
    memory.remember("The project uses Redis for sessions.")
    memory.remember("We use Redis for sessions")
    for opposites in (
        ("Tax calls billing", "Billing calls tax"),
        ("Node >= 18", "Node < 18"),
        ("前端调用后端", "后端调用前端"),
    ):
        memory.remember_many(map(Statement, opposites))
    memory.remember("The file yarn.lock exists.")
    memory.remember("An old fact is left alone.")
    session.declare(memory, item("A guess.", basis="agent_inference"))
    session.state(memory, "The flaky test is skipped.", scope="current_task")
    assert [each.kind for each in memory.tidy()] == ["near_duplicate", "violated"]
    world.sql("UPDATE jt_memo.entries SET received_at = received_at - interval '30 days'")
    world.sql("UPDATE jt_memo.sessions SET last_seen_at = last_seen_at - interval '30 days'")

    proposals = world.jth("memo", "tidy")["results"]
    assert contents(proposals) == [
        "The project uses Redis for sessions.",
        "The file yarn.lock exists.",
        "A guess.",
        "The flaky test is skipped.",
    ]
    assert world.sql("SELECT * FROM jt_memo.entry_actions") == []
    subprocess.run(proposals[3]["command"], shell=True, env=world.env, check=True, capture_output=True)
    with pexpect.spawn(str(JTH), ["memo", "tidy"], env=world.env, encoding="utf-8") as terminal:
        for question, answer in (("Archive it", "y"), ("Forget it", "n"), ("Reject it", "y")):
            terminal.expect(question)
            terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
    assert contents(memory.tidy()) == ["The file yarn.lock exists."]


def test_the_digest(world, memory):
    old = memory.remember("Use *npm* <b>now</b>.").entries[0].id
    new = memory.remember("Use pnpm.", corrects=old).entries[0].id
    session = Conversation(world)
    memory.read(new, source_session=session.id)
    session.declare(memory, used=[new])

    [day] = world.jth("memo", "digest")["days"]
    assert [[each["id"] for each in day[what]] for what in ("learned", "corrected", "used")] == [
        [new, old],
        [old],
        [new],
    ]
    assert (
        "### Corrected (1)\n\n- Use \\*npm\\* \\<b\\>now" in world.run("memo", "digest", "--format", "markdown").stdout
    )
    assert world.jth("memo", "digest", "--since", "2999-01-01")["days"] == []
