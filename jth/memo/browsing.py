"""Entries by state and status, a page at a time. A page starts at an entry number, so its depth costs nothing."""

from typing import Generic, NamedTuple

from jth.db.connection import Connection
from jth.errors import InputError
from jth.memo import reading
from jth.memo.access import Selectors
from jth.memo.store import Store
from jth.records import Results, Row, Summary
from jth.search.selection import Visibility, Window

NEWEST = 2**63 - 1
_LIVE = ("active", "pending", "conflicted")
_RETIRED = ("scheduled", "expired", "superseded")
_TRUSTED = ("asserted", "observed", "verified")
STATES = ("live", *_LIVE, *_RETIRED, "pinned", "archived", "any")
STATUSES = ("trusted", *_TRUSTED, "candidate", "rejected", "any")


class Page(Results[Row], Generic[Row], kw_only=True):
    """`older` is the `before` of the next page, if there is one."""

    older: int | None = None


class Filter(NamedTuple):
    """Beside the real states, `unretired` is what is neither superseded nor archived, as in the review list."""

    state: str = "live"
    status: str = "trusted"

    @property
    def states(self) -> list[str]:
        if self.state not in (*STATES, "unretired"):
            raise InputError(f"The state must be one of {', '.join(STATES)}.")
        groups = {"live": _LIVE, "unretired": (*_LIVE, "scheduled", "expired")}
        return [self.state] if self.state in _LIVE + _RETIRED else list(groups.get(self.state, _LIVE + _RETIRED))

    @property
    def statuses(self) -> list[str]:
        if self.status not in STATUSES:
            raise InputError(f"The status must be one of {', '.join(STATUSES)}.")
        return list({"trusted": _TRUSTED, "any": (*_TRUSTED, "candidate", "rejected")}.get(self.status, [self.status]))

    @property
    def archived(self) -> list[bool]:
        return {"archived": [True], "any": [True, False]}.get(self.state, [False])

    @property
    def visibility(self) -> Visibility:
        """The least that a search must see for this filter to pick from."""
        return Visibility(not set(self.states) <= set(_LIVE), "candidate" in self.statuses, True in self.archived)

    def admits(self, entry: Summary) -> bool:
        is_so = entry.state in self.states and entry.claim_status in self.statuses and entry.archived in self.archived
        return is_so and (entry.pinned or self.state != "pinned")


AWAITING_REVIEW = Filter("unretired", "candidate")

