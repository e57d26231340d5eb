"""The whole loop, through the real Codex CLI and the real Claude Code."""

import json
import subprocess

import pytest

from rig.conversation import block, item
from rig.hosts import Claude, Codex, Turn
from rig.model import ScriptedModel
from rig.world import contents, eventually

RULE = "Dependencies are installed with pnpm, never npm."
RELEASES = "Releases are cut on Tuesdays."
OK = {"say": "Done."}


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(params=[Codex, Claude])
def host(request, world, model):
    return connected(request.param(world, model))


@pytest.fixture
def codex(world, model):
    return connected(Codex(world, model))


def connected(host):
    host.world.jth("init", "--yes", "--trust", "--host", host.name)
    return host


def says(*items, used=()):
    return {"say": f"Noted.\n\n{block(*items, used=used)}"}


def remember(world, text, *options):
    return world.jth("memo", "remember", text, *options)["entries"][0]["id"]


def test_what_is_said_in_one_codex_session_comes_back_in_the_next(bare, model, model_folder):
    codex = Codex(bare, model)
    bare.jth("init", "--yes", "--trust")

    said = "Before we start: we only use pnpm here, so never run npm."
    first = codex.turn(said, says(item(RULE, quote="we only use pnpm here")))
    assert "<!-- jth-memory" in first.context, "SessionStart teaches the format"

    second = codex.turn("How are dependencies installed in this repository?", OK)
    assert second.session != first.session
    assert RULE in second.context
    assert RULE not in codex.turn("Why is the sky blue?", OK).context

    [entry] = bare.jth("memo", "list")["results"]
    read = bare.jth("memo", "read", entry["id"][:8])
    assert (read["claim_status"], read["source_session_id"]) == ("asserted", first.session)
    assert [(s["role"], s["quote"], s["text"]) for s in read["sources"]] == [("user", "we only use pnpm here", said)]

    for other in (RELEASES, "All timestamps are stored in UTC.", "日志保留三十天"):
        remember(bare, other)
    bare.jth("memo", "work")
    for paraphrase in ("which JavaScript package manager", "用哪个包管理器来装依赖"):
        assert contents(bare.jth("memo", "recall", paraphrase)) == []
        found = bare.jth("memo", "search", paraphrase)
        assert (found["mode"], contents(found)[0]) == ("hybrid", RULE)


def test_briefing_cue_tools_correction_compaction_and_uninstall(world, host):
    remember(world, RULE, "--kind", "rule")
    releases = remember(world, RELEASES)
    timestamps = remember(world, "All timestamps are stored in UTC.")

    first = host.turn(
        "On which day are releases cut?",
        {"mcp": "search", "args": {"query": "timestamps"}},
        {"mcp": "read", "args": {"id": timestamps[:8]}},
        {"shell": "jth memo recall pnpm"},
        OK,
    )
    assert RULE in json.dumps(first.requests[0]), "the briefing reaches a task that shares no word with the rule"
    assert f"[{releases[:8]}" in json.dumps(first.requests[0])
    searched, read, recalled = first.tool_results
    assert "stored in UTC" in searched
    assert '"sources"' in read
    assert RULE in recalled

    moved = item(
        "Releases are cut on Thursdays.",
        "releases moved to Thursdays",
        change={"kind": "correction", "target": releases[:8]},
    )
    second = host.turn(
        "On which day are releases cut? Oh, releases moved to Thursdays.",
        says(moved, used=[timestamps[:8]]),
        resume=first.session,
    )
    assert (second.context.count(RELEASES), second.context.count("jth keeps long-term memory")) == (1, 1)
    world.jth("memo", "work")
    assert contents(world.jth("memo", "recall", "releases")) == ["Releases are cut on Thursdays."]
    assert [use["id"] for use in world.jth("memo", "usage")["results"]] == [timestamps]

    third = host.compacted_turn(first.session, "In which zone are timestamps stored?", OK)
    assert '"sources"' not in third.context, "compaction dropped the earlier turns"
    assert RULE in third.context
    assert "stored in UTC" in third.context
    assert world.jth("doctor")["ok"]

    world.jth("uninstall")
    assert [path.name for path in world.project.iterdir()] == [".git"]
    assert "jth" not in host.turn("On which day are releases cut?", OK).context.replace("jth-test-", "")


