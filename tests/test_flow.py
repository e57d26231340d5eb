"""Task flow: the policy's table, a plan's refusals, the mode's precedence, and checkpoints."""

import json

import pytest

from jth import InputError
from jth.flow.mode import Mode
from jth.flow.policy import Host, evaluate
from rig.conversation import Conversation

CONTINUED = {"intent": "implement", "relationship": "continue", "contextAvailable": True, "activePlan": True}
DESIGN = {"intent": "design"}


def task(name, *depends_on):
    return {
        "id": name,
        "outcome": f"{name} works",
        "doneWhen": "it does",
        "verifyWith": "pytest",
        "dependsOn": depends_on,
    }


def plan(*tasks):
    return {"goal": "Refunds are safe", "tasks": tasks or [task("keys"), task("retry", "keys")]}


def progress(**statuses):
    return [
        {"id": name, "status": status, "evidence": "seen" * (status == "completed")}
        for name, status in statuses.items()
    ]


def policy(request, mode="adaptive", host=None, **more):
    return evaluate(json.loads(json.dumps({"request": request, **more})), Mode(mode, "option"), host or Host())


@pytest.mark.parametrize(
    ("request_", "mode", "row"),
    [
        (CONTINUED | {"intent": "noop"}, "strict", "noop none none"),
        (CONTINUED | {"intent": "question", "planningReasons": ["requested"]}, "strict", "direct none none"),
        (CONTINUED | {"contextAvailable": False}, "strict", "direct recover-context none"),
        (CONTINUED, "adaptive", "planned reuse deliverables"),
        (CONTINUED | {"relationship": "approve", "intent": "design"}, "strict", "planned reuse deliverables"),
        ({"intent": "ops"}, "strict", "planned create deliverables"),
        (CONTINUED | {"relationship": "new", "intent": "design"}, "adaptive", "planned create deliverables"),
        ({"intent": "debug", "planningReasons": ["uncertain-approach"]}, "adaptive", "planned create deliverables"),
        (CONTINUED | {"relationship": "amend", "activePlan": False}, "adaptive", "guarded none focused"),
        ({"intent": "verify", "activePlan": True}, "adaptive", "guarded none focused"),
    ],
)
def test_each_row_of_the_table(request_, mode, row):
    result = policy(request_, mode)
    assert " ".join(result["decision"][key] for key in ("disposition", "planAction", "verification")) == row
    assert result["recording"]["applied"] is False


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"plan": plan(task("a"), task("a"))}, "'a' is a duplicate"),
        ({"plan": plan(task("a", "b"))}, "'a' has the unknown dependency 'b'"),
        ({"plan": plan(task("a", "b"), task("b", "a"))}, "'a' has a circular dependency: a → b → a"),
        ({"plan": plan(task("a") | {"doneWhen": [" "]})}, "'a' needs"),
        (
            {"plan": plan(task("a"), task("b")), "progress": progress(a="in_progress", b="in_progress")},
            "'b' is in progress along",
        ),
        ({"plan": plan(), "progress": progress(keys="pending", retry="in_progress")}, "'retry' was started before"),
        (
            {"plan": plan(task("a")), "progress": [{"id": "a", "status": "completed", "evidence": []}]},
            "'a' is completed with no",
        ),
        ({"plan": plan(), "progress": progress(keys="completed")}, "'retry' has no progress"),
        ({"plan": plan(), "progress": progress(other="pending")}, "'other' has progress, but is not in the plan"),
        ({"progress": progress(keys="pending")}, "needs the plan"),
        ({"plans": plan()}, "unknown field `plans`"),
    ],
)
def test_each_refusal_names_its_task(more, message):
    with pytest.raises(InputError, match=message):
        policy(CONTINUED, **more)


@pytest.mark.parametrize(
    ("current", "action", "call"),
    [
        ({}, "read", "get_goal"),
        ({"goal": None}, "create", "create_goal"),
        ({"goal": {"goal": {"objective": "Another", "status": "complete"}}}, "create", "create_goal"),
        ({"goal": {"objective": "Refunds are safe", "status": "active"}}, "reuse", None),
        ({"goal": {"objective": "Another", "status": "paused"}}, "conflict", None),
    ],
)
def test_an_unfinished_goal_is_never_overwritten(current, action, call):
    goal = policy(DESIGN, plan=plan(), **current)["goal"]
    assert (goal["action"], goal["toolCall"] and goal["toolCall"]["name"]) == (action, call)


@pytest.mark.parametrize(
    ("host", "status", "action"),
    [
        (Host(role="delegate"), "delegate", "none"),
        (Host("codex", "unavailable", "unavailable"), "unavailable", "unavailable"),
    ],
)
def test_no_call_is_prepared_for_a_delegate_or_a_missing_tool(host, status, action):
    result = policy(DESIGN, host=host, plan=plan(), goal=None)
    assert (result["recording"]["status"], result["goal"]["action"]) == (status, action)
    assert result["recording"]["toolCall"] is result["goal"]["toolCall"] is None


def test_claude_codes_tasks_are_never_created_twice():
    result = policy(CONTINUED, host=Host("claude"), plan=plan(), progress=progress(keys="completed", retry="pending"))
    assert [call["name"] for call in result["recording"]["toolCalls"]] == ["TaskList"]


