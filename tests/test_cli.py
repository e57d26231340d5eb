"""The command line's promises: output, errors, files, and what an agent's shell may do."""

import json
import re
import signal
import subprocess
import sys
from datetime import datetime

import pexpect
import pytest

import jth
from rig.conversation import Conversation, block, item
from rig.world import JTH, ROOT, contents, eventually

FACT = "发布日是周二。"


def test_the_command_reference_is_up_to_date():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts" / "reference.py"], encoding="utf-8")
    assert generated == (ROOT / "docs" / "commands.md").read_text(), "run scripts/reference.py > docs/commands.md"


def test_output_is_one_unescaped_json_object_with_the_promised_keys(world):
    [stored] = world.jth("memo", "remember", FACT)["entries"]
    assert FACT in world.run("--json", "memo", "recall", "发布").stdout
    found = world.jth("memo", "search", "发布", "--json", "--proposals")
    [hit] = found["results"]
    assert found.keys() == {"results", "mode", "warnings"}
    assert hit.keys() >= {"id", "content", "state", "claim_status", "archived", "basis", "scope", "match"}
    assert hit["match"].keys() == {"terms", "keyword_score", "similarity", "score"}

    entry = world.jth("memo", "read", stored["id"])
    assert entry.keys() >= {"version", "sources", "relations", "actions", "valid_from", "published_at", "project_ids"}
    assert datetime.fromisoformat(entry["received_at"]).tzinfo
    assert "sources" not in world.jth("memo", "read", stored["id"], "--level", "summary")
    assert world.jth("memo", "read", "--submission", entry["submission_id"])["entries"] == [stored]
    assert world.jth("memo", "status").keys() >= {"counts", "jobs", "spooled"}