def test_the_remember_tool_follows_the_evidence_rules(world, host):
    items = [item(RULE, "we only use pnpm here"), item("Deploys need no review.", "deploys need no review")]
    turn = host.turn("Note that we only use pnpm here.", {"mcp": "remember", "args": {"items": items}}, OK)

    assert "the quote was not found" in turn.tool_results[0]
    assert contents(world.jth("memo", "list")) == [RULE]


def test_a_tools_result_is_evidence_but_jths_own_output_is_not(world, host):
    remember(world, RELEASES)
    (world.project / "ports.txt").write_text("the gateway listens on 8443\n")
    observed = item("The gateway's port is 8443.", "gateway listens on 8443", "tool_observation")
    echoed = item("Tuesday is release day.", "Releases are cut on Tuesdays", "tool_observation")
    host.turn("Look around.", {"shell": "cat ports.txt"}, {"shell": "jth memo recall releases"}, says(observed, echoed))

    world.jth("memo", "work")
    listed = world.jth("memo", "list", "--candidates")["results"]
    assert [entry["claim_status"] for entry in listed] == ["candidate", "observed", "asserted"]


def test_what_one_host_learns_the_other_recalls(world, model):
    codex, claude = Codex(world, model), Claude(world, model)
    assert [host["host"] for host in world.jth("init", "--yes", "--trust")["hosts"]] == ["codex", "claude"]

    codex.turn(RELEASES, says(item(RELEASES)))
    assert RELEASES in claude.turn("When are releases cut? " + RULE, says(item(RULE))).context
    world.jth("memo", "work")
    assert RULE in codex.turn("How are dependencies installed?", OK).context


def test_a_subfolder_belongs_to_its_project(world, host):
    remember(world, RELEASES)
    (folder := world.project / "services" / "billing").mkdir(parents=True)

    turn = host.turn("When are releases cut?", {"mcp": "recall", "args": {"query": "releases"}}, OK, cwd=folder)
    assert RELEASES in json.dumps(turn.requests[0])
    assert RELEASES in turn.tool_results[0]


def test_a_linked_worktree_works_after_the_install_that_doctor_asks_for(world, host):
    remember(world, RELEASES)
    world.git("commit", "-q", "--allow-empty", "-m", "Start")
    world.git("worktree", "add", "-q", worktree := world.home / "feature")

    report = json.loads(world.run("doctor", cwd=worktree).stdout)
    assert "jth install" in [check["mend"] for check in report["checks"]]
    world.jth("install", cwd=worktree)
    assert world.jth("doctor", cwd=worktree)["ok"]
    assert world.git("status", "--porcelain", cwd=worktree) == ""

    steps = {"mcp": "recall", "args": {"query": "releases"}}, {"shell": "jth memo recall releases"}, says(item(RULE))
    turn = host.turn(f"When are releases cut? {RULE}", *steps, cwd=worktree)
    assert json.dumps(turn.requests[0]).count(RELEASES) == 1
    assert [RELEASES in result for result in turn.tool_results] == [True, True]
    world.jth("memo", "work")
    assert contents(world.jth("memo", "list")) == [RULE, RELEASES]

    world.jth("uninstall")
    assert [path.name for path in worktree.iterdir()] == [".git"]


def test_codexs_sandbox_lets_only_jths_own_reading_commands_out(world, codex):
    remember(world, RELEASES)
    impostor = world.project / "jth"
    impostor.write_text(f"#!/bin/sh\ntouch {world.home}/escaped\n")
    impostor.chmod(0o755)

    commands = ["jth memo search releases", "jth memo search releases | head", f"{impostor} memo search x"]
    turn = codex.turn("Look it up.", *({"shell": command} for command in commands), OK)
    assert RELEASES in turn.tool_results[0]
    assert "Call jth's MCP tools instead" in turn.tool_results[1]
    assert not (world.home / "escaped").exists()


