"""The geometry of a bar chart, in percent of its box, so that it fits any width."""

from datetime import date
from typing import NamedTuple

# So that a quiet month does not look as busy as a full one.
_LEAST_SCALE = 4


class Bar(NamedTuple):
    day: date
    amount: int
    x: float
    width: float
    height: float


def bars(days: list[date], counts: list[int]) -> list[Bar]:
    step, peak = 100 / len(days), max(*counts, _LEAST_SCALE)
    return [
        # A day with anything at all stays visible beside an import.
        Bar(day, count, round(step * (place + 0.14), 2), round(step * 0.72, 2), count and max(100 * count // peak, 3))
        for place, (day, count) in enumerate(zip(days, counts, strict=True))
    ]
