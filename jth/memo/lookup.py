"""Recall and search, from a query's text to its hits."""

from itertools import islice

from jth.db.connection import Connection
from jth.embedding.base import Vector
from jth.errors import EmbedderError, InputError
from jth.masking import mask
from jth.memo import jobs, reading
from jth.memo.store import Store
from jth.records import Hit, Match, SearchResults
from jth.search import fusion, keyword, terms, vector
from jth.search.selection import Selection, Visibility, Window, resolve
from jth.text import counted, edges, storable

MODES = ("hybrid", "keyword", "semantic")
MAX_LIMIT = 50


def recall(store: Store, query: str, selection: Selection, visibility: Visibility, limit: int) -> SearchResults:
    """By keyword alone, each sentence on its own, so that a question buried in a long text still counts."""
    sentences = terms.sentence_terms(_checked(query, limit))
    with store.database.snapshot(visibility.as_of) as connection:
        window = resolve(connection, selection, visibility)
        scores = keyword.rank(connection, window, sentences, limit)
        hits = _hits(store, connection, window, sentences, fusion.fuse(scores, {}, 0.0), scores, {})
    return SearchResults(results=hits, mode="keyword", warnings=[])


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
    sentences = [terms.query_terms(query)]
    warnings: list[str] = []
    embedded = _embedded(store, query, mode, warnings)
    with store.database.snapshot(visibility.as_of) as connection:
        window = resolve(connection, selection, visibility)
        space = _usable_space(store, connection, window, embedded[0], warnings) if embedded else None
        if space and not space.reads_chinese and terms.is_mostly_chinese(query):
            space = None
            warnings.append("The embedding model cannot read Chinese, so these are keyword results.")
        mode = mode if space or (embedded and not window.entries) else "keyword"
        scores = {} if mode == "semantic" else keyword.rank(connection, window, sentences, fusion.DEPTH)
        similarity, floor = {}, 0.0
        if space and embedded:
            similarity = vector.nearest(connection, window, space, embedded[1], fusion.DEPTH, list(scores))
            floor = space.floor(window.entries, is_asked=True) if min_similarity is None else min_similarity
        ranked = fusion.fuse(scores, similarity, floor).items()
        kept = (pair for pair in ranked if min_similarity is None or similarity.get(pair[0], 1) >= min_similarity)
        hits = _hits(store, connection, window, sentences, dict(islice(kept, limit)), scores, similarity)
    return SearchResults(results=hits, mode=mode, warnings=warnings)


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


def _usable_space(
    store: Store, connection: Connection, window: Window, probe: Vector, warnings: list[str]
) -> vector.Space | None:
    assert store.embedder is not None
    space = vector.find_space(connection, store.embedder.settings, probe, window.scopes)
    if (missing := window.entries_now - (space.vectors if space else 0)) > 0:
        is_queued = jobs.queued_texts(store, connection) >= missing
        mend = "They are queued; `jth memo work` waits for them" if is_queued else "Run `jth memo reindex`"
        warnings.append(f"Only keywords can find {counted(missing, 'entry')} with no vector from this model. {mend}.")
    return space if space and space.vectors else None


def _hits(
    store: Store,
    connection: Connection,
    window: Window,
    sentences: list[list[terms.Term]],
    ranked: dict[int, float],
    scores: dict[int, float],
    similarity: dict[int, float],
) -> list[Hit]:
    numbers = list(ranked)
    words = keyword.matched_words(connection, window, sentences, numbers) if scores else {}
    hits = []
    for number, fields in zip(numbers, reading.summary_fields(store, connection, numbers, window.moment), strict=True):
        alike = round(similarity[number], 4) if number in similarity else None
        match = Match(words.get(number, []), round(scores.get(number, 0.0), 4), alike, round(ranked[number], 4))
        hits.append(Hit(**fields, match=match))
    return hits