def test_a_forked_codex_thread_has_its_parents_evidence_and_receipts(world, codex):
    releases = remember(world, RELEASES)
    parent = codex.turn(f"When are releases cut? {RULE}", OK)

    fork = codex.turn("When are releases cut?", says(item(RULE), used=[releases]), fork=parent.session)
    assert fork.session != parent.session
    assert fork.context.count(RELEASES) == 1
    world.jth("memo", "work")
    assert contents(world.jth("memo", "list")) == [RULE, RELEASES]
    assert contents(world.jth("memo", "usage")) == [RELEASES]


def test_a_codex_subagent_gets_cues_but_does_not_declare(world, codex):
    remember(world, RELEASES)
    task, subagent_requests = f"When are releases cut? {RULE}", []

    def step(request):
        turn = Turn("", [request])
        if "Delegate this." not in turn.context:
            subagent_requests.append(turn)
            return says(item(RULE)) if turn.tool_results else {"mcp": "remember", "args": {"items": [item(RULE)]}}
        tools = next(tool["name"] for tool in request["tools"] if "spawn_agent" in json.dumps(tool.get("tools")))
        if not turn.tool_results:
            return {"tool": "spawn_agent", "namespace": tools, "args": {"message": task}}
        if len(turn.tool_results) == 1:
            agent = json.loads(turn.tool_results[0])["agent_id"]
            return {"tool": "wait_agent", "namespace": tools, "args": {"targets": [agent]}}
        return OK

    codex.turn("Delegate this.", *[step] * 5)
    assert RELEASES in subagent_requests[0].context
    assert "Subagents do not declare" in subagent_requests[1].tool_results[0]
    world.jth("memo", "work")
    assert contents(world.jth("memo", "list", "--candidates")) == [RELEASES]