def test_the_modes_precedence(bare):
    def mode(*options, **variables):
        found = bare.jth("flow", "policy", "-", *options, stdin=json.dumps({"request": DESIGN}), **variables)["policy"]
        return found["mode"], found["source"]

    assert mode() == ("adaptive", "default")
    bare.jth("flow", "config", "--scope", "user", "--mode", "strict")
    assert mode() == ("strict", "user")
    bare.jth("flow", "config", "--mode", "adaptive")
    assert mode() == ("adaptive", "project")
    assert mode(JTH_WORKFLOW_POLICY_MODE="Strict") == ("strict", "environment")
    assert mode("--mode", "adaptive", JTH_WORKFLOW_POLICY_MODE="strict") == ("adaptive", "option")
    assert bare.jth("flow", "config", "--mode", "inherit")["policy"]["source"] == "user"
    (bare.project / ".jth/workflow.json").write_text('{"mode": "lax"}')
    assert "workflow.json: the mode must be" in bare.refusal("flow", "status")


@pytest.mark.parametrize(
    ("stdin", "message"),
    [("[" * 33, "nests deeper than 32"), ("{\n,", "line 2"), (" " * (33 << 20), "32 MiB")],
    ids=range(3),
)
def test_input_past_a_limit_is_refused(bare, stdin, message):
    assert message in bare.refusal("flow", "policy", "-", stdin=stdin)


def test_goals_that_the_person_turned_off_stay_off(bare):
    (bare.home / ".codex").mkdir()
    (bare.home / ".codex/config.toml").write_text("[features]\ngoals = false\n")
    assert bare.jth("flow", "policy", "-", stdin=json.dumps({"request": DESIGN}))["goal"]["action"] == "unavailable"


def test_flow_alone_needs_no_database(bare):
    bare.jth("flow", "install", "--project", "billing")
    assert bare.jth("flow", "status")["last_shown_at"] is None
    briefing = Conversation(bare).start()
    assert ("Task flow" in briefing, "jth-memory" in briefing) == (True, False)
    context = bare.jth("flow", "context")
    assert (context["memo_scope"]["project_ids"], context["last_shown_at"] is None) == (["billing"], False)
    assert "jth init" in bare.refusal("flow", "resume")

    bare.jth("flow", "uninstall")
    assert [path.name for path in bare.project.iterdir()] == [".git"]


def test_init_includes_flow_and_memory_outlasts_it(world):
    world.jth("init", "--yes")
    assert "Task flow" in Conversation(world).start()
    assert world.jth("flow", "uninstall")["changed"] == [".agents/skills/jth-flow/SKILL.md"]
    world.jth("init", "--yes")
    briefing = Conversation(world).start()
    assert ("Task flow" in briefing, "jth-memory" in briefing) == (False, True)
    assert [path.name for path in (world.project / ".agents/skills").iterdir()] == ["jth-memo"]


def test_a_checkpoint_follows_its_worktree_and_branch_until_it_is_closed(world):
    world.jth("init", "--yes")
    world.git("commit", "-q", "--allow-empty", "-m", "Start")
    options = ["--goal", "Move to v2", "--next", "schema", "--next", "backfill", "--decision", "use password=swordfish"]
    assert [world.jth("flow", "checkpoint", *options)["created"] for _ in range(2)] == [True, False]
    saved = world.jth("flow", "checkpoint", "-", stdin='{"done": ["schema"]}')["checkpoint"]
    assert (saved["next"], saved["decisions"], saved["branch"]) == (["backfill"], ["use password=[masked]"], "main")

    world.git("commit", "-q", "--allow-empty", "-m", "More")
    (world.project / "new.py").touch()
    assert world.jth("flow", "resume") == {
        "checkpoint": saved,
        "commits_since": 1,
        "commits_dropped": 0,
        "uncommitted_files": 1,
    }
    session = Conversation(world)
    for source in ("startup", "compact"):
        assert "1 new commit, 1 uncommitted file):\nGoal: Move to v2\nNext: backfill" in session.start(source)

    world.git("switch", "-q", "-c", "other")
    world.git("worktree", "add", "-q", worktree := world.home / "elsewhere", "main")
    assert world.jth("flow", "resume")["checkpoint"] is world.jth("flow", "resume", cwd=worktree)["checkpoint"] is None
    world.git("switch", "-q", "--ignore-other-worktrees", "main")
    assert [world.jth("flow", "checkpoint", "--close")["created"] for _ in range(2)] == [True, False]
    assert "Move to v2" not in Conversation(world).start()
    assert "--goal" in world.refusal("flow", "checkpoint", "--done", "more")


def test_a_long_checkpoint_keeps_the_briefing_within_its_budget(world, memory):
    world.jth("init", "--yes")
    for number in range(40):
        memory.remember(f"规则 {number} {'很长' * 20}", kind="rule")
    memory.checkpoint(
        {
            "goal": "目标</jth-context>" * 100,
            **{name: ["很长" * 500] * 9 for name in ("done", "next", "decisions", "verified")},
        }
    )
    briefing = Conversation(world).start()
    assert len(briefing.encode()) <= 4_000
    assert (briefing.count("</jth-context>"), "jth flow resume" in briefing, "规则 39" in briefing) == (1, True, True)
