"""Recall and search, from a query's text to its hits."""

from itertools import islice

from jth.db.connection import Connection
from jth.embedding.base import PendingQuery, Vector
from jth.errors import EmbedderError, InputError
from jth.masking import mask
from jth.memo import jobs, reading
from jth.memo.store import Store
from jth.records import Hit, Match, SearchResults
from jth.search import days, fusion, terms, vector
from jth.search.fusion import Ranking
from jth.search.keyword import Matches
from jth.search.selection import Selection, Visibility, Window, resolve
from jth.search.vector import Space
from jth.text import counted, edges, storable

MODES = ("hybrid", "keyword", "semantic")
MAX_LIMIT = 50
# How long a search keeps its connection while it waits for the embedder.
_HOLD_SECONDS = 0.05


def recall(store: Store, query: str, selection: Selection, visibility: Visibility, limit: int) -> SearchResults:
    """By keyword alone, each sentence on its own, so that a question buried in a long text still counts."""
    query = _checked(query, limit)
    with store.database.snapshot(visibility.as_of) as connection:
        window = resolve(connection, selection, visibility)
        matches = _matches(connection, window, query, terms.sentence_terms(query))
        hits = _hits(store, connection, window, matches, fusion.by_keyword(matches, limit), limit)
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
    pending = store.embedder.embed_query(query) if store.embedder and mode != "keyword" else None
    warnings = ["EMBEDDING_MODEL is none, so these are keyword results."] * (mode == "semantic" and not pending)
    while True:
        with store.database.snapshot(visibility.as_of) as connection:
            window = resolve(connection, selection, visibility)
            matches = _matches(connection, window, query, [terms.query_terms(query)])
            spaces = (
                vector.spaces(connection, store.embedder.settings, window.scopes) if store.embedder and pending else []
            )
            if pending is None or pending.wait(_HOLD_SECONDS):
                embedded = pending and _embedded(pending, warnings)
                space = embedded and _usable_space(store, connection, window, query, spaces, embedded[0], warnings)
                if embedded and space:
                    keywords = matches if mode == "hybrid" else None
                    ranking = _by_meaning(connection, window, keywords, space, embedded[1], limit, min_similarity)
                else:
                    ranking = fusion.by_keyword(matches, limit)
                mode = mode if space or (embedded and not window.entries) else "keyword"
                hits = _hits(store, connection, window, matches, ranking, limit)
                return SearchResults(results=hits, mode=mode, warnings=warnings)
        pending.wait()  # with the connection given back, so that a slow embedder keeps no other search waiting


def _checked(query: str, limit: int) -> str:
    if not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"The limit must be between 1 and {MAX_LIMIT}.")
    if not query.strip():
        raise InputError("The query is empty. `jth memo list` shows entries without one.")
    # Masked before it is cut, and with room to spare, so that the cut cannot leave half a secret unrecognised.
    return edges(mask(storable(edges(query, spare=4_000))))


def _matches(connection: Connection, window: Window, query: str, sentences: list[list[terms.Term]]) -> Matches:
    return Matches(connection, window, sentences, of_named_days=days.entries_of(connection, window, query))


def _embedded(pending: PendingQuery, warnings: list[str]) -> tuple[Vector, Vector] | None:
    try:
        return pending.result()
    except EmbedderError as error:
        warnings.append(f"These are keyword results. {error}")
        return None


def _usable_space(
    store: Store,
    connection: Connection,
    window: Window,
    query: str,
    spaces: list[Space],
    probe: Vector,
    warnings: list[str],
) -> Space | None:
    space = vector.of_probe(spaces, probe)
    if (missing := window.entries_now - (space.vectors if space else 0)) > 0:
        is_queued = jobs.queued_texts(store, connection) >= missing
        mend = "They are queued; `jth memo work` waits for them" if is_queued else "Run `jth memo reindex`"
        warnings.append(f"Only keywords can find {counted(missing, 'entry')} with no vector from this model. {mend}.")
    if not (space and space.vectors):
        return None
    if not space.reads_chinese and terms.is_mostly_chinese(query):
        warnings.append("The embedding model cannot read Chinese, so these are keyword results.")
        return None
    return space


def _by_meaning(
    connection: Connection,
    window: Window,
    matches: Matches | None,
    space: Space,
    asked: Vector,
    limit: int,
    min_similarity: float | None,
) -> Ranking:
    """An entry needs a word of the query, or a similarity at the floor."""
    depth = max(limit, fusion.DEPTH)
    best = matches.best(depth) if matches else []
    similarities = vector.nearest(connection, window, space, asked, depth, best)
    overlaps = matches.overlaps({*best, *similarities}) if matches else {}
    floor = space.floor(window.entries, is_asked=True) if min_similarity is None else min_similarity
    ranking = fusion.fuse(overlaps, similarities, space)
    kept = {
        number: score
        for number, score in ranking.scores.items()
        if similarities.get(number, 1) >= floor or (number in overlaps and min_similarity is None)
    }
    return ranking._replace(scores=kept)


def _hits(
    store: Store, connection: Connection, window: Window, matches: Matches, ranking: Ranking, limit: int
) -> list[Hit]:
    numbers = list(islice(ranking.scores, limit))
    words = matches.words(numbers) if ranking.overlaps else {}
    best = max(ranking.scores.values(), default=0.0)
    hits = []
    for number, fields in zip(numbers, reading.summary_fields(store, connection, numbers, window.moment), strict=True):
        overlap, similarity = ranking.overlaps.get(number), ranking.similarities.get(number)
        match = Match(
            words.get(number, []),
            round(overlap.score, 4) if overlap else 0.0,
            similarity and round(similarity, 4),
            round(max(ranking.scores[number], 0.0) / best, 4) if best > 0 else 0.0,
        )
        hits.append(Hit(**fields, match=match))
    return hits