_ADMITTED = """(
    SELECT s.state = ANY(%(states)s::text[]) AND s.claim_status = ANY(%(statuses)s::text[])
        AND s.archived = ANY(%(archived)s::bool[]) AND (NOT %(pinned)s OR s.pinned)
        AND s.erased_at IS NULL AND s.scope_id = ANY(%(scopes)s::int[])
    FROM jt_memo.entry_states_at(%(moment)s) s WHERE s.number = e.number
)"""
# The definition of state decides, but asking it of every entry would take seconds. So a common sort of entry is
# looked for from the newest down, and a rare one among the few that a smaller table points to.
_COMMON = f"""
    SELECT e.number FROM unnest(%(scopes)s::int[]) scope (id), LATERAL (
        SELECT number FROM (
            SELECT number FROM jt_memo.entries
            WHERE scope_id = scope.id AND number < %(before)s::bigint AND number <= %(last_number)s::bigint AND {{hint}}
            ORDER BY number DESC OFFSET 0
        ) e WHERE {_ADMITTED} ORDER BY number DESC LIMIT least(%(limit)s, {{at_most}})
    ) e ORDER BY e.number DESC LIMIT %(limit)s
"""
_RARE = f"""
    SELECT number FROM (
        SELECT DISTINCT number FROM ({{few}}) few (number) WHERE number < %(before)s::bigint
        ORDER BY number DESC OFFSET 0
    ) e WHERE {_ADMITTED} ORDER BY number DESC LIMIT %(limit)s
"""
_SPANS = """
    SELECT entry_number FROM jt_memo.hidden_spans
    WHERE scope_id = ANY(%(scopes)s::int[]) AND until > %(moment)s AND since <= %(moment)s AND reason = '{}'
"""
_NUMBERS = "SELECT (SELECT number FROM jt_memo.entries WHERE id = named.id) FROM ({}) named (id)"
_FEW = {
    "candidate": _SPANS.format("candidate"),
    "rejected": _SPANS.format("rejected"),
    "archived": _SPANS.format("archived"),
    "superseded": _SPANS.format("history"),
    "pinned": _NUMBERS.format("SELECT entry_id FROM jt_memo.entry_actions WHERE action = 'pin'"),
    "conflicted": _NUMBERS.format(
        "SELECT unnest(ARRAY[entry_id, target_id]) FROM jt_memo.entry_relations WHERE kind = 'conflict'"
    ),
    "verified": _NUMBERS.format("SELECT entry_id FROM jt_memo.entry_actions WHERE action = 'approve'")
    + " UNION ALL SELECT number FROM jt_memo.entries WHERE initial_status = 'verified'",
}
# Those on validity and on the initial status are served by `unusual_entries_idx`.
_HINTS = {
    "scheduled": "valid_from IS NOT NULL",
    "expired": "valid_until IS NOT NULL",
    "observed": "initial_status = 'observed'",
    "pending": "awaits_vector AND NOT EXISTS ("
    "SELECT FROM jt_memo.publications WHERE entry_id = entries.id AND published_at <= %(moment)s)",
}
# Today a scope has no more pending entries than it lacks vectors, and that is nearly always none.
_AT_MOST_PENDING = """CASE WHEN %(moment)s >= now() THEN greatest((
    SELECT entries FROM jt_memo.scope_totals WHERE scope_id = scope.id ORDER BY recorded_at DESC LIMIT 1
) - (SELECT coalesce(max(vectors), 0) FROM jt_memo.vector_totals WHERE scope_id = scope.id), 0) END"""
_SCOPES = """
    SELECT s.scope, s.project_ids, s.business_ids, s.subject FROM jt_memo.scopes s
    WHERE s.owner IN ('', current_user) AND (
        %(project)s::text IS NULL
        OR s.scope = 'current_task' AND s.subject IN (SELECT id FROM jt_memo.sessions WHERE project_id = %(project)s)
    )
    UNION ALL SELECT 'project', ARRAY[id], business_ids, '' FROM jt_memo.projects
    WHERE id = %(project)s OR %(project)s IS NULL
"""


def selectors(connection: Connection, project: str | None) -> Selectors:
    """All that a project's agents can be told, in any of its sessions; with no project, everything."""
    rows = connection.execute(_SCOPES, {"project": project}).fetchall()
    return {
        "project": [project] if project else [name for row in rows for name in row.project_ids],
        "business": [name for row in rows for name in row.business_ids],
        "user": True,
        "session": [row.subject for row in rows if row.scope == "current_task"],
        "submission": [row.subject for row in rows if row.scope == "unspecified"],
    }


def numbers(store: Store, connection: Connection, window: Window, wanted: Filter, before: int, limit: int) -> list[int]:
    states = [state for state in (*_LIVE, *_RETIRED) if reading.shown_state(store, state) in wanted.states]
    parameters = window.parameters(
        states=states,
        statuses=wanted.statuses,
        archived=wanted.archived,
        pinned=wanted.state == "pinned",
        before=before,
        limit=limit,
    )
    if few := _FEW.get(wanted.state) or _FEW.get(wanted.status):
        query = _RARE.format(few=few)
    else:
        hint = _HINTS.get(wanted.state) or _HINTS.get(wanted.status, "true")
        query = _COMMON.format(hint=hint, at_most=_AT_MOST_PENDING if wanted.state == "pending" else "NULL")
    return [row.number for row in connection.execute(query, parameters)] if states else []


def page(
    store: Store, connection: Connection, window: Window, wanted: Filter, before: int, limit: int
) -> Page[Summary]:
    found = numbers(store, connection, window, wanted, before, limit + 1)
    entries = reading.whole(store, connection, found[:limit], window.moment)
    return Page(results=entries, older=found[limit - 1] if len(found) > limit else None)
