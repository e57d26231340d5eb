"""Vector spaces, and finding the nearest entries in one: by an exact scan, or in a large scope by its index."""

import logging
import math
from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple

import psycopg
from pgvector import HalfVector

from jth.db import locks
from jth.db.connection import Connection, scalar, unhurried
from jth.embedding.base import Vector, same_model
from jth.search.selection import HIDDEN, Window
from jth.settings import EmbeddingSettings

# Below this a scan is as quick as a graph, and exact.
INDEXED_FROM = 2_000
# pgvector's default ef_search. It finds 99% of the nearest ten among 10,000 vectors; a larger graph needs more.
_USUAL_BREADTH = 40
_MAX_BREADTH = 1_000
_FULL_MATCH_DEVIATIONS = 4.5
_MAX_INDEXED_WIDTH = 4_000  # pgvector's limit for halfvec
_INDEX_NAME = "'embeddings_near_' || t.space_id || '_' || t.scope_id"
_IS_INDEXED = (
    f"EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('jt_memo.' || {_INDEX_NAME}) AND indisvalid)"
)
_INDEXING_LOCK = 0x6A74_6804

_SPACES = f"""
    SELECT id, unrelated_mean, unrelated_deviation, reads_chinese, (
        SELECT coalesce(sum(vectors), 0)::bigint FROM jt_memo.vector_totals
        WHERE space_id = s.id AND scope_id = ANY(%(scopes)s::int[])
    ) AS vectors, ARRAY(
        SELECT scope_id FROM jt_memo.vector_totals t
        WHERE space_id = s.id AND scope_id = ANY(%(scopes)s::int[]) AND vectors > 0 AND {_IS_INDEXED} ORDER BY 1
    ) AS indexed_scopes, probe
    FROM jt_memo.embedding_spaces s
    WHERE model = %(model)s AND dimensions = %(width)s AND recipe = %(recipe)s ORDER BY id
"""
# Vectors have unit length, so the negated inner product `<#>` orders as cosine distance does.
_SCAN = f"""
    SELECT entry_number, vector <#> %(vector)s AS distance, 0 AS indexed_scope FROM jt_memo.embeddings
    WHERE space_id = %(space)s::int AND entry_number <= %(last_number)s::bigint AND entry_number NOT IN ({HIDDEN})
"""
_EXACT = f"""
    ({_SCAN} AND scope_id = ANY(%(scanned)s::int[]) ORDER BY distance, entry_number DESC LIMIT %(limit)s::int)
    UNION ALL
    SELECT entry_number, vector <#> %(vector)s, 0 FROM jt_memo.embeddings
    WHERE space_id = %(space)s::int AND scope_id = ANY(%(scopes)s::int[]) AND entry_number = ANY(%(also)s::bigint[])
"""
# The planner uses a partial index only if the query spells out its cast and its condition. It would also
# pass the index over if it expected few rows, so visibility is one test that it takes to be nearly always true.
_BY_INDEX = """
    UNION ALL (
        SELECT entry_number, vector::halfvec({width}) <#> %(vector)s AS distance, {scope} FROM jt_memo.embeddings v
        WHERE space_id = {space} AND scope_id = {scope} AND (
            SELECT true WHERE v.entry_number <= %(last_number)s::bigint
                AND v.entry_number <> ALL(%(outsiders)s::bigint[])
                AND NOT EXISTS (
                    SELECT FROM jt_memo.hidden_spans WHERE entry_number = v.entry_number
                        AND reason = ANY(%(hiding_reasons)s::text[]) AND since <= %(moment)s AND until > %(moment)s
                )
        ) IS NOT NULL
        ORDER BY distance LIMIT {limit}
    )
"""
_UNINDEXED = f"""
    SELECT {_INDEX_NAME} AS name, t.space_id, t.scope_id
    FROM jt_memo.vector_totals t JOIN jt_memo.embedding_spaces s ON s.id = t.space_id
    WHERE t.vectors >= %s AND s.dimensions <= {_MAX_INDEXED_WIDTH} AND NOT {_IS_INDEXED}
"""

log = logging.getLogger(__name__)


