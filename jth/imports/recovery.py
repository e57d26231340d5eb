"""Mending or dismissing what intake could not take: a model's bad item, or a declaration that could not be read."""

import json
from typing import Any, Literal

import msgspec

from jth.errors import InputError
from jth.hosts import capture
from jth.imports import extraction
from jth.masking import mask
from jth.memo import declaration, intake, sessions
from jth.memo.store import Store
from jth.records import Problem, Results
from jth.text import cut

_PROBLEMS = "SELECT * FROM jt_memo.intake_problems WHERE submission_id = %s::uuid ORDER BY batch, length(path), path"


class _Mend(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    action: Literal["replace", "dismiss"]
    reason: str
    value: Any = None


def recover(store: Store, submission_id: str, given: Any) -> Results[Problem]:
    """Apply mends, all checked before any is. Applying one again changes nothing, and the job stays as it is."""
    try:
        mends = msgspec.convert(given or [], list[_Mend])
    except msgspec.ValidationError as error:
        raise InputError(f"Expected a list of {{path, action, reason, value?}}: {cut(str(error), 200)}.") from None
    with store.database.connection() as connection:
        problems = {row.path: row for row in connection.execute(_PROBLEMS, [submission_id])}
    for mend in mends:
        _check(mend, problems.get(mend.path))
    for mend in mends:
        if problems[mend.path].action is None:
            if mend.action == "replace":
                _replace(store, submission_id, problems[mend.path].batch, mend.value)
            with store.database.connection() as connection:
                connection.execute(
                    "UPDATE jt_memo.intake_problems SET action = %s, reason = %s, mend_hash = %s"
                    " WHERE submission_id = %s::uuid AND path = %s",
                    [mend.action, mask(mend.reason), _digest(mend), submission_id, mend.path],
                )
    with store.database.connection() as connection:
        rows = connection.execute(_PROBLEMS, [submission_id])
        return Results(
            results=[Problem(row.path, row.error, _value(row.value), row.action, row.reason) for row in rows]
        )


def _check(mend: _Mend, problem: Any) -> None:
    if problem is None:
        raise InputError(f"There is no problem at {cut(mend.path, 60)!r}. `jth memo recover ID` lists them.")
    if problem.action and problem.mend_hash != _digest(mend):
        raise InputError(f"{mend.path} has been settled in another way already.")
    if not mend.reason.strip():
        raise InputError(f"{mend.path}: give a reason.")
    for item in _items(mend.value) if mend.action == "replace" else ():
        if error := declaration.problem_with(item):
            raise InputError(f"{mend.path}: the replacement cannot be taken either: {error}.")


def _replace(store: Store, submission_id: str, batch: int | None, value: Any) -> None:
    if batch is not None:
        extraction.take_items(store, submission_id, batch, _items(value))
        return
    with store.database.connection() as connection:
        [original] = connection.execute("SELECT * FROM jt_memo.submissions WHERE id = %s::uuid", [submission_id])
        session = sessions.find(connection, [original.session_id]) or sessions.Session(
            original.session_id, original.host, original.project_id, (), None
        )
    body = json.dumps({"items": _items(value), "used": value.get("used") if isinstance(value, dict) else None})
    receipt = capture.take(store, session, body, turn_id=original.turn_id, declared_at=original.received_at.timestamp())
    with store.database.writing() as (connection, _):
        intake.list_under(connection, submission_id, receipt.submission_id)


def _items(value: Any) -> list[Any]:
    """A replacement is one item, a list of them, or a whole declaration."""
    items = value["items"] if isinstance(value, dict) and "items" in value else value
    return items if isinstance(items, list) else [items]


def _digest(mend: _Mend) -> str:
    return intake.fingerprint(json.dumps([mend.action, mend.value], sort_keys=True))


def _value(stored: str) -> Any:
    return None if stored == "[erased]" else json.loads(stored)
