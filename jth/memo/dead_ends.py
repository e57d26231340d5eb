"""Recognising a failed tool call as a dead end that is already known."""

from functools import lru_cache

from jth.db.connection import Connection
from jth.search.selection import HIDDEN, Window
from jth.search.terms import terms
from jth.text import edges, storable

_MOST_RECENT = 500
_MIN_TERMS = 2
# Of the words of the error that a dead end quotes; or, with one more term, of its statement.
_QUOTED_SHARE, _STATED_SHARE = 0.75, 0.5
_GENERIC = frozenset(
    term.text
    for term in terms(
        "error fail failure exit code exception warning traceback because try use work run test assert call"
        " file 错误 失败 报错"
    )
)
_DEAD_ENDS = f"""
    SELECT id::text, content, ARRAY(
        SELECT quote FROM jt_memo.declaration_sources WHERE entry_id = e.id AND purpose = 'quote' LIMIT 3
    ) AS quotes
    FROM jt_memo.entries e WHERE scope_id = ANY(%(scopes)s::int[]) AND kind = 'deadend' AND number NOT IN ({HIDDEN})
        AND id NOT IN (SELECT entry_id FROM jt_memo.mutes WHERE session_id = %(session)s AND owner = current_user)
        AND id NOT IN (
            SELECT entry_id FROM jt_memo.deliveries WHERE session_id = %(session)s AND owner = current_user AND warned
        )
    ORDER BY number DESC LIMIT {_MOST_RECENT}
"""


def matching(connection: Connection, window: Window, session_id: str, command: str, error: str) -> str | None:
    """The dead end that fits best, among those that the session has not been warned of."""
    known = connection.execute(_DEAD_ENDS, window.parameters(session=session_id)).fetchall()
    if not known:
        return None
    in_error = _words(storable(edges(error)))
    in_call = in_error | _words(storable(edges(command)))
    fits = []
    for entry_id, content, quotes in known:
        stated = _known_words(content)
        # The same command may fail for another reason, so the error itself has to take part.
        if len(stated & in_error) >= _MIN_TERMS and len(stated & in_call) > _MIN_TERMS:
            fits.append((len(stated & in_call) / len(stated) / _STATED_SHARE, entry_id))
        for quoted in map(_known_words, quotes):
            if len(quoted & in_error) >= _MIN_TERMS:
                fits.append((len(quoted & in_error) / len(quoted) / _QUOTED_SHARE, entry_id))
    fit, best = max(fits, default=(0.0, None))
    return best if fit >= 1 else None


def _words(text: str) -> frozenset[str]:
    return frozenset(term.text for term in terms(text) if term.is_word) - _GENERIC


@lru_cache(maxsize=4 * _MOST_RECENT)
def _known_words(text: str) -> frozenset[str]:
    """A Chinese account of an English error is judged by the part that can match."""
    found = _words(text)
    latin = frozenset(word for word in found if word.isascii())
    return latin if len(latin) > _MIN_TERMS else found