class Space(NamedTuple):
    id: int
    unrelated_mean: float
    unrelated_deviation: float
    reads_chinese: bool
    # Of the scopes that were asked about: how many vectors they have here, and which have an index.
    vectors: int
    indexed_scopes: list[int]

    def as_share(self, similarity: float) -> float:
        """On the scale of keyword matches, where 0 is unrelated and 1 a full match."""
        return (similarity - self.unrelated_mean) / (_FULL_MATCH_DEVIATIONS * self.unrelated_deviation)

    def floor(self, entries: int, *, is_asked: bool) -> float:
        """The similarity from which an entry counts as related. docs/performance.md has what it keeps and drops."""
        # The nearest of n unrelated entries lies about this many deviations out, so the bar rises with n.
        chance = math.sqrt(2 * math.log(max(entries, 1)))
        deviations = min(1.5 + 0.4 * chance, 2.7) if is_asked else 2.75 + 0.6 * chance
        return min(self.unrelated_mean + deviations * self.unrelated_deviation, 0.95)


def find_space(
    connection: Connection, settings: EmbeddingSettings, probe: Vector, scopes: list[int] | None = None
) -> Space | None:
    parameters = {"model": settings.model, "width": len(probe), "recipe": settings.recipe, "scopes": scopes or []}
    rows = connection.execute(_SPACES, parameters, binary=True).fetchall()
    return next((Space(*row[:-1]) for row in rows if same_model(row.probe.to_list(), probe)), None)


def nearest(
    connection: Connection, window: Window, space: Space, vector: Vector, limit: int, also: list[int]
) -> dict[int, float]:
    """Similarities by entry number, best first: of the nearest entries, and of those named in `also`."""

    def find(indexed: list[int], breadth: int = _USUAL_BREADTH) -> list[Any]:
        if indexed and breadth > _USUAL_BREADTH:
            connection.execute("SELECT set_config('hnsw.ef_search', %s, true)", [str(min(breadth, _MAX_BREADTH))])
        graphs = (_BY_INDEX.format(width=len(vector), space=space.id, scope=scope, limit=limit) for scope in indexed)
        scanned = [scope for scope in window.scopes if scope not in indexed]
        asked = window.parameters(space=space.id, vector=HalfVector(vector), limit=limit, also=also, scanned=scanned)
        return sorted(connection.execute(_EXACT + "".join(graphs), asked, binary=True).fetchall(), key=itemgetter(1))

    breadth = max(math.isqrt(space.vectors) // 3, _USUAL_BREADTH)
    rows = find(space.indexed_scopes, breadth)
    found = Counter(row.indexed_scope for row in rows)
    # A graph gives up among many hidden entries. A scan never comes back short.
    if any(found[scope] < limit for scope in space.indexed_scopes):
        rows = find([])
    # A lone match among many that are alike is what a narrow search misses, and then nothing that it found is close.
    elif space.indexed_scopes and -rows[0].distance < space.floor(space.vectors, is_asked=False):
        rows = find(space.indexed_scopes, 4 * breadth)
    return {number: min(-distance, 1.0) for number, distance, _ in rows}


def index_large_scopes(connection: Connection) -> None:
    """Give each scope that has grown large an HNSW index of its own. Searches and writes go on meanwhile."""
    if not connection.execute(_UNINDEXED, [INDEXED_FROM]).fetchone():
        return
    try:
        with locks.holding(connection, _INDEXING_LOCK) as is_held, unhurried(connection):
            for name, space, scope in connection.execute(_UNINDEXED, [INDEXED_FROM]).fetchall() if is_held else ():
                _build_index(connection, name, space, scope)
    except (psycopg.errors.InsufficientPrivilege, psycopg.DataError) as error:
        log.info("A large scope is scanned instead of indexed: %s", error)


def _build_index(connection: Connection, name: str, space: int, scope: int) -> None:
    if connection.is_member:  # who does not own the table. New vectors wait for this build.
        connection.execute("SELECT jt_memo.index_scope(%s, %s)", [space, scope])
        return
    connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS jt_memo.{name}")  # left by a build that died
    definition = scalar(connection, "SELECT jt_memo.index_definition(%s, %s)", [space, scope])
    connection.execute(f"CREATE INDEX CONCURRENTLY {definition}")
    connection.execute("ANALYZE jt_memo.embeddings")
