"""What an agent declares about a request and its plan, and the checks that a plan has to pass."""

from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, NoReturn

import msgspec
from msgspec import UNSET, Struct, UnsetType

from jth.errors import InputError
from jth.text import cut

Intent = Literal["noop", "question", "implement", "debug", "design", "verify", "ops"]
Reason = Literal["requested", "dependent-work", "uncertain-approach", "significant-impact"]
Texts = str | list[str]


class _Strict(Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt key would silently change the decision."""


class Request(_Strict):
    intent: Intent
    relationship: Literal["new", "continue", "amend", "approve"] = "new"
    context_available: bool = False
    active_plan: bool = False
    planning_reasons: list[Reason] = msgspec.field(default_factory=list)


class Task(_Strict):
    id: str
    outcome: str
    done_when: Texts
    verify_with: Texts = ""
    depends_on: list[str] = msgspec.field(default_factory=list)


class Plan(_Strict):
    goal: str
    tasks: list[Task]


class Progress(_Strict):
    id: str
    status: Literal["pending", "in_progress", "completed"]
    evidence: Texts | None = None
    # Claude Code's own id for the task.
    host_task_id: str | None = None


class Goal(Struct):
    objective: str
    status: str = "active"


class Input(_Strict):
    request: Request
    plan: Plan | None = None
    progress: list[Progress] | None = None
    # Unset until the agent has read the host's goal; None if there is none.
    goal: Goal | UnsetType | None = UNSET


def read(document: dict[str, Any]) -> Input:
    document = dict(document)
    if "currentGoal" in document:
        document["goal"] = document.pop("currentGoal")
    if isinstance(goal := document.get("goal"), dict) and "goal" in goal:  # get_goal's whole answer
        document["goal"] = goal["goal"]
    try:
        return msgspec.convert(document, Input)
    except msgspec.ValidationError as error:
        raise InputError(
            f"The policy's input is not valid: {cut(str(error), 300)}. The jth-flow skill has its format."
        ) from None


def joined(texts: Texts | None) -> str:
    return (texts if isinstance(texts, str) else "; ".join(filter(str.strip, texts or ()))).strip()


def checked_progress(plan: Plan, reported: list[Progress], *, is_continued: bool) -> dict[str, Progress]:
    """Each task's progress by id, once the plan and its progress have been found sound."""
    tasks = _checked_tasks(plan)
    progress: dict[str, Progress] = {}
    for each in reported:
        if each.id not in tasks or each.id in progress:
            _refuse(
                each.id,
                "has its progress reported twice" if each.id in progress else "has progress, but is not in the plan",
            )
        progress[each.id] = each
    for task_id in tasks:
        if is_continued and task_id not in progress:
            _refuse(task_id, "has no progress. A continued plan reports every task's, so that none is reset")
        progress.setdefault(task_id, Progress(task_id, "pending"))
    running = [each.id for each in progress.values() if each.status == "in_progress"]
    if len(running) > 1:
        _refuse(running[1], f"is in progress along with {running[0]!r}. Only one task may be")
    for each in progress.values():
        if each.status == "completed" and not joined(each.evidence):
            _refuse(each.id, "is completed with no evidence")
        for needed in tasks[each.id].depends_on:
            if each.status != "pending" and progress[needed].status != "completed":
                _refuse(each.id, f"was started before its dependency {needed!r} was complete")
    return progress


def _checked_tasks(plan: Plan) -> dict[str, Task]:
    if not (plan.goal.strip() and plan.tasks):
        raise InputError("A plan needs a goal and at least one task.")
    tasks: dict[str, Task] = {}
    for task in plan.tasks:
        if task.id in tasks:
            _refuse(task.id, "is a duplicate id")
        if not (task.id.strip() and task.outcome.strip() and joined(task.done_when)):
            _refuse(task.id, "needs an id, an outcome and doneWhen")
        tasks[task.id] = task
    for task in plan.tasks:
        for needed in task.depends_on:
            if needed not in tasks:
                _refuse(task.id, f"has the unknown dependency {cut(needed, 60)!r}")
    try:
        TopologicalSorter({task.id: task.depends_on for task in plan.tasks}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        _refuse(cycle[0], f"has a circular dependency: {cut(' → '.join(reversed(cycle)), 200)}")
    return tasks


def _refuse(task_id: str, problem: str) -> NoReturn:
    raise InputError(f"Task {cut(task_id, 60)!r} {problem}.")