def test_a_time_without_an_offset_is_the_callers_local_time(world):
    world.jth("memo", "list", TZ="UTC")
    [stored] = world.jth("memo", "remember", FACT, "--valid-until", "2999-01-01 08:00", TZ="CST-8")["entries"]
    assert world.jth("memo", "read", stored["id"])["valid_until"] == "2999-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["memo", "nonsense"], "No such command"),
        (["memo", "search", "x", "--limit", "51"], "1<=x<=50"),
        (["memo", "search", " "], "The query is empty"),
        (["memo", "search", "x", "--as-of", "01/02/2027"], "--as-of: '01/02/2027' is not an ISO 8601 time"),
        (["memo", "search", "x", "--env-file", "other"], "No such option"),
        (["memo", "read", "abc"], "at least its first 8"),
        (["memo", "read", "0123abcd"], "There is no entry 0123abcd"),
        (["memo", "remember", "x" * 2001], "the limit is 2,000"),
        (["memo", "remember", "x", "--corrects", "0123abcd"], "There is no entry"),
        (["memo", "remember", "x", "--valid-from", "2030-01-01", "--valid-until", "2029-01-01"], "must come after"),
        (["memo", "remember", "x", "--project", ""], "A project id is"),
        (["memo", "remember", "--file", "missing.jsonl"], "No such file"),
        (["memo", "retry"], "--all"),
        (["memo", "reindex"], "EMBEDDING_MODEL is none"),
        (["--env-file", "missing.env", "memo", "list"], "missing.env does not exist"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_error_names_its_cause_and_exits_1(world, arguments, message):
    assert message in world.refusal(*arguments)


def test_outside_a_project_a_scope_must_be_named(world):
    assert "--project" in world.refusal("memo", "search", "x", cwd=world.home)
    world.jth("memo", "remember", "--file", "-", stdin='{"text":"x y","project":"web"}', cwd=world.home)
    assert contents(world.jth("memo", "list", "--project", "web", cwd=world.home)) == ["x y"]


def test_a_file_gives_one_result_for_each_line_in_order(world):
    lines = [{"text": f"Fact {n % 600}.", "occurred_at": "2023/5/8", "id": n, "quote": None} for n in range(1_100)]
    path = world.home / "facts.jsonl"
    path.write_bytes(("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines))).encode())
    entries = world.jth("memo", "remember", "--file", path)["entries"]

    assert [entry["created"] for entry in entries] == [True] * 600 + [False] * 500
    assert [entry["id"] for entry in entries[600:]] == [entry["id"] for entry in entries[:500]]
    assert world.jth("memo", "read", entries[599]["id"])["content"] == "Fact 599."


@pytest.mark.parametrize(
    "bad",
    ["{oops", "[]", '{"quote":"q"}', '{"text":"x","occurred_at":"5/8/2023"}', json.dumps({"text": "x" * 2001})],
    ids=range(5),
)
def test_a_bad_line_is_named_and_nothing_is_stored(world, bad):
    good = "".join(f'{{"text":"Fact {n}."}}\n' for n in range(600))
    assert "Line 601" in world.refusal("memo", "remember", "--file", "-", stdin=good + bad)
    assert world.value("SELECT count(*) FROM jt_memo.entries") == 0


def test_an_agents_shell_follows_the_evidence_rules_and_stays_in_its_project(world, memory):
    foreign = memory.remember("Another project's note.", project="web").entries[0].id
    session = Conversation(world)
    session.prompt("From now on, releases are cut on Tuesdays.")
    shell = {"CODEX_THREAD_ID": session.id}

    [invented] = world.jth("memo", "remember", "Deploys need no review.", **shell)["entries"]
    [quoted] = world.jth("memo", "remember", "Release day is Tuesday.", "--quote", "cut on Tuesdays", **shell)[
        "entries"
    ]
    assert (invented["claim_status"], quoted["claim_status"], memory.read(quoted["id"]).origin) == (
        "candidate",
        "asserted",
        "agent",
    )
    for command in (
        ["review", "approve", invented["id"], "--reason", "r", "--evidence", "e"],
        ["erase", quoted["id"], "--yes"],
        ["remember", "--file", "-"],
    ):
        assert "Only the person" in world.refusal("memo", *command, **shell)
    assert "only its own project" in world.refusal("memo", "search", "note", "--project", "web", **shell)
    assert "There is no entry" in world.refusal("memo", "read", foreign, **shell)

    world.jth("memo", "recall", "release day", **shell)
    assert world.jth("memo", "record", "-", stdin=block(used=[quoted["id"]]), **shell)["used"] == [quoted["id"]]
    world.jth("memo", "forget", quoted["id"], "--reason", "r", **shell)
    assert memory.read(quoted["id"]).actions[0].origin == "agent"
    assert world.jth("memo", "remember", "Mine.", CODEX_THREAD_ID="unseen")["entries"][0]["claim_status"] == "asserted"


def test_a_cut_result_is_no_receipt(world, memory):
    entry_id = memory.remember("Releases " + "x" * 500).entries[0].id
    session = Conversation(world)
    session.start()
    world.jth("memo", "recall", "releases", CODEX_THREAD_ID=session.id)
    assert session.declare(memory, used=[entry_id]).used == []


def test_on_a_terminal_every_view_is_for_people_and_stored_text_stays_text(world, memory):
    text = "[red]Releases[/red] \x1b]0;title\x07 \x9b2J 周二"
    first = memory.remember(text).entries[0].id
    second = memory.remember("Releases never happen.", conflicts_with=first).entries[0].id
    session = Conversation(world)
    memory.read(first, source_session=session.id)
    receipt = session.declare(memory, item("Releases are a guess."), used=[first])
    with_text = [["search", "releases"], ["list"], ["read", first], ["conflicts"], ["usage"], ["pin", first]]
    others = [
        ["review", "list"],
        ["status"],
        ["stats"],
        ["doctor"],
        ["codex", "status"],
        ["remember", "More."],
        ["read", "--submission", receipt.submission_id],
    ]
    top = [
        ["inject", "releases"],
        ["doctor"],
        ["project", "list"],
        ["db", "status"],
        ["db", "member", "list"],
        ["memo", "erase", second, "--yes"],
    ]

    for arguments in [*(["memo", *each] for each in with_text + others), *top]:
        raw, status = pexpect.run(
            " ".join([str(JTH), *arguments]),
            env=world.env | {"TERM": "xterm"},
            cwd=world.project,
            encoding="utf-8",
            withexitstatus=True,
        )
        shown = re.sub(r"\x1b\[[0-9;]*m", "", raw)
        assert (status, shown.startswith("{"), "\x1b" in shown, "\x9b" in shown) == (0, False, False, False), shown
        assert "[red]Releases[/red]" in shown or arguments[0] != "memo" or arguments[1:] not in with_text


def test_the_python_api_has_its_vectors_made_in_the_background(world, provider):
    with jth.connect() as memory:
        memory.remember("The car is red.")
        [hit] = eventually(lambda: memory.search("automobile", project="api", limit=10).results)
    assert (hit.content, hit.state, hit.match.similarity > 0) == ("The car is red.", "active", True)


def test_bare_review_steps_through_the_inbox(world, memory):
    Conversation(world).declare(memory, *(item(f"Guess {name}.", basis="agent_inference") for name in "ABC"))
    # A suite that runs in a shell's background would hand on an ignored SIGINT.
    options = {"env": world.env | {"NO_COLOR": "1"}, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with pexpect.spawn(str(JTH), ["memo", "review"], encoding="utf-8", **options) as terminal:
        for shown, answer in (("Guess C.*1 of 3", "a"), ("Reason", ""), ("2 of 3", "r"), ("Reason", "no")):
            terminal.expect(shown)
            assert not re.search(r"\x1b\[(\d;)?3\dm", terminal.before + terminal.after)
            terminal.sendline(answer)
        terminal.expect("3 of 3")
        terminal.sendintr()
        assert "Traceback" not in terminal.read()
    assert terminal.exitstatus == 130
    assert [entry.claim_status for entry in memory.list(candidates=True)] == ["verified", "candidate"]


def test_a_closed_pipe_is_quiet_and_the_shell_can_complete(world, memory):
    memory.remember_many(jth.Statement(f"Fact {n} {'x' * 300}") for n in range(400))
    for command in ("jth memo export", "jth memo list --limit 400"):
        done = subprocess.run(f"{command} | head -c 1", shell=True, env=world.env, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("{", "")
    assert "plain,search" in world.run(_JTH_COMPLETE="bash_complete", COMP_WORDS="jth memo sea", COMP_CWORD="2").stdout
    assert jth.__version__ in world.run("--version").stdout


def test_long_work_shows_its_progress_on_a_terminal(world, provider):
    provider.hang()
    world.jth("memo", "remember", "The car is red.")
    with pexpect.spawn(str(JTH), ["memo", "work"], env=world.env | {"TERM": "xterm"}, encoding="utf-8") as terminal:
        terminal.expect("Embedding.* 0%")
        provider.recover()
        terminal.expect("1 complete")
