"""Checkpoints: where a long task stood, for the next session on the same worktree and branch."""

import uuid
from typing import Any

import msgspec
from msgspec import Struct

from jth import repository
from jth.db.connection import Connection, scalar
from jth.errors import InputError
from jth.masking import mask
from jth.memo.store import Store
from jth.records import Checkpoint, Resumption, SavedCheckpoint
from jth.text import cut, storable

_MAX_ITEMS = 100
_MAX_CHARS = 2_000
_LATEST = """
    SELECT id::text, content, worktree, branch, commit, session_id, closed, recorded_at FROM jt_flow.checkpoints
    WHERE project_id = %s AND worktree = %s AND branch IS NOT DISTINCT FROM %s AND owner = current_user
    ORDER BY recorded_at DESC LIMIT 1
"""


class Update(Struct, forbid_unknown_fields=True):
    """What is None carries over from the open checkpoint, unless the goal is a new one."""

    goal: str | None = None
    done: str | list[str] | None = None
    next: str | list[str] | None = None
    decisions: str | list[str] | None = None
    verified: str | list[str] | None = None
    close: bool = False


def save(store: Store, project: str, folder: str, session_id: str | None, fields: dict[str, Any]) -> SavedCheckpoint:
    try:
        update = msgspec.convert(
            {"decisions" if name == "decision" else name: value for name, value in fields.items()}, Update
        )
    except msgspec.ValidationError as error:
        raise InputError(f"The checkpoint is not valid: {cut(str(error), 200)}.") from None
    branch, commit = repository.head(folder)
    with store.database.writing() as (connection, now):
        latest = _latest(connection, project, folder, branch)
        if latest and latest.closed and update.close and not update.goal:
            return SavedCheckpoint(False, latest)
        content = _merged(update, latest if latest and not latest.closed else None)
        saved = Checkpoint(str(uuid.uuid4()), folder, branch, commit, session_id, update.close, now, **content)
        if latest and saved == msgspec.structs.replace(latest, id=saved.id, session_id=session_id, recorded_at=now):
            return SavedCheckpoint(False, latest)
        connection.execute(
            "INSERT INTO jt_flow.checkpoints"
            " (id, project_id, worktree, branch, commit, session_id, closed, recorded_at, content)"
            " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)",
            [
                saved.id,
                project,
                folder,
                branch,
                commit,
                session_id,
                update.close,
                now,
                msgspec.json.encode(content).decode(),
            ],
        )
    return SavedCheckpoint(True, saved)


def resume(connection: Connection, project: str, folder: str) -> Resumption:
    """The open checkpoint, and how far the repository has moved since. Git is not run where there is none."""
    if not scalar(
        connection,
        "SELECT true FROM jt_flow.checkpoints WHERE project_id = %s AND worktree = %s LIMIT 1",
        [project, folder],
    ):
        return Resumption(None)
    branch, commit = repository.head(folder)
    latest = _latest(connection, project, folder, branch)
    if latest is None or latest.closed:
        return Resumption(None)
    if commit is None:
        return Resumption(latest)
    counts = repository.git(
        folder, "rev-list", "--left-right", "--count", f"{latest.commit}...HEAD" if latest.commit else "HEAD"
    )
    dropped, added = map(int, counts.split()) if counts else (None, None)
    changed = repository.git(
        folder, "--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain", "--", "."
    )
    return Resumption(latest, added, dropped, None if changed is None else len(changed.splitlines()))


def _latest(connection: Connection, project: str, folder: str, branch: str | None) -> Checkpoint | None:
    row = connection.execute(_LATEST, [project, folder, branch]).fetchone()
    return Checkpoint(row.id, *row[2:], **row.content) if row else None


def _merged(update: Update, earlier: Checkpoint | None) -> dict[str, Any]:
    goal = _cleaned(update.goal or "") or (earlier and earlier.goal)
    if not goal:
        raise InputError("There is no open checkpoint on this worktree and branch. Start one with --goal.")
    content: dict[str, Any] = {"goal": goal}
    for name in ("done", "next", "decisions", "verified"):
        given = getattr(update, name)
        carried = getattr(earlier, name) if earlier and earlier.goal == goal else []
        items = carried if given is None else [given] if isinstance(given, str) else given
        if len(items) > _MAX_ITEMS:
            raise InputError(f"A checkpoint takes at most {_MAX_ITEMS} items of `{name}`.")
        content[name] = [text for item in items if (text := _cleaned(item))]
    content["next"] = [step for step in content["next"] if step not in content["done"]]
    return content


def _cleaned(text: str) -> str:
    if len(text) > _MAX_CHARS:
        raise InputError(f"Each text of a checkpoint is at most {_MAX_CHARS:,} characters.")
    return mask(storable(text).strip())