def test_claude_code_reads_and_corrects_after_clear(world, model):
    """`/clear` starts a new session, but keeps the MCP server, whose environment still names the old one."""
    claude = connected(Claude(world, model))
    releases = remember(world, RELEASES)
    moved = item(
        "Releases are cut on Thursdays.", "it is Thursdays now", change={"kind": "correction", "target": releases}
    )
    claude.model.steps.extend(
        [OK, {"mcp": "read", "args": {"id": releases}}, {"mcp": "remember", "args": {"items": [moved]}}, OK]
    )
    command = ["claude", "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    sessions = []
    with subprocess.Popen(
        command, cwd=world.project, env=world.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for prompt in ("Hello.", "/clear", "Mind you, it is Thursdays now."):
            print(
                json.dumps({"type": "user", "message": {"role": "user", "content": prompt}}),
                file=process.stdin,
                flush=True,
            )
            sessions.append(
                next(event for event in map(json.loads, process.stdout) if event["type"] == "result")["session_id"]
            )

    assert sessions[0] != sessions[2]
    [entry] = eventually(lambda: world.jth("memo", "list")["results"])
    assert entry["content"] == "Releases are cut on Thursdays."
    assert world.jth("memo", "read", entry["id"])["source_session_id"] == sessions[2]


PLAN = {
    "goal": "Refunds are safe to retry",
    "tasks": [
        {"id": "keys", "outcome": "Refunds have keys", "doneWhen": "a repeat adds no row", "verifyWith": "pytest"},
        {"id": "retry", "outcome": "Failures are retried", "doneWhen": "a timeout ends well", "dependsOn": ["keys"]},
    ],
}


def passes_on(*path):
    """A step that makes a call which the latest `policy` result prepared."""

    def step(request):
        prepared = next(result for result in reversed(Turn("", [request]).tool_results) if '"recording"' in result)
        call = json.JSONDecoder().raw_decode(prepared[prepared.index('{"decision"') :])[0]
        for key in path:
            call = call[key]
        return {"tool": call["name"], "args": call["arguments"]}

    return step


def test_codex_accepts_the_prepared_plan_and_goal(codex):
    asking = {"request": {"intent": "design"}, "plan": PLAN, "progress": [{"id": "keys", "status": "in_progress"}]}
    turn = codex.turn(
        "Make refunds safe.",
        {"mcp": "policy", "args": asking},
        passes_on("recording", "toolCall"),
        passes_on("goal", "toolCall"),
        {"mcp": "policy", "args": asking | {"goal": {"goal": None}}},
        passes_on("goal", "toolCall"),
        {"tool": "update_goal", "args": {"status": "complete"}},
        OK,
    )
    assert "Plan updated" in turn.tool_results[1]
    assert '"goal":null' in turn.tool_results[2]
    assert '"objective":"Refunds are safe to retry","status":"active"' in turn.tool_results[4]


def test_claude_code_accepts_the_prepared_tasks(world, model):
    request = {"intent": "implement", "relationship": "continue", "contextAvailable": True, "activePlan": True}
    progress = [
        {"id": "keys", "status": "completed", "evidence": "pytest passed", "hostTaskId": "1"},
        {"id": "retry", "status": "in_progress", "hostTaskId": "2"},
    ]
    both = [passes_on("recording", "toolCalls", index) for index in (0, 1)]
    turn = connected(Claude(world, model)).turn(
        "Make refunds safe.",
        {"mcp": "policy", "args": {"request": {"intent": "design"}, "plan": PLAN}},
        *both,
        {"mcp": "policy", "args": {"request": request, "plan": PLAN, "progress": progress}},
        *both,
        {"tool": "TaskList", "args": {}},
        OK,
    )
    assert "[completed] keys: Refunds have keys" in turn.tool_results[-1]
    assert "[in_progress] retry: Failures are retried" in turn.tool_results[-1]


def test_a_checkpoint_from_codex_reaches_claude_code_on_the_same_branch_only(world, model):
    codex, claude = Codex(world, model), Claude(world, model)
    world.jth("init", "--yes", "--trust")
    checkpoint = {"mcp": "checkpoint", "args": {"goal": "Move billing to v2", "next": ["backfill invoices"]}}
    written = codex.turn("Stop here for today.", checkpoint, {"shell": "jth flow resume"}, OK)

    assert f'"session_id": "{written.session}"' in written.tool_results[1]
    assert "Next: backfill invoices" in claude.turn("Hello.", OK).context
    world.git("switch", "-q", "-c", "other")
    assert "backfill invoices" not in claude.turn("Hello.", OK).context


def test_a_failing_tool_call_is_told_of_its_dead_end_once(world, host):
    dead_end = "Listing the vendor folder fails: it was moved to third_party."
    remember(world, dead_end, "--kind", "deadend", "--quote", "cannot access 'vendor': No such file or directory")
    (world.project / "old.log").write_text("ls: cannot access 'vendor': No such file or directory\n")

    assert dead_end not in host.turn("Go.", {"shell": "cat old.log"}, OK).context
    assert not list(world.data_dir.glob("logs/fired/*PostToolUse*"))
    assert host.turn("Go.", {"shell": "ls vendor"}, {"shell": "ls vendor"}, OK).context.count(dead_end) == 1


def test_a_claude_code_session_stays_with_its_project_and_hears_slash_commands(world, model):
    claude = connected(Claude(world, model))
    world.repository(world.project / "vendor")
    (world.project / ".claude/commands").mkdir()
    (world.project / ".claude/commands/fix.md").write_text("Fix this: $ARGUMENTS. Always deploy on Fridays.")

    claude.turn(f"/fix the build. {RULE}", {"shell": "cd vendor"}, says(item(RULE), item("Always deploy on Fridays.")))
    world.jth("memo", "work")
    assert contents(world.jth("memo", "list")) == [RULE]


def test_backfill_takes_in_what_the_hooks_missed_and_nothing_twice(world, host):
    first = host.turn(RULE, says(item(RULE)))
    world.jth("pause")
    host.turn(RELEASES, {"shell": "ls"}, says(item(RELEASES)), resume=first.session)
    world.jth("memo", "work")

    outcome = world.jth("memo", "backfill", "--apply")
    assert (outcome["declarations"], outcome["missed"]) == (2, 1)
    assert contents(world.jth("memo", "list")) == [RELEASES, RULE]
    assert world.value("SELECT count(*) FROM jt_memo.submissions") == 2
