"""What the forms do. Each ends in a redirect, so that reloading a page repeats nothing."""

from starlette.responses import Response

from jth.errors import InputError
from jth.memo.ids import SHORT
from jth.panel.visit import Visit
from jth.records import Decision
from jth.text import counted

_DONE = {
    "approve": "Approved",
    "apply": "Approved and applied",
    "reject": "Rejected",
    "archive": "Archived",
    "restore": "Restored",
    "forget": "Forgot",
    "pin": "Pinned",
    "unpin": "Unpinned",
}


def decide(visit: Visit) -> Response:
    """One decision about any number of entries. One that is refused does not hold up the others."""
    action, entry_ids = visit.form.get("action", ""), visit.form.getlist("id")
    if action not in _DONE:
        raise InputError(f"The action must be one of {', '.join(_DONE)}.")
    decided, warnings = 0, [] if entry_ids else ["Select an entry first."]
    for entry_id in dict.fromkeys(entry_ids):
        try:
            warnings += _decide(visit, action, entry_id).warnings
            decided += 1
        except InputError as error:
            warnings.append(str(error))
    return visit.done(f"{_DONE[action]} {counted(decided, 'entry')}." if decided else "Nothing changed.", warnings)


def correct(visit: Visit) -> Response:
    """One new statement in the place of an entry, or of both sides of a conflict."""
    targets = [_unretired(visit, entry_id) for entry_id in visit.form.getlist("id")]
    if not targets:
        raise InputError("Name the entry to correct.")
    remembered = visit.memory.remember(visit.form.get("text", ""), corrects=targets)
    [stored] = remembered.entries
    if stored.reason:
        return visit.done("The correction was held for review.", [stored.reason], to=f"/entries/{stored.id}")
    if len(targets) > 1:
        return visit.done(f"Settled: {stored.id[:SHORT]} replaces both.", remembered.warnings)
    if stored.id in targets:
        return visit.done("Nothing changed.", ["That is what it says already."])
    return visit.done("Corrected.", remembered.warnings, to=f"/entries/{stored.id}")


def keep(visit: Visit) -> Response:
    kept = _unretired(visit, visit.form.get("keep", ""))
    others = [entry_id for entry_id in visit.form.getlist("id") if entry_id != kept]
    if len(others) != 1:
        raise InputError("Name both sides of the conflict.")
    # On a page that has been left open, either side may have been corrected since.
    dropped = _unretired(visit, others[0])
    visit.memory.forget(dropped, reason=f"A conflict was settled in favour of {kept[:SHORT]}.")
    return visit.done(f"Settled: kept {kept[:SHORT]} and forgot {dropped[:SHORT]}.")


def dismiss(visit: Visit) -> Response:
    if len(pair := visit.form.getlist("id")) != 2:
        raise InputError("Name both sides of the conflict.")
    visit.memory.dismiss(*pair)
    return visit.done("Both hold. The pair will not be pointed out again.")


def erase(visit: Visit) -> Response:
    if not visit.form.get("sure"):
        raise InputError("Erasing cannot be undone. Tick the box to confirm it.")
    erased = visit.memory.erase(visit.form.get("id", ""))
    return visit.done("Erased.", erased.warnings)


def verify(visit: Visit) -> Response:
    counts = visit.memory.verify(visit.form.get("id"), **visit.selectors).counts
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items() if number)
    return visit.done(f"Checked: {outcomes or 'there was nothing to check'}.")


def retry(visit: Visit) -> Response:
    retried = visit.memory.retry(visit.form.get("id"))["retried"]
    return visit.done(f"Queued {counted(len(retried), 'job')} again.")


def _decide(visit: Visit, action: str, entry_id: str) -> Decision:
    memory = visit.memory
    reason = visit.form.get("reason", "").strip() or "Decided in the panel."
    if action in ("approve", "apply"):
        evidence = visit.form.get("evidence", "").strip() or "Reviewed in the panel."
        return memory.approve(entry_id, reason=reason, evidence=evidence, apply_change=action == "apply")
    if action in ("pin", "unpin"):
        return memory.pin(entry_id) if action == "pin" else memory.unpin(entry_id)
    if action == "archive":
        return memory.archive(entry_id, reason=reason)
    methods = {"reject": memory.reject, "restore": memory.restore, "forget": memory.forget}
    return methods[action](entry_id, reason=reason)


def _unretired(visit: Visit, entry_id: str) -> str:
    entry = visit.memory.read(entry_id, level="summary")
    if entry.state == "superseded" or entry.claim_status == "rejected":
        raise InputError(f"{entry.id[:SHORT]} has been retired since that page was loaded. Go back and reload it.")
    return entry.id


ROUTES = {f"/{action.__name__}": action for action in (decide, correct, keep, dismiss, erase, verify, retry)}
