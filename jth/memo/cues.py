"""Choosing what an agent is shown without having asked: what a prompt touches, and what always applies."""

from itertools import islice
from typing import NamedTuple

from jth.db.connection import Connection
from jth.masking import mask
from jth.memo import reading
from jth.memo.store import Store
from jth.records import Summary
from jth.search import fusion, keyword, terms, vector
from jth.search.selection import HIDDEN, Window
from jth.text import edges, storable

# A longer prompt would take the model too long, and its vector would be about no one thing.
_MAX_EMBEDDED_CHARS = 300
_DEPTH = 10
_LEAD = 1.75
_STANDING_DEPTH = 60
SECTIONS = ("pinned", "rules", "preferences")

# A new entry counts like one used six times, and that fades over a few weeks.
_STANDING = f"""
    WITH standing AS (
        SELECT id, number, received_at, CASE scope WHEN 'user' THEN 'preferences' ELSE 'rules' END AS section
        FROM jt_memo.entries WHERE scope_id = ANY(%(scopes)s::int[]) AND (kind = 'rule' OR scope = 'user')
    ), pinned AS (
        SELECT e.id, e.number, e.received_at, 'pinned' AS section
        FROM (SELECT DISTINCT entry_id FROM jt_memo.entry_actions WHERE action = 'pin') a
        JOIN jt_memo.entries e ON e.id = a.entry_id
        WHERE e.scope_id = ANY(%(scopes)s::int[])
            AND (SELECT pinned FROM jt_memo.standings_at(%(moment)s) WHERE id = e.id)
    )
    SELECT section, count(*) AS total, (array_agg(number ORDER BY
        ln(1 + (SELECT count(*) FROM jt_memo.memory_uses WHERE entry_id = e.id))
            + 2 / (1 + extract(epoch FROM %(moment)s - received_at) / 86400 / 14) DESC,
        number DESC
    ))[:{_STANDING_DEPTH}] AS numbers
    FROM (TABLE pinned UNION ALL SELECT * FROM standing WHERE id NOT IN (SELECT id FROM pinned)) e
    WHERE number NOT IN ({HIDDEN}) GROUP BY section
"""
_AWAITING_REVIEW = """
    SELECT count(*) FROM (
        SELECT FROM jt_memo.hidden_spans
        WHERE scope_id = ANY(%(scopes)s::int[]) AND until > %(moment)s AND since <= %(moment)s
        GROUP BY entry_number HAVING bool_and(reason = 'candidate')
    ) candidates
"""


class Cue(NamedTuple):
    entry: Summary
    why: str


class Standing(NamedTuple):
    sections: dict[str, list[Summary]]
    total: int
    awaiting_review: int


class Prompt:
    def __init__(self, text: str) -> None:
        self.text = storable(edges(text)).strip()
        self.sentences = [found for found in terms.sentence_terms(self.text) if not terms.is_small_talk(found)]

    @property
    def is_small_talk(self) -> bool:
        return not self.sentences


def touched(store: Store, connection: Connection, window: Window, prompt: Prompt, limit: int) -> list[Cue]:
    """The entries that a prompt clearly touches, best first. Nobody asked, so weak matches stay out."""
    sentences = [sentence for sentence in prompt.sentences if len(sentence) >= keyword.UNASKED.terms]
    matches = keyword.Matches(connection, window, sentences, keyword.UNASKED)
    ranking = _with_meaning(store, connection, window, prompt, matches) or fusion.by_keyword(matches, limit)
    numbers = list(islice(ranking.scores, limit))
    entries = reading.whole(store, connection, numbers, window.moment)
    return [Cue(entry, _why(ranking, number)) for number, entry in zip(numbers, entries, strict=True)]


def is_live(entry: Summary) -> bool:
    is_trusted = entry.claim_status not in ("candidate", "rejected")
    return is_trusted and not entry.archived and entry.state in ("active", "pending", "conflicted")


def standing(store: Store, connection: Connection, window: Window) -> Standing:
    """What applies to every task: pinned entries, rules, and the person's preferences."""
    rows = {row.section: row for row in connection.execute(_STANDING, window.parameters())}
    sections = {
        name: reading.whole(store, connection, rows[name].numbers, window.moment) for name in SECTIONS if name in rows
    }
    [(awaiting,)] = connection.execute(_AWAITING_REVIEW, window.parameters())
    return Standing(sections, sum(row.total for row in rows.values()), awaiting)


def _with_meaning(
    store: Store, connection: Connection, window: Window, prompt: Prompt, matches: keyword.Matches
) -> fusion.Ranking | None:
    """Keywords too few to pass the gate alone still count towards the floor."""
    embedder = store.embedder
    if (
        prompt.is_small_talk
        or len(prompt.text) > _MAX_EMBEDDED_CHARS
        or not (window.entries and embedder and embedder.takes_prompts)
    ):
        return None
    probe, asked = embedder.embed_query(mask(prompt.text))
    if not (space := vector.find_space(connection, embedder.settings, probe, window.scopes)):
        return None
    ranking = fusion.rank(connection, window, matches, space, asked, _DEPTH)
    similarities = ranking.similarities
    # Some prompts are close to everything. A cue has to stand out from its runners-up, too.
    crowd = list(similarities.values())[_DEPTH - 1] if len(similarities) >= _DEPTH else -1.0
    floor = space.as_share(max(space.floor(window.entries, is_asked=False), crowd + _LEAD * space.unrelated_deviation))
    return ranking.where(lambda number: ranking.scores[number] >= floor or _passes(ranking, number))


def _passes(ranking: fusion.Ranking, number: int) -> bool:
    return number in ranking.overlaps and ranking.overlaps[number].passes


def _why(ranking: fusion.Ranking, number: int) -> str:
    if _passes(ranking, number):
        return f"keyword score {ranking.overlaps[number].score:.2f}"
    return f"similarity {ranking.similarities[number]:.2f}"
