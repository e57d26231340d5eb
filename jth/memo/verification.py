"""Running entries' checks in a checkout, and recording what came out. An outcome never changes a status."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from jth import repository
from jth.db.connection import Connection, scalar
from jth.memo.checks import Check, Checker, Outcome
from jth.memo.drafts import Place
from jth.records import Summary, Verdict, Verdicts
from jth.search.selection import HIDDEN, Window
from jth.text import cut

# How long the checks for one hook or search may take. What is left after that goes unmarked.
_HURRY_SECONDS = 0.1
_SEVERITY = ("passed", "broken", "violated")
_MAX_LISTED_WITHOUT_CHECK = 1_000

_ENTRY = "SELECT number, id::text, left(content, 401) AS content, checks, project_ids FROM jt_memo.entries"
_SHOWN = f"scope_id = ANY(%(scopes)s::int[]) AND number NOT IN ({HIDDEN})"
_ENTRIES = f"""
    ({_ENTRY} WHERE {_SHOWN} AND checks <> '[]')
    UNION ALL ({_ENTRY} WHERE {_SHOWN} AND checks = '[]' ORDER BY number LIMIT %(without_check)s::int) ORDER BY number
"""
_WITHOUT_CHECK = f"SELECT count(*) FROM jt_memo.entries WHERE {_SHOWN} AND checks = '[]'"
# A run with the same outcome as the last one updates that row, so the table grows only with changes.
_RECORD = """
    WITH run AS (
        SELECT *, (
            SELECT id FROM jt_memo.verifications v WHERE v.entry_id = given.entry_id AND worktree = %(folder)s
                AND branch IS NOT DISTINCT FROM %(branch)s::text AND owner = current_user ORDER BY id DESC LIMIT 1
        ) AS latest
        FROM unnest(%(ids)s::uuid[], %(outcomes)s::text[], %(details)s::text[]) given (entry_id, outcome, detail)
        WHERE (SELECT erased_at IS NULL FROM jt_memo.entries WHERE id = entry_id)
    ), repeated AS (
        UPDATE jt_memo.verifications v SET checked_at = now(), commit = %(commit)s, detail = run.detail
        FROM run WHERE v.id = run.latest AND v.outcome = run.outcome RETURNING v.entry_id
    )
    INSERT INTO jt_memo.verifications (entry_id, outcome, detail, worktree, branch, commit)
    SELECT entry_id, outcome, detail, %(folder)s, %(branch)s, %(commit)s FROM run
    WHERE NOT EXISTS (SELECT FROM repeated WHERE repeated.entry_id = run.entry_id)
"""


def verify(
    connection: Connection,
    window: Window,
    project: str,
    place: Place,
    entry_id: str | None,
    *,
    checked_only: bool = False,
) -> Verdicts:
    """Check one entry, or all that the window shows. Most have no check, and of those only the first are listed."""
    unlisted = 0
    if entry_id:
        entries = connection.execute(f"{_ENTRY} WHERE id = %s::uuid", [entry_id]).fetchall()
    else:
        limit = 0 if checked_only else _MAX_LISTED_WITHOUT_CHECK
        entries = connection.execute(_ENTRIES, window.parameters(without_check=limit)).fetchall()
        if not checked_only:
            unlisted = max(scalar(connection, _WITHOUT_CHECK, window.parameters()) - limit, 0)
    outcomes = _run(Checker(place), [entry for entry in entries if _belongs(entry, project)])
    record(connection, place, outcomes)
    verdicts = Verdicts(results=[], counts=dict.fromkeys(_SEVERITY, 0) | {"uncheckable": unlisted}, more=unlisted > 0)
    for entry in entries:
        outcome = outcomes.get(entry.id) or Outcome(
            "uncheckable", "it belongs to another project" if entry.checks else ""
        )
        verdicts.results.append(Verdict(entry.id, *outcome, cut(entry.content, 400)))
        verdicts.counts[outcome.outcome] += 1
    return verdicts


def record(connection: Connection, place: Place, outcomes: dict[str, Outcome]) -> None:
    if outcomes:
        branch, commit = repository.head(place.folder)
        names, details = map(list, zip(*outcomes.values(), strict=True))
        where = {"folder": place.folder, "branch": branch, "commit": commit}
        connection.execute(_RECORD, {"ids": list(outcomes), "outcomes": names, "details": details, **where})


class Marker:
    """Marks entries as stale just before they are shown. What is stale on one branch may hold on another."""

    def __init__(self, project: str | None, place: Place | None) -> None:
        self._project = project
        self._place = place
        self._seconds_left = _HURRY_SECONDS
        self._violations: dict[str, Outcome] = {}

    def mark(self, entries: Iterable[Summary]) -> None:
        for entry in entries:
            if self._place and entry.checks and _belongs(entry, self._project) and self._seconds_left > 0:
                started = time.monotonic()
                outcome = _run(Checker(self._place, in_a_hurry=True), [entry])[entry.id]
                self._seconds_left -= time.monotonic() - started
                if outcome.outcome == "violated":
                    entry.stale, entry.stale_reason = True, outcome.detail
                    self._violations[entry.id] = outcome

    def record(self, connection: Connection) -> None:
        if self._place:
            record(connection, self._place, self._violations)


def _belongs(entry: Any, project: str | None) -> bool:
    return not entry.project_ids or project in entry.project_ids


def _run(checker: Checker, entries: list[Any]) -> dict[str, Outcome]:
    """Each entry's worst outcome."""
    pending = [(msgspec.convert(check, Check), entry.id) for entry in entries for check in entry.checks]
    found = defaultdict(list)
    for check, entry_id in sorted(pending, key=lambda pair: os.path.normpath(pair[0].path)):
        found[entry_id].append(checker.run(check))
    return {
        entry_id: max(each, key=lambda outcome: _SEVERITY.index(outcome.outcome)) for entry_id, each in found.items()
    }
