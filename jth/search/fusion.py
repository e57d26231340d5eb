"""Adding up what keywords and meaning say for an entry."""

from collections.abc import Callable
from typing import NamedTuple, Self

from jth.db.connection import Connection
from jth.embedding.base import Vector
from jth.search.keyword import Matches, Overlap
from jth.search.selection import Window
from jth.search.vector import Space, nearest

# Looking deeper than this on each side hardly changes the first ten.
DEPTH = 20


class Ranking(NamedTuple):
    # By entry number, best first.
    scores: dict[int, float]
    overlaps: dict[int, Overlap]
    similarities: dict[int, float]

    def where(self, is_kept: Callable[[int], bool]) -> Self:
        return self._replace(scores={number: score for number, score in self.scores.items() if is_kept(number)})


def by_keyword(matches: Matches, limit: int) -> Ranking:
    overlaps = matches.overlaps(matches.best(limit))
    return Ranking({number: overlap.score for number, overlap in overlaps.items()}, overlaps, {})


def rank(
    connection: Connection, window: Window, matches: Matches | None, space: Space, asked: Vector, depth: int
) -> Ranking:
    """The best of each side, with both scores. Scaling a side by its best would make a lone weak match a strong one."""
    best = matches.best(depth) if matches else []
    similarities = nearest(connection, window, space, asked, depth, best)
    overlaps = matches.overlaps({*best, *similarities}) if matches else {}
    scores = {number: space.as_share(similarity) for number, similarity in similarities.items()}
    best_meaning = max([0.0, *scores.values()])
    best_keyword = max((overlap.score for overlap in overlaps.values()), default=1.0)
    for number, overlap in overlaps.items():
        # An entry that still waits for its vector is taken to stand by meaning as it does by keyword.
        scores[number] = overlap.share + scores.get(number, best_meaning * overlap.score / best_keyword)
    return Ranking(dict(sorted(scores.items(), key=lambda pair: pair[::-1], reverse=True)), overlaps, similarities)
