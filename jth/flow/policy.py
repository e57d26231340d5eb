"""Deciding how much process a request needs, and preparing the host's own tool calls. Nothing is applied."""

from typing import Any, NamedTuple

from msgspec import UNSET

from jth.errors import InputError
from jth.flow import plan as plans
from jth.flow.mode import Mode
from jth.flow.plan import Input, Plan, Progress, Request, joined

Json = dict[str, Any]

_TEMPLATES = {
    "noop": [],
    "question": ["What exactly is asked?", "What does the answer rest on?"],
    "implement": ["What behaviour changes, and what must not?", "Which check shows that it works?"],
    "debug": [
        "How is it reproduced?",
        "What is the cause, and what shows it?",
        "Which check fails before the fix and passes after?",
    ],
    "design": [
        "What are the constraints?",
        "Which options are there, and what does each cost?",
        "What would show the choice wrong?",
    ],
    "verify": ["Which claim is checked, against what?", "What was seen, and what was not covered?"],
    "ops": [
        "Which environment, and on whose authority?",
        "How is it undone?",
        "What shows that it is healthy afterwards?",
    ],
}


class Host(NamedTuple):
    """What the agent has to work with. Each tool is available, unavailable or unknown."""

    name: str = "codex"
    plan_tool: str = "unknown"
    goal_tools: str = "unknown"
    role: str = "primary"


class Decision(NamedTuple):
    disposition: str
    planAction: str  # noqa: N815  (the JSON key)
    verification: str
    reason: str


def evaluate(document: Json, mode: Mode, host: Host) -> Json:
    given = plans.read(document)
    decision = decide(given.request, mode.mode)
    if given.progress and not given.plan:
        raise InputError("Progress needs the plan that it belongs to.")
    is_continued = decision.planAction == "reuse"
    progress = plans.checked_progress(given.plan, given.progress or [], is_continued=is_continued) if given.plan else {}
    return {
        "decision": decision._asdict(),
        "policy": mode._asdict(),
        "template": {"intent": given.request.intent, "questions": _TEMPLATES[given.request.intent]},
        "recording": _recording(decision, given.plan, progress, host) | {"applied": False},
        "goal": _goal(decision, given, host) | {"applied": False},
    }


def decide(request: Request, mode: str) -> Decision:
    if request.intent == "noop":
        return Decision("noop", "none", "none", "Nothing is asked for.")
    if request.intent == "question":
        return Decision("direct", "none", "none", "A question is answered directly.")
    if request.relationship != "new" and not request.context_available:
        return Decision(
            "direct", "recover-context", "none", "The earlier work is not in view. Try `jth flow resume`, or ask."
        )
    if request.relationship != "new" and request.active_plan:
        return Decision(
            "planned", "reuse", "deliverables", "A plan is active. Approval of a step does not complete it."
        )
    causes = [
        *["strict mode"] * (mode == "strict"),
        *["design"] * (request.intent == "design"),
        *request.planning_reasons,
    ]
    if causes:
        return Decision("planned", "create", "deliverables", f"It needs a plan: {', '.join(dict.fromkeys(causes))}.")
    return Decision("guarded", "none", "focused", "A small, bounded change: make it, and check it.")


def _recording(decision: Decision, plan: Plan | None, progress: dict[str, Progress], host: Host) -> Json:
    def outcome(status: str, note: str, calls: list[Json] | None = None) -> Json:
        return {"status": status, "note": note, "toolCall": calls[0] if calls else None, "toolCalls": calls or []}

    if decision.disposition != "planned":
        return outcome("not-needed", "No plan is recorded for this.")
    if host.role == "delegate":
        return outcome("delegate", "The primary agent keeps the plan. Report your result and its evidence.")
    if host.plan_tool == "unavailable":
        return outcome("unavailable", "The host's plan tool is missing. Say so, and keep the plan in the conversation.")
    if plan is None:
        return outcome("needs-plan", "Send the plan and its progress to have the call prepared.")
    doubt = " If the host has no such tool, say so." * (host.plan_tool == "unknown")
    if host.name == "codex":
        steps = [{"step": f"{task.id}: {task.outcome}", "status": progress[task.id].status} for task in plan.tasks]
        return outcome("prepared", f"Make this call.{doubt}", [_call("update_plan", explanation=plan.goal, plan=steps)])
    if decision.planAction == "reuse" and not any(each.host_task_id for each in progress.values()):
        note = "Read the tasks' ids, and send each as `hostTaskId` with its progress."
        return outcome("needs-task-ids", note + doubt, [_call("TaskList")])
    note = "Make these calls. A new task starts as pending; send its id back as `hostTaskId` to update it."
    return outcome("prepared", note + doubt, [_claude_call(task, progress[task.id]) for task in plan.tasks])


def _claude_call(task: plans.Task, progress: Progress) -> Json:
    parts = {
        "Done when": task.done_when,
        "Verify with": task.verify_with,
        "After": task.depends_on,
        "Evidence": progress.evidence,
    }
    description = "\n".join(f"{label}: {joined(text)}" for label, text in parts.items() if joined(text))
    fields = {"subject": f"{task.id}: {task.outcome}", "description": description}
    if progress.host_task_id:
        return _call("TaskUpdate", taskId=progress.host_task_id, status=progress.status, **fields)
    return _call("TaskCreate", **fields)


def _goal(decision: Decision, given: Input, host: Host) -> Json:
    def outcome(action: str, note: str, call: Json | None = None) -> Json:
        return {"action": action, "note": note, "toolCall": call}

    if decision.disposition != "planned" or host.role == "delegate":
        return outcome("none", "No goal is needed from this agent.")
    if host.goal_tools == "unavailable" or host.name == "claude":
        return outcome("unavailable", "The host's goal tools are missing or turned off. Go on with the plan alone.")
    if given.goal is UNSET:
        return outcome("read", "Read the current goal, and send it as `goal`.", _call("get_goal"))
    if given.goal and given.goal.status.lower() not in ("complete", "completed"):
        is_same = (
            given.goal.objective.split() == given.plan.goal.split() if given.plan else decision.planAction == "reuse"
        )
        if is_same:
            return outcome("reuse", f"This goal is {given.goal.status}. Complete it only when the evidence is in.")
        return outcome("conflict", "Another goal is unfinished. Ask the person; do not complete it to make room.")
    if given.plan is None:
        return outcome("create", "Send the plan to have the call prepared.")
    return outcome("create", "Make this call.", _call("create_goal", objective=given.plan.goal))


def _call(name: str, **arguments: Any) -> Json:
    return {"name": name, "arguments": arguments}
