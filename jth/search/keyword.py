"""BM25 over the postings, sentence by sentence."""

from typing import NamedTuple

from jth.db.connection import Connection
from jth.search.selection import HIDDEN, Window
from jth.search.terms import Term

_K1, _B = 0.9, 0.5


class Gate(NamedTuple):
    """What a match must reach: a number of terms, and a share of its sentence's summed idf."""

    terms: int
    share: float


OPEN = Gate(1, 0.0)
UNASKED = Gate(2, 0.35)

# Document frequency is counted here, over what the window shows, so it is right for any moment.
_RANK = f"""
    WITH posted AS MATERIALIZED (
        SELECT asked.place, found.numbers, found.gains,
            ln(1 + (%(entries)s::float8 - found.frequency + 0.5) / (found.frequency + 0.5)) AS idf
        FROM unnest(%(terms)s::text[]) WITH ORDINALITY asked (term, place),
        LATERAL (
            SELECT array_agg(entry_number) AS numbers, greatest(count(*), 1) AS frequency,
                array_agg(weight / (weight + {_K1 * (1 - _B)}::float8 + %(per_length)s::float8 * length)) AS gains
            FROM jt_memo.postings
            WHERE scope_id = ANY(%(scopes)s::int[]) AND term = asked.term COLLATE "C"
                AND entry_number <= %(last_number)s::bigint AND entry_number NOT IN ({HIDDEN})
        ) found
    ), matched AS (
        SELECT sentence, is_word, threshold, idf, unnest(numbers) AS number, unnest(gains) AS gain
        FROM (
            SELECT *, %(share)s::float8 * sum(idf) OVER (PARTITION BY sentence) AS threshold
            FROM unnest(%(sentences)s::int[], %(places)s::int[], %(are_words)s::bool[]) used (sentence, place, is_word)
            JOIN posted USING (place)
        ) weighed
    )
    SELECT number, max(score) AS score FROM (
        SELECT number, {_K1 + 1}::float8 * sum(idf * gain) AS score FROM matched GROUP BY number, sentence
        HAVING bool_or(is_word) AND count(*) >= %(min_terms)s::int
            AND {_K1 + 1}::float8 * sum(idf * gain) >= max(threshold)
        ORDER BY score DESC, number DESC LIMIT %(limit)s::int * %(sentence_count)s::int
    ) best
    GROUP BY number ORDER BY score DESC, number DESC LIMIT %(limit)s::int
"""


def rank(
    connection: Connection, window: Window, sentences: list[list[Term]], limit: int, gate: Gate = OPEN
) -> dict[int, float]:
    """Scores by entry number, best first. An entry takes the score of its best sentence."""
    used = [(index, term) for index, sentence in enumerate(sentences) for term in sentence]
    if not used or window.length <= 0:
        return {}
    places = {text: place for place, text in enumerate(dict.fromkeys(term.text for _, term in used), 1)}
    parameters = window.parameters(
        terms=list(places),
        sentences=[index for index, _ in used],
        places=[places[term.text] for _, term in used],
        are_words=[term.is_word for _, term in used],
        per_length=_K1 * _B * window.entries / window.length,
        min_terms=gate.terms,
        share=gate.share,
        sentence_count=len(sentences),
        limit=limit,
    )
    return dict(connection.execute(_RANK, parameters).fetchall())


def matched_words(
    connection: Connection, window: Window, sentences: list[list[Term]], numbers: list[int]
) -> dict[int, list[str]]:
    """The query's words, as it wrote them, that each of these entries has."""
    written = {term.text: term.written for sentence in sentences for term in sentence if term.is_word}
    rows = connection.execute(
        "SELECT entry_number, term FROM jt_memo.postings WHERE scope_id = ANY(%s::int[])"
        ' AND term = ANY(%s::text[] COLLATE "C") AND entry_number = ANY(%s::bigint[])',
        [window.scopes, list(written), numbers],
    )
    found = set(rows)
    return {number: [word for term, word in written.items() if (number, term) in found] for number in numbers}
