"""Recall and search, from a query's text to its hits."""

from functools import cached_property
from itertools import islice

from jth.db.connection import Connection
from jth.embedding.base import Vector
from jth.errors import EmbedderError, InputError
from jth.masking import mask
from jth.memo import jobs, reading
from jth.memo.store import Store
from jth.records import Hit, Match, SearchResults
from jth.search import days, fusion, terms, vector
from jth.search.fusion import Ranking
from jth.search.keyword import Matches
from jth.search.selection import Selection, Visibility, Window, resolve
from jth.search.terms import Term
from jth.search.vector import Space
from jth.text import counted, edges, storable

MODES = ("hybrid", "keyword", "semantic")
MAX_LIMIT = 50


def recall(store: Store, query: str, selection: Selection, visibility: Visibility, limit: int) -> SearchResults:
    """By keyword alone, each sentence on its own, so that a question buried in a long text still counts."""
    query = _checked(query, limit)
    with store.database.snapshot(visibility.as_of) as connection:
        window = resolve(connection, selection, visibility)
        return _Lookup(store, connection, window, query, terms.sentence_terms(query), limit).by_keyword()


def search(
    store: Store,
    query: str,
    selection: Selection,
    visibility: Visibility,
    limit: int,
    mode: str,
    min_similarity: float | None,
) -> SearchResults:
    if mode not in MODES:
        raise InputError(f"The mode must be one of {', '.join(MODES)}.")
    if min_similarity is not None and not -1 <= min_similarity <= 1:
        raise InputError("The minimum similarity must be between -1 and 1.")
    query = _checked(query, limit)
    warnings: list[str] = []
    embedded = _embedded(store, query, mode, warnings)  # first, so that a slow embedder holds no connection
    with store.database.snapshot(visibility.as_of) as connection:
        window = resolve(connection, selection, visibility)
        lookup = _Lookup(store, connection, window, query, [terms.query_terms(query)], limit)
        return lookup.by_meaning(*embedded, mode, min_similarity) if embedded else lookup.by_keyword(*warnings)


def _checked(query: str, limit: int) -> str:
    if not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"The limit must be between 1 and {MAX_LIMIT}.")
    if not query.strip():
        raise InputError("The query is empty. `jth memo list` shows entries without one.")
    # Masked before it is cut, and with room to spare, so that the cut cannot leave half a secret unrecognised.
    return edges(mask(storable(edges(query, spare=4_000))))


def _embedded(store: Store, query: str, mode: str, warnings: list[str]) -> tuple[Vector, Vector] | None:
    if store.embedder is None and mode == "semantic":
        warnings.append("EMBEDDING_MODEL is none, so these are keyword results.")
    if store.embedder is None or mode == "keyword":
        return None
    try:
        return store.embedder.embed_query(query)
    except EmbedderError as error:
        warnings.append(f"These are keyword results. {error}")
        return None


class _Lookup:
    """One query in one snapshot."""

    def __init__(
        self, store: Store, connection: Connection, window: Window, query: str, sentences: list[list[Term]], limit: int
    ) -> None:
        self._store = store
        self._connection = connection
        self._window = window
        self._query = query
        self._limit = limit
        self._sentences = sentences

    def by_keyword(self, *warnings: str) -> SearchResults:
        hits = self._hits(fusion.by_keyword(self._matches, self._limit))
        return SearchResults(results=hits, mode="keyword", warnings=[*warnings])

    def by_meaning(self, probe: Vector, asked: Vector, mode: str, min_similarity: float | None) -> SearchResults:
        """An entry needs a word of the query, or a similarity at the floor."""
        assert self._store.embedder is not None
        space = vector.find_space(self._connection, self._store.embedder.settings, probe, self._window.scopes)
        warnings = self._lack_of_vectors(space)
        if not self._window.entries:
            return SearchResults(results=[], mode=mode, warnings=warnings)
        if not (space and space.vectors):
            return self.by_keyword(*warnings)
        if not space.reads_chinese and terms.is_mostly_chinese(self._query):
            return self.by_keyword(*warnings, "The embedding model cannot read Chinese, so these are keyword results.")
        matches, depth = self._matches if mode == "hybrid" else None, max(self._limit, fusion.DEPTH)
        ranking = fusion.rank(self._connection, self._window, matches, space, asked, depth)
        floor = space.floor(self._window.entries, is_asked=True) if min_similarity is None else min_similarity
        excused = ranking.overlaps if min_similarity is None else ()
        ranking = ranking.where(lambda number: number in excused or ranking.similarities.get(number, 1) >= floor)
        return SearchResults(results=self._hits(ranking), mode=mode, warnings=warnings)

    @cached_property
    def _matches(self) -> Matches:
        of_named_days = days.entries_of(self._connection, self._window, self._query)
        return Matches(self._connection, self._window, self._sentences, favoured=of_named_days)

    def _lack_of_vectors(self, space: Space | None) -> list[str]:
        if (missing := self._window.entries_now - (space.vectors if space else 0)) <= 0:
            return []
        is_queued = jobs.queued_texts(self._store, self._connection) >= missing
        mend = "They are queued; `jth memo work` waits for them" if is_queued else "Run `jth memo reindex`"
        return [f"Only keywords can find {counted(missing, 'entry')} with no vector from this model. {mend}."]

    def _hits(self, ranking: Ranking) -> list[Hit]:
        numbers = list(islice(ranking.scores, self._limit))
        words = self._matches.words(numbers) if ranking.overlaps else {}
        summaries = reading.summary_fields(self._store, self._connection, numbers, self._window.moment)
        best = max(ranking.scores.values(), default=0.0)
        hits = []
        for number, fields in zip(numbers, summaries, strict=True):
            overlap, similarity = ranking.overlaps.get(number), ranking.similarities.get(number)
            match = Match(
                words.get(number, []),
                round(overlap.score, 4) if overlap else 0.0,
                similarity and round(similarity, 4),
                round(max(ranking.scores[number], 0.0) / best, 4) if best > 0 else 0.0,
            )
            hits.append(Hit(**fields, match=match))
        return hits
