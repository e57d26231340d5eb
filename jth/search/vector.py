"""Vector spaces, and the exact scan of one."""

from typing import NamedTuple

from pgvector import HalfVector

from jth.db.connection import Connection, scalar
from jth.embedding.base import Vector, same_model
from jth.search.selection import HIDDEN, Window
from jth.settings import EmbeddingSettings


class Space(NamedTuple):
    id: int
    unrelated_mean: float
    unrelated_deviation: float

    def floor(self, deviations: float = 2.5) -> float:
        """A similarity that unrelated texts rarely reach with this model."""
        return min(self.unrelated_mean + deviations * self.unrelated_deviation, 0.95)


# Vectors have unit length, so the negated inner product `<#>` orders as cosine distance does.
_VISIBLE = f"""
    SELECT entry_number, vector <#> %(vector)s AS distance FROM jt_memo.embeddings
    WHERE space_id = %(space)s::int AND scope_id = ANY(%(scopes)s::int[])
        AND entry_number <= %(last_number)s::bigint AND entry_number NOT IN ({HIDDEN})
"""
_NEAREST = f"""
    ({_VISIBLE} ORDER BY distance, entry_number DESC LIMIT %(limit)s::int)
    UNION ALL ({_VISIBLE} AND entry_number = ANY(%(also)s::bigint[]))
"""
_COUNT = """
    SELECT count(*) FROM jt_memo.embeddings
    WHERE space_id = %(space)s::int AND scope_id = ANY(%(scopes)s::int[]) AND entry_number <= %(last_number)s::bigint
"""
_QUEUED = """
    SELECT coalesce(sum(cardinality(entry_ids)), 0) FROM jt_memo.jobs
    WHERE embedder_key = %s AND status <> 'complete' AND status IN ('queued', 'running')
"""


def find_space(connection: Connection, settings: EmbeddingSettings, probe: Vector) -> Space | None:
    rows = connection.execute(
        "SELECT id, unrelated_mean, unrelated_deviation, probe FROM jt_memo.embedding_spaces"
        " WHERE model = %s AND dimensions = %s AND recipe = %s ORDER BY id",
        [settings.model, len(probe), settings.recipe],
        binary=True,
    )
    return next((Space(*row[:3]) for row in rows if same_model(row.probe.to_list(), probe)), None)


def nearest(
    connection: Connection, window: Window, space: Space, vector: Vector, limit: int, also: list[int]
) -> dict[int, float]:
    """Similarities by entry number: the nearest entries, best first, and then those named in `also`."""
    parameters = window.parameters(space=space.id, vector=HalfVector(vector), limit=limit, also=also)
    rows = sorted(connection.execute(_NEAREST, parameters), key=lambda row: row.distance)
    return {number: min(-distance, 1.0) for number, distance in rows}


def gap(connection: Connection, window: Window, space: Space | None, embedder_key: str) -> tuple[int, bool]:
    """How many of the window's entries lack a vector in this space, and whether queued jobs cover them."""
    present = scalar(connection, _COUNT, window.parameters(space=space.id)) if space else 0
    missing = max(window.entries - present, 0)
    return missing, not missing or scalar(connection, _QUEUED, [embedder_key]) >= missing
