"""Adding up what keywords and meaning say for an entry."""

from typing import NamedTuple

from jth.search.keyword import Matches, Overlap
from jth.search.vector import Space

# Looking deeper than this on each side hardly changes the first ten.
DEPTH = 20


class Ranking(NamedTuple):
    # By entry number, best first.
    scores: dict[int, float]
    overlaps: dict[int, Overlap]
    similarities: dict[int, float]


def by_keyword(matches: Matches, limit: int) -> Ranking:
    overlaps = matches.overlaps(matches.best(limit))
    return Ranking({number: overlap.score for number, overlap in overlaps.items()}, overlaps, {})


def fuse(overlaps: dict[int, Overlap], similarities: dict[int, float], space: Space) -> Ranking:
    """Neither side is scaled by its best, which would make a lone weak match count as a strong one."""
    scores = {number: space.as_share(similarity) for number, similarity in similarities.items()}
    best_meaning = max([0.0, *scores.values()])
    best_keyword = max((overlap.score for overlap in overlaps.values()), default=1.0)
    for number, overlap in overlaps.items():
        # An entry that still waits for its vector is taken to stand by meaning as it does by keyword.
        scores[number] = overlap.share + scores.get(number, best_meaning * overlap.score / best_keyword)
    return Ranking(dict(sorted(scores.items(), key=lambda pair: pair[::-1], reverse=True)), overlaps, similarities)
