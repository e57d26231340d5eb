"""Merging keyword scores and similarities into one order."""

from itertools import islice

DEPTH = 50


def fuse(keyword: dict[int, float], similarity: dict[int, float], floor: float) -> dict[int, float]:
    """Scores from 0 to 1, best first. An entry needs a keyword match, or a similarity at the floor."""
    nearest = list(islice(similarity.values(), DEPTH))
    highest, lowest = max(nearest, default=1.0), min(nearest, default=0.0)
    if len(nearest) < DEPTH:  # among a few entries, a hair's difference must not span the whole scale
        lowest = min(lowest, floor)
    best_keyword = max(keyword.values(), default=1.0)

    def score(number: int) -> float:
        by_keyword = keyword.get(number, 0.0) / best_keyword
        if number not in similarity:  # still waiting for its vector, which is no reason to rank it down
            return by_keyword
        by_meaning = max(similarity[number] - lowest, 0.0) / (highest - lowest) if highest > lowest else 1.0
        return (by_keyword + by_meaning) / 2 if keyword else by_meaning

    eligible = keyword.keys() | {number for number, value in similarity.items() if value >= floor}
    ranked = sorted(((score(number), number) for number in eligible), reverse=True)
    return {number: value for value, number in ranked}
