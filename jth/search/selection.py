"""Which entries a query may see: scopes, visibility and the moment."""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct

from jth.db.connection import Connection


class Selection(Struct, frozen=True):
    """A union of scopes."""

    projects: tuple[str, ...] = ()
    businesses: tuple[str, ...] = ()
    user: bool = False
    sessions: tuple[str, ...] = ()
    submissions: tuple[str, ...] = ()


class Visibility(Struct, frozen=True):
    history: bool = False
    candidates: bool = False
    archived: bool = False
    as_of: datetime | None = None

    @property
    def hiding_reasons(self) -> list[str]:
        shown = {"history": self.history, "candidate": self.candidates, "archived": self.archived}
        return ["rejected", *(reason for reason, is_shown in shown.items() if not is_shown)]


class Window(NamedTuple):
    """A selection and a visibility as the database resolved them, ready to be query parameters."""

    moment: datetime
    scopes: list[int]
    entries: int
    length: float
    last_number: int
    # How many entries its scopes hold today, whatever its moment.
    entries_now: int
    # Entries that share a scope with a selected submission's entries, but were not selected.
    outsiders: list[int]
    hiding_reasons: list[str]

    def parameters(self, **more: Any) -> dict[str, Any]:
        return self._asdict() | more


# The entries in a window's scopes that it does not show. Few entries have a span, so this stays small.
HIDDEN = """
    SELECT entry_number FROM jt_memo.hidden_spans
    WHERE scope_id = ANY(%(scopes)s::int[]) AND until > %(moment)s AND since <= %(moment)s
        AND reason = ANY(%(hiding_reasons)s::text[])
    UNION ALL SELECT unnest(%(outsiders)s::bigint[])
"""

_SCOPES = """
    SELECT id FROM jt_memo.scopes
    WHERE scope = 'project' AND project_ids <@ %(projects)s::text[]
        OR scope = 'business' AND business_ids <@ %(businesses)s::text[]
        OR scope = 'user' AND %(user)s AND owner = current_user
        OR scope = 'current_task' AND subject = ANY(%(sessions)s::text[]) AND owner = current_user
"""
_TOTALS = f"""
    SELECT coalesce(%(as_of)s::timestamptz, clock_timestamp()) AS moment, coalesce(array_agg(s.id), '{{}}') AS scopes,
        coalesce(sum(t.entries), 0)::bigint AS entries, coalesce(sum(t.length), 0) AS length,
        coalesce(max(t.last_number), 0) AS last_number,
        CASE WHEN %(as_of)s::timestamptz IS NULL THEN coalesce(sum(t.entries), 0) ELSE coalesce(sum((
            SELECT entries FROM jt_memo.scope_totals WHERE scope_id = s.id ORDER BY recorded_at DESC LIMIT 1
        )), 0) END::bigint AS entries_now
    FROM ({_SCOPES} UNION ALL SELECT unnest(%(more_scopes)s::int[])) s,
    LATERAL (
        SELECT * FROM jt_memo.scope_totals
        WHERE scope_id = s.id AND recorded_at <= coalesce(%(as_of)s::timestamptz, 'infinity')
        ORDER BY recorded_at DESC LIMIT 1
    ) t
"""
_SUBMITTED = f"""
    WITH submitted AS (
        SELECT e.id, e.scope_id FROM jt_memo.submission_items i JOIN jt_memo.entries e ON e.id = i.entry_id
        WHERE i.submission_id = ANY(%(submissions)s::uuid[]) AND e.scope_id NOT IN ({_SCOPES})
    )
    SELECT ARRAY(SELECT DISTINCT scope_id FROM submitted) AS scopes, ARRAY(
        SELECT number FROM jt_memo.entries
        WHERE scope_id IN (SELECT scope_id FROM submitted) AND id NOT IN (SELECT id FROM submitted)
    )
"""


def resolve(connection: Connection, selection: Selection, visibility: Visibility) -> Window:
    parameters = {
        "projects": list(selection.projects),
        "businesses": list(selection.businesses),
        "user": selection.user,
        "sessions": list(selection.sessions),
        "submissions": list(selection.submissions),
        "as_of": visibility.as_of,
    }
    more_scopes, outsiders = [], []
    if selection.submissions:
        [(more_scopes, outsiders)] = connection.execute(_SUBMITTED, parameters)
    [totals] = connection.execute(_TOTALS, parameters | {"more_scopes": more_scopes})
    return Window._make((*totals, outsiders, visibility.hiding_reasons))
